//! Tests of tolerance.
