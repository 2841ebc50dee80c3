//! The library itself: its file, its settings and its clock.

mod clock;
mod configuration;
mod file;
