//! `librocprof_rs.so`: the exported entry points, and the wiring behind them.
//!
//! Other libraries' constructors may call in before ours has run, so every entry point starts
//! with [`ensure_started`].

mod clients;
mod config;
mod environment;
mod exit;
mod exports;
mod hip;
mod log;
mod names;
mod runtime_flags;
mod startup;

use startup::ensure_started;

#[global_allocator]
static HEAP: rocprof_os::Heap = rocprof_os::Heap;
