//! Narrows a trace, so that whatever reads it sees only some of its events.

use super::{Error, Event, Process, Trace};
use rocprof_record::{FieldType, Kind, Nanos, Op, TextId};
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

/// The most names whose results are cached. A program may never repeat a name.
const MAX_CACHED_NAMES: usize = 1 << 16;

/// Decides by a marker's text, a kernel's symbol, or else the operation's title.
pub type NameTest = Box<dyn Fn(Kind, &str) -> bool + Send + Sync>;

/// Selects events. An event must pass all the parts, and the default passes everything.
#[derive(Default)]
pub struct Filter {
    /// The start of the window, since [`Trace::start`]. An event that reaches into the window is
    /// kept whole.
    pub from: Option<Duration>,
    pub to: Option<Duration>,
    /// The ranks to keep. If it is empty, all processes are kept, also those that have no rank.
    pub ranks: Vec<RangeInclusive<u32>>,
    /// The kinds to keep. If it is empty, all are kept.
    pub kinds: Vec<Kind>,
    pub name: Option<NameTest>,
    /// The steps to keep, for each of the processes that have those ranks. If it is empty, all are
    /// kept.
    pub steps: Vec<SelectedSteps>,
}

/// Says where some consecutive steps of one process are.
#[derive(Clone, Copy)]
pub struct SelectedSteps {
    /// The shared name of the range that is a step.
    pub name: TextId,
    pub first_number: u64,
    /// The first step's push and the last one's pop.
    pub on_host: [Nanos; 2],
    /// The ends of the GPU work of the previous step and of the last one, where those are later.
    pub window: [Nanos; 2],
}

impl SelectedSteps {
    /// Returns whether an event began during the steps. A range must end during them too.
    fn contain(&self, event: &Event) -> bool {
        let ([first, last], [start, end]) = (self.on_host, event.times());
        (first..=last).contains(&event.launched().unwrap_or(start))
            && (event.operation.kind != Kind::Marker || end <= last)
    }
}

pub(super) struct Selection {
    window: Option<[Nanos; 2]>,
    kinds: Vec<Kind>,
    name: Option<NameTest>,
}

impl Trace {
    /// Removes the processes that the filter excludes, and has the others pass over such events.
    pub fn select(&mut self, filter: Filter) -> Result<(), Error> {
        let Filter { from, to, ranks, kinds, name, steps } = filter;
        if !ranks.is_empty() {
            let is_wanted = |rank| ranks.iter().any(|wanted| wanted.contains(&rank));
            self.processes.retain(|process| process.metadata.rank.is_some_and(is_wanted));
        }
        if self.processes.is_empty() {
            return Err(Error::NoSuchRank);
        }
        let at = |since: Duration| {
            Nanos(self.start.0.saturating_add(since.as_nanos().try_into().unwrap_or(u64::MAX)))
        };
        let window =
            from.or(to).map(|_| [from.map_or(Nanos(0), at), to.map_or(Nanos(u64::MAX), at)]);
        if window.is_some() || !kinds.is_empty() || name.is_some() || !steps.is_empty() {
            let selection = Arc::new(Selection { window, kinds, name });
            for (index, process) in self.processes.iter_mut().enumerate() {
                process.steps = steps.get(index).copied();
                process.select_totals(&selection)?;
                process.selection = Some(selection.clone());
            }
        }
        Ok(())
    }
}

impl Process {
    /// Returns whether [`Trace::select`] has narrowed the process's events.
    pub fn has_selection(&self) -> bool {
        self.selection.is_some()
    }

    /// Returns whether the selection keeps every event of that kind within [`Process::window`].
    pub fn keeps_all_of(&self, kind: Kind) -> bool {
        self.selection.as_deref().is_none_or(|Selection { kinds, name, .. }| {
            name.is_none() && (kinds.is_empty() || kinds.contains(&kind))
        })
    }

