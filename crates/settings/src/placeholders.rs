//! Fills in rocprofv3's placeholders in file names: `%rank%`, `{pid}`, `%h`, `%env{USER}%` and the
//! rest.

use crate::{Job, Variables, vars};
use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

/// Limits the command line in a file name, which has room for only 255 bytes.
const MAX_COMMAND_BYTES: usize = 160;
/// These two end the expansion of variables that refer to each other.
const MAX_ROUNDS: usize = 16;
const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;

/// A placeholder, whichever way it was spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder<'a> {
    Pid,
    ParentPid,
    Group,
    Session,
    Siblings,
    Host,
    Directory,
    Rank,
    Size,
    RankOrPid,
    Job,
    Tag,
    Command,
    Arguments,
    TagAndArguments,
    Argument(usize),
    Time,
    Date,
    Variable(&'a str),
}

const NAMES: [(&str, Placeholder); 17] = [
    ("pid", Placeholder::Pid),
    ("ppid", Placeholder::ParentPid),
    ("pgid", Placeholder::Group),
    ("psid", Placeholder::Session),
    ("psize", Placeholder::Siblings),
    ("hostname", Placeholder::Host),
    ("cwd", Placeholder::Directory),
    ("rank", Placeholder::Rank),
    ("size", Placeholder::Size),
    ("nid", Placeholder::RankOrPid),
    ("job", Placeholder::Job),
    ("tag", Placeholder::Tag),
    ("argv", Placeholder::Command),
    ("args", Placeholder::Arguments),
    ("argt", Placeholder::TagAndArguments),
    ("launch_time", Placeholder::Time),
    ("launch_date", Placeholder::Date),
];
const LETTERS: [(u8, Placeholder); 5] = [
    (b'p', Placeholder::Pid),
    (b'h', Placeholder::Host),
    (b'r', Placeholder::Rank),
    (b's', Placeholder::Size),
    (b'j', Placeholder::Job),
];
/// The openings and closings between which a variable's name may stand.
const AROUND_VARIABLES: [(&str, &str); 5] =
    [("%env{", "}%"), ("%ENV{", "}%"), ("$env{", "}"), ("$ENV{", "}"), ("%q{", "}")];

/// Describes the process whose facts fill in the placeholders.
#[derive(Clone)]
pub struct ProcessInfo {
    pub pid: u32,
    pub parent: u32,
    pub host: String,
    pub job: Job,
    /// The base name of its program.
    pub tag: OsString,
    pub command: Vec<OsString>,
    pub started: SystemTime,
}

impl ProcessInfo {
    /// Describes this process, as if it ran `command`.
    pub fn new(command: Vec<OsString>, job: Job) -> Self {
        let tag = command.first().and_then(|program| Path::new(program).file_name());
        Self {
            pid: std::process::id(),
            parent: std::os::unix::process::parent_id(),
            host: host_name(),
            job,
            tag: tag.unwrap_or_default().to_owned(),
            command,
            started: SystemTime::now(),
        }
    }

    fn value(&self, key: Placeholder, variables: &impl Variables) -> Vec<u8> {
        let number = |number: u32| number.to_string().into_bytes();
        let arguments = self.command.iter().skip(1);
        match key {
            Placeholder::Pid => number(self.pid),
            Placeholder::ParentPid => number(self.parent),
            // SAFETY: the call cannot fail.
            Placeholder::Group => number(unsafe { libc::getpgrp() } as u32),
            // SAFETY: the call cannot fail for this process.
            Placeholder::Session => number(unsafe { libc::getsid(0) } as u32),
            Placeholder::Siblings => number(children_of(self.parent)),
            Placeholder::Host => one_component(self.host.as_bytes()),
            Placeholder::Directory => {
                std::env::current_dir().unwrap_or(".".into()).into_os_string().into_vec()
            }
            Placeholder::Rank => number(self.job.rank.unwrap_or(0)),
            Placeholder::Size => number(self.job.size.unwrap_or(1)),
            Placeholder::RankOrPid => number(self.job.rank.unwrap_or(self.pid)),
            Placeholder::Job => {
                one_component(variables.get("SLURM_JOB_ID").unwrap_or("0".into()).as_bytes())
            }
            Placeholder::Tag => joined([&self.tag]),
            Placeholder::Command => joined(&self.command),
            Placeholder::Arguments => joined(arguments),
            Placeholder::TagAndArguments => joined([&self.tag].into_iter().chain(arguments)),
            Placeholder::Argument(index) => joined(self.command.get(index)),
            Placeholder::Time => local_time(self.started, vars::TIME_FORMAT.value(variables)),
            Placeholder::Date => local_time(self.started, vars::DATE_FORMAT.value(variables)),
            Placeholder::Variable(name) => value_of_variable(name, variables),
        }
    }
}

