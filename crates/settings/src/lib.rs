//! The settings that the library and the launcher must read alike.
//!
//! The launcher turns its flags into variables, and the library knows nothing but variables. So
//! what a flag does, its variable does under a bare `LD_PRELOAD`.

mod job;
mod numbers;
mod placeholders;
mod runtime_flags;
mod schedule;

pub use job::Job;
pub use numbers::Numbers;
pub use placeholders::{Key, Subject, expand, host_name, keys_in};
pub use runtime_flags::{RuntimeFlags, Sighting};
pub use schedule::{Phase, Schedule};

use std::ffi::OsString;
use std::path::Path;

/// The launcher's directory for the traces of one launch. With it set, the summary and the exports
/// are the launcher's business.
pub const LAUNCH_DIRECTORY: &str = "ROCPROF_RS_LAUNCH_DIRECTORY";

/// The words of `ROCPROF_OUTPUT_FORMAT`.
pub const FORMATS: [&str; 10] = [
    "pftrace",
    "csv",
    "json",
    "rocpd",
    "parquet",
    "rocprof",
    "chrome",
    "counters",
    "omnitrace",
    "none",
];
/// The words of `ROCPROF_KERNEL_NAMES`.
pub const KERNEL_NAMES: [&str; 3] = ["full", "truncated", "mangled"];
/// The words of `ROCPROF_OMPT_TRACE_OPERATIONS`.
pub const OPENMP_GROUPS: [&str; 9] =
    ["all", "thread", "parallel", "task", "sync", "mutex", "target", "device", "error"];

/// Whether a run gets a file for Perfetto although nothing asks for one. Such a file must not hold
/// the job up or fill its disk: a million records take a fifth of a second and 50 to 130 MB. A rank
/// gets none, since the file that is wanted has all the ranks.
pub fn is_exported_unasked(records: u64, job: &Job) -> bool {
    records <= 1_000_000 && job.rank_among_others().is_none()
}

/// An environment.
pub trait Variables {
    fn raw(&self, name: &str) -> Option<OsString>;

    /// Empty counts as unset.
    fn get(&self, name: &str) -> Option<OsString> {
        self.raw(name).filter(|value| !value.is_empty())
    }

    /// Without blanks around it.
    fn text(&self, name: &str) -> Option<String> {
        Some(self.raw(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
    }
}

impl<F: Fn(&str) -> Option<OsString>> Variables for F {
    fn raw(&self, name: &str) -> Option<OsString> {
        self(name)
    }
}

/// This process's own.
pub fn environment(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}

/// The value of a switch, in any of rocprofv3's spellings.
pub fn truth(text: &str) -> Option<bool> {
    match &*text.to_ascii_lowercase() {
        "1" | "on" | "true" | "t" | "yes" | "y" => Some(true),
        "0" | "off" | "false" | "f" | "no" | "n" => Some(false),
        _ => None,
    }
}

/// The items of a list with commas, semicolons or blanks.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c == ';' || c.is_whitespace()).filter(|item| !item.is_empty())
}

/// A value of `--kernel-names`, from our variable or else from rocprofv3's two.
pub fn kernel_names(variables: &impl Variables) -> &'static str {
    let switch = |name| truth(&variables.text(name)?);
    let ours = variables.text("ROCPROF_KERNEL_NAMES").unwrap_or_default();
    match KERNEL_NAMES.into_iter().find(|style| ours.eq_ignore_ascii_case(style)) {
        Some(style) => style,
        None if switch("ROCPROF_DEMANGLE_KERNELS") == Some(false) => "mangled",
        None if switch("ROCPROF_TRUNCATE_KERNELS") == Some(true) => "truncated",
        None => "full",
    }
}

/// As one word for a shell.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_plain =
        text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+".contains(&byte));
    if is_plain { text.into_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// For tests: an environment of `NAME=VALUE` words.
#[cfg(test)]
fn variables(words: &str) -> impl Variables {
    move |name: &str| {
        words.split(',').find_map(|word| Some(word.strip_prefix(name)?.strip_prefix('=')?.into()))
    }
}
