//! Checks many Ed25519 signatures by one key, each by the same equation as a single check.
//!
//! The usual batch check adds the equations up with random weights, and so at times accepts a
//! signature whose R has a part of small order, which every single check refuses. The signer could
//! then make an export that verifies here and not elsewhere. This gets its speed another way: both
//! points of the equation are fixed, so their multiples are looked up, and nothing is doubled.

use curve25519_dalek::constants::ED25519_BASEPOINT_POINT;
use curve25519_dalek::traits::Identity;
use curve25519_dalek::{EdwardsPoint, Scalar};
use sha2::{Digest, Sha512};

use super::PublicKey;
use super::record::Signed;

pub struct Checker {
    key: [u8; 32],
    base: Multiples,
    minus_key: Multiples,
}

impl Checker {
    pub fn new(key: &PublicKey) -> Self {
        Self {
            key: key.0.to_bytes(),
            base: Multiples::of(ED25519_BASEPOINT_POINT),
            minus_key: Multiples::of(-key.0.to_edwards()),
        }
    }

    /// For each, whether S is reduced and [S]B - [k]A is encoded as R (RFC 8032, 5.1.7).
    pub fn check(&self, all: &[&Signed]) -> Vec<bool> {
        let expected: Vec<_> = all.iter().map(|signed| self.expected_r(signed)).collect();
        let points: Vec<_> = expected.iter().map(|point| point.unwrap_or_default()).collect();
        let encoded = EdwardsPoint::compress_batch_alloc(&points);
        (0..all.len())
            .map(|i| expected[i].is_some() && encoded[i].as_bytes() == &all[i].signature[..32])
            .collect()
    }

    fn expected_r(&self, signed: &Signed) -> Option<EdwardsPoint> {
        let (r, s) = signed.signature.split_at(32);
        let s = Scalar::from_canonical_bytes(s.try_into().ok()?).into_option()?;
        let hash = Sha512::new().chain_update(r).chain_update(self.key).chain_update(&signed.bytes);
        let k = Scalar::from_bytes_mod_order_wide(&hash.finalize().into());
        Some(self.base.times(&s) + self.minus_key.times(&k))
    }
}

/// `[digit * 256^place]P`, at `256 * place + digit`. A lookup's timing gives the scalar away, which
/// is harmless: all of them are public.
struct Multiples(Vec<EdwardsPoint>);

impl Multiples {
    fn of(mut unit: EdwardsPoint) -> Self {
        let mut table = Vec::with_capacity(32 * 256);
        for _place in 0..32 {
            let mut multiple = EdwardsPoint::identity();
            for _digit in 0..256 {
                table.push(multiple);
                multiple += unit;
            }
            unit = multiple;
        }
        Self(table)
    }

    fn times(&self, scalar: &Scalar) -> EdwardsPoint {
        let rows = self.0.chunks_exact(256).zip(scalar.as_bytes());
        rows.map(|(row, digit)| &row[usize::from(*digit)]).sum()
    }
}
