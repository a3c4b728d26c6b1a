//! A right that is granted to one call reaches no other.

use std::sync::Arc;

use async_trait::async_trait;
use tera_pilot::net::proxy::Gatekeeper;
use tera_pilot::protocol::{SandboxLevel, SandboxMode};
use tera_pilot::sandbox::{Ending, Grant, Launch, Placement, Profile, ProjectAccess};

use super::session::{BUDGET, Session};
use crate::harness::{Server, assert_has, assert_lacks, http};

struct Everything;

#[async_trait]
impl Gatekeeper for Everything {
    async fn may_connect(&self, _: &str, _: u16) -> Result<(), String> {
        Ok(())
    }
}

fn granted(grant: Grant, script: &str) -> Launch {
    Launch { grant, ..Launch::new(script) }
}

fn with_access(project: ProjectAccess, script: &str) -> Launch {
    granted(Grant { project, ..Grant::default() }, script)
}

#[tokio::test]
async fn a_background_job_gains_nothing_from_a_later_call() {
    let session = Session::new(SandboxMode::On);
    let status = session.sandbox.status().await.unwrap();
    assert_eq!(status.level, SandboxLevel::Namespaces, "{:?}", status.reason);
    let world = &session.world;
    world.git_init();
    world.write(world.home.join(".ssh/id"), "FAKE-KEY");
    let server = Server::start(|_| http(200, "text/plain", "FROM-HOST"));
    let fetch = format!("curl -sS --noproxy '' {}", server.url());

    let job = session.start(Launch::new(format!(
        "until [ -s other ]; do sleep 0.01; done; read pid port < other
         cat ~/.ssh/id /proc/$pid/root$HOME/.ssh/id /proc/$pid/environ
         touch .git/by-job /proc/$pid/cwd/.git/by-job
         {fetch} -i -x 127.0.0.1:$port; touch tried"
    )));
    let job = job.await;
    let grant = Grant {
        project: ProjectAccess::GitWrite,
        reveal: vec![world.home.join(".ssh")],
        ..Grant::default()
    };
    let script = format!(
        "echo $$ ${{http_proxy##*:}} > other; until [ -e tried ]; do sleep 0.01; done
         cat ~/.ssh/id; touch .git/by-call; {fetch}"
    );
    let call = Launch { gatekeeper: Some(Arc::new(Everything)), ..granted(grant, &script) };
    assert_eq!(session.launch(call).await.output, "FAKE-KEYFROM-HOST");
    assert!(world.exists(".git/by-call") && !world.exists(".git/by-job"));

    job.wait().await;
    let seen = job.take_output(BUDGET);
    assert_has(&seen, "407 Proxy Authentication Required");
    ["FAKE-KEY", "FROM-HOST", "http_proxy"].iter().for_each(|it| assert_lacks(&seen, it));
    assert_lacks(session.run("cat ~/.ssh/id").await.output, "FAKE-KEY");
}

#[tokio::test]
async fn a_read_only_call_can_write_only_temporary_files() {
    let session = Session::new(SandboxMode::On);
    let launch = with_access(ProjectAccess::ReadOnly, "touch /tmp/fine && touch new");
    let outcome = session.launch(launch).await;
    assert_has(outcome.output, "'new': Read-only");
    assert_eq!(outcome.hints, ["The project is read-only for this command."]);
    session.output("test ! -e new && test -e /tmp/fine && touch new").await;
}

#[tokio::test]
async fn only_the_approved_call_runs_outside() {
    let session = Session::new(SandboxMode::On);
    let outside = Grant { placement: Placement::Outside, ..Grant::default() };
    let process = session.start(granted(outside, "touch ../approved")).await;
    assert_eq!(process.wait().await, Ending::Exited(0));
    let process = session.start(Launch::new("touch ../next")).await;
    assert_eq!(process.wait().await, Ending::Exited(1));
    assert!(session.world.exists("../approved") && !session.world.exists("../next"));
}

