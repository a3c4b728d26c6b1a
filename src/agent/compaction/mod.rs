//! Keeps a conversation inside the window.
