//! Exports made by hand, by the holder of the key: no two verifiers may judge one differently.

use curve25519_dalek::constants::EIGHT_TORSION;
use curve25519_dalek::{EdwardsPoint, Scalar};
use ed25519_dalek::{Signature, Signer, SigningKey, Verifier};
use sha2::{Digest, Sha512};
use tera_pilot::audit::{Defect, Place};

use super::*;

/// Edits the content of a one-record export, and signs it again.
struct Forger {
    trail: Trail,
    key: SigningKey,
    document: Value,
}

impl Forger {
    fn new() -> Self {
        let trail = Trail::new();
        trail.log("s").append(result(0, CallStatus::Ok)).unwrap();
        let seed = fs::read(trail.world.data().join("audit_key")).unwrap();
        Self { key: seed[..].try_into().unwrap(), document: trail.export_json(&[]), trail }
    }

    /// Makes a file with the record's or the seal's field at `pointer` set.
    fn with(&self, number: usize, pointer: &str, value: Value) -> String {
        let mut document = self.document.clone();
        *document.pointer_mut(pointer).unwrap() = value;
        document.sort_all_objects();
        let head = json!(sha256(document["records"][0]["record"].to_string()));
        if pointer.starts_with("/records") {
            document["seal"]["record"]["head"] = head.clone();
            document["seal"]["record"]["sessions"][0]["head"] = head;
        }
        for envelope in ["/records/0", "/seal"] {
            let envelope = document.pointer_mut(envelope).unwrap();
            let signature = self.key.sign(envelope["record"].to_string().as_bytes());
            envelope["signature"] = hex::encode(signature.to_bytes()).into();
        }
        self.trail.save(&format!("{number}.json"), document.to_string())
    }
}

/// A signature whose R is `[nonce]B + offset`. It satisfies the equation times 8 for any offset of
/// small order, and a batch check with random weights accepts some of those.
fn sign_with(key: &SigningKey, message: &[u8], nonce: u64, offset: EdwardsPoint) -> [u8; 64] {
    let r = (EdwardsPoint::mul_base(&nonce.into()) + offset).compress().to_bytes();
    let hash = Sha512::digest([&r, key.verifying_key().as_bytes(), message].concat());
    let s = Scalar::from(nonce) + Scalar::from_bytes_mod_order_wide(&hash.into()) * key.to_scalar();
    Signature::from_components(r, s.to_bytes()).to_bytes()
}

/// The same signature with the group's order added to S.
fn unreduced(mut signature: [u8; 64]) -> [u8; 64] {
    let mut carry = 1;
    for (byte, order_less_one) in signature[32..].iter_mut().zip((-Scalar::ONE).to_bytes()) {
        let sum = u16::from(*byte) + u16::from(order_less_one) + carry;
        (*byte, carry) = (sum as u8, sum >> 8);
    }
    signature
}

#[test]
fn unusual_signatures_are_judged_as_dalek_and_openssl_judge_them_singly() {
    let Forger { trail, key, mut document } = Forger::new();
    let message = document["records"][0]["record"].to_string().into_bytes();
    let mut cases = vec![(unreduced(key.sign(&message).to_bytes()), false)];
    for nonce in 1..=8 {
        for (order, offset) in EIGHT_TORSION.into_iter().enumerate() {
            cases.push((sign_with(&key, &message, nonce, offset), order == 0));
        }
    }
    let mut files = Vec::new();
    for (number, (signature, valid)) in cases.iter().enumerate() {
        document["records"][0]["signature"] = hex::encode(signature).into();
        files.push(trail.save(&format!("{number}.json"), document.to_string()));
        let fault = Fault { place: Place::Record(0), defect: Defect::Signature };
        assert_eq!(trail.check(&files[number]).err(), (!valid).then_some(fault));
        assert_eq!(key.verifying_key().verify(&message, &signature.into()).is_ok(), *valid);
    }
    assert!(trail.node_verdicts(&files).iter().eq(cases.iter().map(|(_, valid)| valid)));
}

#[test]
fn a_good_signature_does_not_excuse_a_record_or_seal_that_breaks_the_format() {
    let forger = Forger::new();
    let head = forger.document["seal"]["record"]["head"].clone();
    let nested = |depth| (0..depth).fold(json!(0), |inner, _| json!({ "a": inner }));
    let cases = [
        ("/records/0/record/kind", json!("a_kind_of_the_future"), true),
        ("/records/0/record/data", nested(126), true),
        ("/records/0/record/data", nested(127), false),
        ("/records/0/record/data", json!([]), false),
        ("/records/0/record/data/tool", json!("x".repeat(256 << 10)), false),
        ("/records/0/record/data/duration_ms", json!(0.5), false),
        ("/records/0/record/data/duration_ms", json!(1_u64 << 53), false),
        ("/records/0/record/seq", json!(1), false),
        ("/records/0/record/time", json!(1), false),
        ("/records/0/record/version", json!(1), false),
        ("/seal/record/count", json!(2), false),
        ("/seal/record/head", json!(sha256("")), false),
        ("/seal/record/key", json!(sha256("")), false),
        ("/seal/record/kind", json!("note"), false),
        ("/seal/record/project", json!("other"), false),
        ("/seal/record/scope", json!({ "all": null }), false),
        ("/seal/record/sessions/0", json!(["s", 1, head]), false),
    ];
    let mut files = Vec::new();
    for (number, (pointer, value, valid)) in cases.iter().enumerate() {
        files.push(forger.with(number, pointer, value.clone()));
        assert_eq!(forger.trail.check(&files[number]).is_ok(), *valid, "case {number}");
    }
    let expected: Vec<_> = cases.iter().map(|case| case.2).collect();
    assert_eq!(forger.trail.node_verdicts(&files), expected);
}
