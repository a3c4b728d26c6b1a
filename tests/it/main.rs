//! The one integration binary. Tests run the built executable; only the model is scripted.

mod architecture;
mod audit;
mod cancel;
mod compaction;
mod doctor;
mod engine;
mod eval;
mod extend;
mod faults;
mod files;
mod formats;
mod guided;
mod harness;
mod install;
mod mcp;
mod net;
mod policy;
mod provider;
mod sandbox;
mod secrets;
mod server;
mod text;
mod tolerance;
mod tui;
mod undo;
mod verify;
