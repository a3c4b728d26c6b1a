//! Spells JSON as Python's `json.dumps(value, sort_keys=True, ensure_ascii=False)` does.
//!
//! It works on the text of each value, because a parsed tree loses what Python keeps: the digits of
//! a large integer.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::Result;
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 32;

/// An object's fields, in code point order. A name that occurs twice is refused.
pub struct Fields<'a>(pub BTreeMap<String, &'a RawValue>);

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> std::result::Result<Self, D::Error> {
        from.deserialize_map(Fields(BTreeMap::new()))
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> std::result::Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, _>()? {
            if self.0.insert(name.clone(), value).is_some() {
                return Err(Error::custom(format_args!("duplicate field {name:?}")));
            }
        }
        Ok(self)
    }
}

pub fn python_json(tree: &serde_json::Value) -> Result<String> {
    value(&serde_json::value::to_raw_value(tree)?, 0)
}

/// The fields must be in order already.
pub fn object<'a>(
    fields: impl IntoIterator<Item = (impl serde::Serialize, &'a RawValue)>,
    depth: usize,
) -> Result<String> {
    let field = |(name, raw)| Ok(serde_json::to_string(&name)? + ": " + &value(raw, depth + 1)?);
    Ok(format!("{{{}}}", fields.into_iter().map(field).collect::<Result<Vec<_>>>()?.join(", ")))
}

fn value(raw: &RawValue, depth: usize) -> Result<String> {
    let text = raw.get();
    match text.as_bytes().first() {
        _ if depth > MAX_DEPTH => Err(Error::custom("it is nested too deeply")),
        Some(b'{') => object(serde_json::from_str::<Fields>(text)?.0, depth),
        Some(b'[') => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter();
            let items = items.map(|item| value(item, depth + 1)).collect::<Result<Vec<_>>>()?;
            Ok(format!("[{}]", items.join(", ")))
        }
        Some(b'"') => serde_json::to_string(&serde_json::from_str::<String>(text)?),
        Some(b'-' | b'0'..=b'9') if text.contains(['.', 'e', 'E']) => {
            float(serde_json::from_str(text)?)
        }
        _ if text == "-0" => Ok("0".into()),
        _ => Ok(text.into()),
    }
}

/// Python's `repr`. The digits come from serde_json, which like Python rounds a tie between two
/// shortest forms to even. Rust's own formatting rounds it up.
fn float(number: f64) -> Result<String> {
    let shortest = serde_json::to_string(&number.abs())?;
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((&shortest, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let padded = format!("{whole}{fraction}");
    let digits = padded.trim_matches('0');
    let leading_zeros = padded.len() - padded.trim_start_matches('0').len();
    // The number is d.ddd times 10 to this power.
    let power = exponent.parse::<isize>().map_err(Error::custom)? + whole.len() as isize
        - leading_zeros as isize
        - 1;

    let magnitude = match power {
        _ if digits.is_empty() => "0.0".into(),
        -4..0 => format!("0.{}{digits}", "0".repeat(power.unsigned_abs() - 1)),
        0..16 => {
            let point = power.unsigned_abs() + 1;
            let digits = format!("{digits:0<width$}", width = point + 1);
            format!("{}.{}", &digits[..point], &digits[point..])
        }
        _ if digits.len() == 1 => format!("{digits}e{power:+03}"),
        _ => format!("{}.{}e{power:+03}", &digits[..1], &digits[1..]),
    };
    Ok(if number.is_sign_negative() { format!("-{magnitude}") } else { magnitude })
}
