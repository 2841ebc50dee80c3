//! The summary as text for a terminal.

use crate::{Layout, RangeRow, RangeRows, Row, Section, Summary};
use rocprof_record::{Kind, Loss};
use rocprof_trace::Durations;
use std::cmp::Reverse;
use std::collections::{BTreeMap, btree_map};
use std::fmt::{self, Display, Formatter};

const NAME_CHARS: usize = 100;
const MAX_WARNINGS: usize = 8;
/// A range below this many others has its depth as a number.
const MAX_INDENTS: usize = 20;

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A number with its noun, which takes an `s` unless the number is one.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn duration(nanos: u64) -> String {
    match nanos {
        0..1_000 => format!("{nanos} ns"),
        1_000..1_000_000 => format!("{:.2} us", nanos as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2} ms", nanos as f64 / 1e6),
        _ => format!("{:.2} s ", nanos as f64 / 1e9),
    }
}

/// The program's text must not move the cursor, or forge a line.
pub fn printable(text: &str, max_chars: usize) -> String {
    let mut line = String::new();
    for character in text.chars().take(max_chars) {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line + if text.chars().nth(max_chars).is_some() { "…" } else { "" }
}

fn heading(title: &str, shown: usize, all: usize) -> String {
    if all > shown { format!("{title} (top {shown} of {all})") } else { title.to_owned() }
}

impl Section {
    fn heading(self) -> &'static str {
        match self {
            Self::Kernels => "kernels",
            Self::Copies => "copies",
            Self::Ranges => "ranges",
            Self::ProcessRanges => "start/stop ranges",
            Self::Targets => "OpenMP target regions and their operations",
            Self::Marks => "marks",
            Self::Regions => "OpenMP regions",
            Self::Constructs => "OpenMP constructs, summed over threads",
            Self::HipCalls => "HIP calls",
            Self::HsaCalls => "HSA calls",
            Self::Memory => "allocations",
        }
    }
}

/// The source that serves a kind, and what it means if that source never spoke.
fn source_of(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Hsa | Kind::Kernel | Kind::Copy | Kind::Memory => ("hsa", "no HSA runtime started"),
        Kind::Hip => ("hip", "no HIP runtime was called"),
        Kind::Ompt => ("ompt", "no OpenMP runtime asked us to be its tool"),
        Kind::Marker => ("marker", "every operation is excluded"),
    }
}

impl Summary {
    fn write_sources(&self, out: &mut Formatter) -> fmt::Result {
        for (source, attached, message) in &self.notes {
            let state = if *attached { "attached" } else { "not seen" };
            writeln!(
                out,
                "  {state}: {}: {}",
                printable(source, NAME_CHARS),
                printable(message, 400)
            )?;
        }
        let wanted: BTreeMap<_, _> = self.kinds.iter().map(|&kind| source_of(kind)).collect();
        for (source, silence) in wanted {
            if !self.notes.iter().any(|note| note.0 == source) {
                writeln!(out, "  not seen: {source}: {silence}")?;
            }
        }
        Ok(())
    }

    fn write_gaps(&self, out: &mut Formatter) -> fmt::Result {
        for loss in Loss::ALL.into_iter().filter(|&loss| self.losses.of(loss) > 0) {
            writeln!(out, "  dropped: {}: {}", grouped(self.losses.of(loss)), loss.cause())?;
        }
        if self.unfinished > 0 {
            writeln!(
                out,
                "  unfinished: {}, stored but not in the totals",
                counted(self.unfinished, "record")
            )?;
        }
        if let count @ 1.. = self.ranges.unfinished {
            writeln!(
                out,
                "  unfinished: {}, timed to the end of the trace",
                counted(count, "range")
            )?;
        }
        for warning in self.warnings.iter().take(MAX_WARNINGS) {
            writeln!(out, "  warning: {}", printable(warning, 1000))?;
        }
        if let Some(more @ 1..) = self.warnings.len().checked_sub(MAX_WARNINGS) {
            writeln!(out, "  and {}", counted(more as u64, "more warning"))?;
        }
        Ok(())
    }

