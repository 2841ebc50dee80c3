//! Runs the built product on real programs and real runtimes, and reads what it stored.

mod command;
mod configuration;
mod copies;
mod harness;
mod hostile;
mod hsa_table;
mod kernels;
mod library;
mod openmp;
mod plugins;
mod roctx;
