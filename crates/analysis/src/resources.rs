//! Passes a process's GPU work and allocations to the analyses of kernels, graphs and memory.

use crate::Section;
use crate::answers::{Graph, KernelResources, Memory, Top, sum};
use crate::kernels::{GraphFields, GraphScan, LongestDispatches, ShapeFields};
use crate::memory::{AllocationFields, AllocationScan, Allocations, HostCopies, HostMemoryFields};
use crate::rows::{RowId, RowIds, Rows, Site, Sites};
use crate::scan::plan::is_copy;
use rocprof_record::{Kind, Loss, Op, Operation, Shape};
use rocprof_trace::{Error, Event, Keep, Outcome, Process, ProcessView, Texts};
use std::cmp::Reverse;

/// Holds the results of one process, or of all that have been merged.
#[derive(Default)]
pub(crate) struct Resources {
    /// The number of graphs to list.
    top: usize,
    kernels: LongestDispatches,
    graphs: Vec<Graph>,
    graph_count: usize,
    allocations: Allocations,
    host_copies: HostCopies,
}

/// Locates the fields of one operation that runs on a GPU.
struct WorkFields<'a> {
    op: Op,
    shape: Option<ShapeFields<'a>>,
    graph: Option<GraphFields<'a>>,
    host_memory: Option<HostMemoryFields<'a>>,
}

/// Holds the state of the pass over one process.
pub(crate) struct ResourceScan<'a> {
    run: &'a mut Resources,
    process: &'a Process,
    index: usize,
    work_fields: Vec<WorkFields<'a>>,
    /// The operation of pushed ranges, whose rows name the ranges of allocations.
    range: Option<&'a Operation>,
    graphs: GraphScan,
    allocations: AllocationScan,
}

impl Resources {
    pub(crate) fn new(top: usize) -> Self {
        Self { top, ..Self::default() }
    }

    /// Begins the pass over the process with that index.
    pub(crate) fn scan<'a>(&'a mut self, process: &'a Process, index: usize) -> ResourceScan<'a> {
        let operations = || process.metadata.operations.operations.iter();
        let fields = |operation| WorkFields {
            shape: ShapeFields::of(operation),
            graph: GraphFields::of(operation),
            host_memory: HostMemoryFields::of(operation),
            op: operation.op,
        };
        ResourceScan {
            run: self,
            process,
            index,
            work_fields: operations().filter(|it| it.shape == Shape::Gpu).map(fields).collect(),
            range: operations().find(|it| (it.kind, it.shape) == (Kind::Marker, Shape::Span)),
            graphs: GraphScan::default(),
            allocations: AllocationScan::default(),
        }
    }

    /// Adds the results of one process to those of the run.
    pub(crate) fn merge(&mut self, own: Self, ids: &RowIds) {
        let Self { top: _, kernels, graphs, graph_count, allocations, host_copies } = own;
        self.kernels.merge(kernels, ids);
        self.graphs.extend(graphs);
        self.graph_count += graph_count;
        self.keep_longest_graphs();
        self.allocations.merge(allocations, ids);
        self.host_copies.merge(host_copies);
    }

    fn keep_longest_graphs(&mut self) {
        self.graphs
            .sort_by_key(|it| (Reverse(sum([it.kernels_ns, it.copies_ns])), it.process, it.graph));
        self.graphs.truncate(self.top);
    }

    pub(crate) fn kernels(
        &self,
        rows: &Rows,
        processes: &[&Process],
        texts: &Texts,
    ) -> Result<Top<KernelResources>, Error> {
        self.kernels.answers(rows, processes, texts, self.top)
    }

    pub(crate) fn graphs_and_memory(self, rows: &Rows) -> (Top<Graph>, Memory) {
        let (agents, ranges) = self.allocations.answers(rows, self.top);
        let [pageable_copies, pinned_copies] = self.host_copies.answers();
        (
            Top { of: self.graph_count, rows: self.graphs },
            Memory { agents, ranges, pageable_copies, pinned_copies },
        )
    }
}

impl ResourceScan<'_> {
    /// Adds a kernel or a copy that has finished.
    #[inline(always)]
    pub(crate) fn add_gpu_work(&mut self, event: &Event, row: RowId, launched: u64, nanos: u64) {
        let (record, is_copy) = (&event.record, is_copy(event));
        let Some(fields) = self.work_fields.iter().find(|it| it.op == event.operation.op) else {
            return;
        };
        if let Some(graph) = &fields.graph {
            self.graphs.add(graph, record, row, is_copy, nanos);
        }
        match fields {
            WorkFields { shape: Some(shape), .. } if !is_copy => {
                self.run.kernels.add(shape, record, self.index, row, nanos);
                self.allocations.add_launch(launched);
            }
            WorkFields { host_memory: Some(memory), .. } => {
                self.run.host_copies.add(memory, record, nanos)
            }
            _ => {}
        }
    }

    /// Adds an allocation or a free.
    #[inline(never)]
    pub(crate) fn add_allocation(&mut self, event: &Event, sites: &mut Sites) {
        let Some(fields) = AllocationFields::of(event.operation) else { return };
        let text =
            fields.range.filter(|_| !fields.is_free).map_or(0, |range| range.value(&event.record));
        let site = |operation| Site { operation, section: Section::Ranges, variant: 0, site: text };
        let range = self
            .range
            .filter(|_| text != 0)
            .map(|operation| sites.row_with_shared_name(site(operation)));
        self.allocations.add(&fields, event, range);
    }

    pub(crate) fn finish(self, origin: ProcessView, outcome: &Outcome, rows: &Rows) {
        let (run, process) = (self.run, self.process);
        let is_whole = process.catalog.is_unfiltered
            && !process.has_selection()
            && process.metadata.keeps == Keep::All
            && process.metadata.earlier_events == 0
            && process.missing_tail.is_none()
            && outcome.losses.total() == outcome.losses.of(Loss::NotCounted);
        run.allocations.add(self.allocations, self.index, origin, is_whole);

        run.graphs.extend(self.graphs.into_rows(self.index, rows));
        run.graph_count = run.graphs.len();
        run.keep_longest_graphs();
    }
}
