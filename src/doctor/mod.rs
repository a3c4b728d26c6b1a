//! Checks this machine and says what to mend.
