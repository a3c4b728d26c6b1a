use crate::Error;

pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

pub enum Expr {
    Number(i64),
    Binary(Box<Expr>, Operator, Box<Expr>),
}

impl Expr {
    pub fn binary(left: Expr, operator: Operator, right: Expr) -> Expr {
        Expr::Binary(Box::new(left), operator, Box::new(right))
    }

    pub fn value(&self) -> Result<i64, Error> {
        let (left, operator, right) = match self {
            Expr::Number(number) => return Ok(*number),
            Expr::Binary(left, operator, right) => (left.value()?, operator, right.value()?),
        };
        match operator {
            Operator::Add => left.checked_add(right),
            Operator::Subtract => left.checked_sub(right),
            Operator::Multiply => left.checked_mul(right),
            Operator::Divide if right == 0 => return Err(Error::DivisionByZero),
            Operator::Divide => left.checked_div(right),
        }
        .ok_or(Error::Overflow)
    }
}
