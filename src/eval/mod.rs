//! Runs agents on tasks, and grades what they did.
