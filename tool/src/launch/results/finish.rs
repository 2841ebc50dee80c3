//! Implements the hidden `rocprof-rs finish`, which the library runs at exit when there is no
//! launcher.
//!
//! It stores the source lines in one process's trace, and then summarizes and exports the trace
//! through the functions that the launcher uses.
//! Standard output and standard error are one pipe to the library, which reads two texts from it,
//! each up to a zero byte: the summary, and then all messages.

use super::{Results, exports};
use crate::launch::program::inherited;
use crate::launch::request::Request;
use crate::output::Format;
use crate::warn;
use rocprof_settings::{Job, ProcessInfo, check_command_settings, vars};
use rocprof_symbols::store_source_lines;
use rocprof_trace::{Process, Trace};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

#[derive(clap::Args)]
pub struct Arguments {
    trace: PathBuf,
    #[arg(long)]
    summary: bool,
    #[arg(long)]
    export: bool,
    /// The style of kernel names, which the library read before the program could change its
    /// environment.
    #[arg(long)]
    kernel_names: String,
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    inherited::close_descriptors();
    inherited::accept_interruptions();
    let mut request = Request::of(arguments.command);
    request.set(vars::KERNEL_NAMES.name, arguments.kernel_names);
    let mut results =
        Results::new(&request, ProcessInfo::new(request.command.clone(), Job::find(&request)));
    results.names.directory = arguments.trace.parent().map(Path::to_owned);

    let mut trace = Trace::open(&arguments.trace);
    // The program is our parent, and this link leads to its file even after a rebuild.
    let executable = PathBuf::from(format!("/proc/{}/exe", std::os::unix::process::parent_id()));
    let has_changed = trace.as_ref().is_ok_and(|trace| store_source_lines(trace, &[executable]));
    rocprof_symbols::keep_to_stored_frames();
    if !arguments.summary && !arguments.export {
        end_text("").and_then(|()| end_text(""))?;
        return Ok(ExitCode::SUCCESS);
    } else if has_changed {
        trace = Trace::open(&arguments.trace);
    }
    let (mut summary, mut has_only_totals) = (None, false);
    if let Some(trace) = trace.as_mut().ok().filter(|_| arguments.summary) {
        has_only_totals = trace.processes.iter_mut().all(Process::use_run_totals);
        summary = results.summary_of(trace).ok();
    }
    // For an empty text, the library prints its own status lines.
    end_text(&summary.unwrap_or_default())?;
    if results.is_first_rank {
        check_command_settings(&request).iter().for_each(warn);
    }

    // Finding gaps needs the records. A trace that was too large to summarize is read only for an
    // export.
    if arguments.export || !has_only_totals {
        match if has_only_totals { Trace::open(&arguments.trace) } else { trace } {
            Ok(trace) => {
                if arguments.export {
                    results.export_process(&trace, &arguments.trace);
                }
                results.warn_of_gaps(&trace, None);
            }
            Err(error) => warn(error),
        }
    }
    end_text("")?;
    Ok(ExitCode::SUCCESS)
}

fn end_text(text: &str) -> io::Result<()> {
    let mut output = io::stdout();
    write!(output, "{text}\0").and_then(|()| output.flush())
}

impl Results<'_> {
    /// Exports one process's trace. The default Perfetto file goes beside the trace file, and so
    /// does an unnamed `chrome` file.
    fn export_process(&self, trace: &Trace, file: &Path) {
        let is_named = vars::OUTPUT_FILE_NAME.is_set(self.request);
        let beside =
            |format, extension| vec![self.export(trace, format, &file.with_extension(extension))];
        let written = match self.formats.as_deref() {
            None if !exports::is_exported_unasked(trace, self.names.job()) => Vec::new(),
            None => beside(Format::Pftrace, "pftrace"),
            Some([Format::Chrome]) if !is_named && !vars::OUTPUT_CONFIG.is_on(self.request) => {
                beside(Format::Chrome, "json")
            }
            Some(formats) => {
                let began = file.metadata().and_then(|file| file.created());
                self.export_each(trace, formats, began.unwrap_or(SystemTime::UNIX_EPOCH))
            }
        };
        self.print_written(&written, file);
    }
}
