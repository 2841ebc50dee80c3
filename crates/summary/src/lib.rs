//! The summary of a trace. The runtime gathers it while it writes, and the command while it reads.

mod text;
mod totals;

pub use totals::Totals;

use rocprof_record::{FieldType, Kind, Losses, Operation, Shape, TextId};
use rocprof_trace::{Catalog, Durations, Error, Metadata, Tally, Texts, Trace};
use std::collections::{BTreeMap, BTreeSet};

/// The command has memory to spare for the names of a program that never repeats one.
const MAX_SITES: usize = 1 << 18;

/// In the order of printing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Kernels,
    Copies,
    Ranges,
    Marks,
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
            (Kind::Marker, ..) => Self::Ranges,
            (Kind::Ompt, _, "omp_parallel") => Self::Regions,
            (Kind::Ompt, Shape::Instant, _) => return None,
            (Kind::Ompt, _, "omp_initial_task" | "omp_implicit_task" | "omp_sync_region") => {
                return None;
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

/// Prints as text.
#[derive(Default)]
pub struct Summary {
    /// How many rows of each section to print.
    top: usize,
    processes: Vec<String>,
    records: u64,
    unfinished: u64,
    losses: Losses,
    kinds: BTreeSet<Kind>,
    /// The source, whether it attached, and the message.
    notes: BTreeSet<(String, bool, String)>,
    warnings: Vec<String>,
    /// In nanoseconds.
    rows: BTreeMap<Section, BTreeMap<String, Durations>>,
}

impl Summary {
    pub fn new(top: usize) -> Self {
        Self { top, ..Self::default() }
    }

    /// Reads every event of a stored trace.
    pub fn of(trace: &Trace, top: usize) -> Result<Self, Error> {
        let mut summary = Self::new(top);
        for process in &trace.processes {
            let (mut totals, mut records) = (Totals::new(MAX_SITES), 0);
            let outcome = process.for_each_event(|event| {
                totals.add(Tally::of(&event.record), &process.metadata.operations);
                records += 1;
                Ok::<(), Error>(())
            })?;
            let (metadata, catalog) = (&process.metadata, &process.catalog);
            summary.add(Part {
                metadata,
                catalog,
                texts: &trace.texts,
                totals: &totals,
                records,
                losses: outcome.losses,
            });
            summary.warnings.extend(process.warnings(&outcome));
        }
        Ok(summary)
    }

    pub fn add(&mut self, part: Part) {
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
            let Some(section) = Section::of(operation).filter(|_| tally.durations.count > 0) else {
                continue;
            };
            let scale = if operation.shape == Shape::Gpu { 1.0 } else { nanos_per_tick };
            let rows = self.rows.entry(section).or_default();
            rows.entry(row_name(&part, operation, tally))
                .or_default()
                .merge(tally.durations.scaled(scale));
        }
    }
}

fn row_name(part: &Part, operation: &Operation, tally: Tally) -> String {
    let title = operation.title(tally.variant);
    match operation.site().map(|field| field.r#type) {
        Some(FieldType::Name) => {
            part.texts.get(TextId(tally.site)).unwrap_or("(other names)").to_owned()
        }
        Some(_) if tally.site != 0 => {
            format!("{title} at {}", part.catalog.place(tally.site, part.texts))
        }
        _ => title.into_owned(),
    }
}
