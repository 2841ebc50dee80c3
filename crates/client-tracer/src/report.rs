//! Stores the trace's source lines at exit, prints its summary, and exports it or prints the line
//! that would. The command does these jobs, since the library has no code to read a trace.

mod child;
mod command;

use crate::{Retention, Settings, TRACER};
use command::Finish;
use rocprof_os::PerProcess;
use rocprof_os::{lock, warn};
use rocprof_settings::{Job, Keyword, environment, is_exported_unasked, quoted};
use rocprof_trace::Status;
use rocprof_trace::text::printable;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

/// Debug info can be gigabytes, or on a file system that has stopped.
const SUMMARY_TIMEOUT: Duration = Duration::from_secs(2);
const SOURCE_LINES_TIMEOUT: Duration = Duration::from_secs(10);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// An export that was asked for gets this much for each record. All the formats together take about
/// 10 µs.
const EXPORT_TIMEOUT_PER_RECORD: Duration = Duration::from_micros(50);
/// An export that was asked for also gets this much, to read debug info.
const ASKED_EXPORT_TIMEOUT: Duration = Duration::from_secs(30);

static CLOSED: PerProcess<Mutex<Option<Closed>>> = PerProcess::new();

/// Says whether to export at exit. The command chooses the formats and the names, from the
/// variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Never,
    /// No variable asks for a file, so [`is_exported_unasked`] decides.
    IfCheap,
    AsVariablesSay,
}

/// Describes the trace that this process has closed.
pub(crate) struct Closed {
    /// The lines that are printed if the command gives no summary.
    pub(crate) status: Status,
    /// The number of records that the file keeps.
    pub(crate) records: u64,
    pub(crate) rank: Option<u32>,
    pub(crate) path: Option<PathBuf>,
    /// Whether all writes succeeded, so that the file has all that the status counts.
    pub(crate) is_readable: bool,
    /// Whether the file is readable and has records, not only totals.
    pub(crate) is_exportable: bool,
    /// Whether the command will make the summary from stored totals, which give less detail.
    pub(crate) has_run_totals: bool,
    /// Whether the trace has code addresses, whose source lines the command is to store.
    pub(crate) has_code: bool,
}

pub(crate) fn keep(closed: Closed) {
    *lock(CLOSED.get()) = Some(closed);
}

/// Prints the summary and exports the trace. Call it after [`rocprof_core::finish`]. It does
/// nothing if the process had no event.
pub fn report() {
    let (Some(tracer), Some(closed)) =
        (TRACER.get(), CLOSED.peek().and_then(|closed| lock(closed).take()))
    else {
        return;
    };
    let (settings, mut job) = (&tracer.settings, Job::find(&environment));
    // The program may have changed its environment since the trace began.
    job.rank = closed.rank;
    let prints = settings.prints_summary && job.is_first();
    let export_timeout = export_timeout(settings, &closed, &job);
    let summarizes = prints && closed.is_readable;

    let mut flags = vec!["--kernel-names", settings.kernel_names.name()];
    flags.extend(summarizes.then_some("--summary"));
    flags.extend(export_timeout.map(|_| "--export"));
    let program = command::find(&settings.library);
    let needs_lines = closed.has_code && closed.is_readable && !settings.has_launcher;
    let is_needed = summarizes || export_timeout.is_some() || needs_lines;
    let mut finish = (program.as_deref().zip(closed.path.as_deref()).filter(|_| is_needed))
        .map(|(program, trace)| Finish::start(program, trace, &flags));

    let program = quoted(program.as_deref().unwrap_or(Path::new(command::NAME)));
    let directory = quoted(&settings.directory);
    let advice = format!("for Perfetto, run: {program} export {directory}");
    let running = finish.as_mut().and_then(|finish| finish.as_mut().ok()).filter(|_| summarizes);
    let summary = running.and_then(|finish| finish.summary(SUMMARY_TIMEOUT));
    let has_summary = summary.is_some();
    if prints {
        let mut text = summary.unwrap_or_else(|| closed.status.to_string());
        if closed.path.is_some() {
            let path = printable(&settings.directory.to_string_lossy(), usize::MAX);
            text += &format!("\n  trace: {path}\n");
            let missing = match (has_summary, closed.has_run_totals) {
                (false, _) => Some("the summary"),
                (true, true) => Some("GPU and OpenMP figures and the tree of ranges"),
                (true, false) => None,
            };
            if let Some(missing) = missing {
                text += &format!("  for {missing}, run: {program} summary {directory}\n");
            }
            if export_timeout.is_none() && settings.retention != Retention::Totals {
                text += &format!("  {advice}");
            }
        }
        warn(text.trim_end());
    }

    let timeout = export_timeout
        .or(needs_lines.then_some(SOURCE_LINES_TIMEOUT))
        .or(has_summary.then_some(SUMMARY_TIMEOUT));
    let messages = finish.zip(timeout).map(|(finish, timeout)| finish?.messages(timeout));
    match (messages, export_timeout) {
        (Some(Ok(messages)), _) => relay(&messages),
        (Some(Err(error)), Some(_)) => warn(format_args!("no export: {error}; {advice}")),
        (None, Some(_)) if prints || settings.export == Export::AsVariablesSay => {
            warn(format_args!("no export: the command is not beside the library; {advice}"));
        }
        _ => {}
    }
}

/// Returns how long the export may take, or `None` if there is to be none.
fn export_timeout(settings: &Settings, closed: &Closed, job: &Job) -> Option<Duration> {
    match settings.export {
        _ if !closed.is_exportable || closed.path.is_none() => None,
        Export::Never => None,
        Export::IfCheap => is_exported_unasked(closed.records, job).then_some(EXPORT_TIMEOUT),
        Export::AsVariablesSay => {
            Some(ASKED_EXPORT_TIMEOUT + EXPORT_TIMEOUT_PER_RECORD.mul_f64(closed.records as f64))
        }
    }
}

/// Prints the command's messages, which begin with our name as [`warn`] does.
fn relay(messages: &str) {
    if !messages.is_empty() {
        warn(messages.strip_prefix("rocprof-rs: ").unwrap_or(messages).trim_end());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn a_path_stays_one_word_in_the_line_to_run() {
        let path = "/tmp/it's $(a b)";
        let output = Command::new("sh")
            .args(["-c", &format!("printf %s {}", quoted(Path::new(path)))])
            .output();
        assert_eq!(output.unwrap().stdout, path.as_bytes());
    }
}
