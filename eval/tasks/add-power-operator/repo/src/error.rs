#[derive(Debug, PartialEq)]
pub enum Error {
    BadCharacter(char),
    Syntax,
    DivisionByZero,
    Overflow,
}