fn value_of_variable(name: &str, variables: &impl Variables) -> Vec<u8> {
    one_component(variables.get(name).unwrap_or_default().as_bytes())
}

/// Replaces the placeholders in a path, including those in the values of variables. Other text stays
/// as it is. So does an argument or a directory's name that only looks like a placeholder.
pub fn expand(template: &OsStr, process: &ProcessInfo, variables: &impl Variables) -> PathBuf {
    let template = expand_variables(template, variables);
    replace(&template, |key| Some(process.value(key, variables))).into()
}

/// Replaces the placeholders that name variables until nothing changes, and leaves the others.
pub fn expand_variables(template: &OsStr, variables: &impl Variables) -> OsString {
    let mut template = template.to_owned();
    for _ in 0..MAX_ROUNDS {
        let next = replace(&template, |key| match key {
            Placeholder::Variable(name) => Some(value_of_variable(name, variables)),
            _ => None,
        });
        if next == template || next.len() > MAX_PATH_BYTES {
            break;
        }
        template = next;
    }
    template
}

/// Replaces each placeholder for which `value_of` has a value, in one pass.
fn replace(template: &OsStr, value_of: impl Fn(Placeholder) -> Option<Vec<u8>>) -> OsString {
    let (mut path, mut rest) = (Vec::new(), template.as_bytes());
    while !rest.is_empty() {
        let (value, length) =
            placeholder_at(rest).map_or((None, 1), |(key, length)| (value_of(key), length));
        path.extend_from_slice(value.as_deref().unwrap_or(&rest[..length]));
        rest = &rest[length..];
        // An empty value must not make the path absolute.
        if path.is_empty() && rest.starts_with(b"/") {
            path.push(b'.');
        }
    }
    OsString::from_vec(path)
}

/// Returns the placeholders that a path has, in order.
pub fn placeholders_in(template: &OsStr) -> impl Iterator<Item = Placeholder<'_>> {
    let mut rest = template.as_bytes();
    std::iter::from_fn(move || {
        let found = |start| Some((start, placeholder_at(&rest[start..])?));
        let (start, (key, length)) = (0..rest.len()).find_map(found)?;
        rest = &rest[start + length..];
        Some(key)
    })
}

/// Returns the placeholder that the text begins with, and its length in bytes.
fn placeholder_at(text: &[u8]) -> Option<(Placeholder<'_>, usize)> {
    let between = |open: &str, close: &str| {
        let inside = text.strip_prefix(open.as_bytes())?;
        let length =
            inside.iter().position(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')?;
        let word = str::from_utf8(&inside[..length]).ok()?;
        let is_closed = length > 0 && inside[length..].starts_with(close.as_bytes());
        is_closed.then_some((word, open.len() + length + close.len()))
    };
    let variable = |&(open, close): &(&str, &str)| {
        between(open, close).map(|(name, length)| (Placeholder::Variable(name), length))
    };
    let named = |(word, length): (&str, usize)| {
        let argument = || Some(Placeholder::Argument(word.strip_prefix("arg")?.parse().ok()?));
        let key = NAMES.iter().find(|name| name.0 == word).map(|name| name.1).or_else(argument)?;
        Some((key, length))
    };
    let letter = || {
        let letter = text.strip_prefix(b"%")?.first()?;
        LETTERS.iter().find(|known| known.0 == *letter).map(|known| (known.1, 2))
    };
    (AROUND_VARIABLES.iter().find_map(variable))
        .or_else(|| between("%", "%").or_else(|| between("{", "}")).and_then(named))
        .or_else(letter)
}

/// Makes a value fit in one component of a path. Leading blanks and slashes are removed, and others
/// become `_`.
fn one_component(value: &[u8]) -> Vec<u8> {
    let is_separator = |byte: &u8| *byte == b'/' || byte.is_ascii_whitespace();
    let bytes = value.iter().skip_while(|byte| is_separator(byte));
    bytes.map(|byte| if is_separator(byte) { b'_' } else { *byte }).collect()
}

/// Joins the words of a command line with `_`, and cuts the result at a character boundary.
fn joined<'a>(words: impl IntoIterator<Item = &'a OsString>) -> Vec<u8> {
    let plain = |word: &OsString| -> Vec<u8> {
        one_component(word.as_bytes()).into_iter().skip_while(|byte| b"._".contains(byte)).collect()
    };
    let mut text = words.into_iter().map(plain).collect::<Vec<_>>().join(&b'_');
    let is_character_start =
        |&index: &usize| text.get(index).is_none_or(|byte| byte & 0xc0 != 0x80);
    text.truncate((0..=MAX_COMMAND_BYTES).rfind(is_character_start).unwrap_or(0));
    text
}

