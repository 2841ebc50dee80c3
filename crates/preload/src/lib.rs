//! `librocprof_rs.so`, the library that is loaded into the program. This crate has its exported
//! entry points, and connects the sources and the clients to the core at start-up and at exit.
//!
//! Other libraries' constructors may call in before ours has run, so every entry point starts
//! with `ensure_started`.

mod clients;
mod config;
mod environment;
mod exit;
mod exports;
mod hip;
mod libraries;
mod library_names;
mod log;
mod runtime_flags;
mod startup;

use startup::ensure_started;

#[global_allocator]
static HEAP: rocprof_os::Heap = rocprof_os::Heap;
