//! Makes sense of bad generations.
