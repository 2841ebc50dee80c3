//! What the library and the command share of a summary, and the library's own: totals that it
//! gathers while it writes, for when the command cannot read the trace at exit.

mod names;
mod section;
mod status;
pub mod text;
mod totals;

pub use names::{AsStored, Names, OTHER_NAMES, Origin, Place, Row};
pub use section::Section;
pub use status::{Remark, Status};
pub use text::{counted, duration, grouped, printable};
pub use totals::Totals;

use rocprof_record::{Kind, Losses, Shape};
use rocprof_trace::{Catalog, Durations, Metadata, Texts};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use text::{Distinct, heading, write_row};

/// One process's part of a summary.
pub struct Part<'a> {
    pub metadata: &'a Metadata,
    pub catalog: &'a Catalog,
    pub texts: &'a Texts,
    pub totals: &'a Totals,
    pub records: u64,
    pub losses: Losses,
}

/// How much of a summary to print.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The rows of each section.
    pub top: usize,
    /// Longer names are cut.
    pub name_chars: usize,
}

impl Layout {
    pub const NAME_CHARS: usize = 160;

    pub fn top(top: usize) -> Self {
        Self { top, name_chars: Self::NAME_CHARS }
    }
}

/// Prints as text.
pub struct Summary {
    layout: Layout,
    pub status: Status,
    /// In nanoseconds.
    rows: BTreeMap<Section, BTreeMap<Row, Durations>>,
    lacks_detail: bool,
}

impl Summary {
    pub fn new(layout: Layout) -> Self {
        Self { layout, status: Status::default(), rows: BTreeMap::new(), lacks_detail: false }
    }

    /// Whether it has GPU work, code or ranges, of which the command can say more than the library.
    pub fn lacks_detail(&self) -> bool {
        self.lacks_detail
    }

    pub fn add(&mut self, part: Part, names: &mut impl Names) {
        let Part { metadata, catalog, texts, totals, records, losses } = part;
        let origin = Origin { metadata, catalog, texts };
        let unfinished = totals.iter().map(|tally| tally.durations.unfinished).sum();
        self.status.add(origin, records, unfinished, losses);
        let nanos_per_tick = catalog.timeline.nanos_per_tick();
        for tally in totals.iter() {
            let Some(operation) = metadata.operations.get(tally.op) else { continue };
            self.lacks_detail |= match operation.kind {
                Kind::Marker => operation.shape == Shape::Span,
                // Only the command can tell whether a launch's kernel is missing.
                Kind::Hip => operation.name.contains("Launch"),
                _ => tally.site != 0 || operation.shape == Shape::Gpu,
            };
            let Some(section) =
                Section::of_variant(operation, tally.variant).filter(|_| tally.durations.count > 0)
            else {
                continue;
            };
            let scale = if operation.shape == Shape::Gpu { 1.0 } else { nanos_per_tick };
            let row = Row::of(origin, names, operation, tally.variant, tally.site);
            let rows = self.rows.entry(section).or_default();
            rows.entry(row).or_default().merge(tally.durations.scaled(scale));
        }
    }
}

impl Display for Summary {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write!(out, "{}", self.status)?;
        for (&section, rows) in &self.rows {
            let mut rows: Vec<_> = rows.iter().collect();
            rows.sort_by_key(|(_, total)| Reverse((total.sum, total.count)));
            let columns = if section == Section::Marks { 1 } else { 4 };
            let title = heading(section.heading(), self.layout.top, rows.len());
            writeln!(out)?;
            write_row(out, &["count", "total", "mean", "max"][..columns], &title)?;
            let mut distinct = Distinct::default();
            for (row, total) in rows.into_iter().take(self.layout.top) {
                let [sum, mean, max] =
                    [total.sum, total.sum / total.count, total.max].map(duration);
                let name = distinct.name(printable(&row.name, self.layout.name_chars));
                write_row(out, &[grouped(total.count), sum, mean, max][..columns], &name)?;
            }
        }
        Ok(())
    }
}
