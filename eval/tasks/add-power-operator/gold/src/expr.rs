use crate::Error;

pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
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
            Operator::Power if right < 0 => return Err(Error::NegativeExponent),
            // Only 0, 1 and -1 survive a huge exponent, and for them its parity is all that counts.
            Operator::Power => left.checked_pow(right.min(64 + right % 2) as u32),
        }
        .ok_or(Error::Overflow)
    }
}
