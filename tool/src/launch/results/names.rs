//! Names the exported files, so that they overwrite neither each other nor those of an earlier run.

use crate::launch::request::Request;
use crate::output::Format;
use crate::warn;
use rocprof_export::rocprofv3::csv;
use rocprof_export::{legacy, omnitrace};
use rocprof_settings::{Job, Placeholder, ProcessInfo, Variables, vars};
use rocprof_settings::{expand, expand_variables, placeholders_in};
use rocprof_trace::Metadata;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const CONFIG_SUFFIX: &str = "_config.json";

/// Expands the settings for the output directory and the file name.
pub struct FileNames<'a> {
    request: &'a Request,
    subject: ProcessInfo,
    /// The directory of the files, if the library has chosen it already.
    pub directory: Option<PathBuf>,
}

fn appended(path: &Path, ending: impl AsRef<OsStr>) -> PathBuf {
    [path.as_os_str(), ending.as_ref()].join(OsStr::new("")).into()
}

impl<'a> FileNames<'a> {
    pub fn new(request: &'a Request, subject: ProcessInfo) -> Self {
        Self { request, subject, directory: None }
    }

    pub fn job(&self) -> &Job {
        &self.subject.job
    }

    fn template(&self, variable: &str, default: &str) -> OsString {
        expand_variables(&self.request.get(variable).unwrap_or(default.into()), self.request)
    }

    /// Returns the leading part of the output directory that is the same for every rank and
    /// process.
    pub fn shared_directory(&self) -> PathBuf {
        let template = self.template(vars::OUTPUT_PATH.name, ".");
        let is_own =
            |key| matches!(key, Placeholder::Pid | Placeholder::Rank | Placeholder::RankOrPid);
        let parts =
            Path::new(&template).iter().take_while(|part| !placeholders_in(part).any(is_own));
        Path::new(".").join(expand(
            parts.collect::<PathBuf>().as_os_str(),
            &self.subject,
            self.request,
        ))
    }

    /// Fills in the placeholders for a process, or with `None`, for the launch.
    pub fn expand_for(&self, process: Option<&Metadata>, template: &OsStr) -> PathBuf {
        let mut subject = self.subject.clone();
        if let Some(process) = process {
            (subject.pid, subject.job.rank) = (process.pid, process.rank);
            (subject.host, subject.tag) = (process.host.clone(), process.program.clone().into());
        }
        expand(template, &subject, self.request)
    }

    /// Returns what the names of a process's files begin with, or with `None`, those of the
    /// launch's own files.
    pub fn prefix(&self, process: Option<&Metadata>) -> PathBuf {
        let directory = self.template(vars::OUTPUT_PATH.name, "");
        let name = match &self.request.legacy_stem {
            Some(stem) => stem.into(),
            None => expand_variables(&vars::OUTPUT_FILE_NAME.value(self.request), self.request),
        };
        let directory =
            if self.request.legacy_stem.is_some() { OsString::new() } else { directory };
        let has_pid = [&directory, &name]
            .iter()
            .any(|part| placeholders_in(part).any(|key| key == Placeholder::Pid));
        let [directory, name] = [directory, name].map(|part| self.expand_for(process, &part));
        let typed = directory.join(&name);
        let prefix =
            self.directory.as_ref().map_or(typed.clone(), |directory| directory.join(name));
        // Of ranks that were all given one name, the first keeps it.
        match self.job().rank.filter(|_| !self.job().is_first()) {
            Some(rank) if !has_pid && !has_number(&typed, rank) => {
                appended(&prefix, format!("_rank{rank}"))
            }
            _ => prefix,
        }
    }
}

/// Returns whether a path has that number in it. A wrapper script may have put the rank there
/// without a placeholder.
fn has_number(path: &Path, number: u32) -> bool {
    path.to_string_lossy()
        .split(|c: char| !c.is_ascii_digit())
        .any(|digits| digits.parse() == Ok(number))
}

