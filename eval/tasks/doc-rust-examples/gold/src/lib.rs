#[derive(Debug, PartialEq)]
pub enum Error {
    NoHash,
    NotSixDigits,
}

/// Reads a colour written as `#rrggbb` into its red, green and blue parts.
///
/// ```
/// use colours::{parse, Error};
///
/// assert_eq!(parse("#ff8000"), Ok([255, 128, 0]));
/// assert_eq!(parse("ff8000"), Err(Error::NoHash));
/// assert_eq!(parse("#f80"), Err(Error::NotSixDigits));
/// ```
pub fn parse(text: &str) -> Result<[u8; 3], Error> {
    let digits = text.strip_prefix('#').ok_or(Error::NoHash)?;
    let number = Some(digits)
        .filter(|digits| digits.len() == 6 && !digits.starts_with('+'))
        .and_then(|digits| u32::from_str_radix(digits, 16).ok())
        .ok_or(Error::NotSixDigits)?;
    let [_, red, green, blue] = number.to_be_bytes();
    Ok([red, green, blue])
}

/// Writes a colour as `#rrggbb`, in lower case.
///
/// ```
/// assert_eq!(colours::to_hex([255, 128, 0]), "#ff8000");
/// ```
pub fn to_hex([red, green, blue]: [u8; 3]) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}
