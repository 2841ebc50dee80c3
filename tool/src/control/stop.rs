//! `rocprof-rs stop`: ends the capture of a job on standby, or pauses any other job.

use super::{Addressee, conclude, processes};
use crate::terminal::escaped;
use clap::Args;
use rocprof_control::{RunningJob, Stopped};
use rocprof_parallel::AllCores;
use rocprof_settings::quoted;
use rocprof_trace::Trace;
use rocprof_trace::text::grouped;
use std::path::{Path, PathBuf};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    addressee: Addressee,
}

/// Stores the source lines of the captures that have just ended, and returns their trace.
pub fn complete(job: &RunningJob, stopped: &Stopped) -> Option<Trace> {
    let files = stopped.captures.iter().flat_map(|it| rocprof_trace::find_files(it)).flatten();
    let files: Vec<PathBuf> = files.collect();
    let trace = Trace::open_files(AllCores, files.clone()).ok()?;
    // These links lead to the programs' files even after a rebuild.
    let link = |pid| PathBuf::from(format!("/proc/{pid}/exe"));
    let links: Vec<_> = job.targets.iter().map(|target| link(target.identity.pid)).collect();
    match rocprof_symbols::store_source_lines(&trace, &links) {
        true => Trace::open_files(AllCores, files).ok(),
        false => Some(trace),
    }
}

/// Returns the innermost directory that has all of these.
fn common_directory<'a>(mut all: impl Iterator<Item = &'a PathBuf> + Clone) -> Option<&'a Path> {
    let first = all.next()?;
    first.ancestors().find(|above| all.clone().all(|other| other.starts_with(above)))
}

pub fn run(Arguments { addressee }: Arguments) -> crate::Outcome {
    let (job, stopped) = RunningJob::find(addressee.scope())?.stop()?;
    complete(&job, &stopped);
    let effect = match common_directory(stopped.captures.iter()) {
        Some(directory) => {
            let (records, dropped) = (grouped(stopped.records), grouped(stopped.dropped));
            let advice = format!("run: rocprof-rs summary {}", escaped(quoted(directory)));
            format!("the capture has {records} records, {dropped} dropped\n{advice}")
        }
        None if stopped.paused > 0 => "recording is paused".to_owned(),
        None => "no capture was recording".to_owned(),
    };
    println!("{} answered; {effect}", processes(stopped.answered));
    Ok(conclude(&job, stopped.answered, &stopped.silent))
}
