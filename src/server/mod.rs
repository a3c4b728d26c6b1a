//! The web UI and the daemon: one server over the engine.

mod assets;
