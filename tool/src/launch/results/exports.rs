//! Chooses the formats that a launch exports, and writes their files.

use super::{Results, has_bytes, names};
use crate::launch::request::{Part, Request};
use crate::launch::store::Store;
use crate::output::{Existing, Format, Target, explain, export};
use crate::warn;
use rocprof_counter_values::Counters;
use rocprof_export::ExportOptions;
use rocprof_export::rocprofv3::Host;
use rocprof_export::rocprofv3::json::write_config;
use rocprof_settings::{AgentIndex, Job, quoted, vars};
use rocprof_trace::{Process, Trace};
use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub(super) type Written = Result<Vec<PathBuf>, Box<dyn Error>>;

/// The formats that have every pass's counters in one set of files. The others have a set for each
/// pass.
const JOINING: [Format; 3] = [Format::Rocprof, Format::Counters, Format::Omnitrace];

/// Returns the formats to export, or `None` if nothing asks for any.
pub(super) fn formats(request: &Request) -> Option<Vec<Format>> {
    let mut formats = vars::OUTPUT_FORMAT.get(request).or_else(|| default_formats(request))?;
    match request.part {
        Part::Alone => {}
        Part::Pass(_) => formats.retain(|format| !JOINING.contains(format)),
        Part::AllPasses => formats.retain(|format| JOINING.contains(format)),
    }
    Some(formats)
}

/// Returns the formats that other settings imply. rocprofv3's tracing switches get its default
/// format, and counters get tables.
fn default_formats(request: &Request) -> Option<Vec<Format>> {
    if vars::TOTALS_ONLY.is_on(request) {
        return Some(Vec::new());
    }
    let counters = rocprof_counters::Request::read(request).ok().flatten();
    let has_statistics = vars::STATS.is_on(request);
    let mut formats = if has_statistics || request.has_tracing_switch() {
        vec![Format::Rocpd]
    } else if counters.is_some()
        || vars::OUTPUT_FILE_NAME.is_set(request)
        || vars::OUTPUT_CONFIG.is_on(request)
    {
        vec![Format::Pftrace]
    } else {
        return None;
    };
    let is_omnitraces = counters.map(|counters| counters.is_omnitraces);
    formats.extend((has_statistics || is_omnitraces == Some(false)).then_some(Format::Csv));
    formats.extend(is_omnitraces.map(|_| Format::Counters));
    formats.extend((is_omnitraces == Some(true)).then_some(Format::Omnitrace));
    Some(formats)
}

pub(super) fn is_exported_unasked(trace: &Trace, job: &Job) -> bool {
    let kept = |process: &Process| {
        process.finished_events().saturating_sub(process.metadata.earlier_events)
    };
    rocprof_settings::is_exported_unasked(trace.processes.iter().map(kept).sum(), job)
}

impl Results<'_> {
    /// Exports the trace of a whole launch. Returns false if an export failed.
    pub(super) fn export_launch(&self, trace: &Trace, store: &Store) -> bool {
        let is_cheap = is_exported_unasked(trace, self.names.job());
        let written = match &self.formats {
            Some(formats) => self.export_each(trace, formats, store.began),
            None if is_cheap => {
                vec![self.export(trace, Format::Pftrace, &store.directory.join("trace.pftrace"))]
            }
            None => Vec::new(),
        };
        self.print_written(&written, &store.directory);
        if self.is_verbose() {
            let whole = quoted(store.of_job.as_ref().unwrap_or(&store.directory));
            if store.of_job.is_some() && !matches!(self.request.part, Part::Pass(_)) {
                warn(format_args!("for all ranks, run: rocprof-rs summary {whole}"));
            }
            if self.formats.is_none() && !is_cheap {
                warn(format_args!("for Perfetto, run: rocprof-rs export {whole}"));
            }
        }
        written.iter().all(Result::is_ok)
    }

    /// Prints the names of the files that were written, and the cause of each export that failed.
    pub(super) fn print_written(&self, written: &[Written], trace: &Path) {
        for file in written.iter().flatten().flatten().filter(|_| self.is_verbose()) {
            warn(format_args!("wrote {}", file.display()));
        }
        for error in written.iter().filter_map(|outcome| outcome.as_ref().err()) {
            warn(format_args!("{error}; the trace is kept in {}", trace.display()));
        }
    }

    /// Exports each process under its own name. Processes that are given the same name share its
    /// files.
    pub(super) fn export_each(
        &self,
        trace: &Trace,
        formats: &[Format],
        since: SystemTime,
    ) -> Vec<Written> {
        let least = vars::MINIMUM_OUTPUT_BYTES.value(self.request);
        let mut groups: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
        for process in trace.processes.iter().filter(|process| has_bytes(process, least)) {
            let is_joined = matches!(self.request.part, Part::AllPasses);
            let prefix = self.names.prefix(Some(&process.metadata).filter(|_| !is_joined));
            groups.entry(prefix).or_default().push(process.path.clone());
        }
        let mut written = Vec::new();
        let writes_config = vars::OUTPUT_CONFIG.is_on(self.request)
            && !matches!(self.request.part, Part::AllPasses);
        for (prefix, files) in groups.into_iter().filter(|_| writes_config || !formats.is_empty()) {
            names::set_aside_earlier(&prefix, formats, since);
            let is_part = files.len() < trace.processes.len();
            match &is_part.then(|| Trace::open_files(rocprof_parallel::AllCores, files)).transpose()
            {
                Ok(part) => {
                    let part = part.as_ref().unwrap_or(trace);
                    let has_counts = part.processes.iter().any(Process::has_counts);
                    let formats = formats.iter().filter(|one| has_counts || !one.needs_counters());
                    let export = |&format| self.export(part, format, &names::path(format, &prefix));
                    written.extend(formats.map(export));
                    written.extend(writes_config.then(|| self.write_config(part, &prefix, since)));
                }
                Err(error) => {
                    written.extend(error.iter().map(|error| Err(error.to_string().into())))
                }
            }
        }
        written
    }

    fn options_for(&self, trace: &Trace) -> ExportOptions {
        ExportOptions {
            groups_by_queue: vars::GROUP_BY_QUEUE.is_on(self.request),
            numbers_agents_by_type: vars::AGENT_INDEX.value(self.request)
                == AgentIndex::TypeRelative,
            omits_statistics: self.request.omits_statistics,
            command: self.command_of(trace),
            config: Some(self.config_of(trace)),
            host: Default::default(),
        }
    }

    pub(super) fn export(&self, trace: &Trace, format: Format, path: &Path) -> Written {
        let (counted, mut options) = ((trace, Counters::of(trace)), self.options_for(trace));
        if matches!(format, Format::Csv | Format::Json | Format::Rocpd) {
            options.host = Host::read(rocprof_settings::host_name()).into();
        }
        Ok(export(counted, &mut self.symbols(trace), format, path, Existing::Keep, options)?)
    }

    fn write_config(&self, trace: &Trace, prefix: &Path, since: SystemTime) -> Written {
        let (path, options) = (names::free_config_path(prefix, since), self.options_for(trace));
        let target = Target::open(&path, names::CONFIG_SUFFIX, Existing::Keep)?;
        let written = target.write(Existing::Keep, |file| Ok(write_config(trace, &options, file)?));
        Ok(written.map_err(|error| explain(&path, error))?)
    }
}
