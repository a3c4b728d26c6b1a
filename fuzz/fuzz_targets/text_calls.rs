//! A reply is read alike however it is split, what was shown is the answer, and a fence around it
//! leaves no call.
#![no_main]

use tera_pilot::tolerance::{Filter, MAX_TEXT_CALLS, Piece, filter, repair};
use tera_pilot_fuzz::{TOOLS, piece_size};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let reply = String::from_utf8_lossy(bytes);
    let (mut streaming, mut pieces, mut rest) = (Filter::new(&TOOLS), Vec::new(), &*reply);
    while !rest.is_empty() {
        let (delta, after) = rest.split_at(rest.ceil_char_boundary(piece_size(bytes)));
        pieces.extend(streaming.push(delta));
        rest = after;
    }
    let (streamed, whole) = (streaming.finish(), filter(&reply, &TOOLS));
    assert_eq!(
        (&streamed.text, &streamed.reasoning, &streamed.calls),
        (&whole.text, &whole.reasoning, &whole.calls)
    );

    let mut shown = String::new();
    for piece in pieces.iter().chain(&streamed.rest) {
        match piece {
            Piece::Text(text) => shown.push_str(text),
            Piece::TextWasReasoning => shown.clear(),
            Piece::Reasoning(_) => {}
        }
    }
    assert_eq!(shown, whole.text);

    assert!(whole.calls.len() <= MAX_TEXT_CALLS);
    for call in &whole.calls {
        if let Ok(repaired) = repair(call, &TOOLS) {
            assert_eq!(repaired.name, call.name);
        }
    }
    if !reply.contains("~~~") {
        assert_eq!(filter(&format!("~~~\n{reply}"), &TOOLS).calls, []);
    }
});
