//! Finds the ranges that were open when a graph's kernel was captured.

use rocprof_record::TextId;
use rocprof_record::definition::CapturedPath;
use std::collections::BTreeMap;

/// A limit against damaged files, whose paths may lead in a circle. No thread has more ranges.
const MAX_DEPTH: usize = 16384;

/// Holds the paths of ranges that one process's graphs have captured.
#[derive(Default)]
pub struct CapturedPaths {
    /// Each path's parent and innermost name, by its ID.
    paths: BTreeMap<u64, (u64, TextId)>,
    /// The path of a graph's kernels from a node on.
    from_node: BTreeMap<[u64; 2], u64>,
}

impl CapturedPaths {
    pub(crate) fn add(&mut self, CapturedPath { id, parent, name, graph, node }: CapturedPath) {
        self.paths.extend((id != 0).then_some((id, (parent, name))));
        self.from_node.extend((graph != 0).then_some(([graph, node], id)));
    }

    pub fn is_empty(&self) -> bool {
        self.from_node.is_empty()
    }

    /// Returns the ID of a kernel's path, or zero if it has none. Node 0 gives the ranges that were
    /// open at all of the graph's launches.
    pub fn of(&self, graph: u64, node: u64) -> u64 {
        self.from_node.range([graph, 0]..=[graph, node]).next_back().map_or(0, |(_, &id)| id)
    }

    /// Returns the names on a path, innermost first.
    pub fn names(&self, id: u64) -> impl Iterator<Item = TextId> {
        let links =
            std::iter::successors(self.paths.get(&id), |(parent, _)| self.paths.get(parent));
        links.take(MAX_DEPTH).map(|&(_, name)| name)
    }
}
