//! What the user sees at exit: the summary, and a file to open or the line that makes one.

mod child;
mod command;

use crate::{Retention, Settings, TRACER};
use command::Finish;
use rocprof_os::PerProcess;
use rocprof_os::{lock, warn};
use rocprof_settings::{Job, Keyword, environment, is_exported_unasked, quoted};
use rocprof_summary::{Summary, printable};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

pub(crate) const SUMMARY_ROWS: usize = 5;
/// The command reads as many in about a tenth of a second.
const MAX_RECORDS_SUMMARIZED: u64 = 1_000_000;
/// Debug info can be gigabytes, or on a file system that has stopped.
const SUMMARY_TIMEOUT: Duration = Duration::from_secs(2);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
/// An export that was asked for gets this too. All the formats together take about 10 µs.
const EXPORT_TIMEOUT_PER_RECORD: Duration = Duration::from_micros(50);
/// It also gets this, for debug info.
const ASKED_EXPORT_TIMEOUT: Duration = Duration::from_secs(30);

static CLOSED: PerProcess<Mutex<Option<Closed>>> = PerProcess::new();

/// Whether to export at exit. The command chooses the formats and the names, from the variables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Never,
    /// No variable asks for a file, so [`is_exported_unasked`] decides.
    IfCheap,
    AsVariablesSay,
}

pub(crate) struct Closed {
    pub(crate) summary: Summary,
    pub(crate) records: u64,
    pub(crate) rank: Option<u32>,
    pub(crate) path: Option<PathBuf>,
    /// The file has all that the summary knows.
    pub(crate) is_whole: bool,
    /// It has records, and no write has failed, as the export's then would.
    pub(crate) is_exportable: bool,
}

pub(crate) fn keep(closed: Closed) {
    *lock(CLOSED.get()) = Some(closed);
}

/// After [`rocprof_core::finish`]. It does nothing if the process had no event.
pub fn report() {
    let (Some(tracer), Some(closed)) =
        (TRACER.get(), CLOSED.peek().and_then(|closed| lock(closed).take()))
    else {
        return;
    };
    let (settings, mut job) = (&tracer.settings, Job::find(&environment));
    // The program may have changed its environment since the trace began.
    job.rank = closed.rank;
    let speaks = settings.prints_summary && job.is_first();
    let export_timeout = export_timeout(settings, &closed, &job);
    let wants_detail = speaks && closed.summary.lacks_detail();
    let summarizes = wants_detail && closed.is_whole && closed.records <= MAX_RECORDS_SUMMARIZED;

    let mut flags = vec!["--kernel-names", settings.kernel_names.name()];
    flags.extend(summarizes.then_some("--summary"));
    flags.extend(export_timeout.map(|_| "--export"));
    let program = command::find(&settings.library);
    let is_needed = summarizes || export_timeout.is_some();
    let mut finish = (program.as_deref().zip(closed.path.as_deref()).filter(|_| is_needed))
        .map(|(program, trace)| Finish::start(program, trace, &flags));

    let program = quoted(program.as_deref().unwrap_or(Path::new(command::NAME)));
    let directory = quoted(&settings.directory);
    let advice = format!("for Perfetto, run: {program} export {directory}");
    let running = finish.as_mut().and_then(|finish| finish.as_mut().ok()).filter(|_| summarizes);
    let detailed = running.and_then(|finish| finish.summary(SUMMARY_TIMEOUT));
    let is_detailed = detailed.is_some();
    if speaks {
        let mut text = detailed.unwrap_or_else(|| closed.summary.to_string());
        if closed.path.is_some() {
            let path = printable(&settings.directory.to_string_lossy(), usize::MAX);
            text += &format!("\n  trace: {path}\n");
            if wants_detail && !is_detailed {
                let rest = "demangled kernels, source lines and the tree of ranges";
                text += &format!("  for {rest}, run: {program} summary {directory}\n");
            }
            if export_timeout.is_none() && settings.retention != Retention::Totals {
                text += &format!("  {advice}");
            }
        }
        warn(text.trim_end());
    }

    let timeout = export_timeout.or(is_detailed.then_some(SUMMARY_TIMEOUT));
    let messages = finish.zip(timeout).map(|(finish, timeout)| finish?.messages(timeout));
    match (messages, export_timeout) {
        (Some(Ok(messages)), _) => relay(&messages),
        (Some(Err(error)), Some(_)) => warn(format_args!("no export: {error}; {advice}")),
        (None, Some(_)) if speaks || settings.export == Export::AsVariablesSay => {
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
