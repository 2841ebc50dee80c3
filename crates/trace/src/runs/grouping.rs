//! Decides which traces belong to one run, from the origins that each names.
//!
//! 1. The origins that are ranks are matched into jobs.
//! 2. A job joins the run of the origin that started it, unless that is a script of several jobs.
//! 3. Counter passes that were started by hand, one after another, are joined.

use super::{Run, TraceHeader};
use rocprof_settings::{Lineage, Membership, Origin};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Holds what the traces say about one origin.
struct Node<'a> {
    parent: Option<Origin>,
    /// The program of the first trace under it.
    program: &'a str,
    /// Whether a rank has it as its innermost origin.
    has_own_rank: bool,
}

/// Describes an origin that is a rank.
#[derive(Clone, Copy)]
struct Rank<'a> {
    origin: Origin,
    membership: Membership,
    node: &'a Node<'a>,
}

/// Holds disjoint sets of origins. Each entry leads towards the first origin of its set.
#[derive(Default)]
struct Sets(BTreeMap<Origin, Origin>);

impl Sets {
    fn first(&self, mut origin: Origin) -> Origin {
        while let Some(&earlier) = self.0.get(&origin) {
            origin = earlier;
        }
        origin
    }

    fn join(&mut self, one: Origin, other: Origin) {
        let (one, other) = (self.first(one), self.first(other));
        if one != other {
            self.0.insert(one.max(other), one.min(other));
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum RunKey {
    Origin(Origin),
    Directory(PathBuf),
}

/// Sorts traces into runs, oldest first. `fallback` gives the directory that stands for the run of
/// a file that has no origin and is in no directory that we have named.
pub(super) fn into_runs(mut traces: Vec<TraceHeader>, fallback: fn(&Path) -> PathBuf) -> Vec<Run> {
    traces.sort_by_cached_key(|it| (it.metadata.began(), it.metadata.nonce, it.path.clone()));
    // The user may have copied a run, which must not count twice.
    traces.dedup_by(|one, other| {
        let [one, other] = [&one.metadata, &other.metadata];
        !one.run.lineage.is_empty()
            && (&one.run.lineage, one.nonce) == (&other.run.lineage, other.nonce)
    });
    let parse = |trace: &TraceHeader| trace.metadata.run.lineage.parse().unwrap_or_default();
    let lineages: Vec<Lineage> = traces.iter().map(parse).collect();
    let (sets, of_single_ranks) = (relate(&traces, &lineages), directories_of_one_rank(&traces));
    let keyed = traces.into_iter().zip(lineages).map(|(trace, lineage)| {
        let by_directory = || {
            let named = named_directory(&trace.path).filter(|&it| !of_single_ranks.contains(it));
            RunKey::Directory(named.map_or_else(|| fallback(&trace.path), Path::to_owned))
        };
        let by_origin = lineage.0.last().map(|&origin| RunKey::Origin(sets.first(origin)));
        (by_origin.unwrap_or_else(by_directory), trace)
    });
    let run = |keyed: Vec<(RunKey, TraceHeader)>| Run {
        traces: keyed.into_iter().map(|(_, trace)| trace).collect(),
    };
    let mut runs: Vec<Run> = group_by(keyed, |(key, _)| key.clone()).map(run).collect();
    runs.sort_by_key(Run::began);
    join_passes(runs)
}

/// Returns the groups of items that have equal keys. Each group keeps the items' order.
fn group_by<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> std::collections::btree_map::IntoValues<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    items.into_iter().for_each(|item| groups.entry(key(&item)).or_default().push(item));
    groups.into_values()
}

/// Returns the sets of origins that belong to one run.
fn relate(traces: &[TraceHeader], lineages: &[Lineage]) -> Sets {
    let mut nodes = BTreeMap::new();
    for (TraceHeader { metadata, .. }, Lineage(origins)) in traces.iter().zip(lineages) {
        let parents = std::iter::once(None).chain(origins.iter().copied().map(Some));
        for (origin, parent) in origins.iter().zip(parents) {
            let new = Node { parent, program: &metadata.program, has_own_rank: false };
            nodes.entry(*origin).or_insert(new).has_own_rank |=
                metadata.rank.is_some() && origins.last() == Some(origin);
        }
    }

    let mut sets = Sets::default();
    let ranks = nodes
        .iter()
        .filter_map(|(&origin, node)| Some(Rank { origin, membership: origin.membership?, node }));
    for job in group_by(ranks, |rank| rank.membership.job).flat_map(jobs_of) {
        job.iter().for_each(|rank| sets.join(job[0].origin, rank.origin));
    }

    let mut children = BTreeMap::<Origin, BTreeSet<Origin>>::new();
    for (&origin, node) in &nodes {
        if let Some(parent) = node.parent {
            children.entry(parent).or_default().insert(sets.first(origin));
        }
    }
    for (parent, jobs) in children {
        if parent.is_launcher || nodes[&parent].has_own_rank || jobs.len() == 1 {
            jobs.into_iter().for_each(|job| sets.join(parent, job));
        }
    }
    sets
}

/// Splits ranks that name the same job, and that are in the order of their starts, into jobs that
/// have each rank at most once.
fn jobs_of(ranks: Vec<Rank>) -> Vec<Vec<Rank>> {
    // An origin that has started all of a job's ranks has no peer on another host.
    let (mut jobs, mut others) = (Vec::new(), Vec::new());
    for siblings in group_by(ranks, |rank| rank.node.parent) {
        let present: BTreeSet<u32> = siblings.iter().map(|rank| rank.membership.rank).collect();
        if siblings[0].node.parent.is_some()
            && present.len() == siblings[0].membership.size as usize
        {
            jobs.extend(split_repeats(siblings));
        } else {
            others.extend(siblings);
        }
    }
    others.sort_by_key(|rank| rank.origin);
    jobs.extend(split_repeats(others));
    jobs
}

fn split_repeats(ranks: Vec<Rank>) -> Vec<Vec<Rank>> {
    let by_rank: Vec<Vec<Rank>> =
        group_by(ranks.iter().copied(), |rank| rank.membership.rank).collect();
    let count = by_rank.first().map_or(0, Vec::len);
    // If all ranks were started equally often, the hosts' clocks need not agree.
    if by_rank.iter().all(|starts| starts.len() == count) {
        return (0..count).map(|nth| by_rank.iter().map(|starts| starts[nth]).collect()).collect();
    }
    // A wrapper script may run a further program on only some of the ranks.
    let has_two_programs =
        |starts: &Vec<Rank>| starts.iter().any(|it| it.node.program != starts[0].node.program);
    if by_rank.iter().any(has_two_programs) {
        return group_by(ranks, |rank| rank.node.program).flat_map(split_repeats).collect();
    }
    split_at_pauses(&ranks)
}

/// Ends a job at the longest pause between two starts of one rank.
fn split_at_pauses<'a>(ranks: &[Rank<'a>]) -> Vec<Vec<Rank<'a>>> {
    let (mut jobs, mut first, mut last_seen) = (Vec::new(), 0, BTreeMap::new());
    for (index, rank) in ranks.iter().enumerate() {
        let earlier = last_seen.insert(rank.membership.rank, index).filter(|&it| it >= first);
        let pause_before = |&at: &usize| ranks[at].origin.time - ranks[at - 1].origin.time;
        if let Some(next) = earlier.and_then(|it| (it + 1..=index).max_by_key(pause_before)) {
            jobs.push(ranks[first..next].to_vec());
            first = next;
        }
    }
    jobs.push(ranks[first..].to_vec());
    jobs
}

