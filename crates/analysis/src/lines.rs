//! Sums GPU work and calls by their stacks, and then by the lines of the user's own code in those.
//!
//! A stack has the same ID in every process. So the times are first summed by that ID, and a job's
//! stacks are resolved once, however many ranks it has.

use crate::Section;
use crate::answers::{SourceLine, SourceLines, Top, sum};
use crate::flame::{self, BoxKind, FlameGraph};
use crate::operators::OperatorTotals;
use crate::rows::{RowId, RowIds, Rows};
use parking_lot::Mutex;
use rocprof_record::StackId;
use rocprof_symbols::{Frame, Symbols};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// At this many pairs of a stack and a row, the stacks are resolved and their IDs are forgotten.
const MAX_UNRESOLVED: usize = 1 << 16;
/// Beyond this many pairs of a line and a row, new lines are summed as one.
const MAX_LINES: usize = 1 << 16;

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    nanos: u64,
}

impl Total {
    #[inline(always)]
    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.nanos = self.nanos.saturating_add(other.nanos);
    }
}

/// Identifies a line in every process.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Own { text: Arc<str>, function: Option<Arc<str>>, line: Option<(Arc<str>, u32)> },
    OnlyLibraries,
    NoStack,
    BeyondLimit,
}

impl Place {
    fn of(frame: &Frame) -> Self {
        let (function, line) = (frame.function.clone(), frame.line.clone());
        Self::Own { text: frame.place().into(), function, line }
    }

    fn describe(self, name: &str, other_names: usize, total: Total) -> SourceLine {
        let (place, function, line) = match self {
            Self::Own { text, function, line } => (text.to_string(), function, line),
            Self::OnlyLibraries => ("(only frames of libraries)".into(), None, None),
            Self::NoStack => ("(no stack)".into(), None, None),
            Self::BeyondLimit => ("(other lines)".into(), None, None),
        };
        let (file, line) = line.map(|(file, line)| (file.to_string(), line)).unzip();
        let (function, name) = (function.map(|it| it.to_string()), name.to_owned());
        let Total { count, nanos: total_ns } = total;
        SourceLine { place, function, file, line, count, total_ns, name, other_names }
    }
}

fn is_gpu_work(section: Section) -> bool {
    matches!(section, Section::Kernels | Section::Copies)
}

/// Holds the totals of one process or of all.
#[derive(Default)]
pub(crate) struct LineTotals {
    unresolved: FxHashMap<(StackId, RowId), Total>,
    lines: BTreeMap<(Place, RowId), Total>,
    flame: FlameGraph,
    operators: OperatorTotals,
}

impl LineTotals {
    /// Adds a finished record. Returns whether it is time to [`Self::resolve`].
    #[inline(always)]
    pub(crate) fn add(&mut self, stack: StackId, row: RowId, nanos: u64) -> bool {
        self.unresolved.entry((stack, row)).or_default().add(Total { count: 1, nanos });
        self.unresolved.len() >= MAX_UNRESOLVED
    }

    fn add_line(&mut self, place: Place, row: RowId, total: Total) {
        let mut key = (place, row);
        if self.lines.len() >= MAX_LINES && !self.lines.contains_key(&key) {
            key.0 = Place::BeyondLimit;
        }
        self.lines.entry(key).or_default().add(total);
    }

    /// Moves the totals of stacks to their lines, their operators and the flame graph.
    #[cold]
    pub(crate) fn resolve(&mut self, rows: &Rows, symbols: &Mutex<Symbols>) {
        let mut totals = Vec::from_iter(self.unresolved.drain());
        totals.sort_unstable_by_key(|&(key, _)| key);
        for of_stack in totals.chunk_by(|one, next| one.0.0 == next.0.0) {
            let stack = symbols.lock().stack(of_stack[0].0.0);
            let place = stack.as_ref().map_or(Place::NoStack, |stack| {
                stack.own_frame().map_or(Place::OnlyLibraries, Place::of)
            });
            let stack = stack.unwrap_or_default();
            let callers = flame::labels_of(&stack, Frame::label);
            for &((_, row), total) in of_stack {
                self.add_line(place.clone(), row, total);
                let kind = match rows[row].section() {
                    Section::Kernels => BoxKind::Kernel,
                    Section::Copies => BoxKind::Copy,
                    _ => continue,
                };
                let path = callers.iter().cloned().chain([(rows[row].name().into(), kind)]);
                self.flame.add(path, total.nanos);
                self.operators.add(&stack, total.count, total.nanos);
            }
        }
    }

    /// Adds the totals of one process. `rows` are the run's.
    pub(crate) fn merge(&mut self, own: Self, ids: &RowIds, rows: &Rows, symbols: &Mutex<Symbols>) {
        for ((stack, row), total) in own.unresolved {
            self.unresolved.entry((stack, ids.of(row))).or_default().add(total);
        }
        for ((place, row), total) in own.lines {
            self.add_line(place, ids.of(row), total);
        }
        self.flame.merge(own.flame);
        self.operators.merge(own.operators);
        if self.unresolved.len() >= MAX_UNRESOLVED {
            self.resolve(rows, symbols);
        }
    }

    /// Returns the tables and the flame graph of GPU time, unless no record has a stack. The stacks
    /// must have been resolved.
    pub(crate) fn into_answers(self, rows: &Rows, top: usize) -> Option<(SourceLines, FlameGraph)> {
        self.lines.keys().find(|(place, _)| *place != Place::NoStack)?;
        let (gpu, mut calls): (Vec<_>, Vec<_>) =
            self.lines.into_iter().partition(|((_, row), _)| is_gpu_work(rows[*row].section()));
        calls.retain(|((place, _), _)| *place != Place::NoStack);
        let gpu_ns = sum(gpu.iter().map(|(_, total)| total.nanos));
        let by_place = gpu.chunk_by(|one, next| one.0.0 == next.0.0).filter_map(|of_place| {
            let mut total = Total::default();
            of_place.iter().for_each(|(_, of_row)| total.add(*of_row));
            let ((place, longest), _) = of_place.iter().max_by_key(|(_, total)| total.nanos)?;
            Some((place, *longest, of_place.len() - 1, total))
        });
        let calls = calls.iter().map(|((place, row), total)| (place, *row, 0, *total));
        let table = |lines: Vec<(&Place, RowId, usize, Total)>| {
            Top::by(
                lines,
                top,
                |&(place, row, _, total)| (total.nanos, Reverse((place, rows[row].name()))),
                |(place, row, others, total)| {
                    place.clone().describe(rows[row].name(), others, total)
                },
            )
        };
        let (gpu, calls) = (table(by_place.collect()), table(calls.collect()));
        let operators = self.operators.into_answer(top);
        Some((SourceLines { gpu_ns, gpu, operators, calls }, self.flame))
    }
}
