//! Chrome trace JSON, which Perfetto and `chrome://tracing` open.

mod events;
mod json;
mod metadata;

use crate::Error;
use events::Events;
use json::Array;
use rocprof_symbols::Symbols;
use rocprof_trace::Trace;
use rustc_hash::FxHashMap;
use std::io::Write;

/// Linux's pids stay below this, so adding it makes one that no process has.
const PID_LIMIT: u64 = 1 << 22;

/// Returns what the user should know about the events.
pub fn write(
    trace: &Trace,
    symbols: &mut Symbols,
    output: impl Write,
) -> Result<Vec<String>, Error> {
    let mut array = Array::new(output, r#"{"displayTimeUnit":"ns","traceEvents":["#);
    let mut warnings = Vec::new();
    let mut last_flow = 0;
    let mut hosts_by_pid: FxHashMap<u32, Vec<&str>> = FxHashMap::default();
    for process in &trace.processes {
        // Processes on different hosts can have the same pid.
        let hosts = hosts_by_pid.entry(process.metadata.pid).or_default();
        let clashes =
            hosts.iter().position(|host| *host == process.metadata.host).unwrap_or_else(|| {
                hosts.push(&process.metadata.host);
                hosts.len() - 1
            });
        let pid = u64::from(process.metadata.pid) + clashes as u64 * PID_LIMIT;

        let mut events = Events::new(process, &trace.texts, pid, &mut last_flow);
        let outcome = process.for_each_event(|event| {
            events.write(&mut array, symbols, &event).map_err(Error::from)
        })?;
        metadata::write(&mut array, process, &trace.texts, symbols, pid, &events.tracks, &outcome)?;
        warnings.extend(process.warnings(&outcome));
        if let dropped @ 1.. = outcome.losses.total() {
            warnings.push(format!(
                "{} lacks {dropped} records; `rocprof-rs summary` says why",
                process.metadata
            ));
        }
    }
    warnings.extend(symbols.warnings());
    array.finish("\n]}\n")?;
    Ok(warnings)
}
