//! Prints the summary of a launch: ours, or rocprofv3's tables if its flags ask for them.

use super::{Results, names};
use crate::launch::request::Request;
use crate::launch::store::Store;
use crate::output::Progress;
use crate::terminal::escaped;
use rocprof_analysis::Layout;
use rocprof_counter_values::Counters;
use rocprof_export::Export;
use rocprof_export::rocprofv3::table::{self, SummaryTables};
use rocprof_report::SummaryText;
use rocprof_settings::{Keyword, vars};
use rocprof_trace::Trace;
use std::error::Error;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

const ROWS: usize = 5;

/// Returns where the summary goes: `stdout`, `stderr`, or a name for a file.
fn target(request: &Request) -> OsString {
    let target = vars::SUMMARY_OUTPUT.value(request);
    let stream =
        ["stdout", "stderr"].into_iter().find(|stream| target.eq_ignore_ascii_case(stream));
    stream.map_or(target, OsString::from)
}

impl Results<'_> {
    pub fn needs_stdout(&self) -> bool {
        target(self.request) == "stdout"
    }

    pub(super) fn summarize(&self, trace: &Trace, store: &Store) -> Result<(), Box<dyn Error>> {
        let request = self.request;
        let groups = vars::SUMMARY_GROUPS.get(request);
        let (of_all, per_domain) =
            (vars::SUMMARY.get(request), vars::SUMMARY_PER_DOMAIN.get(request));
        if of_all == Some(true) || per_domain == Some(true) || groups.is_some() {
            let patterns = groups.unwrap_or_default();
            let tests: Vec<_> =
                patterns.iter().map(|pattern| |domain: &str| pattern.is_match(domain)).collect();
            let unit = vars::SUMMARY_UNITS.value(request);
            let tables = SummaryTables {
                one_per_domain: per_domain == Some(true),
                groups: &tests.iter().map(|test| test as _).collect::<Vec<_>>(),
                one_of_all: of_all == Some(true),
                unit: (unit.name(), unit.nanos()),
            };
            let (symbols, quietly) = (&mut self.symbols(trace), &mut |_| ());
            let output = BufWriter::new(self.open_target(store)?);
            return Ok(table::write(&mut Export::new(trace, symbols, quietly), &tables, output)?);
        }
        if of_all == Some(false) || target(request) == "stderr" && !self.is_verbose() {
            return Ok(());
        }
        let name = if target(request) == "stderr" { "rocprof-rs: " } else { "" };
        let (summary, path) = (self.summary_of(trace)?, escaped(store.directory.display()));
        let text = format!("{name}{summary}\n  trace: {path}\n");
        Ok(self.open_target(store)?.write_all(text.as_bytes())?)
    }

    /// Returns our own summary, as `rocprof-rs summary --top 5` has it.
    pub(super) fn summary_of(&self, trace: &Trace) -> Result<String, rocprof_trace::Error> {
        let (layout, mut progress) = (Layout::top(ROWS), Progress::new("reading"));
        let (counters, symbols) = (Counters::of(trace), self.symbols(trace));
        let report = &mut |done| progress.report(done);
        let answers = &rocprof_analysis::analyze(trace, &counters, symbols, layout, report)?;
        Ok(SummaryText { answers, layout }.to_string())
    }

    fn open_target(&self, store: &Store) -> io::Result<File> {
        let target = target(self.request);
        match target.to_str() {
            Some("stderr") => io::stderr().as_fd().try_clone_to_owned().map(File::from),
            Some("stdout") => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            _ => names::create_text_file(&self.names.prefix(None), &target, store.began),
        }
    }
}
