const HEADER: usize = 2;
const MAX_PAYLOAD: usize = 1024;

#[derive(Debug, PartialEq)]
pub enum Error {
    Incomplete,
    TooLong,
    Corrupt,
}

fn checksum(payload: &[u8]) -> u8 {
    payload.iter().sum()
}

pub fn decode(input: &[u8]) -> Result<(&[u8], &[u8]), Error> {
    if input.len() < HEADER {
        return Err(Error::Incomplete);
    }
    let length = usize::from(u16::from_be_bytes([input[0], input[1]]));
    if length > MAX_PAYLOAD {
        return Err(Error::TooLong);
    }
    let end = HEADER + length;
    if input.len() < end {
        return Err(Error::Incomplete);
    }
    let payload = &input[HEADER..end];
    if checksum(payload) != input[end] {
        return Err(Error::Corrupt);
    }
    Ok((payload, &input[end + 1..]))
}
