//! What the project's git folder says, read without running git.
