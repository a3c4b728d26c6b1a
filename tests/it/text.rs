//! Safe display of text from outside.

use tera_pilot::text::{clip, harmless, harmless_json, harmless_line, head_and_tail};

#[test]
fn escape_sequences_and_direction_overrides_are_spelled_out() {
    assert_eq!(
        harmless("a\x1b[2J\u{9b}\u{202e}\rb\r\n\t文"),
        "a\\u{1b}[2J\\u{9b}\\u{202e}\\rb\n\t文"
    );
    assert_eq!(harmless_line("a\nb"), "a\\nb");
    assert_eq!(harmless_json("[\n\"\u{9b}文\"]"), "[\n\"\\u009b文\"]");
}

#[test]
fn cuts_fall_between_characters_and_within_the_limit() {
    assert_eq!(clip("ééééé", 3), "éé…");
    assert_eq!(clip("ééé", 3), "ééé");
    let text = format!("FIRST{}LAST", "文".repeat(1000));
    for limit in 60..200 {
        let cut = head_and_tail(&text, limit);
        assert!(cut.len() <= limit && cut.starts_with("FIRST") && cut.ends_with("LAST"));
    }
}
