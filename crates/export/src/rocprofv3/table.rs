//! Writes the tables of `rocprofv3 --summary`.

use super::names::row_name;
use crate::walk::stats::{Moments, Stats};
use crate::{Error, Export};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// The widest that the column of names gets. A longer name shifts only the rest of its own row.
const MAX_NAME_WIDTH: usize = 160;

/// Selects the tables to write, which come in the order of these fields.
pub struct SummaryTables<'a> {
    pub one_per_domain: bool,
    /// A test for each further table, which picks its domains by names such as `KERNEL_DISPATCH`.
    pub groups: &'a [&'a dyn Fn(&str) -> bool],
    pub one_of_all: bool,
    /// The name of the unit of time, and its length in nanoseconds.
    pub unit: (&'a str, f64),
}

#[derive(Clone)]
struct Row {
    name: String,
    domain: &'static str,
    moments: Moments,
}

/// Writes the selected tables to `output`.
pub fn write(
    export: &mut Export,
    tables: &SummaryTables,
    mut output: impl Write,
) -> Result<(), Error> {
    let (trace, mut stats) = (export.trace, Stats::default());
    export.follows_rocprofv3 = true;
    for process in &trace.processes {
        export.walk(process, |entry| {
            stats.add(entry, || row_name(entry).into_owned());
            Ok(())
        })?;
    }
    let (mut rows, mut domains) = (Vec::new(), Vec::new());
    for (kind, table) in stats.tables() {
        let domain = kind.info().sdk_domain;
        domains.push(domain);
        let named = table.rows(&trace.texts);
        rows.extend(named.map(|(name, moments)| Row { name: on_one_line(&name), domain, moments }));
    }

    let singles = domains.iter().filter(|_| tables.one_per_domain).map(|&domain| vec![domain]);
    let groups = (tables.groups.iter())
        .map(|has| domains.iter().copied().filter(|domain| has(domain)).collect());
    for group in singles.chain(groups).filter(|group| !group.is_empty()) {
        let rows = by_name(rows.iter().filter(|row| group.contains(&row.domain)));
        write_table(&mut output, &format!("{} SUMMARY", group.join(" + ")), &rows, tables.unit)?;
    }
    if tables.one_of_all {
        write_table(&mut output, "SUMMARY", &by_name(rows.iter()), tables.unit)?;
    }
    Ok(output.flush()?)
}

/// Returns one row for each name, the largest total first. As in rocprofv3, a name that several
/// domains have is summed, under the first of them.
fn by_name<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<Row> {
    let mut named = BTreeMap::<&str, Row>::new();
    for row in rows {
        let add = |sum: &mut Row| sum.moments.merge(row.moments);
        named.entry(&row.name).and_modify(add).or_insert_with(|| row.clone());
    }
    let mut rows: Vec<Row> = named.into_values().collect();
    rows.sort_by_key(|row| Reverse(row.moments.totals.sum));
    rows
}

/// Escapes control characters, so that the program's text cannot move the cursor or forge a row.
fn on_one_line(name: &str) -> String {
    let shown =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    name.chars().map(shown).collect()
}

fn write_table(
    output: &mut impl Write,
    title: &str,
    rows: &[Row],
    (unit, nanos): (&str, f64),
) -> io::Result<()> {
    let widest = rows.iter().map(|row| row.name.chars().count()).max().unwrap_or(0);
    let widths = [widest.clamp(4, MAX_NAME_WIDTH), 17, 12, 15, 15, 13, 15, 15, 15];
    writeln!(output, "\n    ROCPROFV3 {title}:\n")?;
    let line = |output: &mut dyn Write, cells: [&str; 9]| {
        write!(output, "    |")?;
        for (column, (cell, width)) in cells.into_iter().zip(widths).enumerate() {
            match column {
                0 | 1 => write!(output, " {cell:<width$} |")?,
                _ => write!(output, " {cell:>width$} |")?,
            }
        }
        writeln!(output)
    };
    let [duration, average, min, max] =
        ["DURATION", "AVERAGE", "MIN", "MAX"].map(|name| format!("{name} ({unit})"));
    let percent = "PERCENT (INC)";
    line(output, ["NAME", "DOMAIN", "CALLS", &duration, &average, percent, &min, &max, "STDDEV"])?;
    // Scripts know this rule from a row by the `|--` that it begins with.
    writeln!(output, "    |{}|", widths.map(|width| "-".repeat(width + 2)).join("|"))?;

    let total = rows.iter().map(|row| row.moments.totals.sum).fold(0, u64::saturating_add);
    // These are enough decimals to show a nanosecond.
    let digits = nanos.log10().round() as usize;
    for Row { name, domain, moments } in rows {
        let [sum, min, max] =
            [moments.totals.sum, moments.min, moments.totals.max].map(|time| time as f64);
        let [sum, mean, min, max, spread] =
            [sum, moments.mean(), min, max, moments.variance().sqrt()]
                .map(|time| format!("{:.digits$}", time / nanos));
        let (count, percent) =
            (moments.totals.count.to_string(), format!("{:.6}", moments.percent_of(total)));
        line(output, [name, domain, &count, &sum, &mean, &percent, &min, &max, &spread])?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_of_two_domains_has_one_row() {
        let row = |name: &str, domain, nanos| {
            let totals = rocprof_trace::Durations::of(nanos);
            Row { name: name.into(), domain, moments: Moments { totals, ..Moments::default() } }
        };
        let rows = [
            row("solve", "KERNEL_DISPATCH", 3),
            row("io", "MARKER_API", 4),
            row("solve", "MARKER_API", 2),
        ];
        let figures = |row: Row| (row.name, row.moments.totals.count, row.moments.totals.sum);
        let summed = Vec::from_iter(by_name(rows.iter()).into_iter().map(figures));
        assert_eq!(summed, [("solve".into(), 2, 5), ("io".into(), 1, 4)]);
    }

    #[test]
    fn the_rule_under_the_header_has_no_blanks() {
        let mut text = Vec::new();
        super::write_table(&mut text, "SUMMARY", &[], ("nsec", 1.0)).unwrap();
        let text = String::from_utf8(text).unwrap();
        let lines: Vec<&str> = text.lines().rev().map(str::trim).collect();
        assert!(lines[0].starts_with("|--") && !lines[0].contains(' '), "{text}");
        assert_eq!(lines[0].len(), lines[1].len());
    }
}
