//! Finds each range's path, and each piece of work's range, without keeping every range.
//!
//! A range is stored after its children, and its GPU work at any distance from it. So records are
//! taken in batches, and nearly all that one needs is in its own batch or the next to it. The rest
//! is little, and a first pass notes it as [`Foresight`] for a second.
//!
//! Mostly there is no need for that. A range's ancestor is as a rule the range around it, so the
//! first pass guesses so, and its tree stands if each of those does come.

use super::frame::{Frame, Role, Work};
use super::totals::RangeTotals;
use super::tree::{Label, NodeId, ROOT, RangeTree};
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem::take;

/// The work of further ranges is shown by their name alone.
const MAX_DISTANT: usize = 900_000;
const MAX_AWAITED: usize = 1 << 14;

/// What reaches from one batch into a distant one.
#[derive(Default)]
pub(super) struct Foresight {
    /// The frames around ranges of earlier batches, in order, with their own batch's number.
    enclosing: Vec<(usize, Frame)>,
    /// By the ID of its range.
    work: FxHashMap<u64, Work>,
    /// The IDs that a region or a worker refers to.
    wanted: FxHashSet<u64>,
}

/// What a first pass has taken for granted of later batches.
#[derive(Default)]
struct Guesses {
    /// It makes no more, and they may be wrong.
    are_abandoned: bool,
    /// The latest parent, and its stand-in.
    last: Option<(u64, NodeId)>,
    /// The IDs that should come as ranges: around earlier ranges, and with earlier work.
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

/// How far a frame of the batch has come to its node.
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
    known: Foresight,
    learned: Foresight,
    guesses: Guesses,
    has_workers: bool,
    thread_indices: FxHashMap<u32, u32>,
    last_thread: Option<(u32, u32)>,
    threads: Vec<Thread>,
    frames: Vec<Frame>,
    work: Vec<(u64, Work)>,
    /// That of the last batch whose range had not ended.
    early_work: Vec<(u64, Work)>,
    /// Whether anything has referred to an ID. Until then, frames need no index.
    has_references: bool,
    /// By ID: the indices of this batch's frames, and the nodes of the last batch's.
    indices: FxHashMap<u64, u32>,
    last_nodes: FxHashMap<u64, NodeId>,
    /// For each frame: the one around it on its thread, and its node.
    parents: Vec<Option<u32>>,
    progress: Vec<Progress>,
    path: Vec<usize>,
    /// The nodes of the IDs that are wanted.
    found: FxHashMap<u64, NodeId>,
    /// Its host times are ticks.
    tree: RangeTree,
}

impl Pass {
    pub(super) fn new(batch_records: usize, known: Option<Foresight>) -> Self {
        let guesses = Guesses { are_abandoned: known.is_some(), ..Guesses::default() };
        Self { batch_records, known: known.unwrap_or_default(), guesses, ..Self::default() }
    }

