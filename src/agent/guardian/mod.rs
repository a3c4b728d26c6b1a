//! A model reviews risky calls.
