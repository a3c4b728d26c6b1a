use calc::{calculate, Error};

#[test]
fn precedence_and_grouping() {
    for (source, value) in [("-3^2", -9), ("(-3)^3", -27), ("2^2^3", 256), ("2^3*5", 40), ("7^0", 1), ("2^62", 1 << 62)] {
        assert_eq!(calculate(source), Ok(value), "{source}");
    }
}

#[test]
fn errors() {
    assert_eq!(calculate("5^-2"), Err(Error::NegativeExponent));
    assert_eq!(calculate("2^63"), Err(Error::Overflow));
    assert_eq!(calculate("2^4294967297"), Err(Error::Overflow));
    assert_eq!(calculate("2^"), Err(Error::Syntax));
}
