//! The helper's other job: runs one program, unconfined, for only as long as its input is open.
//!
//! The kernel closes that pipe however its owner ends, so nothing is left behind even by `kill -9`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};

use super::reaper;

/// Follows the helper's flag, and is followed by the program and its arguments.
pub const WORD: &str = "tether";
/// The program gets this long to end by itself, and as long again after SIGTERM.
const GRACE: Duration = Duration::from_millis(500);
const NOT_STARTED: u8 = 127;

pub(super) fn main(words: impl Iterator<Item = OsString>) -> ExitCode {
    ExitCode::from(run(words).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "{error}");
        NOT_STARTED
    }))
}

fn run(mut words: impl Iterator<Item = OsString>) -> io::Result<u8> {
    // Leaves the user's terminal, and the group that Ctrl-C reaches.
    rustix::process::setsid()?;
    reaper::close_inherited();
    reaper::adopt_orphans();
    let nothing = std::fs::File::options().write(true).open("/dev/null")?;
    let mut command = Command::new(words.next().ok_or(io::ErrorKind::InvalidInput)?);
    let program = Pid::from_child(&command.args(words).process_group(0).spawn()?);
    // Our copy of its output would hide from the reader that the program has closed it.
    let _ = rustix::stdio::dup2_stdout(nothing);
    let watching = std::thread::Builder::new().spawn(move || stop_on_hang_up(program));
    let code = watching.and_then(|_| exit_code(program));
    let _ = kill_process_group(program, Signal::KILL);
    reaper::kill_descendants();
    code
}

/// Reads nothing, as the input belongs to the program.
fn stop_on_hang_up(program: Pid) {
    let input = io::stdin();
    let mut watched = [PollFd::new(&input, PollFlags::HUP)];
    let gone = PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL;
    // Not every system's poll waits for the hang-up alone.
    while retry_on_intr(|| poll(&mut watched, None)).is_ok()
        && !watched[0].revents().intersects(gone)
    {
        std::thread::sleep(GRACE);
    }
    for signal in [Signal::TERM, Signal::KILL] {
        std::thread::sleep(GRACE);
        let _ = kill_process_group(program, signal);
    }
    // It may have moved to another group.
    let _ = kill_process(program, Signal::KILL);
}

/// Reaps the orphans that end in the meantime, too.
fn exit_code(program: Pid) -> io::Result<u8> {
    loop {
        if let Some((pid, status)) = retry_on_intr(|| wait(WaitOptions::empty()))?
            && pid == program
        {
            let by_signal = status.terminating_signal().map(|signal| 128 + signal);
            return Ok(status.exit_status().or(by_signal).unwrap_or(1) as u8);
        }
    }
}
