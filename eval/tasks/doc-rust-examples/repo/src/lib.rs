#[derive(Debug, PartialEq)]
pub enum Error {
    NoHash,
    NotSixDigits,
}

pub fn parse(text: &str) -> Result<[u8; 3], Error> {
    let digits = text.strip_prefix('#').ok_or(Error::NoHash)?;
    let number = Some(digits)
        .filter(|digits| digits.len() == 6 && !digits.starts_with('+'))
        .and_then(|digits| u32::from_str_radix(digits, 16).ok())
        .ok_or(Error::NotSixDigits)?;
    let [_, red, green, blue] = number.to_be_bytes();
    Ok([red, green, blue])
}

pub fn to_hex([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
