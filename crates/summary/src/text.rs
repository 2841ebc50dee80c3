//! The summary as text for a terminal.

use crate::{Section, Summary};
use rocprof_record::{Kind, Loss};
use rocprof_trace::Durations;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

const NAME_CHARS: usize = 100;
const MAX_WARNINGS: usize = 8;

/// `1234567` as `1,234,567`.
fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A number with its noun, which takes an `s` unless the number is one.
fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

fn duration(nanos: u64) -> String {
    match nanos {
        0..1_000 => format!("{nanos} ns"),
        1_000..1_000_000 => format!("{:.2} us", nanos as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2} ms", nanos as f64 / 1e6),
        _ => format!("{:.2} s ", nanos as f64 / 1e9),
    }
}

/// The program's text must not move the cursor, or forge a line.
fn printable(text: &str, max_chars: usize) -> String {
    let mut line = String::new();
    for character in text.chars().take(max_chars) {
        match character.is_control() {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line + if text.chars().nth(max_chars).is_some() { "…" } else { "" }
}

impl Section {
    fn heading(self) -> &'static str {
        match self {
            Self::Kernels => "kernels",
            Self::Copies => "copies",
            Self::Ranges => "ranges",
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
        rows: &BTreeMap<String, Durations>,
    ) -> fmt::Result {
        let mut rows: Vec<_> = rows.iter().collect();
        rows.sort_by_key(|(_, total)| Reverse((total.sum, total.count)));
        let mut line = |[count, times @ ..]: [&str; 4], name: &str| {
            let [total, mean, max] = if section == Section::Marks { [""; 3] } else { times };
            writeln!(out, "{count:>13} {total:>10} {mean:>10} {max:>10}  {name}")
        };
        let shown = if rows.len() > self.top {
            format!(" (top {} of {})", self.top, rows.len())
        } else {
            String::new()
        };
        line(["count", "total", "mean", "max"], &format!("{}{shown}", section.heading()))?;
        for (name, total) in rows.into_iter().take(self.top) {
            let [sum, mean, max] = [total.sum, total.sum / total.count, total.max].map(duration);
            line([&grouped(total.count), &sum, &mean, &max], &printable(name, NAME_CHARS))?;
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
        for (&section, rows) in &self.rows {
            writeln!(out)?;
            self.write_section(out, section, rows)?;
        }
        Ok(())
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
