//! Files are read as text in any encoding, and stored again in the same one.

use proptest::prelude::*;
use serde_json::json;
use tera_pilot::tools::Failure;

use super::{Project, content, edit, path, seeded};

fn store(text: &str, encoding: &str) -> Vec<u8> {
    if let Some(plain) = encoding.strip_suffix("+mark") {
        return store(&format!("\u{feff}{text}"), plain);
    }
    match encoding {
        "utf-16le" => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        "utf-16be" => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => encoding_rs::Encoding::for_label(encoding.as_bytes()).unwrap().encode(text).0.into(),
    }
}

#[test]
fn each_encoding_is_read_edited_and_overwritten_as_itself() {
    for (encoding, comment, word) in [
        ("utf-8+mark", "naïve 文", "😀"),
        ("utf-16le+mark", "naïve 文", "😀"),
        ("utf-16be+mark", "naïve 文", "😀"),
        ("utf-16le", "naïve", "é"),
        ("utf-16be", "naïve", "é"),
        ("windows-1252", "Acme™ café, déjà vu", "crème"),
        ("windows-1252", "™", "ñ€"),
        ("windows-1252", "naïve", "ñ"),
        ("windows-1251", "Это комментарий к программе", "привет"),
        ("shift_jis", "これは日本語のコメントを表示します", "ソース"),
        ("gbk", "这是一个简体中文的注释", "你好"),
        ("euc-kr", "이것은 한국어 주석입니다", "안녕"),
    ] {
        let file = |value: &str| format!("# {comment}\nvalue = {value}\n");
        let stored = |value: &str| store(&file(value).replace('\n', "\r\n"), encoding);
        let project = Project::with(stored("1"));
        assert_eq!(project.ok("read_file", path("f")), file("1"), "{encoding}");
        project.ok("str_replace", edit("= 1", &format!("= {word}")));
        assert_eq!(project.bytes("f"), stored(word), "{encoding}");
        let diff = format!("@@\n-value = {word}\n+value = 2\n");
        project.ok("apply_diff", json!({ "path": "f", "diff": diff }));
        assert_eq!(project.bytes("f"), stored("2"), "{encoding}");
        project.ok("write_file", content("f", &file("3")));
        assert_eq!(project.bytes("f"), stored("3"), "{encoding}");
    }
}

#[test]
fn text_that_the_encoding_cannot_hold_is_refused() {
    let before = b"Acme\x99\nname = x\n";
    let project = Project::with(before);
    project.fails("str_replace", edit("x", "😀"), Failure::BadArguments, "cannot hold '😀'");
    project.fails("write_file", content("f", "😀"), Failure::BadArguments, "iconv");
    assert_eq!(project.bytes("f"), before);
}

#[test]
fn a_stray_byte_in_utf8_survives_and_new_text_is_utf8() {
    let file = |value: &str| ["é文 ".as_bytes(), b"\xFF\n", value.as_bytes()].concat();
    let project = Project::with(file("x"));
    assert!(project.ok("read_file", path("f")).starts_with("é文 "));
    project.ok("str_replace", edit("x", "ü"));
    assert_eq!(project.bytes("f"), file("ü"));
}

#[test]
fn an_overwrite_keeps_the_files_manner_unless_the_content_spells_out_its_own() {
    for (before, written, after) in [
        ("\u{feff}a\n", "\u{feff}b\n", "\u{feff}b\n"),
        ("a\r\nb\nc\r\n", "a\nb\nC\n", "a\r\nb\nC\r\n"),
        ("a\r\n", "b\nc", "b\r\nc"),
        ("a", "b\n", "b\n"),
        ("a\n", "b\r\nc\n", "b\r\nc\n"),
        ("a\r\n", "", ""),
        ("\0binary", "text\n", "text\n"),
    ] {
        let project = Project::with(before);
        project.ok("write_file", content("f", written));
        assert_eq!(project.read("f"), after, "{written:?} over {before:?}");
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn bytes_in_no_known_encoding_survive_an_edit(
        noise in prop::collection::vec(prop_oneof![0x20..=0xFFu8, Just(b'\n'), Just(b'\r')], 0..40),
    ) {
        let file = |word: &[u8]| [b"start ", &noise[..], b"\n\n", word, b"\n", &noise].concat();
        let project = Project::with(file(b"OLD WORD"));
        project.ok("str_replace", edit("OLD WORD", "NEW"));
        prop_assert_eq!(project.bytes("f"), file(b"NEW"));
    }
}
