//! Which paths and variables are secret.

use std::os::unix::fs::symlink;

use serde_json::json;
use tera_pilot::policy::Secrets;

use super::*;
use crate::harness::assert_has;

fn secrets(world: &World, variables: &[(&str, &str)]) -> Secrets {
    Secrets::new(&settings(world, variables), &world.project).unwrap()
}

fn files(world: &World, secrets: &Secrets) -> Vec<String> {
    let relative = |file: &Path| file.strip_prefix(&world.project).unwrap().display().to_string();
    secrets.project_files().iter().map(|file| relative(file)).collect()
}

#[test]
fn credentials_are_hidden_wherever_they_were_moved_and_toolchains_are_not() {
    let world = World::new();
    world.write(world.root.join("dotfiles/ssh/id"), "fake");
    symlink(world.root.join("dotfiles/ssh"), world.home.join(".ssh")).unwrap();
    let elsewhere = |name: &str| world.root.join(name).display().to_string();
    let (config, data) = (elsewhere("config"), elsewhere("data"));
    let moved =
        [("XDG_CONFIG_HOME", &*config), ("TERA_PILOT_HOME", &data), ("HISTFILE", "/dev/null")];
    let secrets = secrets(&world, &moved);
    let hidden =
        |path: &str| secrets.hidden().iter().any(|it| world.root.join(path).starts_with(it));
    let rows = [
        ("dotfiles/ssh/id", true),
        ("home/.aws/credentials", true),
        ("home/.pypirc", true),
        ("home/.git-credentials", true),
        ("home/.mozilla/firefox", true),
        ("home/.bash_history", true),
        ("home/.tera_pilot/audit_key", true),
        ("data/config.json", true),
        ("config/gh/hosts.yml", true),
        ("home/.cargo/registry", false),
        ("home/.gitconfig", false),
        ("config/git/config", false),
        ("/dev/null", false),
    ];
    check(rows.map(|(path, expected)| (path, expected.to_string(), hidden(path).to_string())));
}

#[test]
fn the_user_adds_and_lifts_entries_but_cannot_lift_our_data_folder() {
    let world = project();
    let reveal = ["~/.pypirc", ".env", "~/.tera_pilot", "config/prod/open"];
    world.config(json!({ "sandbox": { "hide": ["~/diary", "config/prod"], "reveal": reveal } }));
    world.write("config/prod/db.yml", "");
    let secrets = secrets(&world, &[]);
    let hidden = |name| secrets.hidden().contains(&world.home.join(name));
    assert_eq!(["diary", ".pypirc", ".tera_pilot"].map(hidden), [true, false, true]);
    let covers = |path| secrets.covers(Path::new(path));
    assert_eq!(["config/prod/db.yml", "config/product", ".env"].map(covers), [true, false, false]);
    assert!(!covers("config/prod/open") && !secrets.revealed().contains(&world.data()));
    assert_eq!(files(&world, &secrets), [] as [&str; 0]);

    let rename = [Effect::Delete { path: "config".into() }, Effect::Create { path: "x".into() }];
    assert_eq!(outcome(&load(&world).judge(&rename, &USUAL)), "ask+secret");

    for (entry, cause) in [("*.pem", "is a pattern"), (" ", "names no path")] {
        world.config(json!({ "sandbox": { "hide": [entry] } }));
        assert_has(load_error(&world), cause);
    }
}

#[test]
fn untracked_env_files_are_secret_at_any_depth() {
    let world = World::new();
    world.write(".env.ci", "");
    world.git_init();
    let secret = [".ENV.Local", ".env", ".envrc", "a/b/c/.env.production", "target/.env"];
    let open = [".env.example", ".env.local.sample", "env.py", "b/.env/bin/python"];
    let unsearched = ["node_modules/x/.env", "target/CACHEDIR.TAG", "target/debug/.env"];
    secret.iter().chain(&open).chain(&unsearched).for_each(|file| world.write(file, ""));
    let secrets = secrets(&world, &[]);
    assert_eq!(files(&world, &secrets), secret);
    assert!(secret.iter().all(|file| secrets.covers(Path::new(file))));
    assert!(!open.iter().chain(&[".env.ci", "b/.env"]).any(|file| secrets.covers(Path::new(file))));
}

#[test]
fn new_and_moved_env_files_are_noticed_in_a_settled_tree() {
    let world = World::new();
    world.write("a/b/.env", "");
    world.write("c/d/file", "");
    // Only a listing older than the coarsest file system clock is reused.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    let secrets = secrets(&world, &[]);
    assert_eq!(files(&world, &secrets), ["a/b/.env"]);
    world.sh("touch -r c/d stamp; touch c/d/.env.new; touch -r stamp c/d; mv a/b a/e");
    assert_eq!(files(&world, &secrets), ["a/e/.env", "c/d/.env.new"]);
}