    /// Returns whether the selection keeps samples, which have neither a kind nor a name.
    pub(super) fn keeps_samples(&self) -> bool {
        self.selection.as_deref().is_none_or(|it| it.name.is_none() && it.kinds.is_empty())
    }

    /// Returns the moments between which events are selected, if any are left out by time.
    pub fn window(&self) -> Option<[Nanos; 2]> {
        let from_then_on =
            |since: u64| [since.saturating_add(self.catalog.clock_offset), u64::MAX].map(Nanos);
        let of_snapshot = self.metadata.snapshot_since.filter(|&since| since > 0).map(from_then_on);
        let chosen = self.selection.as_ref().and_then(|selection| selection.window);
        let windows = [of_snapshot, chosen, self.steps.map(|it| it.window)].into_iter().flatten();
        let [from, to] =
            windows.reduce(|one, other| [one[0].max(other[0]), one[1].min(other[1])])?;
        Some([from, to.max(from)])
    }

    /// Returns the steps that are selected, if any are left out.
    pub fn selected_steps(&self) -> Option<SelectedSteps> {
        self.steps
    }

    fn select_totals(
        &mut self,
        Selection { window, kinds, name }: &Selection,
    ) -> Result<(), Error> {
        // The steps that a trace has kept are not in its totals.
        if self.steps.is_some() {
            self.catalog.totals.clear();
        }
        if window.is_some() && !self.catalog.totals.is_empty() {
            return Err(Error::OnlyTotals(self.path.clone()));
        }
        self.catalog.totals.retain(|tally| {
            let Some(operation) = self.metadata.operations.get(tally.op) else { return false };
            let name_passes = |test: &NameTest| {
                let site = operation.site().filter(|site| site.r#type == FieldType::Name);
                let text = site.and_then(|_| self.texts.find(TextId(tally.site)));
                test(operation.kind, &text.unwrap_or_else(|| operation.title(tally.variant)))
            };
            (kinds.is_empty() || kinds.contains(&operation.kind))
                && name.as_ref().is_none_or(name_passes)
        });
        Ok(())
    }
}

/// Applies a selection to one process.
pub(super) struct EventFilter<'a> {
    selection: &'a Selection,
    window: Option<[Nanos; 2]>,
    steps: Option<SelectedSteps>,
    results: FxHashMap<(Op, u8, Option<TextId>), bool>,
}

impl<'a> EventFilter<'a> {
    pub(super) fn new(selection: &'a Selection, steps: Option<SelectedSteps>) -> Self {
        Self { window: selection.window, steps, ..Self::timeless(selection) }
    }

    pub(super) fn timeless(selection: &'a Selection) -> Self {
        Self { selection, window: None, steps: None, results: FxHashMap::default() }
    }

    #[inline(never)]
    pub(super) fn passes(&mut self, event: Event) -> bool {
        let Selection { kinds, name, .. } = self.selection;
        let reaches_into = |[from, to]: [Nanos; 2]| {
            let [start, end] = event.times();
            start <= to && from <= end
        };
        (kinds.is_empty() || kinds.contains(&event.operation.kind))
            && self.window.is_none_or(reaches_into)
            && self.steps.is_none_or(|steps| steps.contain(&event))
            && name.as_ref().is_none_or(|test| self.name_passes(&event, test))
    }

    fn name_passes(&mut self, event: &Event, test: &NameTest) -> bool {
        let (record, operation) = (&event.record, event.operation);
        let site = operation.site().filter(|site| site.r#type == FieldType::Name);
        let (name, variant) =
            (site.map(|site| TextId(site.value(record))), record.header().variant());
        if self.results.len() >= MAX_CACHED_NAMES {
            self.results.clear();
        }
        *self.results.entry((record.op(), variant, name)).or_insert_with(|| {
            match name.and_then(|name| event.text(name)) {
                Some(name) => test(operation.kind, &name),
                None => test(operation.kind, &operation.title(variant)),
            }
        })
    }
}
