mod error;
mod expr;
mod lexer;
mod parser;

pub use error::Error;

pub fn calculate(source: &str) -> Result<i64, Error> {
    parser::parse(lexer::tokens(source)?)?.value()
}
