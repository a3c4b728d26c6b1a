//! The values of `--allow-host`.

use tera_pilot::net::HostRules;

use crate::harness::{assert_has, assert_lacks};

type Places = &'static [(&'static str, u16)];

#[test]
fn a_value_allows_what_it_names_and_nothing_like_it() {
    let cases: &[(&str, Places, Places)] = &[
        ("a.test", &[("a.test", 22), ("A.Test.", 443)], &[("b.a.test", 443), ("ba.test", 443)]),
        (" A.TEST.:8443 ", &[("a.test", 8443)], &[("a.test", 443)]),
        ("*.a.test", &[("b.a.test", 1), ("c.b.a.test", 1)], &[("a.test", 1), ("ba.test", 1)]),
        ("*.a.test:443", &[("b.a.test", 443)], &[("b.a.test", 80), ("b.a.test.evil.test", 443)]),
        ("HTTPS://me:pw@a.test/x,b.test?q", &[("a.test", 443)], &[("a.test", 80), ("b.test", 443)]),
        ("postgres://a.test:5432/db", &[("a.test", 5432)], &[("a.test", 443)]),
        ("a.test/simple/", &[("a.test", 443)], &[("simple", 443)]),
        ("a.test, b.test:1", &[("a.test", 2), ("b.test", 1)], &[("b.test", 2)]),
        ("bücher.test", &[("xn--bcher-kva.test", 443)], &[("bucher.test", 443)]),
        ("192.0.2.1", &[("192.0.2.1", 1), ("::ffff:192.0.2.1", 1)], &[("192.0.2.10", 1)]),
        ("2001:DB8::1", &[("2001:db8:0::1", 1)], &[("2001:db8::2", 1)]),
        ("[2001:db8::1]:443", &[("2001:db8::1", 443)], &[("2001:db8::1", 80)]),
        (
            "LocalHost:81",
            &[("127.0.0.1", 81), ("::1", 81)],
            &[("localhost", 82), ("127.0.0.2", 81)],
        ),
        (
            "Registries",
            &[("registry.npmjs.org", 443), ("pypi.org", 443), ("static.crates.io", 443)],
            &[("pypi.org", 80), ("upload.pypi.org", 443), ("registries", 443)],
        ),
        ("*.a.test", &[], &[("", 1), (".a.test", 1), ("evil.test/.a.test", 1), ("x\0.a.test", 1)]),
    ];
    for (value, allowed, refused) in cases {
        let rules = HostRules::parse([value]).unwrap();
        for (host, port) in *allowed {
            assert!(rules.allows(host, *port), "{value} should allow {host}:{port}");
            assert!(!HostRules::default().allows(host, *port));
            let narrow = HostRules::parse([HostRules::value_for(host, *port)]).unwrap();
            assert!(narrow.allows(host, *port) && !narrow.allows(host, port + 1));
        }
        for (host, port) in *refused {
            assert!(!rules.allows(host, *port), "{value} should refuse {host}:{port}");
        }
    }
}

#[test]
fn a_bad_value_is_explained_and_adds_nothing() {
    for (value, cause) in [
        ("", "no host name"),
        ("*", "no host name"),
        ("a.*.test", "no host name"),
        ("a b", "no host name"),
        ("a.test:0", "1 to 65535"),
        ("a.test,b.test:65536", "1 to 65535"),
        ("localhost", "name the port"),
        ("::1", "name the port"),
        ("192.0.2.0/24", "blocks of addresses"),
        ("*.192.0.2.1", "needs a domain"),
        ("file:///x", "names no host"),
        ("https://me:hunter2,x@a.test:x/?hunter2", "no valid URL"),
    ] {
        let mut rules = HostRules::default();
        let message = rules.insert(value).expect_err(value).to_string();
        assert_has(&message, cause);
        assert_lacks(&message, "hunter2");
        assert_eq!(rules, HostRules::default());
    }
}

#[test]
fn only_ports_of_localhost_are_forwarded_and_each_once() {
    let values = ["localhost:90", "http://127.0.0.1:80/v1", "[::1]:90", "a.test:70"];
    assert_eq!(HostRules::parse(values).unwrap().forwarded_ports(), [80, 90]);
}
