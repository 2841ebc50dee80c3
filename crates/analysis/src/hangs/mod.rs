//! Says where the ranks of a job that hangs or has died are, and what they wait for.
//!
//! It needs only each process's open calls and its latest collectives, which a trace has however
//! little of the run it keeps. Each process's times are on its own clock.

mod graph;
mod mismatch;
mod place;
mod state;
mod text;

use crate::Layout;
use crate::communication::{Jobs, rank_of};
use graph::{Cause, WaitGraph};
use place::describe_place;
use rocprof_symbols::Symbols;
use rocprof_trace::{Error, Fate, Process, Texts};
use rustc_hash::{FxHashMap, FxHashSet};
use state::{CommunicatorKey, ProcessState};
use std::collections::BTreeSet;

/// Describes a job whose ranks have not all exited.
pub struct Diagnosis {
    /// The causes of a hang, as lines to print. It is empty if none is known.
    pub causes: String,
    /// The ranks, grouped by where they are, as lines to print.
    pub places: String,
    /// The processes that the causes name, and one of each group, as indices.
    pub notable: BTreeSet<usize>,
}

/// Holds the processes that are the ranks of the unfinished jobs.
struct Ranks<'a> {
    states: Vec<ProcessState<'a>>,
    /// The state that has each rank of each communicator.
    members: FxHashMap<CommunicatorKey, FxHashMap<u32, usize>>,
}

/// Returns the ranks of the jobs that have not exited. If one process of a rank communicates, its
/// others, such as wrappers and loaders of data, are left out.
fn choose(processes: &[&Process], jobs: &Jobs) -> Vec<usize> {
    let communicates = |process: &Process| !process.catalog.communicators.is_empty();
    let communicating = processes.iter().filter(|process| communicates(process));
    let known: FxHashSet<u32> = communicating.filter_map(|process| rank_of(process)).collect();
    let is_rank = |process: &Process| {
        communicates(process) || process.metadata.rank.is_some_and(|rank| !known.contains(&rank))
    };
    let ranks = || (0..processes.len()).filter(|&index| is_rank(processes[index]));
    let unfinished = ranks().filter(|&index| processes[index].fate != Fate::Exited);
    let unfinished: FxHashSet<u64> = unfinished.map(|index| jobs.of_process(index)).collect();
    ranks().filter(|&index| unfinished.contains(&jobs.of_process(index))).collect()
}

/// Returns `None` unless the processes are of a job with several ranks that have not all exited.
/// Each list has at most `layout.top` rows.
pub fn diagnose(
    processes: &[&Process],
    texts: &Texts,
    symbols: &mut Symbols,
    layout: Layout,
) -> Result<Option<Diagnosis>, Error> {
    let jobs = Jobs::of(processes);
    let chosen = choose(processes, &jobs);
    let chosen_processes = || chosen.iter().map(|&index| processes[index]);
    let numbers: FxHashSet<_> = chosen_processes().map(rank_of).collect();
    let has_peers =
        |process: &Process| process.catalog.communicators.values().any(|it| it.size > 1);
    if numbers.len() < 2 && !chosen_processes().any(has_peers) {
        return Ok(None);
    }
    let mut ranks = Ranks { states: Vec::new(), members: FxHashMap::default() };
    let read = |_, &index: &usize| ProcessState::read(processes[index], index, &jobs);
    rocprof_parallel::in_order(&chosen, read, |state| {
        let mut state = state?;
        state.place = describe_place(state.process, texts, symbols, layout);
        for member in state.process.catalog.communicators.values() {
            let key = jobs.communicator(state.index, member.id, member.is_rccl);
            ranks.members.entry(key).or_default().insert(member.rank as u32, ranks.states.len());
        }
        ranks.states.push(state);
        Ok::<(), Error>(())
    })?;
    let mut causes: Vec<_> = mismatch::find(&ranks).into_iter().map(Cause::Mismatch).collect();
    causes.extend(WaitGraph::new(&ranks).causes(!causes.is_empty()));
    Ok(Some(text::describe(&ranks, &causes, texts, layout)))
}
