//! Builds the tree of pushed ranges, with the GPU time of the work that each launched.

mod frame;
mod pass;
mod step_range;
#[cfg(test)]
mod tests;
mod totals;
mod tree;

pub(crate) use step_range::StepRange;
pub(crate) use tree::RangeTree;

use crate::scan::plan::is_copy;
use crate::scan::span::{Clock, Span, innermost_first};
use frame::{Frame, Role, Work};
use pass::Pass;
use rocprof_record::{Field, Header, Kind, Operation, Shape, TextId};
use rocprof_trace::{CapturedPaths, Error, Event, Process, SharedNames, Texts};

const BATCH_RECORDS: usize = 1 << 16;

/// What the records of an operation mean for the tree.
#[derive(Clone, Copy)]
enum Meaning<'a> {
    Range,
    Region { range_id: &'a Field },
    ImplicitTask { thread_index: &'a Field },
    Work { range_id: &'a Field, range: &'a Field, graph: Option<[&'a Field; 2]> },
}

impl<'a> Meaning<'a> {
    fn of(operation: &'a Operation) -> Option<Self> {
        let field = |name| operation.field(name);
        Some(match (operation.kind, operation.shape, &*operation.name) {
            (Kind::Marker, Shape::Span, _) => Self::Range,
            (_, Shape::Gpu, _) => {
                let graph = field("graph").zip(field("graph_node")).map(Into::into);
                Self::Work { range_id: field("range_id")?, range: field("range")?, graph }
            }
            (.., "omp_parallel") => Self::Region { range_id: field("range_id")? },
            (.., "omp_implicit_task") => {
                Self::ImplicitTask { thread_index: field("thread_index")? }
            }
            _ => return None,
        })
    }
}

/// Builds the tree of one process from its events.
pub(crate) struct RangeScan<'a> {
    clock: Clock<'a>,
    captured_paths: &'a CapturedPaths,
    /// The meaning of each operation, by its number.
    meanings: Vec<Option<Meaning<'a>>>,
    unfinished: Vec<(Span, Role)>,
    pass: Pass,
    is_second_pass: bool,
}

impl<'a> RangeScan<'a> {
    pub(crate) fn new(process: &'a Process, clock: Clock<'a>) -> Self {
        let mut meanings = vec![None; Header::MAX_OPS];
        for operation in &process.metadata.operations.operations {
            if let Some(meaning) = meanings.get_mut(usize::from(operation.op.0)) {
                *meaning = Meaning::of(operation);
            }
        }
        Self {
            clock,
            captured_paths: &process.catalog.captured_paths,
            meanings,
            unfinished: Vec::new(),
            pass: Pass::new(BATCH_RECORDS, None),
            is_second_pass: false,
        }
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, event: &Event) {
        let record = &event.record;
        let Some(meaning) = self.meanings[usize::from(record.op().0)] else { return };
        let role = match meaning {
            Meaning::Range => Role::Range(TextId(record.arg(0))),
            Meaning::Region { range_id } => Role::Region { range: range_id.value(record) },
            Meaning::ImplicitTask { thread_index } if thread_index.value(record) == 0 => return,
            Meaning::ImplicitTask { .. } => Role::Worker { region: record.ancestor().0 },
            Meaning::Work { range_id, range, graph } => {
                let nanos = record.end().saturating_sub(record.start());
                let (kernels, copies) = if is_copy(event) { (0, nanos) } else { (nanos, 0) };
                let name = TextId(range.value(record));
                let graph = graph.filter(|_| !self.captured_paths.is_empty());
                let captured = graph.map_or(0, |[graph, node]| {
                    // A copy is matched with no launch, so it has only what all of those had.
                    let node = if is_copy(event) { 0 } else { node.value(record) };
                    self.captured_paths.of(graph.value(record), node)
                });
                let work = Work { name, captured, kernels, copies };
                return self.pass.add_work(range_id.value(record), work);
            }
        };
        let span = self.clock.span(event);
        if event.is_unfinished() {
            self.unfinished.push((span, role))
        } else {
            self.pass.add_frame(span.tid, Frame::new(&span, role))
        }
    }

    /// Ends a pass over the events. Returns true if it needs them all again, which happens at most
    /// once.
    pub(crate) fn end_pass(&mut self) -> bool {
        for (span, role) in innermost_first(std::mem::take(&mut self.unfinished)) {
            let frame = Frame::new(&span, role).unfinished();
            self.pass.add_frame(span.tid, frame);
        }
        let Some(links) = self.pass.end().filter(|_| !self.is_second_pass) else {
            return false;
        };
        (self.pass, self.is_second_pass) = (Pass::new(BATCH_RECORDS, Some(links)), true);
        true
    }

    /// Adds the process's tree to `tree`, and returns the range that is its step.
    pub(crate) fn merge_into(mut self, tree: &mut RangeTree, texts: &Texts) -> Option<StepRange> {
        self.add_to(tree, texts);
        self.step_range(texts)
    }

    fn add_to(&mut self, tree: &mut RangeTree, texts: &Texts) {
        let mut shared = None;
        let names = |path| {
            let shared = shared.get_or_insert_with(|| SharedNames::new(texts));
            self.captured_paths.names(path).map(|name| shared.of_text(name).id).collect()
        };
        self.pass.merge_into(tree, self.clock.nanos_per_tick, names);
    }

    fn step_range(mut self, texts: &Texts) -> Option<StepRange> {
        let mut own = RangeTree::default();
        self.add_to(&mut own, texts);
        own.step_range(texts)
    }
}

/// Reads a process to find the range that is its step. With `sample`, it reads only that many
/// records, which gives a guess.
pub(crate) fn find_step_range(
    process: &Process,
    texts: &Texts,
    sample: Option<u64>,
) -> Result<Option<StepRange>, Error> {
    let (mut scan, mut left) = (RangeScan::new(process, Clock::of(process)), sample);
    loop {
        // The pass stops at an error, and `None` is the one for the end of the sample.
        let read = process.for_each_event_with_shared_names::<Option<Error>>(&|_| true, |event| {
            scan.add(&event);
            left = left.map(|left| left.saturating_sub(1));
            if left == Some(0) { Err(None) } else { Ok(()) }
        });
        match read {
            Err(Some(error)) => return Err(error),
            _ if sample.is_some() => _ = scan.pass.end(),
            _ if scan.end_pass() => continue,
            _ => {}
        }
        return Ok(scan.step_range(texts));
    }
}
