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
mod kernel_filter;
mod log;
mod names;
mod periods;
mod sightings;
mod startup;

use startup::ensure_started;

#[global_allocator]
static HEAP: rocprof_core::os::Heap = rocprof_core::os::Heap;