/// Joins each run that counted a chosen pass to the last such run of its programs, unless that has
/// the pass already.
fn join_passes(runs: Vec<Run>) -> Vec<Run> {
    let passes_of = |run: &Run| -> BTreeSet<u32> {
        run.traces.iter().filter_map(|trace| trace.metadata.run.pass).collect()
    };
    let (mut joined, mut last_counted) = (Vec::<Run>::new(), BTreeMap::new());
    for run in runs {
        let passes = passes_of(&run);
        if !passes.is_empty() {
            let programs = Vec::from_iter(run.programs().into_iter().map(String::from));
            let last = last_counted.entry(programs).or_insert(joined.len());
            if let Some(earlier) = joined.get_mut(*last)
                && passes_of(earlier).is_disjoint(&passes)
            {
                earlier.traces.extend(run.traces);
                continue;
            }
            *last = joined.len();
        }
        joined.push(run);
    }
    joined
}

/// Returns what follows `rocprof-` in a directory's name, if the library or the launcher chose it.
fn chosen_name(directory: &Path) -> Option<&str> {
    let name = directory.file_name()?.to_str()?.strip_prefix("rocprof-")?;
    let is_of_job = ["slurm-", "mpi-", "torch-", "ranks"].iter().any(|it| name.starts_with(it));
    (is_of_job || is_seconds_and_pid(name)).then_some(name)
}

fn is_seconds_and_pid(name: &str) -> bool {
    name.contains('-') && name.split('-').all(|part| part.parse::<u64>().is_ok())
}

/// Returns the innermost directory of a path that the library or the launcher has named.
pub(super) fn named_directory(path: &Path) -> Option<&Path> {
    path.ancestors().find(|above| chosen_name(above).is_some())
}

/// Returns the directories that single ranks made for themselves, since their job had no name. Such
/// a directory is only a part of a run.
fn directories_of_one_rank(traces: &[TraceHeader]) -> BTreeSet<PathBuf> {
    let is_own = |directory: &&Path| chosen_name(directory).is_some_and(is_seconds_and_pid);
    let ranks = traces.iter().filter_map(|trace| {
        Some((named_directory(&trace.path).filter(is_own)?, trace.metadata.rank))
    });
    let has_one_rank = |same: &Vec<(&Path, Option<u32>)>| {
        same.iter().all(|(_, rank)| rank.is_some() && *rank == same[0].1)
    };
    group_by(ranks, |rank| rank.0).filter(has_one_rank).map(|same| same[0].0.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_lost_a_rank_does_not_take_that_rank_of_the_next() {
        let node = Node { parent: None, program: "app", has_own_rank: true };
        let starts = [(10, 0), (11, 1), (500, 2), (501, 0), (503, 1), (900, 1), (901, 2)];
        let ranks = starts.map(|(time, rank)| {
            let Lineage(origins) = format!("{time}-1-0-7-{rank}-3").parse().unwrap();
            Rank { origin: origins[0], membership: origins[0].membership.unwrap(), node: &node }
        });
        let times = |job: Vec<Rank>| Vec::from_iter(job.iter().map(|rank| rank.origin.time));
        let jobs: Vec<_> = jobs_of(ranks.into()).into_iter().map(times).collect();
        assert_eq!(jobs, [vec![10, 11], vec![500, 501, 503], vec![900, 901]]);
    }
}
