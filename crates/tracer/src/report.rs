//! What the user sees at exit: the summary, and a file to open or the line that makes one.

mod command;

use crate::{Retention, Settings, TRACER};
use rocprof_core::PerProcess;
use rocprof_core::os::{lock, say};
use rocprof_settings::{Job, environment, quoted};
use rocprof_summary::Summary;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub(crate) const SUMMARY_ROWS: usize = 5;
/// The command reads as many in about a tenth of a second.
const MAX_RECORDS_SUMMARIZED: u64 = 1_000_000;
// An export that nobody asked for must not hold the job up, or fill its disk.
const MAX_RECORDS_AWAITED: u64 = 200_000;
const MAX_RECORDS_UNASKED: u64 = 5_000_000;

static CLOSED: PerProcess<Mutex<Option<Closed>>> = PerProcess::new();

/// What to write at exit. All but the last are about Chrome trace JSON beside the trace file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Never,
    /// Not under MPI. A large trace is exported in the background, and a huge one not at all.
    IfCheap,
    Always,
    /// The formats and names that rocprofv3's variables give.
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
    let settings = &tracer.settings;
    let is_wanted = match settings.export {
        Export::Never => false,
        Export::IfCheap => closed.rank.is_none() && closed.records <= MAX_RECORDS_UNASKED,
        Export::Always | Export::AsVariablesSay => true,
    };
    let is_awaited = settings.export == Export::Always || closed.records <= MAX_RECORDS_AWAITED;
    let program = command::find(&settings.library);
    let reader = program.as_deref().zip(closed.path.as_deref());
    let exported =
        (reader.filter(|_| is_wanted && closed.is_exportable)).and_then(|(program, trace)| {
            match settings.export {
                Export::AsVariablesSay => command::deliver(program, trace),
                _ => command::export(program, trace, settings, is_awaited),
            }
        });
    if !settings.prints_summary || !Job::find(&environment).is_first() {
        return;
    }

    let is_partial = closed.summary.lacks_detail();
    let is_readable = closed.is_whole && closed.records <= MAX_RECORDS_SUMMARIZED;
    let detailed = (reader.filter(|_| is_partial && is_readable))
        .and_then(|(program, trace)| command::summary(program, trace, settings));
    let files = closed
        .path
        .as_ref()
        .map(|_| files(settings, program.as_deref(), exported, is_partial && detailed.is_none()));
    let summary = detailed.unwrap_or_else(|| closed.summary.to_string());
    say(format!("{summary}{}", files.unwrap_or_default()).trim_end());
}

fn files(
    settings: &Settings,
    program: Option<&Path>,
    exported: Option<String>,
    is_partial: bool,
) -> String {
    let directory = &settings.directory;
    let paths =
        [program.unwrap_or(Path::new(command::NAME)), directory, &directory.join("trace.json")];
    let [program, from, to] = paths.map(quoted);
    let mut lines = format!("\n  trace: {}\n  ", directory.display());
    if is_partial {
        let rest = "demangled kernels, source lines and the tree of ranges";
        lines += &format!("for {rest}, run: {program} summary {from}\n  ");
    }
    if settings.retention == Retention::Totals {
        return lines;
    }
    let advice = || format!("for Perfetto, run: {program} export {from} --format chrome -o {to}");
    lines + &exported.unwrap_or_else(advice)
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
