//! Writes the partitions of some hosts into a data set, to which other hosts may be writing theirs.

use super::file_set::{Existing, FileSet};
use super::progress::Progress;
use super::target::explain;
use crate::warn;
use rocprof_counter_values::Counters;
use rocprof_export::dataset::{self, TABLE_OF_PROCESSES, partition_of};
use rocprof_export::{Error, Export};
use rocprof_symbols::Symbols;
use rocprof_trace::Trace;
use rocprof_trace::text::printable;
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

/// Replaces the partitions of the trace's hosts, and prints the warnings. Unless it `may_add` them
/// to those of other hosts, it refuses a directory that has any.
pub fn export_dataset(
    (trace, counters): (&Trace, Counters),
    symbols: &mut Symbols,
    directory: &Path,
    may_add: bool,
) -> io::Result<()> {
    if directory == Path::new("-") {
        return Err(io::Error::other("a data set has many files; give -o a directory"));
    }
    if !may_add && let Some(partition) = other_partition(trace, directory) {
        return Err(io::Error::other(format!(
            "{} has {} from another export; give -o a new directory, or add to it with --this-host",
            directory.display(),
            printable(&partition, 300)
        )));
    }
    let (written, warnings) = {
        let mut progress = Progress::new("exporting");
        let mut report = |done| progress.report(done);
        let mut export = Export::new(trace, symbols, &mut report);
        export.set_counters(counters);
        (write(&mut export, directory), export.warnings())
    };
    written.map_err(|error| explain(directory, error))?;
    warnings.iter().for_each(|warning| warn(format_args!("warning: {warning}")));
    Ok(())
}

/// Writes the files, which are hidden until all of them are whole.
fn write(export: &mut Export, directory: &Path) -> Result<(), Error> {
    let mut files = FileSet::new(directory, Vec::new());
    dataset::write(export, &mut |path| Ok(files.create(&format!("/{path}"))?.1))?;
    Ok(remove_other_parts(files.publish(Existing::Replace)?)?)
}

/// Returns the name of a partition that a data set has, and that the trace would not replace.
fn other_partition(trace: &Trace, directory: &Path) -> Option<String> {
    let hosts = trace.processes.iter().map(|process| partition_of(&process.metadata.host));
    let own = BTreeSet::from_iter(hosts);
    let entries = directory.join(TABLE_OF_PROCESSES).read_dir().ok()?.flatten();
    let names = entries.flat_map(|entry| entry.file_name().into_string());
    names.filter(|name| name.starts_with("host=") && !own.contains(name)).min()
}

/// Removes the parts of an earlier export that lie beside the new ones, whose rows would otherwise
/// count too.
fn remove_other_parts(written: Vec<PathBuf>) -> io::Result<()> {
    let written = BTreeSet::from_iter(written);
    for partition in BTreeSet::from_iter(written.iter().filter_map(|path| path.parent())) {
        for entry in partition.read_dir()? {
            let path = entry?.path();
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            let number = name.strip_prefix("part-").and_then(|rest| rest.strip_suffix(".parquet"));
            if number.is_some_and(|it| it.parse::<u64>().is_ok()) && !written.contains(&path) {
                std::fs::remove_file(path)?;
            }
        }
    }
    Ok(())
}
