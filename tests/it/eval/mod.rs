//! The eval runner and its tasks.
