//! Reads a command line, in rocprofv3's words or in legacy rocprof's.

mod flag;
mod input;
mod legacy;
mod unserved;
mod v3;

pub use legacy::own_arguments as legacy_arguments;
pub use v3::{SUMMARY_UNITS, with_flags};

use rocprof_settings::{Variables, truth};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// One run of the program.
#[derive(Default)]
pub struct Request {
    /// What the flags change in our environment. `None` unsets.
    pub changes: BTreeMap<&'static str, Option<OsString>>,
    pub command: Vec<OsString>,
    /// Legacy rocprof's `-o`, without `.csv`. It is not under the output directory.
    pub legacy_stem: Option<PathBuf>,
    pub notes: Vec<String>,
    pub shows_variables: bool,
}

impl Variables for Request {
    fn raw(&self, name: &str) -> Option<OsString> {
        self.changes.get(name).cloned().unwrap_or_else(|| std::env::var_os(name))
    }
}

impl Request {
    pub fn of(command: Vec<OsString>) -> Self {
        Self { command, ..Self::default() }
    }

    fn set(&mut self, name: &'static str, value: impl AsRef<OsStr>) {
        self.changes.insert(name, Some(value.as_ref().to_owned()));
    }

    fn turn(&mut self, name: &'static str, is_on: bool) {
        self.set(name, if is_on { "1" } else { "0" });
    }

    pub fn switch(&self, name: &str) -> Option<bool> {
        truth(&self.text(name)?)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.switch(name) == Some(true)
    }

    /// Whether it names what to trace as rocprofv3 does.
    pub fn has_tracing_switch(&self) -> bool {
        v3::tracing_variables().any(|name| self.is_on(name))
    }

    /// Flags that choose kinds outrank a `ROCPROF_TRACE` that the shell has.
    fn prefer_flags(&mut self) {
        if v3::tracing_variables().any(|name| self.changes.contains_key(name) && self.is_on(name)) {
            self.changes.entry("ROCPROF_TRACE").or_insert(None);
        }
    }
}

/// The runs that the words ask for. For help, and for what the parser rejects, it prints and exits.
pub fn parse(interface: clap::Command, words: Vec<OsString>) -> Result<Vec<Request>, String> {
    let mut passes = match legacy::split(&words) {
        Some((flags, command)) => vec![legacy::parse(flags, command)?],
        None => v3::parse(interface, &words)?,
    };
    passes.iter_mut().for_each(Request::prefer_flags);
    Ok(passes)
}