fn children_of(pid: u32) -> u32 {
    let list = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
    list.map_or(1, |list| list.split_whitespace().count().max(1) as u32)
}

/// Formats a moment in the local time zone, with a format of `strftime`.
pub fn local_time(time: SystemTime, format: OsString) -> Vec<u8> {
    let seconds = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as libc::time_t;
    let (format, mut text) = (CString::new(format.into_vec()).unwrap_or_default(), vec![0u8; 256]);
    // SAFETY: the structure is plain data, the format is a C string, and the buffer has that length.
    let length = unsafe {
        let mut fields: libc::tm = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut fields);
        libc::strftime(text.as_mut_ptr().cast(), text.len(), format.as_ptr(), &fields)
    };
    text.truncate(length);
    text
}

/// Returns the name of this host.
pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer has room for the length given, and a terminator after it.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::variables;

    fn expanded(template: &str) -> String {
        let variables = variables(
            "PMI_RANK=3,PMI_SIZE=8,SLURM_JOB_ID=77,WHO=/a b/%pid%,ROCPROF_DATE_FORMAT=%Y,\
             OUTER=%tag%-$env{WHO},NAME=WHO,SELF=$env{SELF},TWICE=$env{TWICE}$env{TWICE}",
        );
        let command = ["./bin/app", "-n", "../in put"].map(OsString::from).into();
        let process = ProcessInfo {
            pid: 42,
            host: "node1".into(),
            started: UNIX_EPOCH + std::time::Duration::from_secs(1_000_000_000),
            ..ProcessInfo::new(command, Job::find(&variables))
        };
        expand(template.as_ref(), &process, &variables).display().to_string()
    }

    #[test]
    fn each_spelling_of_a_key_is_replaced() {
        assert_eq!(expanded("%hostname%/%pid%.{pid}.%p_%h"), "node1/42.42.42_node1");
        assert_eq!(expanded("%rank%%r{nid}-%size%%s-%job%%j"), "333-88-7777");
        assert_eq!(expanded("%launch_date%"), "2001");
        for template in ["%env{WHO}%", "%ENV{WHO}%", "$env{WHO}", "$ENV{WHO}", "%q{WHO}"] {
            assert_eq!(expanded(template), "a_b_42");
        }
    }

    #[test]
    fn a_variables_value_is_expanded_too_and_a_cycle_ends() {
        assert_eq!(expanded("%env{OUTER}%/%env{$env{NAME}}%"), "app-a_b_42/a_b_42");
        assert_eq!(expanded("%env{SELF}%"), "$env{SELF}");
        assert!(expanded("%env{TWICE}%").len() <= 2 * MAX_PATH_BYTES);
    }

    #[test]
    fn the_command_becomes_part_of_one_name() {
        assert_eq!(expanded("%tag%|%argv%"), "app|bin_app_-n_in_put");
        assert_eq!(expanded("%args%|%argt%|%arg1%|%arg9%|"), "-n_in_put|app_-n_in_put|-n||");
        assert_eq!(joined([&"é".repeat(200).into()]), "é".repeat(80).as_bytes());
    }

    #[test]
    fn other_text_stays_and_a_relative_path_stays_relative() {
        assert_eq!(expanded("100%/{x}/%nope%/$HOME/%env{/%"), "100%/{x}/%nope%/$HOME/%env{/%");
        assert_eq!(expanded("%env{UNSET}%/out"), "./out");
        let keys: Vec<_> = placeholders_in("a%rank%b%x{pid}".as_ref()).collect();
        assert_eq!(keys, [Placeholder::Rank, Placeholder::Pid]);
    }
}
