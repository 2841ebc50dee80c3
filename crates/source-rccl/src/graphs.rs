//! Keeps the operations that HIP graphs have captured, and records them anew at each replay.
//!
//! A replay does not call RCCL, and a packet does not say which captured launch it repeats. But RCCL
//! makes each of a communicator's kernels depend on the one before, so they come in the order of
//! their capture. The first word of a kernel's arguments tells communicators apart.

use crate::buffers::Buffers;
use crate::launching::{GraphKernel, Launching};
use crate::operation::{Operation, are_kernels_traced, are_mixed};
use rocprof_os::{HandleMap, PerProcess, lock, transparently};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// The captures that are in progress and have something of RCCL's, by their number.
static CAPTURES: PerProcess<Mutex<FxHashMap<u32, Graph>>> = PerProcess::new();
/// What each graph and each executable graph has of RCCL's, by its handle. Only the threads that use
/// one graph compete for its lock.
static GRAPHS: HandleMap<Entry, 251> = HandleMap::new();

#[derive(Default)]
struct Entry {
    is_used: AtomicBool,
    graph: Mutex<Option<Arc<Graph>>>,
}

#[derive(Default)]
struct Graph {
    operations: Vec<Operation>,
    kernels: Vec<GraphKernel>,
    is_mixed: bool,
}

/// Adds a kernel to a capture. `take` is to append the operations that the kernel runs.
pub(crate) fn capture_kernel(
    capture: u32,
    first_word: Option<u64>,
    take: impl FnOnce(&mut Vec<Operation>),
) {
    let mut own = Vec::new();
    take(&mut own);
    let mut captures = lock(CAPTURES.get());
    let graph = captures.entry(capture).or_default();
    let start = graph.operations.len();
    graph.operations.extend(own);
    graph.kernels.push(GraphKernel { first_word, operations: start..graph.operations.len() });
}

/// Records an operation that has no kernel, or adds it to its capture, whose replays must count it.
pub(crate) fn finish_alone(operation: &mut Operation) {
    if operation.capture == 0 {
        return operation.record_alone();
    }
    transparently(|| {
        lock(CAPTURES.get()).entry(operation.capture).or_default().operations.push(*operation);
    });
    operation.is_waiting = false;
}

/// Ends a capture, which has made the graph with this handle unless it has failed.
pub(crate) fn end_capture(capture: u32, handle: Option<u64>) {
    let graph = CAPTURES.peek().and_then(|captures| lock(captures).remove(&capture));
    let finish = |mut graph: Graph| {
        let differ = |pair: &[GraphKernel]| pair[0].first_word != pair[1].first_word;
        graph.is_mixed = are_mixed(&graph.operations) || graph.kernels.windows(2).any(differ);
        Arc::new(graph)
    };
    if let Some(handle) = handle {
        set(handle, graph.map(finish));
    }
}

/// Makes the graph `to` launch what `from` does.
pub(crate) fn copy(from: u64, to: u64) {
    set(to, used(from).and_then(|entry| lock(&entry.graph).clone()));
}

pub(crate) fn forget(handle: u64) {
    set(handle, None);
}

fn set(handle: u64, graph: Option<Arc<Graph>>) {
    let entry = if graph.is_some() { Some(GRAPHS.insert(handle)) } else { used(handle) };
    if let Some(entry) = entry {
        entry.is_used.store(graph.is_some(), Relaxed);
        *lock(&entry.graph) = graph;
    }
}

#[inline(always)]
fn used(handle: u64) -> Option<&'static Entry> {
    GRAPHS.get(handle).filter(|entry| entry.is_used.load(Relaxed))
}

/// Runs `launch`, which launches the executable graph with this handle and returns whether it could.
/// The operations are counted even while tracing is paused, since other ranks may be tracing.
pub(crate) fn replay(handle: u64, launch: &mut dyn FnMut() -> bool) {
    let Some((entry, buffers)) = used(handle).and_then(|entry| Some((entry, Buffers::get()?)))
    else {
        launch();
        return;
    };
    let (mut operations, mut kernels) = buffers.replay.take();
    operations.clear();
    kernels.clear();
    let copy = || {
        let graph = lock(&entry.graph);
        let graph = graph.as_ref()?;
        operations.extend_from_slice(&graph.operations);
        // If tracing resumed during the launch, we would see only the later kernels.
        kernels.extend(graph.kernels.iter().filter(|_| are_kernels_traced()).cloned());
        Some(graph.is_mixed)
    };
    let is_mixed = transparently(copy).flatten().unwrap_or(false);
    for operation in &mut operations {
        (operation.capture, operation.is_waiting) = (0, true);
        operation.number();
    }
    let graph_kernels = Some(&mut kernels);
    let has_launched =
        Launching { operations: &mut operations, is_mixed, graph_kernels }.during(launch);
    for operation in operations.iter_mut().filter(|operation| operation.is_waiting) {
        if has_launched { operation.record_alone() } else { operation.withdraw() }
    }
    buffers.replay.set((operations, kernels));
}
