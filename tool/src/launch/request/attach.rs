//! rocprofv3's flags for attaching to a running process, and what a capture takes of a request.

use super::flag::{Flag, switch};
use super::{Request, TRACING_SWITCHES};
use clap::ArgMatches;
use rocprof_control::{Capture, Filters, Scope};
use rocprof_record::Kind;
use rocprof_settings::{Selection, Variables, vars};
use std::collections::BTreeSet;
use std::time::Duration;

/// The settings that have a flag, and that a process reads only at its start.
const FIXED_AT_START: [&str; 12] = [
    vars::COLLECTION_PERIOD.name,
    vars::KEEP_LAST.name,
    vars::KERNEL_RENAME.name,
    vars::MPI_RANKS.name,
    vars::NESTED_PAUSES.name,
    vars::PRELOAD.name,
    vars::SAMPLE_HZ.name,
    vars::SELECTED_REGIONS.name,
    vars::SNAPSHOT_ON_SLOW_STEP.name,
    vars::STACKS.name,
    vars::STANDBY.name,
    vars::TOTALS_ONLY.name,
];

/// Says which running processes to capture, in place of running a program.
#[derive(Clone)]
pub struct Attach {
    pub pid: u32,
    has_children: bool,
    /// How long the capture lasts, unless the user is to end it.
    pub length: Option<Duration>,
}

pub fn flags() -> Vec<Flag> {
    let pid = |long, help| Flag::value(long, "PID", help).checked(clap::value_parser!(u32));
    vec![
        pid("attach", "Capture a process that is on standby, in place of running a program"),
        pid("pid", "The same as --attach").short('p'),
        Flag::value(
            "attach-duration-msec",
            "N",
            "Detach after this time, and not at Enter or Ctrl-C",
        )
        .checked(clap::value_parser!(u64)),
        Flag::switch("attach-children", "Capture its descendants too [default: true]"),
        // The output is always complete when the command ends.
        Flag::switch("attach-sync-output", "").with(|argument| argument.hide(true)),
    ]
}

impl Attach {
    pub(super) fn of_flags(matches: &ArgMatches) -> Option<Self> {
        let pid = *matches.get_one("attach").or(matches.get_one("pid"))?;
        let length = matches.get_one("attach-duration-msec").copied().map(Duration::from_millis);
        Some(Self { pid, has_children: switch(matches, "attach-children") != Some(false), length })
    }

    pub fn scope(&self) -> Scope {
        if self.has_children {
            Scope::Descendants(self.pid)
        } else {
            Scope::Process(self.pid, None)
        }
    }
}

impl Request {
    /// Skips what cannot be chosen for a process that is running already.
    pub(super) fn skip_what_attaching_lacks(&mut self) {
        let cause = |what: &str| {
            format!("{what} can be chosen only when the program starts, beside --standby")
        };
        if !std::mem::take(&mut self.counters).lists.is_empty() {
            self.skipped.push(cause("counters"));
            self.has_skipped_data = true;
        }
        self.unset_counter_lists();
        for name in FIXED_AT_START {
            self.skipped.extend(self.changes.insert(name, None).map(|_| cause(name)));
        }
    }

    /// Returns the capture that the flags ask for, and the kinds that they name. What they leave open
    /// is as the process was started, whatever our own environment says.
    pub fn capture(&self) -> (Capture, BTreeSet<Kind>) {
        let flags = |name: &str| self.changes.get(name).cloned().flatten();
        let mut choosers = TRACING_SWITCHES.iter().map(|it| it.0.name).chain([vars::TRACE.name]);
        let chooses = choosers.any(|name| flags(name).is_some());
        let ops =
            chooses.then(|| Selection::read(&flags, &mut Vec::new()).ops.into_iter().collect());
        let filters = Filters {
            included_kernels: flags
                .get(vars::KERNEL_INCLUDE_REGEX.name)
                .map(|it| it.to_string_lossy().into()),
            excluded_kernels: flags
                .get(vars::KERNEL_EXCLUDE_REGEX.name)
                .map(|it| it.to_string_lossy().into()),
            kernel_iterations: flags.text(vars::KERNEL_ITERATIONS.name),
            ranges: flags.text(vars::RANGE.name),
        };
        let kinds = if chooses { self.named_kinds() } else { BTreeSet::new() };
        (Capture { ops, filters, ..Capture::default() }, kinds)
    }
}
