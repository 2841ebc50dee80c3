//! Totals the GPU work of each of a process's HIP graphs.

use crate::answers::Graph;
use crate::rows::{RowId, Rows};
use rocprof_record::{Field, Operation, Record};
use rustc_hash::FxHashMap;
use std::num::Saturating;

/// The most graphs of one process that get a row. The others share one.
const MAX_GRAPHS: usize = 1 << 16;

/// Locates the graph in one operation's records. A copy of format version 2 has no node.
pub(crate) struct GraphFields<'a> {
    graph: &'a Field,
    node: Option<&'a Field>,
}

impl<'a> GraphFields<'a> {
    pub(crate) fn of(operation: &'a Operation) -> Option<Self> {
        Some(Self { graph: operation.field("graph")?, node: operation.field("graph_node") })
    }
}

#[derive(Default)]
struct Totals {
    /// The lowest node that was seen, which every launch runs once, and how often it was.
    first_node: Option<(u64, u64)>,
    /// The count and the time of the kernels, and then those of the copies.
    work: [[Saturating<u64>; 2]; 2],
    longest_kernel: Option<(u64, RowId)>,
}

#[derive(Default)]
pub(crate) struct GraphScan(FxHashMap<u64, Totals>);

impl GraphScan {
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        fields: &GraphFields,
        record: &Record,
        row: RowId,
        is_copy: bool,
        nanos: u64,
    ) {
        if let graph @ 1.. = fields.graph.value(record) {
            let has_room = self.0.len() < MAX_GRAPHS || self.0.contains_key(&graph);
            let totals = self.0.entry(if has_room { graph } else { 0 }).or_default();
            let [count, time] = &mut totals.work[usize::from(is_copy)];
            (*count, *time) = (*count + Saturating(1), *time + Saturating(nanos));
            if !is_copy {
                totals.longest_kernel = totals.longest_kernel.max(Some((nanos, row)));
            }
            match (fields.node.map_or(0, |node| node.value(record)), &mut totals.first_node) {
                (0, _) => {}
                (node, Some((first, count))) if node >= *first => {
                    *count += u64::from(node == *first)
                }
                (node, first) => *first = Some((node, 1)),
            }
        }
    }

    pub(crate) fn into_rows(self, process: usize, rows: &Rows) -> impl Iterator<Item = Graph> {
        self.0.into_iter().map(move |(graph, totals)| {
            let [[kernels, kernels_ns], [copies, copies_ns]] =
                totals.work.map(|work| work.map(|it| it.0));
            Graph {
                process,
                graph: Some(graph).filter(|&graph| graph != 0),
                launches: totals.first_node.map(|(_, count)| count),
                kernels,
                kernels_ns,
                copies,
                copies_ns,
                longest_kernel: totals.longest_kernel.map(|(_, row)| rows[row].name().to_owned()),
            }
        })
    }
}
