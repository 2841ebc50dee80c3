//! The tree of pushed ranges, with the GPU time of the work that each launched.

mod pass;
#[cfg(test)]
mod tests;
mod tree;

pub(crate) use tree::RangeTree;

use pass::{Foresight, Frame, Pass, Role, Work};
use rocprof_record::{Field, Header, Kind, Op, Operation, Shape, TextId};
use rocprof_trace::{Error, Event, Process};

const BATCH_RECORDS: usize = 1 << 16;

/// What the records of an operation mean for the tree.
#[derive(Clone, Copy)]
enum Meaning<'a> {
    Range,
    Region { range_id: &'a Field },
    ImplicitTask { thread_index: &'a Field },
    Work { range_id: &'a Field, range: &'a Field },
}

impl<'a> Meaning<'a> {
    fn of(operation: &'a Operation) -> Option<Self> {
        let field = |name| operation.field(name);
        Some(match (operation.kind, operation.shape, &*operation.name) {
            (Kind::Marker, Shape::Span, _) => Self::Range,
            (_, Shape::Gpu, _) => {
                Self::Work { range_id: field("range_id")?, range: field("range")? }
            }
            (.., "omp_parallel") => Self::Region { range_id: field("range_id")? },
            (.., "omp_implicit_task") => {
                Self::ImplicitTask { thread_index: field("thread_index")? }
            }
            _ => return None,
        })
    }
}

/// Takes one process's events to the tree.
pub(crate) struct Walk<'a> {
    process: &'a Process,
    /// By operation.
    meanings: Vec<Option<Meaning<'a>>>,
    /// In ticks. The time before it, in a range that a child inherited, is its parent's.
    birth: u64,
    unfinished: Vec<(u32, Frame)>,
    pass: Pass,
}

impl<'a> Walk<'a> {
    pub(crate) fn new(process: &'a Process) -> Self {
        let meaning = |op| Meaning::of(process.metadata.operations.get(Op(op as u16))?);
        let is_forked = process.metadata.forked_from.is_some();
        let birth = process.catalog.timeline.first().filter(|_| is_forked);
        Self {
            process,
            meanings: (0..Header::MAX_OPS).map(meaning).collect(),
            birth: birth.map_or(0, |anchor| anchor.ticks.0),
            unfinished: Vec::new(),
            pass: Pass::new(BATCH_RECORDS, Foresight::default()),
        }
    }

    /// Returns true for a range, which then needs no other total.
    #[inline]
    pub(crate) fn add(&mut self, event: &Event) -> bool {
        let record = &event.record;
        let Some(meaning) = self.meanings[usize::from(record.op().0)] else { return false };
        let role = match meaning {
            Meaning::Range => Role::Range(TextId(record.arg(0))),
            Meaning::Region { range_id } => Role::Region { range: range_id.value(record) },
            Meaning::ImplicitTask { thread_index } if thread_index.value(record) == 0 => {
                return false;
            }
            Meaning::ImplicitTask { .. } => Role::Worker { region: record.ancestor().0 },
            Meaning::Work { range_id, range } => {
                let nanos = record.end().saturating_sub(record.start());
                let is_copy = event.operation.kind == Kind::Copy;
                let (kernels, copies) = if is_copy { (0, nanos) } else { (nanos, 0) };
                let name = TextId(range.value(record));
                self.pass.add_work(range_id.value(record), Work { name, kernels, copies });
                return false;
            }
        };
        let frame = Frame::new(record.id().0, role, record.start().max(self.birth), record.end());
        match event.is_unfinished() {
            true => self.keep_unfinished(event, frame),
            false => self.pass.add_frame(record.tid().0, frame),
        }
        matches!(role, Role::Range(_))
    }

    #[cold]
    fn keep_unfinished(&mut self, event: &Event, frame: Frame) {
        let ([start, end], timeline) = (event.times(), &self.process.catalog.timeline);
        let ticks = end.0.saturating_sub(start.0) as f64 / timeline.nanos_per_tick();
        let end = event.record.start().saturating_add(ticks.round() as u64);
        self.unfinished.push((event.record.tid().0, frame.open_until(end)));
    }

    /// As if they had ended: the innermost first.
    fn end_pass(&mut self) -> Option<Foresight> {
        self.unfinished.sort_unstable_by_key(|(_, frame)| frame.id);
        self.unfinished.drain(..).rev().for_each(|(tid, frame)| self.pass.add_frame(tid, frame));
        self.pass.end()
    }

    /// After the last event. It may read them all again.
    pub(crate) fn finish(mut self, tree: &mut RangeTree) -> Result<(), Error> {
        if let Some(foresight) = self.end_pass() {
            self.pass = Pass::new(BATCH_RECORDS, foresight);
            self.process.for_each_event(|event| {
                self.add(&event);
                Ok::<(), Error>(())
            })?;
            self.end_pass();
        }
        self.pass.merge_into(tree, self.process.catalog.timeline.nanos_per_tick());
        Ok(())
    }
}
