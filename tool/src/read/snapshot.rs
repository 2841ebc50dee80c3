//! `rocprof-rs snapshot`: saves the recent past of a running, hung or dead job as a trace of its own.

use super::flags::RunSource;
use crate::terminal::escaped;
use crate::warn;
use clap::Args;
use rocprof_parallel::AllCores;
use rocprof_settings::{quoted, time};
use rocprof_trace::text::{counted, grouped};
use rocprof_trace::{Error, Process, Runs, Snapshot, SnapshotSource, Trace};
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    trace: RunSource,
    /// How much to save, counted back from the job's last finished record
    #[arg(long, value_name = "TIME", value_parser = time, default_value = "30s")]
    last: Duration,
    /// The directory for the snapshot [default: rocprof-snapshot-SECONDS]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

/// Fails if the directory has a trace that is no snapshot. Readers would take that one in its place.
fn require_only_snapshots(directory: &Path) -> Result<(), String> {
    let runs = Runs::under(AllCores, directory).map(|runs| runs.all).unwrap_or_default();
    match runs.iter().flat_map(|run| &run.traces).find(|it| it.metadata.snapshot_since.is_none()) {
        Some(_) => Err(format!(
            "{} has traces already; choose another directory with -o",
            quoted(directory)
        )),
        None => Ok(()),
    }
}

pub fn run(Arguments { trace, last, output }: Arguments) -> crate::Outcome {
    let number = crate::control::realtime();
    let output =
        output.unwrap_or_else(|| format!("rocprof-snapshot-{}", number / 1_000_000_000).into());
    require_only_snapshots(&output)?;
    let trace = trace.choose_unchanged()?.open_unchanged()?;
    super::warn_of_missing_ranks(&trace);
    let processes =
        Vec::from_iter(trace.processes.iter().filter(|it| it.metadata.sampling.is_none()));

    let (mut last_record, mut remote) = (0, 0);
    let look = |_, process: &&Process| {
        SnapshotSource::open(&process.path).map(|it| (it.last_record(), it.is_remote()))
    };
    rocprof_parallel::in_order(&processes, look, |seen| {
        let (own, is_remote) = seen?;
        (last_record, remote) = (last_record.max(own), remote + u64::from(is_remote));
        Ok::<(), Error>(())
    })?;
    let since = last_record.saturating_sub(last.as_nanos().try_into().unwrap_or(u64::MAX));
    let save = |_, process: &&Process| {
        let progress = &process.communication_progress()?.definitions();
        let progress = if process.catalog.communicators.is_empty() { &[][..] } else { progress };
        let snapshot =
            Snapshot { directory: &output, number, since, max_bytes: u64::MAX, progress };
        SnapshotSource::open(&process.path)?.save(snapshot)
    };
    let mut files = Vec::new();
    rocprof_parallel::in_order(&processes, save, |file| file.map(|file| files.push(file)))?;

    let saved = Trace::open_files(AllCores, files)
        .map_err(|error| error.unwrap_or(Error::NoTrace(output.clone())))?;
    rocprof_symbols::store_source_lines(&saved, &[]);
    if remote > 0 {
        let processes = counted(remote, "trace");
        warn(format_args!(
            "warning: {processes} of other hosts lack their last records and open calls; run this there too"
        ));
    }
    let records = grouped(saved.processes.iter().map(Process::finished_events).sum());
    let processes = crate::control::processes(saved.processes.len());
    println!(
        "saved {records} records of {processes}; run: rocprof-rs summary {}",
        escaped(quoted(&output))
    );
    Ok(std::process::ExitCode::SUCCESS)
}
