//! The subcommands that show what a running job is doing now.
//!
//! Each look saves a small snapshot of every running process in a temporary directory, and reads
//! that. So the job does nothing for it, and it works however much of its records the job keeps.

pub mod metrics;
pub mod top;

use crate::control::realtime;
use crate::read::flags::Naming;
use clap::Args;
use rocprof_analysis::activity::{Activity, activity};
use rocprof_control::{RunningJob, Scope, Target};
use rocprof_parallel::AllCores;
use rocprof_settings::{Lineage, host_name, quoted};
use rocprof_trace::{
    Error, Metadata, OneThread, Runs, Snapshot, SnapshotSource, Trace, TraceHeader,
};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Steps are looked for in at least this much time.
const STEP_HISTORY: Duration = Duration::from_secs(300);
/// A look reads no more than about this much of each process, which is some 200,000 records.
const MAX_BYTES: u64 = 3 << 20;

/// The arguments that say which job to look at, and how.
#[derive(Args)]
pub struct View {
    /// The directory under which the job's traces go [default: the working directory]
    #[arg(value_name = "DIR")]
    directory: Option<PathBuf>,
    /// The time over which shares are taken
    #[arg(long, value_name = "TIME", value_parser = rocprof_settings::time, default_value = "5s")]
    last: Duration,
    /// How many kernels to give for each process
    #[arg(long, value_name = "N", default_value_t = 3)]
    top: usize,
    #[command(flatten)]
    naming: Naming,
}

/// Says what a process is doing.
pub enum State {
    Recording(Activity),
    /// It is on another host, and this is as of its last stored record.
    Remote(Activity),
    OnStandby,
    Ended,
}

/// Describes one process of the job.
pub struct Row {
    pub program: String,
    pub host: String,
    pub pid: u32,
    pub rank: Option<u32>,
    pub state: State,
}

impl Row {
    fn of(metadata: &Metadata, state: State) -> Self {
        let Metadata { program, host, pid, rank, .. } = metadata;
        Self { program: program.clone(), host: host.clone(), pid: *pid, rank: *rank, state }
    }

    fn on_standby(target: &Target) -> Self {
        let (pid, lineage) = (target.identity.pid, target.identity.lineage.parse::<Lineage>());
        let name = std::fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
        let member = lineage.ok().and_then(|it| it.0.last()?.membership);
        let program = String::from_utf8_lossy(&name).trim_end().to_owned();
        Self {
            program,
            host: host_name(),
            pid,
            rank: member.map(|it| it.rank),
            state: State::OnStandby,
        }
    }
}

impl View {
    fn directory(&self) -> &Path {
        self.directory.as_deref().unwrap_or(Path::new("."))
    }

    fn state_of(&self, header: &TraceHeader, has_other_hosts: bool) -> Result<Option<Row>, Error> {
        let metadata = &header.metadata;
        match metadata.instance.as_ref().and_then(|it| it.is_running(metadata.pid, None)) {
            Some(false) => return Ok(Some(Row::of(metadata, State::Ended))),
            None if !has_other_hosts => return Ok(None),
            _ => {}
        }
        let source = SnapshotSource::open(&header.path)?;
        if !source.is_running() && !source.is_remote() {
            return Ok(Some(Row::of(metadata, State::Ended)));
        }
        let scratch = tempfile::tempdir().map_err(Error::NoScratchSpace)?;
        let history = self.last.max(STEP_HISTORY).as_nanos().try_into().unwrap_or(u64::MAX);
        let since = source.last_record().min(realtime()).saturating_sub(history);
        let directory = scratch.path();
        let file = source.save(Snapshot {
            directory,
            number: 0,
            since,
            max_bytes: MAX_BYTES,
            progress: &[],
        })?;
        let trace = Trace::open(&file)?;
        trace.find_shared_names(OneThread)?;
        let (process, symbols) = (&trace.processes[0], &mut self.naming.symbols(&trace));
        let mut activity = activity(process, &trace.texts, symbols, self.last)?;
        activity.kernels.truncate(self.top);
        let state = if source.is_remote() { State::Remote } else { State::Recording };
        Ok(Some(Row::of(&process.metadata, state(activity))))
    }

    /// Returns a row for each process of the latest run, and for each that is on standby, by rank.
    /// Of those that have ended, it has only ranks that have no other process, or else all.
    fn look(&self, has_other_hosts: bool) -> Result<Vec<Row>, Box<dyn std::error::Error>> {
        let job = RunningJob::find(Scope::Directory(self.directory().to_owned()));
        let mut waiting = job.map(|job| job.targets).unwrap_or_default();
        waiting.retain(|target| target.identity.standby.is_some());
        let runs = match &self.directory {
            Some(directory) => Runs::under(AllCores, directory),
            None => Runs::nearby(),
        };
        let mut headers = match runs {
            Ok(mut runs) => runs.all.pop().map(|run| run.traces).unwrap_or_default(),
            Err(_) if !waiting.is_empty() => Vec::new(),
            Err(error) => {
                let directory = quoted(self.directory());
                return Err(format!(
                    "{error}, and no process on standby has its traces under {directory}"
                )
                .into());
            }
        };
        headers.retain(|header| header.metadata.sampling.is_none());
        let mut rows = Vec::new();
        let look = |_, header: &TraceHeader| self.state_of(header, has_other_hosts);
        rocprof_parallel::in_order(&headers, look, |row| row.map(|row| rows.extend(row)))?;

        let is_ended = |row: &Row| matches!(row.state, State::Ended);
        waiting.retain(|it| {
            !rows
                .iter()
                .any(|row| row.pid == it.identity.pid && matches!(row.state, State::Recording(_)))
        });
        rows.extend(waiting.iter().map(Row::on_standby));
        let living = || rows.iter().filter(|row| !is_ended(row));
        let mut ranks: BTreeSet<_> = living().map(|row| row.rank).collect();
        let (pids, has_living) =
            (BTreeSet::from_iter(living().map(|row| row.pid)), !ranks.is_empty());
        rows.retain(|row| {
            let stands_for_rank = row.rank.is_some() && !pids.contains(&row.pid);
            !is_ended(row) || (stands_for_rank || !has_living) && ranks.insert(row.rank)
        });
        rows.sort_by_key(|row| (row.rank.is_none(), row.rank, row.pid));
        Ok(rows)
    }
}
