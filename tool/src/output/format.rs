//! Writes an export in any format, to the file or files that the format has.

use super::file_set::{Existing, FileSet};
use super::progress::Progress;
use super::target::{Target, explain};
use crate::warn;
use rocprof_counter_values::Counters;
use rocprof_export::rocprofv3::{csv, json, rocpd};
use rocprof_export::{Error, Export, ExportOptions};
use rocprof_export::{chrome, counter_table, folded, legacy, omnitrace, parquet, perfetto};
use rocprof_settings::Format;
use rocprof_symbols::Symbols;
use rocprof_trace::Trace;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

/// Prints the warnings, and returns the files that it wrote. `path` is the file; for `Csv` and
/// `Omnitrace` what the names begin with, and for `Rocprof` the base file, `NAME.csv`.
pub fn export(
    (trace, counters): (&Trace, Counters),
    symbols: &mut Symbols,
    format: Format,
    path: &Path,
    existing: Existing,
    options: ExportOptions,
) -> io::Result<Vec<PathBuf>> {
    let (written, warnings) = {
        let mut progress = Progress::new("exporting");
        let mut report = |done| progress.report(done);
        let mut export = Export::new(trace, symbols, &mut report);
        export.options = options;
        export.set_counters(counters);
        (write(&mut export, format, path, existing), export.warnings())
    };
    let paths = written.map_err(|error| explain(path, error))?;
    warnings.iter().for_each(|warning| warn(format_args!("warning: {warning}")));
    Ok(paths)
}

fn write(
    export: &mut Export,
    format: Format,
    path: &Path,
    existing: Existing,
) -> Result<Vec<PathBuf>, Error> {
    let one = || Target::open(path, format.suffix(), existing);
    let several = |suffixes, fill: &mut dyn FnMut(&mut FileSet) -> Result<(), Error>| {
        if path == Path::new("-") {
            return Err(io::Error::other("this format has several files; give -o a name").into());
        }
        let is_ours =
            |end: &OsStr| end.eq_ignore_ascii_case("csv") || end.eq_ignore_ascii_case("json");
        let stem = path.extension().is_some_and(is_ours).then(|| path.with_extension(""));
        let mut set = FileSet::new(stem.as_deref().unwrap_or(path), suffixes);
        fill(&mut set)?;
        Ok(set.publish(existing)?)
    };
    match format {
        Format::Csv => several(csv::suffixes(), &mut |set| {
            csv::write(export, &mut |suffix| Ok(set.create(suffix)?.0))
        }),
        Format::Rocprof => several(legacy::SUFFIXES.map(String::from).into(), &mut |set| {
            legacy::write(export, &mut |suffix| set.create(suffix))
        }),
        Format::Omnitrace => several(omnitrace::suffixes(export), &mut |set| {
            omnitrace::write(export, &mut |suffix| Ok(set.create(suffix)?.0))
        }),
        Format::Counters => one()?.write(existing, |file| counter_table::write(export, file)),
        Format::Pftrace => one()?.write(existing, |file| perfetto::write(export, file)),
        Format::Chrome => one()?.write(existing, |file| chrome::write(export, file)),
        Format::Folded => one()?.write(existing, |file| folded::write(export, file)),
        Format::Json => one()?.write(existing, |file| json::write(export, file)),
        Format::Parquet => one()?.write(existing, |file| parquet::write(export, file)),
        Format::Rocpd => one()?.write_by_name(existing, |_, path| rocpd::write(export, path)),
    }
}
