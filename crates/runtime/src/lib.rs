//! `librocprof_rs.so`: the exported entry points, and the wiring behind them.
//!
//! Other libraries' constructors may call in before ours has run, so every entry point starts
//! with [`ensure_started`].

mod config;
mod environment;
mod exit;
mod exports;
mod log;
mod startup;

use startup::ensure_started;
