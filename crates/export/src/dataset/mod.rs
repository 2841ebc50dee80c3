//! Writes a partitioned Parquet data set, `TABLE/host=NAME/part-N.parquet`, on all cores.
//!
//! A host's files need only that host's traces, so each host can convert its own ranks with no
//! coordination. `tables.rs` declares the tables, and `docs/large-jobs.md` describes them.

mod process;
mod stacks;
mod sums;
mod tables;
mod writer;

use crate::walk::cores::batches;
use crate::{Error, Export};
use parking_lot::Mutex;
use rocprof_counter_values::{ByZero, Join};
use rocprof_parallel::AllCores;
use rocprof_trace::Process;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::io;
use std::path::PathBuf;
use tables::Tables;

/// The table that has a row for each process, and so a directory for each host.
pub const TABLE_OF_PROCESSES: &str = "processes";

/// A part ends with the process that takes it to this many events. Engines are slow on many small
/// files, and each part is the work of one core.
const EVENTS_PER_PART: u64 = 1 << 21;

/// Creates an empty file for a path within the data set, and returns the name to write it by.
pub type CreateFile<'a> = &'a mut (dyn FnMut(&str) -> io::Result<PathBuf> + Send);

/// Holds consecutive processes of one host, which share a file in each table.
struct Part<'a> {
    host: &'a str,
    number: usize,
    /// Each process, with the real time at which its host booted.
    processes: Vec<(&'a Process, Option<i64>)>,
}

fn split_into_parts<'a>(processes: Vec<&'a Process>) -> Vec<Part<'a>> {
    let (mut by_host, mut boots) = (BTreeMap::<&str, Vec<_>>::new(), FxHashMap::default());
    for process in processes {
        let host = &*process.metadata.host;
        // The processes of one boot have one clock, although each has read the real time itself.
        let booted = *boots.entry((host, process.clock_offset())).or_insert(process.booted());
        by_host.entry(host).or_default().push((process, booted));
    }
    let mut parts = Vec::new();
    for (host, all) in by_host {
        let batches = batches(all.iter().map(|&(process, _)| process), EVENTS_PER_PART);
        for (number, batch) in batches.into_iter().enumerate() {
            parts.push(Part { host, number, processes: all[batch].to_vec() });
        }
    }
    parts
}

/// Returns the name of a host's directory. Engines decode its percent signs.
pub fn partition_of(host: &str) -> String {
    let mut name = String::from("host=");
    for byte in if host.is_empty() { "unknown" } else { host }.bytes() {
        match byte {
            b'-' | b'.' | b'_' => name.push(byte.into()),
            _ if byte.is_ascii_alphanumeric() => name.push(byte.into()),
            _ => _ = write!(name, "%{byte:02X}"),
        }
    }
    name
}

/// Writes every table of the trace's hosts.
pub fn write(export: &mut Export, create: CreateFile) -> Result<(), Error> {
    export.trace.find_shared_names(AllCores)?;
    export.counting = Some((ByZero::Empty, Join::Combined));
    let (parts, create) = (split_into_parts(export.counters.first_passes()), Mutex::new(create));
    let write_part = |export: &mut Export, part: &Part| {
        let name = format!("{}/part-{}.parquet", partition_of(part.host), part.number);
        let create = |table: &str| create.lock()(&format!("{table}/{name}"));
        let mut tables = Tables::new(&create);
        for &(process, booted) in &part.processes {
            process::convert(export, process, booted, &mut tables)?;
        }
        // A query fails on a table that has no file, so the first part has even the empty ones.
        tables.finish(part.number == 0)
    };
    export.on_all_cores(&parts, 1, |export, part, _| write_part(export, part), |()| Ok(()))
}
