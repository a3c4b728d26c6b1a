//! Tera Pilot's core as a Node addon.
