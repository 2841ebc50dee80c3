//! Clients of rocprofiler-sdk's C ABI.

mod abi;
mod discovery;
mod gpu;
mod guarantees;
mod hip;
mod hip_version;
mod host;
mod witness;

use crate::harness::*;

/// A job with those plugins, and so without the tracer.
fn with_plugins(job: Job, plugins: &[&str]) -> Job {
    let paths: Vec<String> = plugins.iter().map(|name| built(name).display().to_string()).collect();
    job.env("ROCP_TOOL_LIBRARIES", paths.join(":"))
}

fn lines(text: &str) -> Vec<&str> {
    text.lines().collect()
}
