//! On every wire, the bytes of a reply decode alike however they are split.
#![no_main]

use tera_pilot::provider::{Decoder, Delta, Draft, Fault, Wire};
use tera_pilot_fuzz::piece_size;

fn decode(wire: Wire, bytes: &[u8], piece: usize) -> Result<Draft, Fault> {
    let (mut decoder, mut shown) = (Decoder::new(wire), String::new());
    let mut sink = |delta: Delta<'_>| {
        if let Delta::Text(text) = delta {
            shown.push_str(text);
        }
    };
    for piece in bytes.chunks(piece) {
        decoder.push(piece, &mut sink)?;
    }
    let draft = decoder.finish(&mut sink)?;
    assert_eq!(shown, draft.text);
    Ok(draft)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for wire in Wire::ALL {
        assert_eq!(decode(wire, bytes, usize::MAX), decode(wire, bytes, piece_size(bytes)));
    }
});
