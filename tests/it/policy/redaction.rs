//! Known key values in text.

use std::borrow::Cow;

use tera_pilot::policy::Redactor;

use super::check;

#[test]
fn keys_are_replaced_whole() {
    let pem = "-----BEGIN PRIVATE KEY-----\nMIIFakeLine1\nMIIFakeLine2\n-----END PRIVATE KEY-----";
    let redactor =
        Redactor::new(["sk-Fake-1234", "sk-Fake-1234-more", "1234-Tail5", "Q\"uo\\te12", pem]);
    let rows = [
        ("a sk-Fake-1234, é", "a [redacted], é"),
        ("sk-Fake-1234sk-Fake-1234", "[redacted][redacted]"),
        ("sk-Fake-1234-more", "[redacted]"),
        ("sk-Fake-1234-Tail5", "[redacted]"),
        (r#"{"a":"Q\"uo\\te12"}"#, r#"{"a":"[redacted]"}"#),
        ("2: MIIFakeLine1\r\n3: MIIFakeLine2", "2: [redacted]\r\n3: [redacted]"),
        ("sk-Fake-123", "sk-Fake-123"),
    ];
    check(rows.map(|(text, expected)| {
        (text, expected.to_owned(), crate::secrets::unmarked(redactor.redact(text)))
    }));
}

#[test]
fn short_and_common_values_leave_output_alone() {
    let values = [
        "",
        "1",
        "true",
        "ollama",
        "password",
        "lm-studio",
        "not-needed",
        "12345678",
        "REPLACE_ME",
    ];
    let text = values.join(" ");
    assert!(matches!(Redactor::new(values).redact(&text), Cow::Borrowed(_)));
}

#[test]
fn a_stream_gives_the_same_text_however_it_is_cut() {
    let keys = ["ab1ab1ab1", "ab1ab1ab1é2", "1é2Zzzz3"];
    let redactor = Redactor::new(keys);
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let parts = [keys[0], keys[1], keys[2], "ab1", "a", "é", "Zzzz3", " "];
        let text: String = (0..random.usize(..8)).map(|_| random.choice(parts).unwrap()).collect();
        let (mut stream, mut rest, mut shown) = (redactor.stream(), text.as_str(), String::new());
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(rest.ceil_char_boundary(random.usize(..12)));
            shown += &stream.push(piece);
            rest = later;
        }
        shown += &stream.finish();
        assert_eq!(shown, redactor.redact(&text), "{text}");
        assert!(!keys.iter().any(|key| shown.contains(key)), "{text}");
    }
}

#[test]
fn a_stream_holds_back_only_what_could_begin_a_key() {
    let mut stream = Redactor::new(["sk-Fake-1234"]).stream();
    assert_eq!(stream.push("building... "), "building... ");
    assert_eq!(stream.push("with sk-Fa"), "with ");
    assert_eq!(crate::secrets::unmarked(stream.push("ke-1234 sk-")), "[redacted] ");
    assert_eq!(stream.finish(), "sk-");
}
