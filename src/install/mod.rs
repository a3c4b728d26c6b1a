//! The state that an install manages, and its removal.
