//! Every setting of the library and the command, declared once in [`vars`].
//!
//! A setting is an environment variable. The launcher turns its flags into variables, and the
//! library reads nothing else, so what a flag does, its variable does under a bare `LD_PRELOAD`.
//!
//! ```
//! use rocprof_settings::{Amount, vars};
//!
//! let environment = |name: &str| (name == vars::KEEP_LAST.name).then(|| "64M".into());
//! assert_eq!(vars::KEEP_LAST.get(&environment), Some(Amount::Bytes(64 << 20)));
//! assert_eq!(vars::RING_SIZE.value(&environment), 256 << 10);
//! ```
//!
//! The crate also has what both sides must derive from the environment in the same way: a
//! process's rank, its run, and the placeholders in file names.

mod job;
mod keywords;
mod lineage;
mod numbers;
mod parse;
mod placeholders;
mod runtime_flags;
mod schedule;
mod selection;
mod setting;
mod unsupported;
pub mod vars;

pub use job::Job;
pub use keywords::*;
pub use lineage::{Lineage, Membership, Origin};
pub use numbers::Numbers;
pub use parse::{Amount, DEFAULT_KINDS, PATTERN_SEPARATOR, time};
pub use placeholders::{
    Placeholder, ProcessInfo, expand, expand_variables, host_name, local_time, placeholders_in,
};
pub use runtime_flags::{RuntimeFlag, RuntimeFlags};
pub use schedule::{Phase, Schedule};
pub use selection::Selection;
pub use setting::{BadValue, Declaration, Parsed, Reader, Setting};
pub use unsupported::{UNSUPPORTED_FORMAT, Unsupported, find_unsupported, skipped_line};

use std::ffi::OsString;
use std::path::Path;

const MAX_EXCERPT_CHARS: usize = 80;

/// Returns whether a run gets a file for Perfetto although no setting asks for an export.
///
/// The launcher and a bare preload both follow this rule. Such a file must not hold the job up or
/// fill its disk: a million records take a fifth of a second and 50 to 130 MB. One of several ranks
/// gets none, since the useful file has all the ranks.
pub fn is_exported_unasked(records: u64, job: &Job) -> bool {
    records <= 1_000_000 && job.rank_among_others().is_none()
}

/// A set of environment variables.
pub trait Variables {
    /// Returns a variable's value, even if it is empty.
    fn raw(&self, name: &str) -> Option<OsString>;

    /// Returns a variable's value. An empty one counts as unset.
    fn get(&self, name: &str) -> Option<OsString> {
        self.raw(name).filter(|value| !value.is_empty())
    }

    /// Returns a variable's value without the blanks around it. An empty one counts as unset.
    fn text(&self, name: &str) -> Option<String> {
        Some(self.raw(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
    }
}

impl<F: Fn(&str) -> Option<OsString>> Variables for F {
    fn raw(&self, name: &str) -> Option<OsString> {
        self(name)
    }
}

/// Reads this process's own environment. The function is itself a [`Variables`].
pub fn environment(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

/// Returns a warning for each bad value among the settings that only the command reads.
pub fn check_command_settings(variables: &impl Variables) -> Vec<String> {
    let warning = |row: &Declaration| {
        let error = (row.check)(variables.text(row.name)?.as_ref()).err()?;
        Some(format!("{}: {error}", row.name))
    };
    vars::TABLE.iter().filter(|row| row.reader == Reader::Command).filter_map(warning).collect()
}

/// Parses the value of a switch, in any of rocprofv3's spellings.
pub fn parse_switch(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "on" | "true" | "t" | "yes" | "y" => Some(true),
        "0" | "off" | "false" | "f" | "no" | "n" => Some(false),
        _ => None,
    }
}

/// Splits a list at commas, semicolons and blanks.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|item| !item.is_empty())
}

/// Returns the style of kernel names, from our variable or else from rocprofv3's two switches.
pub fn kernel_names(variables: &impl Variables, warnings: &mut Vec<String>) -> KernelNames {
    let chosen = vars::KERNEL_NAMES.read(variables, warnings);
    let demangles = vars::DEMANGLE_KERNELS.read_or_default(variables, warnings);
    let truncates = vars::TRUNCATE_KERNELS.read_or_default(variables, warnings);
    match chosen {
        Some(style) => style,
        None if !demangles => KernelNames::Mangled,
        None if truncates => KernelNames::Truncated,
        None => vars::KERNEL_NAMES.default(),
    }
}

/// Quotes a path, if it needs that to be one word for a shell.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain =
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(&byte));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// Returns as much of a user's text as a message should repeat.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(MAX_EXCERPT_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Returns an environment of `NAME=VALUE` words with commas between them.
#[cfg(test)]
fn variables(words: &str) -> impl Variables {
    move |name: &str| {
        words.split(',').find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.into()))
    }
}
