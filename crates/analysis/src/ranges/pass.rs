//! Finds each range's path, and each piece of work's range, without keeping every range.
//!
//! A range is stored after its children, and its GPU work at any distance from it. Records are
//! therefore handled in batches, and nearly every record finds what it refers to in its own batch
//! or a neighbouring one. A first pass collects the few exceptions as [`DistantLinks`] for a second
//! pass.
//!
//! The second pass is seldom needed. A range's ancestor is usually the range around it, so the
//! first pass assumes that, and its tree is used if each assumed range does appear.

use super::frame::{Frame, Role, Work};
use super::tree::{Label, NodeId, ROOT, RangeTree};
use rocprof_record::TextId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::mem::take;

/// The most ranges whose distant work is remembered. The work of any more is listed under their
/// name alone.
const MAX_DISTANT: usize = 900_000;
/// The most pairs of such a range and a captured path. Any more work stays with its range.
const MAX_DISTANT_CAPTURED: usize = 200_000;
/// The most assumed parents that may be outstanding before a first pass stops assuming.
const MAX_AWAITED: usize = 1 << 14;

/// The references from one batch to a distant one, which a first pass collects for a second.
#[derive(Default)]
pub(super) struct DistantLinks {
    /// The frames around ranges of earlier batches, in order, with their own batch's number.
    enclosing: Vec<(usize, Frame)>,
    /// The work that is stored far from its range, by the range's ID.
    work: FxHashMap<u64, Work>,
    /// The part of that work which has a captured path, by the range's ID and the path's.
    captured: BTreeMap<[u64; 2], Work>,
    /// The IDs that a region or a worker refers to.
    wanted: FxHashSet<u64>,
}

impl DistantLinks {
    /// Returns the work of the range with this ID.
    fn work_of(&self, id: u64) -> impl Iterator<Item = &Work> {
        let captured = self.captured.range([id, 0]..=[id, u64::MAX]).map(|(_, work)| work);
        self.work.get(&id).into_iter().chain(captured)
    }
}

/// The assumptions that a first pass has made about later batches.
#[derive(Default)]
struct Assumptions {
    /// Whether the pass has stopped making assumptions, so that the earlier ones go unchecked.
    are_abandoned: bool,
    /// The ID of the latest assumed parent, and the node that stands in for it.
    last: Option<(u64, NodeId)>,
    /// The IDs that must still appear as ranges: the parents of earlier ranges here, and the
    /// launchers of earlier work in `launchers`.
    parents: FxHashSet<u64>,
    launchers: FxHashSet<u64>,
}

#[derive(Default)]
struct Thread {
    /// The highest ID of a range so far, and that of the earlier batches.
    latest: u64,
    latest_before: u64,
    /// Indices into the batch.
    stack: Vec<usize>,
}

/// The state of the search for a frame's node.
#[derive(Clone, Copy)]
enum Progress {
    Waiting,
    Visited,
    At(NodeId),
}

#[derive(Default)]
pub(super) struct Pass {
    batch_records: usize,
    batch: usize,
    known: DistantLinks,
    learned: DistantLinks,
    assumptions: Assumptions,
    has_workers: bool,
    thread_indices: FxHashMap<u32, u32>,
    last_thread: Option<(u32, u32)>,
    threads: Vec<Thread>,
    frames: Vec<Frame>,
    work: Vec<(u64, Work)>,
    /// The work of the previous batch whose range had not ended by then.
    early_work: Vec<(u64, Work)>,
    /// Whether anything has referred to an ID. Until then, frames need no index.
    has_references: bool,
    /// The index of each of this batch's frames, by ID. `last_nodes` has the nodes of the previous
    /// batch's.
    indices: FxHashMap<u64, u32>,
    last_nodes: FxHashMap<u64, NodeId>,
    /// For each frame, the index of the frame around it on its thread.
    parents: Vec<Option<u32>>,
    progress: Vec<Progress>,
    path: Vec<usize>,
    /// The nodes of the IDs that are wanted.
    found: FxHashMap<u64, NodeId>,
    /// The tree so far, whose host times are ticks.
    tree: RangeTree,
}

