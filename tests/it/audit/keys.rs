//! The key files.

use std::os::unix::fs::PermissionsExt;

use tera_pilot::audit::{Key, KeyState};

use super::*;

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn public_of(seed: &[u8]) -> Vec<u8> {
    ed25519_dalek::SigningKey::try_from(seed).unwrap().verifying_key().to_bytes().into()
}

#[test]
fn a_new_key_has_the_files_and_modes_of_2x() {
    let trail = Trail::new();
    assert_eq!(KeyState::of(&trail.data), KeyState::Absent);
    assert!(!trail.world.data().exists());

    let log = trail.session("s", 1);
    let private = trail.world.data().join("audit_key");
    let public = public_of(&fs::read(&private).unwrap());
    assert_eq!(fs::read(trail.public_key_file()).unwrap(), [b"CLWA1", &public[..]].concat());
    let paths = [&*private, &trail.public_key_file(), log.path(), log.path().parent().unwrap()];
    assert_eq!(paths.map(mode), [0o600, 0o644, 0o600, 0o700]);

    let fingerprint = sha256(public);
    assert_eq!(KeyState::of(&trail.data), KeyState::Ready { fingerprint: fingerprint.clone() });
    fs::set_permissions(&private, PermissionsExt::from_mode(0o640)).unwrap();
    assert_eq!(KeyState::of(&trail.data), KeyState::Exposed { fingerprint, path: private });
}

#[test]
fn an_existing_key_is_kept_and_gets_its_public_half_back() {
    let trail = Trail::new();
    trail.world.write(trail.world.data().join("audit_key"), [9; 32]);
    assert_eq!(PublicKey::local(&trail.data).unwrap(), Key::from_seed(&[9; 32]).public());
    trail.session("s", 1);
    assert_eq!(fs::read(trail.world.data().join("audit_key")).unwrap(), [9; 32]);
    assert_eq!(fs::read(trail.public_key_file()).unwrap()[5..], public_of(&[9; 32]));
}

#[test]
fn a_public_key_left_without_its_private_half_is_set_aside_and_not_lost() {
    let trail = Trail::new();
    let old = fs::read(fixture("v2/audit_key.pub")).unwrap();
    trail.world.write(trail.public_key_file(), &old);
    trail.check(trail.session("s", 1).path()).unwrap();
    let aside = trail.world.data().join(format!("audit_key.{}.pub", &sha256(&old)[..16]));
    assert_eq!(fs::read(aside).unwrap(), old);
}

#[test]
fn a_damaged_key_is_reported_and_never_replaced() {
    for content in [&b""[..], &[1; 31], &[1; 33]] {
        let trail = Trail::new();
        let path = trail.world.data().join("audit_key");
        trail.world.write(&path, content);
        let error = Log::open(&trail.data, &trail.world.project, "s").err().unwrap().to_string();
        assert_has(&error, "exactly 32 bytes");
        assert_eq!(KeyState::of(&trail.data), KeyState::Unusable(error));
        assert_eq!(fs::read(path).unwrap(), content);
    }
}

#[test]
fn threads_that_race_to_make_the_key_all_get_the_same_one() {
    for _ in 0..10 {
        let (trail, start) = (Trail::new(), std::sync::Barrier::new(8));
        let race = || {
            start.wait();
            Key::load_or_create(&trail.data).unwrap().public()
        };
        let keys = std::thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(race)).map(|thread| thread.join().unwrap())
        });
        assert!(keys.iter().all(|key| *key == PublicKey::local(&trail.data).unwrap()));
        assert_eq!(fs::read_dir(trail.world.data()).unwrap().count(), 2);
    }
}

#[test]
fn only_the_local_key_or_the_named_one_is_trusted() {
    let (signer, reviewer) = (Trail::new(), Trail::new());
    signer.session("s", 1);
    let export = reviewer.save("export.json", signer.export(&[]));
    assert_has(reviewer.audit(&["verify", &export]).exits(1).stderr, "--pubkey");
    assert!(!reviewer.world.data().exists());

    reviewer.session("own", 1);
    assert_has(reviewer.audit(&["verify", &export]).exits(1).stderr, "record 0: its signature");

    let public = fs::read(signer.public_key_file()).unwrap();
    let with = |key: &[u8]| {
        reviewer.audit(&["verify", &export, "--pubkey", &reviewer.save("signer.pub", key)])
    };
    assert_has(with(&public).exits(0).stdout, &sha256(&public[5..]));
    with(&public[5..]).exits(0);
    assert_has(with(&public[..36]).exits(1).stderr, "a public key is 32 bytes");
    let identity = [&[1][..], &[0; 31]].concat();
    assert_has(with(&identity).exits(1).stderr, "not an Ed25519 public key");
}
