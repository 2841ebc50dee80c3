//! The flags of `rocprof-rs start` that choose a capture's kinds and filters. They are the launcher's.

use super::flags::{kernel_filters, tracing};
use super::translate::choose_tracing;
use crate::launch::request::Request;
use crate::launch::request::flag::Flag;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use rocprof_settings::vars;

/// Holds those flags as they were given.
pub struct CaptureFlags(ArgMatches);

fn flags() -> Vec<Flag> {
    let own = [
        Flag::value_for("trace", "KINDS", vars::TRACE),
        Flag::value_for("range", "NAMES", vars::RANGE),
    ];
    // Kokkos loads its tool when it starts. A switch must not take the directory for its value.
    let switches = tracing().into_iter().filter(|flag| flag.argument.get_id() != "kokkos-trace");
    let filters =
        kernel_filters().into_iter().map(|flag| flag.with(|argument| argument.num_args(1)));
    own.into_iter()
        .chain(filters)
        .map(Flag::common)
        .chain(switches.map(Flag::needs_equals))
        .collect()
}

impl CaptureFlags {
    pub fn request(&self) -> Result<Request, String> {
        let mut request = Request::default();
        choose_tracing(&self.0, &flags(), &mut request)?;
        request.prefer_flags();
        Ok(request)
    }
}

impl FromArgMatches for CaptureFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Args for CaptureFlags {
    fn augment_args(command: Command) -> Command {
        let heading = "What to capture (by default, what the job was started with)";
        command.args(flags().into_iter().map(|flag| flag.argument.help_heading(heading)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
