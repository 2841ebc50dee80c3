//! Writes files so that a failure leaves what was there before.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// What to do if a file has the name already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Existing {
    Replace,
    /// Keep it, and put `-2`, `-3`... in the new files' names. This is safe between processes too.
    Keep,
}

/// A set of files whose names differ only in their suffix. They are hidden until all are complete.
pub struct FileSet {
    stem: PathBuf,
    /// Every suffix that the set may have. The first is always written, and claims the stem.
    suffixes: Vec<String>,
    files: Vec<(String, TempPath)>,
}

pub(super) fn joined(stem: &Path, suffix: &str) -> PathBuf {
    let mut path = stem.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

pub fn without_suffix<'a>(path: &'a Path, suffix: &str) -> Option<&'a Path> {
    let stem = path.as_os_str().as_bytes().strip_suffix(suffix.as_bytes())?;
    Some(Path::new(OsStr::from_bytes(stem)))
}

impl FileSet {
    pub fn new(stem: &Path, suffixes: Vec<String>) -> Self {
        Self { stem: stem.to_owned(), suffixes, files: Vec::new() }
    }

    /// Makes a set of one file. If it needs a number, that goes before `usual_suffix`, or else
    /// before the extension.
    pub(super) fn single(path: &Path, usual_suffix: &str) -> Self {
        let extension = path.extension().and_then(OsStr::to_str).map(|text| format!(".{text}"));
        let split =
            |suffix: &str| Some(Self::new(without_suffix(path, suffix)?, vec![suffix.into()]));
        let set = split(usual_suffix).or_else(|| split(&extension?));
        set.unwrap_or_else(|| Self::new(path, vec![String::new()]))
    }

    /// Creates an empty file, and returns it with its hidden, temporary name.
    pub fn create(&mut self, suffix: &str) -> io::Result<(File, PathBuf)> {
        let path = joined(&self.stem, suffix);
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let directory = directory.unwrap_or(Path::new("."));
        std::fs::create_dir_all(directory)?;
        let mut builder = tempfile::Builder::new();
        builder.prefix(".rocprof-rs-").permissions(Permissions::from_mode(0o666));
        let (file, hidden) = builder.tempfile_in(directory)?.into_parts();
        let name = hidden.to_path_buf();
        super::unfinished::remove_if_interrupted(&name);
        self.files.push((suffix.to_owned(), hidden));
        Ok((file, name))
    }

    pub(super) fn create_first(&mut self) -> io::Result<(File, PathBuf)> {
        self.create(&self.suffixes[0].clone())
    }

    /// Gives the files their real names, and returns those.
    pub fn publish(mut self, existing: Existing) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        match existing {
            Existing::Keep => paths.push(self.claim_stem()?),
            Existing::Replace => self.remove_leftovers()?,
        }
        for (suffix, file) in self.files {
            let path = joined(&self.stem, &suffix);
            match existing {
                Existing::Keep => file.persist_noclobber(&path),
                Existing::Replace => file.persist(&path),
            }
            .map_err(|failure| failure.error)?;
            paths.push(path);
        }
        Ok(paths)
    }

    /// Removes an earlier export's files that this one does not replace, since they would pass for
    /// a part of it.
    fn remove_leftovers(&self) -> io::Result<()> {
        let is_unused = |suffix: &&String| self.files.iter().all(|file| file.0 != **suffix);
        let paths = self.suffixes.iter().filter(is_unused).map(|suffix| joined(&self.stem, suffix));
        paths.filter(|path| path.is_file()).try_for_each(std::fs::remove_file)
    }

    /// Gives the first file the first stem that is free, and returns its name.
    fn claim_stem(&mut self) -> io::Result<PathBuf> {
        let (suffix, mut file) = self.files.remove(0);
        let (plain, mut number) = (self.stem.clone(), 1);
        loop {
            let is_taken = |suffix: &String| joined(&self.stem, suffix).symlink_metadata().is_ok();
            if !self.suffixes.iter().any(is_taken) {
                let path = joined(&self.stem, &suffix);
                file = match file.persist_noclobber(&path) {
                    Ok(()) => return Ok(path),
                    Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => {
                        failure.path
                    }
                    Err(failure) => return Err(failure.error),
                };
            }
            number += 1;
            self.stem = joined(&plain, &format!("-{number}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;

    #[test]
    fn writers_that_race_for_one_name_each_keep_a_whole_set() {
        let directory = tempfile::tempdir().unwrap();
        let write = |writer: usize| {
            let suffixes = [".csv", ".json", ".stats.csv"].map(String::from).to_vec();
            let mut set = FileSet::new(&directory.path().join("results"), suffixes.clone());
            for suffix in &suffixes[..2 + writer % 2] {
                write!(set.create(suffix).unwrap().0, "{writer}").unwrap();
            }
            set.publish(Existing::Keep).unwrap()
        };
        let sets = std::thread::scope(|scope| {
            let writers: Vec<_> =
                (0..16).map(|writer| scope.spawn(move || write(writer))).collect();
            writers.into_iter().map(|writer| writer.join().unwrap()).collect::<Vec<_>>()
        });
        for (writer, paths) in sets.iter().enumerate() {
            assert_eq!(paths[1], paths[0].with_extension("json"));
            for path in paths {
                assert_eq!(std::fs::read_to_string(path).unwrap(), writer.to_string());
            }
        }
        assert_eq!(directory.path().read_dir().unwrap().count(), 40);
    }
}
