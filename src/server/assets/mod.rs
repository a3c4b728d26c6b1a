//! The page, embedded.

/// URL path, content type, bytes.
pub const FILES: &[(&str, &str, &[u8])] = &[];
