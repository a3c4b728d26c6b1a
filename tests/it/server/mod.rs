//! The web API and the daemon.