impl Pass {
    pub(super) fn new(batch_records: usize, known: Option<DistantLinks>) -> Self {
        let assumptions = Assumptions { are_abandoned: known.is_some(), ..Assumptions::default() };
        Self { batch_records, known: known.unwrap_or_default(), assumptions, ..Self::default() }
    }

    /// Adds a frame. A thread's frames must come in the order of their ends.
    #[inline(always)]
    pub(super) fn add_frame(&mut self, tid: u32, mut frame: Frame) {
        frame.thread = match self.last_thread {
            Some((last, index)) if last == tid => index,
            _ => self.switch_thread(tid),
        };
        let thread = &mut self.threads[frame.thread as usize];
        match frame.role {
            Role::Range(_) => thread.latest = thread.latest.max(frame.id),
            // A worker's part that contains no range does not matter to the tree.
            Role::Worker { .. } if thread.latest < frame.id => return,
            Role::Worker { .. } => (self.has_references, self.has_workers) = (true, true),
            Role::Region { .. } => self.has_references = true,
        }
        self.frames.push(frame);
        self.end_batch_if_full();
    }

    #[inline(never)]
    fn switch_thread(&mut self, tid: u32) -> u32 {
        let index = *self.thread_indices.entry(tid).or_insert_with(|| {
            self.threads.push(Thread::default());
            (self.threads.len() - 1) as u32
        });
        self.last_thread = Some((tid, index));
        index
    }

    #[inline]
    pub(super) fn add_work(&mut self, range_id: u64, work: Work) {
        if range_id == 0 {
            return work.add_to(&mut self.tree, ROOT);
        }
        self.has_references = true;
        self.work.push((range_id, work));
        self.end_batch_if_full();
    }

    #[inline]
    fn end_batch_if_full(&mut self) {
        if self.frames.len() + self.work.len() >= self.batch_records {
            self.end_batch();
        }
    }

    #[inline(never)]
    fn end_batch(&mut self) {
        let own = self.frames.len();
        let latest_end = self.frames.iter().map(|frame| frame.end).max().unwrap_or(0);
        let later = self.known.enclosing.partition_point(|&(batch, _)| batch <= self.batch);
        let later = self.known.enclosing[later..].iter().map(|&(_, frame)| frame);
        self.frames.extend(later.filter(|frame| frame.start <= latest_end));

        self.find_parents(own);
        if self.has_references {
            self.indices.extend(self.frames[..own].iter().map(|frame| frame.id).zip(0..));
        }
        self.progress.clear();
        self.progress.resize(self.frames.len(), Progress::Waiting);
        for index in 0..own {
            self.count(index);
        }

        // From here on, a frame is known by its node.
        for index in self.indices.values_mut() {
            *index =
                if let Progress::At(node) = self.progress[*index as usize] { node } else { ROOT };
        }
        self.count_work();
        std::mem::swap(&mut self.indices, &mut self.last_nodes);
        self.indices.clear();
        self.frames.clear();
        self.batch += 1;
    }

    /// Finds the frame around each frame. Read backwards, a thread's frames come before those
    /// inside them.
    fn find_parents(&mut self, own: usize) {
        self.parents.clear();
        self.parents.resize(self.frames.len(), None);
        for (index, frame) in self.frames.iter().enumerate().rev() {
            // A frame of a later batch may be the first of its thread.
            let Some(thread) = self.threads.get_mut(frame.thread as usize) else { continue };
            if matches!(frame.role, Role::Region { .. }) {
                continue;
            }
            while thread.stack.pop_if(|outer| !self.frames[*outer].contains(frame)).is_some() {}
            self.parents[index] = thread.stack.last().map(|&outer| outer as u32);
            thread.stack.push(index);
        }
        for frame in &self.frames[..own] {
            let is_region = matches!(frame.role, Role::Region { .. });
            if frame.id < self.threads[frame.thread as usize].latest_before && !is_region {
                self.learned.enclosing.push((self.batch, *frame));
                if let Role::Worker { region } = frame.role {
                    self.learned.wanted.insert(region);
                }
            }
        }
        for thread in &mut self.threads {
            thread.stack.clear();
            thread.latest_before = thread.latest;
        }
    }