    fn write_section(
        &self,
        out: &mut Formatter,
        section: Section,
        rows: &BTreeMap<Row, Durations>,
    ) -> fmt::Result {
        writeln!(out)?;
        let mut rows: Vec<_> = rows.iter().collect();
        rows.sort_by_key(|(_, total)| Reverse((total.sum, total.count)));
        let mut line = |[count, times @ ..]: [&str; 4], name: &str| {
            let [total, mean, max] = if section == Section::Marks { [""; 3] } else { times };
            writeln!(out, "{count:>13} {total:>10} {mean:>10} {max:>10}  {name}")
        };
        let Layout { top, name_chars } = self.layout;
        line(["count", "total", "mean", "max"], &heading(section.heading(), top, rows.len()))?;
        let mut printed = BTreeMap::new();
        for (row, total) in rows.into_iter().take(top) {
            let [sum, mean, max] = [total.sum, total.sum / total.count, total.max].map(duration);
            let mut name = printable(&row.name, name_chars);
            let uses = printed.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
            if *uses > 1 {
                name += &format!(" ({uses})");
            }
            line([&grouped(total.count), &sum, &mean, &max], &name)?;
        }
        Ok(())
    }

    fn write_tree(&self, out: &mut Formatter) -> fmt::Result {
        let RangeRows { rows, paths, .. } = &self.ranges;
        if *paths == 0 {
            return Ok(());
        }
        writeln!(out)?;
        let has_gpu_time = rows.iter().any(|row| row.totals.kernels > 0 || row.totals.copies > 0);
        let mut line = |[calls, inclusive, exclusive, kernels, copies]: [&str; 5], name: &str| {
            write!(out, "{calls:>13} {inclusive:>10} {exclusive:>10}")?;
            if has_gpu_time {
                write!(out, " {kernels:>10} {copies:>10}")?;
            }
            writeln!(out, "  {name}")
        };
        let columns = ["calls", "inclusive", "exclusive", "kernels", "copies"];
        line(columns, &heading(Section::Ranges.heading(), rows.len(), *paths))?;
        for RangeRow { depth, name, totals } in rows {
            let times = [totals.inclusive, totals.exclusive(), totals.kernels, totals.copies];
            let [inclusive, exclusive, kernels, copies] =
                times.map(|nanos| if nanos == 0 { "-".to_owned() } else { duration(nanos) });
            let mut text = "  ".repeat(MAX_INDENTS.min(*depth));
            if *depth > MAX_INDENTS {
                text += &format!("[{depth}] ");
            }
            text += &printable(name, self.layout.name_chars);
            if totals.unfinished > 0 {
                text += " (unfinished)";
            }
            line([&grouped(totals.calls), &inclusive, &exclusive, &kernels, &copies], &text)?;
        }
        Ok(())
    }
}

impl Display for Summary {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let subject = match &self.processes[..] {
            [only] => printable(only, NAME_CHARS),
            all => format!("{} processes", all.len()),
        };
        writeln!(
            out,
            "{subject}: {}, {} dropped",
            counted(self.records, "record"),
            grouped(self.losses.total())
        )?;
        self.write_sources(out)?;
        self.write_gaps(out)?;
        for account in self.accounts.iter().take(MAX_WARNINGS) {
            write!(out, "\n{account}")?;
        }
        let sections = |out: &mut Formatter, mut sections: btree_map::Range<_, _>| {
            sections.try_for_each(|(&section, rows)| self.write_section(out, section, rows))
        };
        sections(out, self.rows.range(..Section::Ranges))?;
        self.write_tree(out)?;
        sections(out, self.rows.range(Section::Ranges..))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_on_its_line() {
        assert_eq!(printable("a\nb\x1b[2J", 100), "a\\nb\\u{1b}[2J");
        assert_eq!(printable("ünïcödé", 3), "ünï…");
    }

    #[test]
    fn numbers_are_grouped() {
        assert_eq!([0, 999, 1000, 12_003_045].map(grouped), ["0", "999", "1,000", "12,003,045"]);
    }
}
