//! Guided turns, for small models.
