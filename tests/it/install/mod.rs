//! Install state and `cleanup`.
