//! Writes omnitrace's text files: one for each GPU and counter, with a row for each queue and
//! kernel.

use crate::rocprofv3::Agents;
use crate::walk::plan::KnownField;
use crate::{Create, Error, Export};
use rocprof_counter_values::{ByZero, ColumnInfo, Counters, Join, ValueStats};
use rocprof_record::{Kind, TextId};
use rocprof_trace::text::printable;
use rocprof_trace::{Process, Texts};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, BufWriter, Write};

/// The text with which the suffix of every file's name begins.
pub const DEVICE: &str = "-device-";
#[rustfmt::skip]
const COLUMNS: [&str; 12] = [
    "LABEL", "COUNT", "DEPTH", "METRIC", "UNITS", "SUM", "MEAN", "MIN", "MAX", "VAR", "STDDEV",
    "% SELF",
];
/// The widest that a column gets. A longer label shifts only the rest of its own row.
const MAX_WIDTH: usize = 160;

/// A process, with the suffix and the counter of each file that it fills.
type Files<'a> = (&'a Process, Vec<(String, ColumnInfo<'a>)>);

/// Lists the files of every process. A counter that several passes had is taken from the first.
fn files<'a>(counters: &'a Counters, texts: &Texts) -> Vec<Files<'a>> {
    let mut firsts = counters.first_passes();
    firsts.retain(|process| !counters.column_infos(process).is_empty());
    let (mut all, mut owners) = (Vec::new(), FxHashMap::<u32, u32>::default());
    for &first in &firsts {
        let number = first.metadata.rank.unwrap_or(first.metadata.pid);
        let owner = match *owners.entry(number).and_modify(|uses| *uses += 1).or_insert(1) {
            _ if firsts.len() == 1 => String::new(),
            1 => format!("-{number}"),
            uses => format!("-{number}-{uses}"),
        };
        let mut taken = FxHashSet::default();
        for process in counters.passes_of(first) {
            let agents = Agents::of(&process.catalog, texts);
            let named = counters.column_infos(process).into_iter().map(|info| {
                let gpu = agents.get(info.agent).map_or(info.agent, |agent| agent.type_index);
                let name = info.name.trim_end_matches([']', ')']);
                let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
                (format!("{DEVICE}{gpu}-{name}{owner}.txt"), info)
            });
            all.push((process, named.filter(|file| taken.insert(file.0.clone())).collect()));
        }
    }
    all
}

/// Returns the suffixes of the files' names. All of them are written.
pub fn suffixes(export: &Export) -> Vec<String> {
    let all = files(&export.counters, &export.trace.texts).into_iter().flat_map(|(_, files)| files);
    all.map(|(suffix, _)| suffix).collect()
}

/// Writes all the files. It fails if the trace has no counters.
pub fn write(export: &mut Export, create: Create) -> Result<(), Error> {
    let counters = export.required_counters()?;
    export.counting = Some((ByZero::Zero, Join::Combined));
    for (process, files) in files(&counters, &export.trace.texts) {
        // A row is an agent, a queue and a kernel. They come in the order of their first dispatch.
        let (mut rows, mut labels) =
            (FxHashMap::<(u64, u64, TextId), usize>::default(), Vec::new());
        let mut all_stats = FxHashMap::<(usize, usize), ValueStats>::default();
        let outcome = export.pass(process, Some(Kind::Kernel), |entry| {
            let Some(reading) = entry.reading else { return Ok(()) };
            let [agent, queue] =
                [KnownField::Agent, KnownField::Queue].map(|known_field| entry.get(known_field));
            let row = *rows.entry((agent, queue, entry.name_id())).or_insert_with(|| {
                let name = printable(&entry.name(), usize::MAX);
                labels.push((agent, format!("|{queue:02}>>> {name}")));
                labels.len() - 1
            });
            for (column, total) in reading.totals() {
                all_stats.entry((row, column)).or_default().add(total);
            }
            Ok(())
        })?;
        export.collect_warnings(process, &outcome);
        for (suffix, info) in files {
            let own = labels.iter().enumerate().filter(|(_, (agent, _))| *agent == info.agent);
            let cells = own.filter_map(|(row, (_, label))| {
                Some(cells(label, info.name, all_stats.get(&(row, info.column))?))
            });
            write_table(BufWriter::new(create(&suffix)?), &info, cells.collect())?;
        }
    }
    Ok(())
}

fn cells(label: &str, metric: &str, stats: &ValueStats) -> Vec<String> {
    let (mean, variance) = (stats.mean().unwrap_or(0.0), stats.variance());
    let numbers = [stats.total, mean, stats.min, stats.max, variance, variance.sqrt()];
    let words = [label, &stats.count.to_string(), "0", &printable(metric, MAX_WIDTH), ""];
    let numbers = numbers.map(|number| format!("{number:.6}"));
    words.map(String::from).into_iter().chain(numbers).chain(["100.0".to_owned()]).collect()
}

fn write_table(mut file: impl Write, info: &ColumnInfo, rows: Vec<Vec<String>>) -> io::Result<()> {
    let widths: [usize; COLUMNS.len()] = std::array::from_fn(|column| {
        let widest = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        widest.clamp(COLUMNS[column].len(), MAX_WIDTH)
    });
    let inside = widths.iter().map(|width| width + 3).sum::<usize>() - 1;
    let rule = format!("|{}|", "-".repeat(inside));
    let title = if info.description.is_empty() { info.name } else { info.description };
    let title = printable(&title.to_uppercase(), inside - 3);
    writeln!(file, "{rule}\n|{title:^inside$}|\n{rule}")?;
    for (name, width) in COLUMNS.iter().zip(widths) {
        write!(file, "| {name:^width$} ")?;
    }
    writeln!(file, "|\n|{}|", widths.map(|width| "-".repeat(width + 2)).join("|"))?;
    for row in rows {
        for (column, (cell, width)) in row.iter().zip(widths).enumerate() {
            match column {
                0 | 3 => write!(file, "| {cell:<width$} ")?,
                _ => write!(file, "| {cell:>width$} ")?,
            }
        }
        writeln!(file, "|")?;
    }
    writeln!(file, "{rule}")?;
    file.flush()
}
