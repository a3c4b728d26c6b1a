//! The one integration binary. Tests run the built executable; only the model is scripted.

mod architecture;
mod audit;
mod compaction;
mod doctor;
mod engine;
mod files;
mod harness;
mod net;
mod policy;
mod provider;
mod sandbox;
mod tolerance;
mod tui;
mod undo;
