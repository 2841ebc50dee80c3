//! The contents of a table, which both the text and the page show.

use rocprof_trace::text::{
    Distinct, bytes, duration, grouped, heading, percent, printable, with_prefix,
};
use std::fmt::{self, Display, Formatter};

#[derive(Clone, Copy)]
pub(crate) enum Cell {
    Count(u64),
    /// A number that names something, such as a rank, and so has no separators.
    Label(u64),
    Time(u64),
    Share(f64),
    /// A share with its sign.
    Change(f64),
    Bytes(u64),
    /// A counter's value, of any size.
    Value(f64),
    BytesPerSecond(f64),
    /// A number of operations a second. The unit is in the column's heading.
    Flops(f64),
    /// The three sizes of a grid or a workgroup.
    Sizes([u64; 3]),
    Word(&'static str),
    Empty,
}

impl Cell {
    pub(crate) fn time(nanos: Option<u64>) -> Self {
        nanos.map_or(Self::Empty, Self::Time)
    }

    pub(crate) fn share(part: u64, whole: u64) -> Self {
        rocprof_analysis::answers::share(part, whole).map_or(Self::Empty, Self::Share)
    }

    /// Returns the number by which the page sorts the cell.
    pub(crate) fn value(self) -> f64 {
        match self {
            Self::Count(n) | Self::Label(n) | Self::Time(n) | Self::Bytes(n) => n as f64,
            Self::Share(value) | Self::Change(value) | Self::BytesPerSecond(value) => value,
            Self::Value(value) | Self::Flops(value) => value,
            Self::Sizes(sizes) => sizes.into_iter().map(|size| size as f64).product(),
            Self::Word(word) => word.bytes().next().map_or(0.0, f64::from),
            Self::Empty => -1.0,
        }
    }
}

/// Formats a number with four digits or more, in ten characters or fewer.
fn value(value: f64) -> String {
    let units = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M")];
    match value.abs() {
        size if size >= 1e18 || 0.0 < size && size < 1e-3 => format!("{value:.3e}"),
        size @ 1e7.. => {
            let (factor, unit) = units.into_iter().find(|unit| size >= unit.0).unwrap_or(units[3]);
            format!("{:.3} {unit}", value / factor)
        }
        size if size >= 1e3 || size.fract() == 0.0 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, grouped(size.round() as u64))
        }
        size => format!("{value:.*}", (3.0 - size.log10().floor()) as usize),
    }
}

impl Display for Cell {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        out.write_str(&match *self {
            Self::Count(count) => grouped(count),
            Self::Label(number) => number.to_string(),
            Self::Time(nanos) => duration(nanos),
            Self::Share(share) => percent(share),
            Self::Change(share) if share >= 10.0 => format!("x{:.0}", share + 1.0),
            Self::Change(share) => format!("{:+.1}%", share * 100.0),
            Self::Value(number) => value(number),
            Self::Bytes(count) => bytes(count as f64, 2),
            Self::BytesPerSecond(rate) => bytes(rate, 1) + "/s",
            Self::Flops(rate) => with_prefix(rate, 1),
            Self::Sizes(sizes) => {
                let last = sizes.iter().rposition(|&size| size != 1).unwrap_or(0);
                Vec::from_iter(sizes[..=last].iter().map(u64::to_string)).join("x")
            }
            Self::Word(word) => word.to_owned(),
            Self::Empty => "-".to_owned(),
        })
    }
}

/// What a part of a bar stands for. The page has a colour for each.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum BarColor {
    Kernel,
    Overlap,
    Copy,
    Call,
    Range,
    Work,
    Wait,
    Starved,
    Idle,
}

#[derive(Default)]
pub(crate) struct TableRow {
    pub(crate) cells: Vec<Cell>,
    /// The row's name, with control characters escaped.
    pub(crate) name: String,
    /// The row's depth, if the table is a tree.
    pub(crate) depth: usize,
    /// A second line about the row, with control characters escaped.
    pub(crate) detail: Option<String>,
    /// The parts of the row's bar, in nanoseconds. The table's longest bar fills the column.
    pub(crate) bar: Vec<(BarColor, u64)>,
}

#[derive(Default)]
pub(crate) struct ReportTable {
    pub(crate) title: String,
    /// An explanation of the table, which only the page has room for.
    pub(crate) help: &'static str,
    pub(crate) legend: &'static [(BarColor, &'static str)],
    pub(crate) columns: Vec<&'static str>,
    pub(crate) lines: Vec<TableRow>,
    /// How many rows there are, shown or not.
    pub(crate) of: usize,
    /// Whether the order of the rows matters, so that the page must not sort them.
    pub(crate) is_tree: bool,
}

impl ReportTable {
    pub(crate) fn heading(&self) -> String {
        heading(&self.title, self.lines.len(), self.of)
    }
}

/// Returns a function that makes the names of one table safe to print, and numbers those that look
/// alike.
pub(crate) fn namer(max_chars: usize) -> impl FnMut(&str) -> String {
    let mut distinct = Distinct::default();
    move |name| distinct.name(printable(name, max_chars))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_take_the_largest_unit_that_they_fill() {
        let cells = [Cell::Bytes(999), Cell::Bytes(8 << 20), Cell::BytesPerSecond(15.96e9)];
        assert_eq!(cells.map(|cell| cell.to_string()), ["999 B", "8.39 MB", "16.0 GB/s"]);
    }

    #[test]
    fn a_counters_value_fits_its_column_at_any_size() {
        let values = [0.0, 0.00004, 0.0125, 99.999, 64.0, -1234.4, 9_999_999.0, 2.5e10, 3e30];
        assert_eq!(
            values.map(value),
            [
                "0",
                "4.000e-5",
                "0.01250",
                "100.00",
                "64",
                "-1,234",
                "9,999,999",
                "25.000 G",
                "3.000e30"
            ]
        );
    }
}
