//! The summary of a trace. The runtime gathers it while it writes, and the command while it reads.

mod names;
mod ranges;
mod text;
mod totals;

pub use names::{AsStored, Names, OTHER_NAMES, Place};
pub use ranges::{RangeRow, RangeRows, RangeTotals};
pub use text::{counted, duration, grouped, printable};
pub use totals::Totals;

use rocprof_record::{FieldType, Kind, Losses, Operation, Shape, TextId};
use rocprof_trace::{Catalog, Durations, Metadata, Tally, Texts};
use std::collections::{BTreeMap, BTreeSet};

/// In the order of printing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Kernels,
    Copies,
    /// Only where there is no tree.
    Ranges,
    ProcessRanges,
    Marks,
    Targets,
    Regions,
    Constructs,
    HipCalls,
    HsaCalls,
    Memory,
}

impl Section {
    /// `None` for what would only repeat another row.
    fn of(operation: &Operation) -> Option<Self> {
        Some(match (operation.kind, operation.shape, &*operation.name) {
            (Kind::Kernel, ..) => Self::Kernels,
            (Kind::Copy, ..) => Self::Copies,
            (Kind::Marker, Shape::Instant, _) => Self::Marks,
            (Kind::Marker, Shape::FreeSpan, _) => Self::ProcessRanges,
            (Kind::Marker, ..) => Self::Ranges,
            (Kind::Ompt, _, "omp_parallel") => Self::Regions,
            (Kind::Ompt, Shape::Instant, _) => return None,
            (Kind::Ompt, _, "omp_initial_task" | "omp_implicit_task" | "omp_sync_region") => {
                return None;
            }
            (Kind::Ompt, _, name)
                if name.starts_with("omp_target") || name.starts_with("omp_device") =>
            {
                Self::Targets
            }
            (Kind::Ompt, ..) => Self::Constructs,
            (Kind::Hip, ..) => Self::HipCalls,
            (Kind::Hsa, ..) => Self::HsaCalls,
            (Kind::Memory, ..) => Self::Memory,
        })
    }
}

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

    /// A tree needs more rows than a list to say as much.
    pub fn range_rows(self) -> usize {
        self.top.saturating_mul(4)
    }
}

impl Default for Layout {
    fn default() -> Self {
        Self::top(10)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    name: String,
    /// Two kernels or places may have one name.
    identity: u64,
}

/// Prints as text.
#[derive(Default)]
pub struct Summary {
    layout: Layout,
    processes: Vec<String>,
    records: u64,
    unfinished: u64,
    losses: Losses,
    kinds: BTreeSet<Kind>,
    /// The source, whether it attached, and the message.
    notes: BTreeSet<(String, bool, String)>,
    pub warnings: Vec<String>,
    /// What each process that has not exited had open, as lines of text.
    pub accounts: Vec<String>,
    /// In nanoseconds.
    rows: BTreeMap<Section, BTreeMap<Row, Durations>>,
    pub ranges: RangeRows,
    lacks_detail: bool,
}

impl Summary {
    pub fn new(layout: Layout) -> Self {
        Self { layout, ..Self::default() }
    }

    /// Whether it has kernels, code or ranges, of which the command can say more than the library.
    pub fn lacks_detail(&self) -> bool {
        self.lacks_detail
    }

    pub fn add(&mut self, part: Part, names: &mut impl Names) {
        self.processes.push(part.metadata.to_string());
        self.records += part.records;
        self.losses = self.losses.combine(part.losses, u64::saturating_add);
        self.kinds.extend(&part.metadata.kinds);
        for note in &part.catalog.notes {
            let text = |id| part.texts.get(id).unwrap_or("?").to_owned();
            self.notes.insert((text(note.source), note.attached, text(note.message)));
        }
        let nanos_per_tick = part.catalog.timeline.nanos_per_tick();
        for tally in part.totals.iter() {
            self.unfinished += tally.durations.unfinished;
            let Some(operation) = part.metadata.operations.get(tally.op) else { continue };
            self.lacks_detail |= match operation.kind {
                Kind::Marker => operation.shape == Shape::Span,
                _ => tally.site != 0,
            };
            let Some(section) = Section::of(operation).filter(|_| tally.durations.count > 0) else {
                continue;
            };
            let scale = if operation.shape == Shape::Gpu { 1.0 } else { nanos_per_tick };
            let rows = self.rows.entry(section).or_default();
            rows.entry(row_of(&part, names, operation, tally))
                .or_default()
                .merge(tally.durations.scaled(scale));
        }
    }
}

fn row_of(part: &Part, names: &mut impl Names, operation: &Operation, tally: Tally) -> Row {
    let (title, text) = (operation.title(tally.variant), TextId(tally.site));
    let named = |name: Option<String>| match name {
        Some(name) => Row { name, identity: text.0 },
        None => Row { name: OTHER_NAMES.to_owned(), identity: 0 },
    };
    match operation.site().map(|field| field.r#type) {
        Some(FieldType::Name) if operation.kind == Kind::Kernel => named(names.kernel(part, text)),
        Some(FieldType::Name) => named(part.texts.get(text).map(str::to_owned)),
        Some(_) if tally.site != 0 => {
            let Place { text, identity } = names.place(part, tally.site);
            Row { name: format!("{title} {text}"), identity }
        }
        _ => Row { name: title.into_owned(), identity: 0 },
    }
}
