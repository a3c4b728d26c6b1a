use std::{iter::Peekable, vec::IntoIter};

use crate::expr::{Expr, Operator};
use crate::lexer::Token;
use crate::Error;

type Tokens = Peekable<IntoIter<Token>>;

pub fn parse(tokens: Vec<Token>) -> Result<Expr, Error> {
    let mut tokens = tokens.into_iter().peekable();
    let expr = sum(&mut tokens)?;
    tokens.next().map_or(Ok(expr), |_| Err(Error::Syntax))
}

fn sum(tokens: &mut Tokens) -> Result<Expr, Error> {
    let mut left = product(tokens)?;
    while let Some(token) = tokens.next_if(|t| matches!(t, Token::Plus | Token::Minus)) {
        let operator = if token == Token::Plus { Operator::Add } else { Operator::Subtract };
        left = Expr::binary(left, operator, product(tokens)?);
    }
    Ok(left)
}

fn product(tokens: &mut Tokens) -> Result<Expr, Error> {
    let mut left = signed(tokens)?;
    while let Some(token) = tokens.next_if(|t| matches!(t, Token::Star | Token::Slash)) {
        let operator = if token == Token::Star { Operator::Multiply } else { Operator::Divide };
        left = Expr::binary(left, operator, signed(tokens)?);
    }
    Ok(left)
}

fn signed(tokens: &mut Tokens) -> Result<Expr, Error> {
    if tokens.next_if_eq(&Token::Minus).is_some() {
        return Ok(Expr::binary(Expr::Number(0), Operator::Subtract, signed(tokens)?));
    }
    atom(tokens)
}

fn atom(tokens: &mut Tokens) -> Result<Expr, Error> {
    match tokens.next() {
        Some(Token::Number(number)) => Ok(Expr::Number(number)),
        Some(Token::Open) => {
            let inner = sum(tokens)?;
            tokens.next_if_eq(&Token::Close).map(|_| inner).ok_or(Error::Syntax)
        }
        _ => Err(Error::Syntax),
    }
}