    fn count(&mut self, index: usize) {
        let (frame, node) = (self.frames[index], self.node_of(index));
        if self.known.wanted.contains(&frame.id) {
            self.found.insert(frame.id, node);
        }
        if !frame.is_range() {
            return;
        }
        if !self.known.work.is_empty() && self.known.work.contains_key(&frame.id) {
            self.known.work_of(frame.id).for_each(|work| work.add_to(&mut self.tree, node));
            self.known.work.remove(&frame.id);
        }
        self.confirm_assumptions(frame.id, node);
        let ticks = frame.end.saturating_sub(frame.start);
        let outer = match self.range_around(index) {
            Some(outer) => Some(self.node_of(outer)),
            None => self.parents[index].is_none().then(|| self.assume_parent(frame.ancestor)),
        };
        if let Some(outer) = outer {
            if outer == node {
                return;
            }
            let totals = self.tree.totals(outer);
            totals.nested = totals.nested.saturating_add(ticks);
        }
        let totals = self.tree.nodes[node as usize].add_call(frame.thread);
        totals.unfinished += u64::from(frame.is_unfinished);
        totals.inclusive = totals.inclusive.saturating_add(ticks);
    }

    /// Returns a stand-in for the parent of a range that no frame of its batch encloses. `id` is
    /// the range's ancestor.
    #[inline]
    fn assume_parent(&mut self, id: u64) -> NodeId {
        let assumptions = &mut self.assumptions;
        if id == 0 || assumptions.are_abandoned {
            return ROOT;
        }
        match assumptions.last {
            Some((last, node)) if last == id => node,
            _ => {
                assumptions.parents.insert(id);
                assumptions.are_abandoned = assumptions.parents.len() >= MAX_AWAITED;
                assumptions.last.insert((id, self.tree.child(ROOT, Label::StandIn(id)))).1
            }
        }
    }

    #[inline]
    fn confirm_assumptions(&mut self, id: u64, node: NodeId) {
        let Assumptions { parents, launchers, .. } = &mut self.assumptions;
        if !parents.is_empty() && parents.remove(&id) {
            self.found.insert(id, node);
        }
        if !launchers.is_empty() && launchers.remove(&id) {
            self.learned.work_of(id).for_each(|work| work.add_to(&mut self.tree, node));
        }
    }

    /// Returns the innermost enclosing range on the frame's own thread, which takes precedence over
    /// an inherited one.
    fn range_around(&self, mut index: usize) -> Option<usize> {
        loop {
            index = self.parents[index]? as usize;
            if self.frames[index].is_range() {
                return Some(index);
            }
        }
    }

    /// Returns a range's own node, or the node that a region or a worker passes on to what is in
    /// it.
    #[inline(always)]
    fn node_of(&mut self, index: usize) -> NodeId {
        let (frame, parent) = (&self.frames[index], self.parents[index]);
        let above = match (self.progress[index], parent.map(|at| self.progress[at as usize])) {
            (Progress::At(node), _) => return node,
            (_, Some(Progress::At(above))) => above,
            (_, None) if frame.is_range() => self.assume_parent(frame.ancestor),
            _ => return self.search_for_node(index),
        };
        self.settle(index, above)
    }

    #[inline(always)]
    fn settle(&mut self, index: usize, above: NodeId) -> NodeId {
        let node = match self.frames[index].role {
            Role::Range(name) => self.tree.named_child(above, name),
            _ => above,
        };
        self.progress[index] = Progress::At(node);
        node
    }

    #[inline(never)]
    fn search_for_node(&mut self, mut index: usize) -> NodeId {
        let mut node = loop {
            match self.progress[index] {
                Progress::At(node) => break node,
                // Only a forged trace leads in a circle.
                Progress::Visited => break ROOT,
                Progress::Waiting => self.progress[index] = Progress::Visited,
            }
            self.path.push(index);
            let id = match (self.frames[index].role, self.parents[index]) {
                (_, Some(parent)) => {
                    index = parent as usize;
                    continue;
                }
                (Role::Range(_), None) => break self.assume_parent(self.frames[index].ancestor),
                (Role::Region { range: 0 }, None) => break ROOT,
                (Role::Region { range: id } | Role::Worker { region: id }, None) => id,
            };
            match self.indices.get(&id) {
                Some(&found) => index = found as usize,
                None => break self.distant_node(id),
            }
        };
        while let Some(index) = self.path.pop() {
            node = self.settle(index, node);
        }
        node
    }

