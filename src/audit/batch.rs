//! Parses and checks records on every core, a bounded batch at a time, and hands them on in order.

use rayon::prelude::*;

use super::record::Signed;
use super::signatures::Checker;
use super::{Defect, Place, Stop};

const BATCH_ITEMS: usize = 4096;
const BATCH_BYTES: usize = 4 << 20;
/// The items of a chunk share one field inversion.
const CHUNK_ITEMS: usize = 64;

type Opened<T> = Result<(Signed, T), Defect>;

/// Calls `each` with every item whose signature holds, up to the first fault, which is blamed on
/// that item's position. Returns how many there were.
pub fn check_in_order<T: Send>(
    items: &mut impl Iterator<Item = Result<Vec<u8>, Stop>>,
    checker: &Checker,
    open: fn(&[u8]) -> Opened<T>,
    mut each: impl FnMut(Signed, T) -> Result<(), Stop>,
) -> Result<u64, Stop> {
    let mut position = 0;
    loop {
        let (batch, stop) = next_batch(items);
        let chunks: Vec<_> =
            batch.par_chunks(CHUNK_ITEMS).map(|chunk| check_chunk(chunk, checker, open)).collect();
        for opened in chunks.into_iter().flatten() {
            let outcome = opened.map_err(Stop::from).and_then(|(signed, item)| each(signed, item));
            outcome.map_err(|stop| stop.at(Place::Record(position)))?;
            position += 1;
        }
        match stop {
            Some(stop) => return Err(stop.at(Place::Record(position))),
            None if batch.is_empty() => return Ok(position),
            None => {}
        }
    }
}

/// What came before a failure to read is checked first, as it may hold an earlier fault.
fn next_batch(
    items: &mut impl Iterator<Item = Result<Vec<u8>, Stop>>,
) -> (Vec<Vec<u8>>, Option<Stop>) {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    while batch.len() < BATCH_ITEMS && bytes < BATCH_BYTES {
        match items.next() {
            Some(Ok(item)) => {
                bytes += item.len();
                batch.push(item);
            }
            Some(Err(stop)) => return (batch, Some(stop)),
            None => break,
        }
    }
    (batch, None)
}

fn check_chunk<T>(
    chunk: &[Vec<u8>],
    checker: &Checker,
    open: fn(&[u8]) -> Opened<T>,
) -> Vec<Opened<T>> {
    let mut opened: Vec<_> = chunk.iter().map(|json| open(json)).collect();
    let signed: Vec<_> = opened.iter().flatten().map(|(signed, _)| signed).collect();
    let verdicts = checker.check(&signed);
    for (item, holds) in opened.iter_mut().filter(|item| item.is_ok()).zip(verdicts) {
        if !holds {
            *item = Err(Defect::Signature);
        }
    }
    opened
}