/// Renames the files that an earlier run wrote under this prefix, as `cp --backup=numbered` does,
/// so that a script finds this run's files where it always looks. A file that is newer than `since`
/// belongs to another process of this run.
pub fn set_aside_earlier(prefix: &Path, formats: &[Format], since: SystemTime) {
    set_aside(formats.iter().flat_map(|&format| possible_files(format, prefix)), since);
}

/// Returns the path for `--output-config`, after renaming an earlier run's file.
pub fn free_config_path(prefix: &Path, since: SystemTime) -> PathBuf {
    let path = appended(prefix, CONFIG_SUFFIX);
    set_aside([path.clone()], since);
    path
}

/// Returns the path to export to. The CSV exporter removes one `.csv` from it, so one is added in
/// case the user's name ends that way.
pub fn path(format: Format, prefix: &Path) -> PathBuf {
    if format == Format::Csv { appended(prefix, ".csv") } else { format.path_for(prefix) }
}

fn possible_files(format: Format, prefix: &Path) -> Vec<PathBuf> {
    let endings: Vec<String> = match format {
        Format::Csv => csv::suffixes(),
        Format::Rocprof => legacy::SUFFIXES.map(String::from).into(),
        Format::Omnitrace => {
            return texts_beginning_with(&appended(&format.path_for(prefix), omnitrace::DEVICE));
        }
        _ => return vec![format.path_for(prefix)],
    };
    endings.into_iter().map(|ending| appended(prefix, ending)).collect()
}

fn texts_beginning_with(stem: &Path) -> Vec<PathBuf> {
    let stem = Path::new(".").join(stem);
    let entries = stem.with_file_name("").read_dir().into_iter().flatten().flatten();
    let is_one = |path: &PathBuf| {
        let name = path.as_os_str().as_encoded_bytes();
        name.starts_with(stem.as_os_str().as_encoded_bytes()) && name.ends_with(b".txt")
    };
    entries.map(|entry| entry.path()).filter(is_one).collect()
}

fn set_aside(files: impl IntoIterator<Item = PathBuf>, since: SystemTime) {
    let is_earlier = |file: &PathBuf| {
        let status = file.symlink_metadata();
        status.is_ok_and(|status| {
            // An export would write through a link, which anyone may have put there.
            status.is_symlink()
                || status.is_file() && status.modified().is_ok_and(|time| time <= since)
        })
    };
    let keep = |file: PathBuf| {
        let (backup, _) = create_numbered(|number| appended(&file, format!(".~{number}~"))).ok()?;
        let renamed = std::fs::rename(&file, &backup);
        renamed.inspect_err(|_| _ = std::fs::remove_file(&backup)).ok().map(|()| backup)
    };
    let kept: Vec<PathBuf> = files.into_iter().filter(is_earlier).filter_map(keep).collect();
    if let Some(first) = kept.first() {
        warn(format_args!(
            "an earlier run's files are kept under names such as {}",
            first.display()
        ));
    }
}

/// Creates a file under the first of the names, from number 1, that is not taken.
fn create_numbered(name: impl Fn(u32) -> PathBuf) -> io::Result<(PathBuf, File)> {
    let create = |path: PathBuf| match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => None,
        result => Some(result.map(|file| (path, file))),
    };
    (1..u32::MAX).map(name).find_map(create).unwrap_or(Err(ErrorKind::AlreadyExists.into()))
}

/// Creates an empty `PREFIX_NAME.txt`, with a number added if another process of this run has that
/// name.
pub fn create_text_file(prefix: &Path, name: &OsStr, since: SystemTime) -> io::Result<File> {
    let stem = appended(&appended(prefix, "_"), name);
    stem.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    set_aside([appended(&stem, ".txt")], since);
    let created = create_numbered(|number| match number {
        1 => appended(&stem, ".txt"),
        _ => appended(&stem, format!("-{number}.txt")),
    });
    Ok(created?.1)
}