#[test]
fn a_command_cannot_free_a_secret_for_the_next_one() {
    let world = World::new();
    world.git_init();
    world.write("a/b/.env", "");
    let secrets = secrets(&world, &[]);
    assert_eq!(files(&world, &secrets), ["a/b/.env"]);
    world.sh("git add -f a/b/.env; touch CACHEDIR.TAG a/CACHEDIR.TAG");
    for _ in 0..2 {
        assert_eq!(files(&world, &secrets), ["a/b/.env"]);
    }
}

#[test]
fn the_target_of_a_linked_env_file_is_secret() {
    let world = World::new();
    world.write("config/dev", "");
    symlink("config/dev", world.project.join(".env")).unwrap();
    symlink(".", world.project.join("loop")).unwrap();
    let secrets = secrets(&world, &[]);
    assert!(secrets.covers(Path::new("config/dev")));
    assert_eq!(files(&world, &secrets), ["config/dev"]);
}

#[test]
fn commands_get_no_secret_variables_and_keep_the_rest() {
    let rows = [
        ("OPENAI_API_KEY", "x", None),
        ("GITHUB_TOKEN", "x", None),
        ("AWS_SECRET_ACCESS_KEY", "x", None),
        ("PGPASSWORD", "x", None),
        ("MYSQL_PWD", "x", None),
        ("npm_config__authToken", "x", None),
        ("SSH_AUTH_SOCK", "/tmp", None),
        ("INNOCENT", "ghp_0123456789abcdefghij", None),
        ("CONNECTION", "Server=db;Password=Hunter2Hunter2", None),
        ("FEED", "https://a.test/?token=0a1b2c3d4e", None),
        ("COMPANY_ID", "x", None),
        ("AUTH_URL", "http://localhost:3000", None),
        ("GIT_CONFIG_VALUE_0", "Authorization: Bearer x", Some("")),
        ("DATABASE_URL", "postgres://me:p@s/S0rd99@db:5/app", Some("postgres://db:5/app")),
        ("PIP_INDEX_URL", "https://Tok3nTok3n@a.test/x", Some("https://a.test/x")),
        ("MIRRORS", "http://a:b@one http://c:d@two", Some("http://one http://two")),
    ];
    let kept = [
        ("PATH", "/bin"),
        ("PWD", "/a"),
        ("OLDPWD", "/b"),
        ("GIT_AUTHOR_NAME", "Test"),
        ("GIT_CONFIG_KEY_0", "a.b"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("KEYBOARD", "us"),
        ("LS_COLORS", "di=01:*.key=02"),
        ("REMOTE", "ssh://git@a.test/x"),
        ("REGISTRY", "http://a.test:4873/@scope/x"),
        ("NPM_TOKEN", "wanted"),
    ];
    let rows: Vec<_> = rows.into_iter().chain(kept.map(|(k, v)| (k, v, Some(v)))).collect();
    let world = World::new();
    world.config(json!({ "sandbox": { "keep_env": ["npm_token"], "drop_env": ["COMPANY_*"] } }));
    let secrets = secrets(&world, &rows.iter().map(|row| (row.0, row.1)).collect::<Vec<_>>());
    check(rows.iter().map(|(name, _, expected)| {
        let mut variables = secrets.environment().iter();
        let got = variables.find(|(key, _)| key == name).map(|(_, value)| value);
        (name, format!("{expected:?}"), format!("{got:?}"))
    }));
    let output = "Hunter2Hunter2 p@s/S0rd99 Tok3nTok3n 0a1b2c3d4e Provider-1 /tmp/x wanted http://localhost:3000";
    let redacted = crate::secrets::unmarked(secrets.redactor(["Provider-1"]).redact(output));
    assert_eq!(redacted, "[redacted] ".repeat(5) + "/tmp/x wanted http://localhost:3000");
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_without_permissions_keeps_its_secrets_hidden() {
    use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

    let world = World::new();
    ["a/b/.env", "c/d/.env"].iter().for_each(|file| world.write(file, ""));
    world.sh("chmod 000 c");
    let secrets = secrets(&world, &[]);
    // Capabilities belong to a thread, and without them root too is bound by permissions.
    let as_a_user = || {
        let mut own = capabilities(None).unwrap();
        own.effective = CapabilitySet::empty();
        set_capabilities(None, own).unwrap();
        files(&world, &secrets)
    };
    let found = || std::thread::scope(|scope| scope.spawn(as_a_user).join().unwrap());
    assert_eq!(found(), ["a/b/.env", "c"]);
    world.sh("chmod 400 a; chmod 700 c");
    assert_eq!(found(), ["a/b/.env", "c/d/.env"]);
    world.sh("chmod 700 a");
}

#[test]
fn a_link_named_like_an_env_file_cannot_borrow_a_yes() {
    let world = project();
    world.write(world.home.join(".ssh/id"), "fake");
    world.sh("ln -s ~/.ssh/id .env.key; ln -s .env .env.harmless");
    let policy = load(&world);
    check_commands(&policy, USUAL, "refuse", &["cat .env.key"]);
    assert_has(wording(&policy.judge(&[run("cat .env.harmless")], &USUAL)), "`.env` is a secret");
}
