//! Writes the files of legacy rocprof: the table of dispatches, the timeline, the database and the
//! statistics.

mod arguments;
mod database;
mod dispatches;
mod launches;
mod sections;
mod timeline;

use crate::syntax::csv::Csv;
use crate::syntax::sqlite;
use crate::walk::dispatch::DispatchContext;
use crate::walk::entry::Entry;
use crate::walk::stats::Stats;
use crate::{Error, Export};
use database::Database;
use dispatches::Dispatches;
use launches::LaunchedKernels;
use rocprof_counter_values::{ByZero, Join};
use rocprof_record::Kind;
use rocprof_trace::Texts;
use sections::Row;
use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use timeline::Timeline;

/// The suffixes of the files' names. The first file is always written.
pub const SUFFIXES: [&str; 7] =
    [".csv", ".json", ".db", ".stats.csv", ".hip_stats.csv", ".hsa_stats.csv", ".copy_stats.csv"];

const STATS_HEADER: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage";

/// Creates one of the files, given the suffix of its name. It also returns the file's path, since
/// SQLite opens a file by name.
pub type CreateNamed<'a> = &'a mut dyn FnMut(&str) -> io::Result<(File, PathBuf)>;

/// Writes all the files.
pub fn write(export: &mut Export, create: CreateNamed) -> Result<(), Error> {
    let (trace, counters, mut stats) = (export.trace, export.counters.clone(), Stats::default());
    let table = create(".csv")?.0;
    let mut timeline = Timeline::new(create(".json")?.0)?;
    let connection = sqlite::begin(&create(".db")?.1)?;
    let mut dispatches = Dispatches::new(table, &connection, &counters.names)?;
    let mut database = Database::new(&connection)?;
    let launches = launches::open()?;
    for process in counters.first_passes() {
        let (context, pid) = (DispatchContext::of(process, &trace.texts)?, process.metadata.pid);
        let mut launched = LaunchedKernels::of(export, process, &context, &launches)?;
        let has_hip = process.metadata.kinds.contains(&Kind::Hip);
        let mut sections = timeline.begin_process(process);
        export.counting = Some((ByZero::Zero, Join::All));
        export.walk(process, |entry| {
            let (kind, name) = (entry.kind(), name(entry));
            // Legacy rocprof's filters, which choose what is counted, choose its rows too.
            let is_listed = kind != Kind::Kernel || counters.is_empty() || entry.reading.is_some();
            if kind == Kind::Kernel && is_listed {
                dispatches.add(entry, &context, pid)?;
            }
            // With HIP's calls, it takes its statistics from HIP's records of all kernels.
            if stats_suffix(kind).is_some() && (is_listed || has_hip) {
                stats.add(entry, || name.to_string());
            }
            let arguments = arguments::text(entry, launched.name(entry)?, &process.catalog);
            let row = Row::of(entry, &name, &arguments, pid, &context);
            database.add(&row)?;
            Ok(sections.add(&row)?)
        })?;
        export.counting = None;
        dispatches.end_process()?;
        sections.finish(&trace.texts)?;
    }
    export.warnings.extend(dispatches.finish()?);
    database.finish()?;
    sqlite::commit(connection)?;
    timeline.finish()?;
    if !export.options.omits_statistics {
        write_stats(stats, &trace.texts, create)?;
    }
    Ok(())
}

/// Returns an entry's name. A copy has legacy rocprof's, such as `CopyHostToDevice`.
fn name<'a>(entry: &Entry<'a>) -> Cow<'a, str> {
    let capitalized = |word: &str| -> String {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
    };
    match entry.kind() {
        Kind::Copy => entry.title().split('_').map(capitalized).collect::<String>().into(),
        _ => entry.name(),
    }
}

fn stats_suffix(kind: Kind) -> Option<&'static str> {
    let kinds = [Kind::Kernel, Kind::Hip, Kind::Hsa, Kind::Copy];
    let index = kinds.iter().position(|&known| known == kind)?;
    Some(SUFFIXES[SUFFIXES.len() - kinds.len() + index])
}

fn write_stats(stats: Stats, texts: &Texts, create: CreateNamed) -> io::Result<()> {
    for (kind, table) in stats.tables() {
        let Some(suffix) = stats_suffix(kind) else { continue };
        let (mut csv, total) = (Csv::new(create(suffix)?.0, STATS_HEADER)?, table.total.totals.sum);
        for (name, row) in table.rows(texts) {
            csv.text(&name).numbers([
                row.totals.count,
                row.totals.sum,
                row.totals.sum / row.totals.count,
            ]);
            csv.bare(Some(format_args!("{:?}", row.percent_of(total)))).end_row()?;
        }
        csv.finish()?;
    }
    Ok(())
}