    fn distant_node(&mut self, id: u64) -> NodeId {
        if let Some(&node) = self.last_nodes.get(&id) {
            return node;
        }
        if self.learned.wanted.len() < MAX_DISTANT {
            self.learned.wanted.insert(id);
        }
        self.tree.child(ROOT, Label::StandIn(id))
    }

    fn count_work(&mut self) {
        let early = take(&mut self.early_work);
        let waited = early.len();
        let mut all = take(&mut self.work);
        for (position, (id, work)) in early.into_iter().chain(all.drain(..)).enumerate() {
            match self.indices.get(&id).or_else(|| self.last_nodes.get(&id)) {
                Some(&node) => work.add_to(&mut self.tree, node),
                None if position >= waited => self.early_work.push((id, work)),
                None => self.keep_distant(id, work),
            }
        }
        self.work = all;
    }

    fn keep_distant(&mut self, id: u64, work: Work) {
        let DistantLinks { work: plain, captured, .. } = &mut self.learned;
        if plain.len() >= MAX_DISTANT && !plain.contains_key(&id) {
            return work.add_as_unrecorded(&mut self.tree);
        }
        let nothing = Work { kernels: 0, copies: 0, ..work };
        let mut sum = plain.entry(id).or_insert(Work { captured: 0, ..nothing });
        if work.captured != 0 && captured.len() < MAX_DISTANT_CAPTURED {
            sum = captured.entry([id, work.captured]).or_insert(nothing);
        }
        sum.add(work);
        if !self.assumptions.are_abandoned {
            self.assumptions.launchers.insert(id);
        }
    }

    /// Ends the pass. If this was a first pass and its tree may be wrong, it returns what a second
    /// pass needs.
    pub(super) fn end(&mut self) -> Option<DistantLinks> {
        self.end_batch();
        for (id, work) in take(&mut self.early_work) {
            self.keep_distant(id, work);
        }
        let learned = take(&mut self.learned);
        let Assumptions { are_abandoned, last, parents, launchers } = &self.assumptions;
        // Stand-ins take room that names may have needed.
        let is_spoiled = *are_abandoned || last.is_some() && self.tree.is_full();
        let has_parents = learned.enclosing.is_empty() || parents.is_empty() && !self.has_workers;
        let is_whole =
            !is_spoiled && has_parents && launchers.is_empty() && learned.wanted.is_empty();
        (!is_whole).then_some(learned)
    }

    /// Adds its tree to one whose times are nanoseconds. `captured_names` gives the names on a
    /// captured path, innermost first.
    pub(super) fn merge_into(
        &mut self,
        all: &mut RangeTree,
        nanos_per_tick: f64,
        mut captured_names: impl FnMut(u64) -> Vec<TextId>,
    ) {
        let known = take(&mut self.known);
        for work in known.work.keys().flat_map(|&id| known.work_of(id)) {
            work.add_as_unrecorded(&mut self.tree);
        }
        all.totals(ROOT).add_gpu_time(self.tree.totals(ROOT));
        let nodes = &self.tree.nodes;
        let mut progress = vec![Progress::Waiting; nodes.len()];
        progress[ROOT as usize] = Progress::At(ROOT);
        for mut index in 0..nodes.len() {
            let mut target = loop {
                match progress[index] {
                    Progress::At(target) => break target,
                    Progress::Visited => break ROOT,
                    Progress::Waiting => progress[index] = Progress::Visited,
                }
                self.path.push(index);
                index = match nodes[index].label {
                    Label::StandIn(id) => self.found.get(&id).copied().unwrap_or(ROOT),
                    _ => nodes[index].parent,
                } as usize;
            };
            while let Some(index) = self.path.pop() {
                let (node, parent) = (&nodes[index], target);
                target = match node.label {
                    Label::StandIn(_) => parent,
                    Label::Captured(path) => all.captured_child(parent, captured_names(path)),
                    label => all.child(parent, label),
                };
                all.add_totals(parent, target, node.totals.scaled(nanos_per_tick));
                all.nodes[target as usize].repeats += node.repeats;
                progress[index] = Progress::At(target);
            }
        }
    }
}
