//! Implements rocprofiler-sdk's C ABI for plugins, on top of the core's contexts and buffers.
//!
//! The library exports each `rocprofiler_*` function here, and `rocprofiler.h` documents them.
//! Whatever a client can look up by handle is in a list that only grows, so a forked child keeps it
//! all.
#![allow(non_upper_case_globals)]

mod agents;
mod buffers;
mod clients;
mod contexts;
mod counters;
mod kinds;
mod known_ids;
mod names;
mod queries;
mod services;
mod status;
mod threads;
mod unavailable;

pub use clients::{are_clients_expected, has_clients, idle_clients, start_clients};
pub use clients::{expect_attaching, has_attaching_caught_up, set_attached};
pub use services::runtimes::{notify_of_runtimes, register_runtime_table, unregister_hsa_table};
