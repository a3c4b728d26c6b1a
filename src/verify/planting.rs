//! Files of ours in a throwaway copy, which Python and Node load before the tests.

use std::path::PathBuf;

use super::version::Version;

pub const FOLDER: &str = ".tera-trace";

pub fn planted((name, text): (&str, &str)) -> (PathBuf, Version) {
    let version = Version::File { bytes: text.as_bytes().into(), executable: true };
    (PathBuf::from(FOLDER).join(name), version)
}

/// Sets `TERA_TRACE` to the folder.
pub fn naming_the_folder() -> String {
    format!(r#"export TERA_TRACE="$PWD/{FOLDER}""#)
}

/// `command` with the folder on Python's path, and with Node loading `script` from it.
pub fn loading(command: &str, script: &str) -> String {
    // The command may set either variable itself.
    let own = command.replace("PYTHONPATH=", "PYTHONPATH=\"$TERA_TRACE\":");
    let own = own.replace("NODE_OPTIONS=", "NODE_OPTIONS=\"$NODE_OPTIONS \"");
    format!(
        r#"export PYTHONPATH="$TERA_TRACE${{PYTHONPATH:+:$PYTHONPATH}}" NODE_OPTIONS="--require \"$TERA_TRACE/{script}\" $NODE_OPTIONS"; {own}"#
    )
}
