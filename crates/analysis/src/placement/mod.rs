//! Describes when and where a run took place, and finds the ranks that competed for cores or for a
//! GPU.

mod cores;
mod gpus;

use crate::answers::{Gpu, ProcessInfo, RunInfo};
use rocprof_trace::text::iso_date;
use rocprof_trace::{Metadata, Process, Trace};
use std::collections::BTreeSet;

/// Describes a rank's demand for cores or for a GPU.
#[derive(Clone, Copy)]
struct Demand {
    start_ns: u64,
    end_ns: u64,
    amount: u64,
}

/// Returns the time that is lost to waiting, if whatever is demanded beyond the capacity slows all
/// demands evenly.
fn time_lost(demands: impl IntoIterator<Item = Demand>, capacity: u64) -> u64 {
    let edges = |it: Demand| [(it.start_ns, it.amount as f64), (it.end_ns, -(it.amount as f64))];
    let mut edges: Vec<(u64, f64)> = demands.into_iter().flat_map(edges).collect();
    edges.sort_by_key(|&(moment, _)| moment);
    let (mut demanded, mut lost) = (0.0, 0.0);
    for (&(moment, change), &(next, _)) in edges.iter().zip(edges.iter().skip(1)) {
        demanded += change;
        if demanded > capacity as f64 {
            lost += (next - moment) as f64 * (1.0 - capacity as f64 / demanded);
        }
    }
    lost.round() as u64
}

/// Describes a run. `infos` has an entry for each of the `processes`, and `usage` refers to those.
pub(crate) fn describe(
    trace: &Trace,
    processes: &[&Process],
    infos: &[ProcessInfo],
    usage: &[Gpu],
) -> RunInfo {
    let metadata = processes.iter().map(|process| &process.metadata);
    let began = metadata.clone().map(Metadata::began).min().unwrap_or(0);
    let hosts: BTreeSet<&str> = metadata.clone().map(|process| &*process.host).collect();
    let (cores, shared_cores) = cores::describe(processes, infos);
    RunInfo {
        number: trace.choice.map_or(Some(1), |choice| choice.number),
        of: trace.choice.map_or(1, |choice| choice.of),
        date: iso_date(began),
        began,
        ranks: Metadata::ranks_in(metadata),
        missing_ranks: trace.missing_ranks.as_ref().map(ToString::to_string),
        hosts: hosts.len() as u64,
        cores,
        gpus: gpus::describe(&trace.texts, processes, infos, usage),
        shared_cores,
    }
}
