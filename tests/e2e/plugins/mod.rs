//! Clients of rocprofiler-sdk's C ABI.

mod abi;
mod client_log;
mod contexts;
mod discovery;
mod exceptions;
mod gpu;
mod graphs;
mod guarantees;
mod headers;
mod hip;
mod hip_version;
mod host;
mod versions;

use crate::harness::*;

/// Adds plugins to a job. The tracer then runs only if `ROCPROF_TRACE` asks for it.
fn with_plugins(job: Job, plugins: &[&str]) -> Job {
    let paths: Vec<String> = plugins.iter().map(|name| built(name).display().to_string()).collect();
    job.env("ROCP_TOOL_LIBRARIES", paths.join(":"))
}

fn lines(text: &str) -> Vec<&str> {
    text.lines().collect()
}
