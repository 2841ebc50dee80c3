//! Formats numbers, names and rows for a terminal.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

/// Formats `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Formats a number with its noun, which takes an `s` unless the number is one.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// Formats a duration for a table, with a unit of two characters.
pub fn duration(nanos: u64) -> String {
    match nanos {
        0..1_000 => format!("{nanos} ns"),
        1_000..1_000_000 => format!("{:.2} us", nanos as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.2} ms", nanos as f64 / 1e6),
        _ => format!("{:.2} s ", nanos as f64 / 1e9),
    }
}

/// Formats a duration for the middle of a sentence.
pub fn time(nanos: u64) -> String {
    duration(nanos).trim_end().to_owned()
}

/// Formats an amount with the prefix of its unit, in powers of 1,000, as in `2.50 G`.
pub fn with_prefix(amount: f64, decimals: usize) -> String {
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match prefixes.into_iter().find(|&(size, _)| amount >= size) {
        Some((size, prefix)) => format!("{:.decimals$} {prefix}", amount / size),
        None => format!("{amount:.0} "),
    }
}

pub fn bytes(amount: f64, decimals: usize) -> String {
    with_prefix(amount, decimals) + "B"
}

fn formatted_date(realtime: u64, format: &str) -> String {
    let moment = UNIX_EPOCH + Duration::from_nanos(realtime);
    String::from_utf8_lossy(&rocprof_settings::local_time(moment, format.into())).into_owned()
}

/// Formats nanoseconds of `CLOCK_REALTIME` as `2026-03-01 14:05:09 CET`.
pub fn date(realtime: u64) -> String {
    printable(&formatted_date(realtime, "%F %T %Z"), usize::MAX)
}

/// Formats nanoseconds of `CLOCK_REALTIME` as `2026-03-01T14:05:09+01:00`.
pub fn iso_date(realtime: u64) -> String {
    let mut date = formatted_date(realtime, "%FT%T%z");
    date.insert(date.len().saturating_sub(2), ':');
    date
}

/// Escapes control characters and cuts the text, so that it can neither move the cursor nor forge a
/// line.
pub fn printable(text: &str, max_chars: usize) -> String {
    let mut line = String::new();
    for character in text.chars().take(max_chars) {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line + if text.chars().nth(max_chars).is_some() { "…" } else { "" }
}

pub fn heading(title: &str, shown: usize, all: usize) -> String {
    if all > shown { format!("{title} (top {shown} of {all})") } else { title.to_owned() }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// Writes one row of a table. The name comes last, since it can have any length.
pub fn write_row(out: &mut dyn fmt::Write, cells: &[impl AsRef<str>], name: &str) -> fmt::Result {
    for (index, cell) in cells.iter().enumerate() {
        write!(out, " {:>1$}", cell.as_ref(), if index == 0 { 12 } else { 10 })?;
    }
    if name.is_empty() { writeln!(out) } else { writeln!(out, "  {name}") }
}

/// Numbers the names that would look alike.
#[derive(Default)]
pub struct Distinct(BTreeMap<String, u64>);

impl Distinct {
    pub fn name(&mut self, name: String) -> String {
        match *self.0.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => name,
            uses => format!("{name} ({uses})"),
        }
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
