//! Gives a graph's replayed kernels the ranges and the stacks that they had when they were captured.
//!
//! A packet does not say which captured launch it repeats, and HIP orders a graph's branches as it
//! likes. So the first replay matches kernels with launches by their sizes, and among equal sizes by
//! their order, which a stream keeps. Later replays find the match by the kernel's place in the
//! graph. A kernel with no sure match gets only the ranges that all its candidates had, and their
//! stack only if they all had the same.

use crate::launch_site::LaunchSite;
use crate::sync::lock_keeping_errno;
use rocprof_core::{RangeRef, Thread, interest};
use rocprof_os::{PerProcess, lock, transparently};
use rocprof_record::definition::CapturedPath;
use rocprof_record::{ContextSet, Op, StackId, TextId};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// After this many definitions, which the tracer and every reader keep in memory, new graphs get no
/// captured ranges.
const MAX_DEFINITIONS: usize = 1 << 17;

static DEFINITIONS: AtomicUsize = AtomicUsize::new(0);
/// The executable graphs that have captured ranges or stacks, by their number.
static GRAPHS: PerProcess<Mutex<FxHashMap<u32, Arc<Mutex<Replay>>>>> = PerProcess::new();

/// A range that was open at a captured launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct CapturedRange {
    pub name: TextId,
    /// The contexts that record the range.
    pub contexts: ContextSet,
    /// Whether it was pushed during the capture, and not before it.
    pub is_inside_capture: bool,
}

/// The ranges that were open at a launch, outermost first.
type Path = Arc<[CapturedRange]>;
/// The sides of a kernel's grid in work-items, and then those of its workgroup.
type Sizes = [u32; 6];

/// A kernel's launch that a graph has captured.
pub struct CapturedLaunch {
    pub sizes: Sizes,
    pub stream: u32,
    pub ranges: Path,
    pub stack: StackId,
}

/// Says where the program was when a kernel was captured, as far as that is known.
#[derive(Clone)]
struct Origin {
    path: Path,
    stack: StackId,
    /// The launch's place in the capture, if the match is sure.
    place: Option<usize>,
}

impl Origin {
    /// Returns what a kernel's record takes from it.
    fn innermost(&self) -> (Option<CapturedRange>, StackId) {
        (self.path.last().copied(), self.stack)
    }
}

/// Matches the kernels of one executable graph with its captured launches.
struct Replay {
    /// The origins of the launches that no kernel has matched yet, in the order of their capture.
    unmatched: FxHashMap<Sizes, VecDeque<Origin>>,
    /// The stack of each launch of the latest capture.
    stacks: Vec<StackId>,
    /// Whether any launch has a range, so that the trace needs the paths.
    has_ranges: bool,
    /// The ranges that were open at every launch.
    common: Path,
    /// The origin of each place in the graph that has been matched.
    by_node: Vec<Option<Origin>>,
    /// The IDs of the paths that the trace has.
    defined: FxHashSet<u64>,
}

/// Returns the ranges with which all the launches' paths begin.
fn common_ranges<'a>(launches: impl IntoIterator<Item = &'a CapturedLaunch>) -> Path {
    let paths = launches.into_iter().map(|launch| &*launch.ranges);
    let common = paths.reduce(|common, path| {
        &common[..common.iter().zip(path).take_while(|(one, other)| one == other).count()]
    });
    common.unwrap_or_default().into()
}

/// Notes the launches that the executable graph with this number will repeat.
pub fn set_captured_launches(graph: u32, launches: &[CapturedLaunch]) {
    let has_ranges = DEFINITIONS.load(Relaxed) < MAX_DEFINITIONS
        && launches.iter().any(|launch| !launch.ranges.is_empty());
    let origin = |path: Path, stack, place| Origin {
        path: if has_ranges { path } else { Path::default() },
        stack,
        place,
    };
    let mut by_sizes: FxHashMap<Sizes, Vec<usize>> = FxHashMap::default();
    for (place, launch) in launches.iter().enumerate() {
        by_sizes.entry(launch.sizes).or_default().push(place);
    }
    let origins = |places: Vec<usize>| -> VecDeque<Origin> {
        let (alike, first) = (|| places.iter().map(|&at| &launches[at]), &launches[places[0]]);
        if alike().all(|launch| launch.stream == first.stream) {
            let sure =
                |&at: &usize| origin(launches[at].ranges.clone(), launches[at].stack, Some(at));
            places.iter().map(sure).collect()
        } else {
            let is_one_stack = alike().all(|launch| launch.stack == first.stack);
            let stack = if is_one_stack { first.stack } else { StackId::NONE };
            vec![origin(common_ranges(alike()), stack, None); places.len()].into()
        }
    };
    let replay = Replay {
        unmatched: by_sizes.into_iter().map(|(sizes, alike)| (sizes, origins(alike))).collect(),
        stacks: launches.iter().map(|launch| launch.stack).collect(),
        has_ranges,
        common: if has_ranges { common_ranges(launches) } else { Path::default() },
        by_node: Vec::new(),
        defined: FxHashSet::default(),
    };
    lock(GRAPHS.get()).insert(graph, Arc::new(Mutex::new(replay)));
}

