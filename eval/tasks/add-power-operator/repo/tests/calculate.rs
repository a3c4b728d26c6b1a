use calc::{calculate, Error};

#[test]
fn arithmetic() {
    assert_eq!(calculate("2 + 3 * -(4 - 6)"), Ok(8));
    assert_eq!(calculate("1 / 0"), Err(Error::DivisionByZero));
}

#[test]
fn powers() {
    assert_eq!(calculate("3 * 2^4"), Ok(48));
}
