//! What the Node addon needs of the core.
