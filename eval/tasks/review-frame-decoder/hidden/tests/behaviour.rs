use frames::{decode, Error};

#[test]
fn the_checksum_wraps() {
    assert_eq!(decode(&[0, 2, 200, 100, 44, 9]), Ok((&[200, 100][..], &[9][..])));
    assert_eq!(decode(&[0, 2, 200, 100, 45]), Err(Error::Corrupt));
}

#[test]
fn every_cut_frame_is_incomplete() {
    let frame = [0, 2, 1, 2, 3];
    for length in 0..frame.len() {
        assert_eq!(decode(&frame[..length]), Err(Error::Incomplete));
    }
    assert!(decode(&frame).is_ok());
}

#[test]
fn the_limit_is_inclusive() {
    assert_eq!(decode(&[4, 0]), Err(Error::Incomplete));
    assert_eq!(decode(&[4, 1]), Err(Error::TooLong));
}
