//! Runs the built product on real programs and real runtimes, and reads what it stored.

mod annotations;
mod answers;
mod check;
mod control;
mod counters;
mod formats;
mod harness;
mod install;
mod launch;
mod library;
mod manual;
mod plugins;
mod ranges;
mod reading;
mod reliability;
mod sampling;
mod sources;
mod stacks;