/// Gives an executable graph's kernels the stacks of the capture with which it has been updated. An
/// update pairs the nodes of two graphs in their order.
pub fn update_captured_stacks(graph: u32, launches: &[CapturedLaunch]) {
    let replay = GRAPHS.peek().and_then(|graphs| lock(graphs).get(&graph).cloned());
    let Some(replay) = replay else { return };
    let Replay { unmatched, by_node, stacks, .. } = &mut *lock(&replay);
    if !stacks.iter().eq(launches.iter().map(|launch| &launch.stack)) {
        let is_paired = stacks.len() == launches.len();
        for (place, stack) in stacks.iter_mut().enumerate() {
            *stack = if is_paired { launches[place].stack } else { StackId::NONE };
        }
        for origin in unmatched.values_mut().flatten().chain(by_node.iter_mut().flatten()) {
            origin.stack = origin.place.map_or(StackId::NONE, |place| stacks[place]);
        }
    }
}

/// Forgets an executable graph that is being destroyed.
pub fn forget_captured_launches(graph: u32) {
    GRAPHS.peek().map(|graphs| lock(graphs).remove(&graph));
}

impl Replay {
    /// Matches a kernel that is replayed for the first time.
    fn add(&mut self, thread: &mut Thread, site: LaunchSite, sizes: Option<Sizes>) -> &Origin {
        if self.has_ranges && self.by_node.is_empty() {
            self.define(thread, [site.graph, 0], &self.common.clone());
        }
        let matched = sizes.and_then(|sizes| self.unmatched.get_mut(&sizes)?.pop_front());
        let unknown = || Origin { path: self.common.clone(), stack: StackId::NONE, place: None };
        let origin = matched.unwrap_or_else(unknown);
        let node = site.graph_node as usize;
        self.by_node.resize(self.by_node.len().max(node + 1), None);
        let before = self.by_node[node.saturating_sub(1)].as_ref();
        if self.has_ranges && before.is_none_or(|before| before.path != origin.path) {
            self.define(thread, [site.graph, site.graph_node], &origin.path);
        }
        self.by_node[node].insert(origin)
    }

    /// Says in the trace that the graph's kernels have this path from that node on.
    fn define(&mut self, thread: &mut Thread, [graph, node]: [u32; 2], path: &[CapturedRange]) {
        let mut define = |definition: CapturedPath| {
            DEFINITIONS.fetch_add(1, Relaxed);
            thread.define(definition);
        };
        let mut last = CapturedPath { id: 0, parent: 0, name: TextId::NONE, graph: 0, node: 0 };
        for &CapturedRange { name, .. } in path {
            if last.id != 0 && self.defined.insert(last.id) {
                define(last);
            }
            let id = FxBuildHasher.hash_one((last.id, name.0)) | 1;
            last = CapturedPath { id, parent: last.id, name, ..last };
        }
        self.defined.insert(last.id);
        define(CapturedPath { graph: graph.into(), node: node.into(), ..last });
    }
}

/// Keeps the graph that a queue last replayed, so that its kernels take no lock of the process's.
#[derive(Default)]
pub(crate) struct LastReplay {
    graph: u32,
    replay: Option<Arc<Mutex<Replay>>>,
}

impl LastReplay {
    /// Returns the contexts and the range for a kernel of a graph, given those of its replay, and the
    /// stack of its capture if that is known. A kernel with which HIP copies or fills has no `sizes`,
    /// since the program did not launch it.
    #[inline(never)]
    pub(crate) fn apply(
        &mut self,
        thread: &mut Thread,
        (site, sizes): (LaunchSite, Option<Sizes>),
        (contexts, range): (ContextSet, RangeRef),
    ) -> (ContextSet, RangeRef, StackId) {
        let (captured, stack) = self.innermost(thread, site, sizes).unwrap_or_default();
        let Some(captured) = captured else { return (contexts, range, stack) };
        // With a range filter, a range is recorded only if it has passed.
        let chosen = thread.visible_in_chosen_range(interest(Op::KERNEL) & captured.contexts);
        let takes_name = captured.is_inside_capture || range.text == TextId::NONE;
        (
            contexts | chosen,
            if takes_name { RangeRef { text: captured.name, ..range } } else { range },
            stack,
        )
    }

    fn innermost(
        &mut self,
        thread: &mut Thread,
        site: LaunchSite,
        sizes: Option<Sizes>,
    ) -> Option<(Option<CapturedRange>, StackId)> {
        let graphs = GRAPHS.peek()?;
        if self.graph != site.graph {
            let replay = lock_keeping_errno(graphs).get(&site.graph).cloned();
            transparently(|| *self = Self { graph: site.graph, replay });
        }
        let mut replay = lock_keeping_errno(self.replay.as_ref()?);
        match replay.by_node.get(site.graph_node as usize) {
            Some(Some(origin)) => Some(origin.innermost()),
            _ => transparently(|| replay.add(thread, site, sizes).innermost()),
        }
    }
}