    /// A thread's frames come in the order of their ends.
    #[inline(always)]
    pub(super) fn add_frame(&mut self, tid: u32, mut frame: Frame) {
        frame.thread = match self.last_thread {
            Some((last, index)) if last == tid => index,
            _ => self.switch_thread(tid),
        };
        let thread = &mut self.threads[frame.thread as usize];
        match frame.role {
            Role::Range(_) => thread.latest = thread.latest.max(frame.id),
            // It has no range in it.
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
        if range_id != 0 {
            self.has_references = true;
            self.work.push((range_id, work));
            self.end_batch_if_full();
        }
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
        (0..own).for_each(|index| self.count(index));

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

    /// Backwards, a thread's frames come before those in them.
    fn find_parents(&mut self, own: usize) {
        self.parents.clear();
        self.parents.resize(self.frames.len(), None);
        for (index, frame) in self.frames.iter().enumerate().rev() {
            // One of a later batch may be the first of its thread.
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
        if !self.known.work.is_empty()
            && let Some(work) = self.known.work.remove(&frame.id)
        {
            work.add_to(&mut self.tree, node);
        }
        self.confirm_guesses(frame.id, node);
        let ticks = frame.end.saturating_sub(frame.start);
        let outer = match self.range_around(index) {
            Some(outer) => Some(self.node_of(outer)),
            None => self.parents[index].is_none().then(|| self.guess_parent(frame.ancestor)),
        };
        if let Some(outer) = outer {
            if outer == node {
                return;
            }
            let totals = self.tree.totals(outer);
            totals.nested = totals.nested.saturating_add(ticks);
        }
        let totals = self.tree.totals(node);
        totals.calls += 1;
        totals.unfinished += u64::from(frame.is_unfinished);
        totals.inclusive = totals.inclusive.saturating_add(ticks);
    }

    /// From the ancestor of a range that no frame of its batch is around.
    #[inline]
    fn guess_parent(&mut self, id: u64) -> NodeId {
        let guesses = &mut self.guesses;
        if id == 0 || guesses.are_abandoned {
            return ROOT;
        }
        match guesses.last {
            Some((last, node)) if last == id => node,
            _ => {
                guesses.parents.insert(id);
                guesses.are_abandoned = guesses.parents.len() >= MAX_AWAITED;
                guesses.last.insert((id, self.tree.child(ROOT, Label::StandIn(id)))).1
            }
        }
    }

    #[inline]
    fn confirm_guesses(&mut self, id: u64, node: NodeId) {
        let Guesses { parents, launchers, .. } = &mut self.guesses;
        if !parents.is_empty() && parents.remove(&id) {
            self.found.insert(id, node);
        }
        if !launchers.is_empty() && launchers.remove(&id) {
            self.learned.work[&id].add_to(&mut self.tree, node);
        }
    }

    /// The innermost on its own thread, which outranks an inherited one.
    fn range_around(&self, mut index: usize) -> Option<usize> {
        loop {
            index = self.parents[index]? as usize;
            if self.frames[index].is_range() {
                return Some(index);
            }
        }
    }

    /// A range's own node, or the one that a region or a worker hands on.
    #[inline(always)]
    fn node_of(&mut self, index: usize) -> NodeId {
        let (frame, parent) = (&self.frames[index], self.parents[index]);
        let above = match (self.progress[index], parent.map(|at| self.progress[at as usize])) {
            (Progress::At(node), _) => return node,
            (_, Some(Progress::At(above))) => above,
            (_, None) if frame.is_range() => self.guess_parent(frame.ancestor),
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
                (Role::Range(_), None) => break self.guess_parent(self.frames[index].ancestor),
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
        let has_room = self.learned.work.len() < MAX_DISTANT;
        match self.learned.work.get_mut(&id) {
            Some(known) => {
                known.kernels = known.kernels.saturating_add(work.kernels);
                known.copies = known.copies.saturating_add(work.copies);
            }
            None if has_room => _ = self.learned.work.insert(id, work),
            None => return work.add_as_unrecorded(&mut self.tree),
        }
        if !self.guesses.are_abandoned {
            self.guesses.launchers.insert(id);
        }
    }

    /// Of a first pass, returns what a second needs, if this one's tree will not do.
    pub(super) fn end(&mut self) -> Option<Foresight> {
        self.end_batch();
        take(&mut self.early_work).into_iter().for_each(|(id, work)| self.keep_distant(id, work));
        let learned = take(&mut self.learned);
        let Guesses { are_abandoned, last, parents, launchers } = &self.guesses;
        // Stand-ins take room that names may have needed.
        let is_spoiled = *are_abandoned || last.is_some() && self.tree.is_full();
        let has_parents = learned.enclosing.is_empty() || parents.is_empty() && !self.has_workers;
        let is_whole =
            !is_spoiled && has_parents && launchers.is_empty() && learned.wanted.is_empty();
        (!is_whole).then_some(learned)
    }

    /// Adds its tree to one whose times are nanoseconds.
    pub(super) fn merge_into(mut self, all: &mut RangeTree, nanos_per_tick: f64) {
        self.known.work.drain().for_each(|(_, work)| work.add_as_unrecorded(&mut self.tree));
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
                if !matches!(node.label, Label::StandIn(_)) {
                    target = all.child(parent, node.label);
                }
                let mut totals = node.totals.scaled(nanos_per_tick);
                if target == parent {
                    // Its time is part of the parent's own now.
                    let above = all.totals(parent);
                    above.nested = above.nested.saturating_sub(totals.inclusive);
                    totals = RangeTotals { calls: 0, inclusive: 0, ..totals };
                }
                all.totals(target).merge(&totals);
                progress[index] = Progress::At(target);
            }
        }
    }
}
