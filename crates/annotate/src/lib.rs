//! Ranges, marks and stream timers for Rust programs.
