//! Repaired arguments need no further repair, and cut short they are refused. The first line of an
//! input is the tool's name.
#![no_main]

use tera_pilot::protocol::ToolCall;
use tera_pilot::tolerance::repair;
use tera_pilot_fuzz::{TOOLS, piece_size};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = String::from_utf8_lossy(bytes);
    let (name, arguments) = input.split_once('\n').unwrap_or(("read_file", &input));
    let mend = |arguments: &str| {
        let call = ToolCall { id: String::new(), name: name.into(), arguments: arguments.into() };
        repair(&call, &TOOLS)
    };
    let Ok(repaired) = mend(arguments) else { return };
    assert!(repaired.arguments.is_object());
    let written = repaired.arguments.to_string();
    assert_eq!(mend(&written), Ok(repaired));
    let end = written.floor_char_boundary(written.len().saturating_sub(piece_size(bytes)).max(1));
    assert!(mend(&written[..end]).is_err());
});
