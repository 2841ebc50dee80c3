//! Runs the built product on real programs and real runtimes, and reads what it stored.

mod annotations;
mod answers;
mod clock;
mod command;
mod configuration;
mod copies;
mod counters;
mod formats;
mod harness;
mod hip;
mod hostile;
mod hsa_table;
mod install;
mod kernels;
mod launch;
mod library;
mod manual;
mod offload;
mod openmp;
mod plugins;
mod reading;
mod reliability;
mod roctx;
