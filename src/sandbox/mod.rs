//! Runs commands, confined by the kernel where it can be.