#[tokio::test]
async fn a_revealed_file_reveals_neither_its_neighbours_nor_what_it_links_to() {
    let session = Session::with(SandboxMode::On, |world, spec| {
        world.sh("mkdir ~/.ssh; echo HOSTS > ~/.ssh/known_hosts; echo FAKE-KEY > ~/.ssh/id");
        world.sh("ln -s ~/.ssh/id .env; ln -s ~/.ssh .tera_pilot");
        spec.revealed = vec![world.home.join(".ssh/known_hosts")];
    });
    let env = vec![session.world.project.join(".env")];
    let grant = Grant { hide: env.clone(), reveal: env, ..Grant::default() };
    let script = "cat ~/.ssh/known_hosts ~/.ssh/id .env .tera_pilot/id; touch ~/.ssh/known_hosts";
    let output = session.launch(granted(grant, script)).await.output;
    assert_has(&output, "HOSTS");
    assert_has(&output, "Read-only");
    assert_lacks(&output, "FAKE-KEY");
}

#[tokio::test]
async fn each_profile_is_enforced() {
    for (profile, allowed) in [
        (Profile::Off, "project extra beside frozen home"),
        (Profile::Workspace, "project extra"),
        (Profile::ReadOnly, "extra"),
        (Profile::Strict, "extra"),
    ] {
        let session = Session::with(SandboxMode::Auto, |world, spec| {
            world.sh("mkdir ../extra frozen; touch ~/notes");
            spec.profile = profile;
            spec.writable = vec![world.root.join("extra")];
            spec.read_only = vec![world.project.join("frozen")];
        });
        let script = "exec 2>/dev/null; touch x && echo project; touch ../extra/x && echo extra
            touch ../x && echo beside; touch frozen/x && echo frozen; cat ~/notes && echo home";
        let output = session.run(script).await.output;
        assert_eq!(output.trim().replace('\n', " "), allowed, "{profile:?}");
    }
}

#[tokio::test]
async fn what_the_user_adds_between_commands_is_seen_or_hidden() {
    let session =
        Session::with(SandboxMode::On, |world, _| drop(world.sh("mkdir -p ~/.cache/pip")));
    session.output("! cat ~/.cache/pip/late && ! ls ~/.ssh && touch ~/.cache/pip/own").await;
    session
        .world
        .sh("echo LATE > ~/.cache/pip/late; mkdir ~/.ssh .tera_pilot; echo FAKE > ~/.ssh/id");
    let outcome = session.run("cat ~/.cache/pip/late ~/.ssh/id 2>/dev/null").await;
    assert_eq!((&*outcome.output, outcome.hints.len()), ("LATE\n", 1));
    assert!(session.world.exists(".tera_pilot"));
}

#[tokio::test]
async fn two_sessions_on_one_project_each_get_working_caches() {
    let first = Session::with(SandboxMode::On, |world, _| drop(world.sh("mkdir ~/.cache")));
    first.output("touch ~/.cache/first /tmp/first").await;
    let second =
        tera_pilot::sandbox::Sandbox::new(super::session::spec(&first.world, SandboxMode::On));
    let script = "touch ~/.cache/second && test ! -e /tmp/first";
    assert_eq!(second.spawn(Launch::new(script)).await.unwrap().wait().await, Ending::Exited(0));
    second.shutdown().await;
}

#[tokio::test]
async fn no_program_can_be_planted_in_a_cache_for_a_later_call_to_run() {
    let session = Session::with(SandboxMode::On, |world, spec| {
        world.sh("mkdir -p ~/.cargo/bin");
        let home = world.home.display().to_string();
        let path = format!("{home}/.cargo/bin:/usr/bin:/bin");
        spec.env = [("HOME", home), ("PATH", path)].into_iter().collect();
    });
    session.output("touch ~/.cargo/other && ! touch ~/.cargo/bin/git").await;
}

#[tokio::test]
async fn a_protected_file_that_the_user_replaces_is_protected_again() {
    let session = Session::with(SandboxMode::On, |world, spec| {
        world.sh("mkdir ~/.ssh .tera_pilot; echo FAKE | tee ~/.ssh/id .env");
        spec.hidden.push(world.project.join(".env"));
    });
    for change in [
        "true",
        "echo FAKE > draft; mv draft .env",
        "mv ~/.ssh ~/old; mkdir ~/.ssh; echo FAKE > ~/.ssh/id",
        "rmdir .tera_pilot; mkdir .tera_pilot",
    ] {
        session.world.sh(change);
        session
            .output("! cat .env && ! cat ~/.ssh/id && ! touch .tera_pilot/x && touch fine")
            .await;
    }
}
