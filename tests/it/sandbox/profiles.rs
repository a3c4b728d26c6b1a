//! The named profiles, and the text that a plan becomes on macOS.

use std::path::Path;

use tera_pilot::sandbox::plan::{Access, Rules};
use tera_pilot::sandbox::seatbelt::{Network, wrapper};
use tera_pilot::sandbox::{AppliedProfile, Profile, ProfileError, ProfilePaths};

use crate::harness::{World, assert_has, assert_lacks};

#[test]
fn a_profile_is_named_once() {
    assert_eq!("Read_Only".parse(), Ok(Profile::ReadOnly));
    assert_has(
        "loose".parse::<Profile>().unwrap_err().to_string(),
        "off, workspace, read-only or strict",
    );
    let mut applied = AppliedProfile::default();
    let mut apply = |profile| applied.apply(profile, ProfilePaths::default());
    assert_eq!((apply(Profile::Off), apply(Profile::Strict)), (Ok(()), Ok(())));
    for profile in [Profile::Off, Profile::Strict] {
        assert_eq!(apply(profile), Err(ProfileError::AlreadyApplied(Profile::Strict)));
    }
}

#[test]
fn a_profile_tells_which_paths_would_be_writable() {
    let world = World::new();
    world.sh("mkdir ../extra; ln -s ../home link");
    for (name, project) in
        [("off", true), ("workspace", true), ("read-only", false), ("strict", false)]
    {
        let mut applied = AppliedProfile::default();
        let extra_readwrite_paths = vec![world.root.join("extra")];
        let paths =
            ProfilePaths { workspace_root: Some(world.project.clone()), extra_readwrite_paths };
        applied.apply(name.parse().unwrap(), paths).unwrap();
        for (path, writable) in [
            ("new/file", project),
            ("../extra/x", true),
            ("link/../x", false),
            ("../project2", false),
        ] {
            assert_eq!(
                applied.path_would_be_writable(&world.project.join(path)),
                writable,
                "{name} {path}"
            );
        }
    }
}

/// The profile as it is passed, and again with each parameter's value in its place.
fn seatbelt(rules: &[(&str, Access)], network: Network) -> (String, String) {
    let rules: Rules =
        rules.iter().map(|(path, access)| (Path::new(path).into(), *access)).collect();
    let words: Vec<_> =
        wrapper(&rules, &network).into_iter().map(|it| it.into_string().unwrap()).collect();
    let [program, parameters @ .., flag, profile, end] = &words[..] else { panic!("{words:?}") };
    assert_eq!([program, flag, end], ["/usr/bin/sandbox-exec", "-p", "--"]);
    let filled = parameters.iter().fold(profile.clone(), |text, parameter| {
        let (name, value) = parameter.strip_prefix("-D").unwrap().split_once('=').unwrap();
        text.replace(&format!("(param \"{name}\")"), value)
    });
    assert_lacks(&filled, "(param ");
    (profile.clone(), filled)
}

#[test]
fn in_a_seatbelt_profile_the_deeper_rule_comes_later_and_its_folders_are_pinned() {
    let rules =
        [("/p/a/b/.env", Access::Hidden), ("/p/.git", Access::ReadOnly), ("/p", Access::Writable)];
    let (_, text) = seatbelt(&rules, Network::Ports(Vec::new()));
    let expected = [
        "(deny default)",
        "(allow file-write* file-link (subpath /p))",
        "(deny file-write* file-link (subpath /p/.git))",
        "(deny file-read-data file-read-xattr (subpath /p/a/b/.env))",
        "(deny file-write-unlink (literal /p/a/b))",
        "(deny file-write-unlink (literal /p/a))",
    ];
    assert!(expected.map(|line| text.find(line).expect(line)).is_sorted(), "{text}");
}

#[test]
fn a_seatbelt_profile_opens_only_the_granted_network() {
    assert_lacks(seatbelt(&[], Network::Ports(Vec::new())).0, "network");
    let (text, _) = seatbelt(&[], Network::Ports(vec![3128]));
    assert_eq!(text.matches("network").count(), 1);
    assert_has(text, "(allow network-outbound (remote tcp \"localhost:3128\"))");
    assert_has(seatbelt(&[], Network::Open).0, "(allow network-outbound (remote ip)");
}

#[test]
fn a_path_cannot_alter_a_seatbelt_profile() {
    let rules = [("/p\")) (allow default) ((\"", Access::Writable)];
    let (text, filled) = seatbelt(&rules, Network::Open);
    assert_lacks(&text, "(allow default)");
    assert_has(filled, rules[0].0);
    assert_eq!(text.matches('(').count(), text.matches(')').count());
}
