//! The one spelling in which a record is stored: no white space, keys in code point order, the
//! shortest escapes, and integers only. Each value has exactly one such spelling, so the signed bytes
//! can be recovered from a copy that was re-indented, and from no copy that means something else.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// The largest integer that every JSON tool carries unchanged.
pub const MAX_INTEGER: u64 = (1 << 53) - 1;

/// Refuses duplicate keys, fractions, and integers past `MAX_INTEGER`.
pub fn stored_form(json: &[u8]) -> serde_json::Result<Vec<u8>> {
    let mut stored = Vec::with_capacity(json.len());
    let mut parser = serde_json::Deserializer::from_slice(json);
    Spell(&mut stored).deserialize(&mut parser)?;
    parser.end()?;
    Ok(stored)
}

struct Spell<'a>(&'a mut Vec<u8>);

impl Spell<'_> {
    fn scalar<E: Error>(self, value: impl serde::Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Spell<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Spell<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an integer of at most 53 bits")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.visit_i64(i64::try_from(value).unwrap_or(i64::MAX))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        if value.unsigned_abs() > MAX_INTEGER {
            return Err(E::custom("an integer has more than 53 bits"));
        }
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Spell(self.0))?.is_some() {
            self.0.push(b',');
        }
        close(self.0, b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let out = self.0;
        out.push(b'{');
        let start = out.len();
        let mut spans = Vec::new();
        while let Some(key) = fields.next_key::<String>()? {
            let from = out.len() - start;
            Spell(out).scalar::<A::Error>(&key)?;
            out.push(b':');
            fields.next_value_seed(Spell(out))?;
            out.push(b',');
            spans.push((key, from..out.len() - start));
        }
        if !spans.is_sorted_by(|a, b| a.0 < b.0) {
            spans.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            if let Some(pair) = spans.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                return Err(Error::custom(format_args!("duplicate field {:?}", pair[0].0)));
            }
            let unsorted = out.split_off(start);
            spans.into_iter().for_each(|(_, span)| out.extend(&unsorted[span]));
        }
        close(out, b'}');
        Ok(())
    }
}

fn close(out: &mut Vec<u8>, bracket: u8) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
