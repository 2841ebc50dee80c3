//! Counts a run's cores, and finds those on which ranks had more threads than fit.

use super::{Demand, time_lost};
use crate::answers::{ProcessInfo, SharedCores, sum};
use rocprof_settings::Numbers;
use rocprof_trace::Process;
use std::collections::{BTreeMap, BTreeSet};

/// Describes a rank on one host by its process that has the most records. Its other processes are
/// helpers, which are mostly idle.
struct Rank<'a> {
    process: &'a ProcessInfo,
    cores: Numbers,
}

impl Rank<'_> {
    fn demand(&self) -> Demand {
        let ProcessInfo { start_ns, end_ns, threads, .. } = *self.process;
        Demand { start_ns, end_ns, amount: threads.max(1) }
    }
}

#[derive(Default)]
struct Host<'a> {
    /// The sets of cores that its processes have, by their text.
    sets: BTreeMap<&'a str, Numbers>,
    ranks: BTreeMap<u32, Rank<'a>>,
}

/// Returns the number of cores on all hosts, if the traces have it, and the cores that are shared.
pub(super) fn describe(
    processes: &[&Process],
    infos: &[ProcessInfo],
) -> (Option<u64>, Vec<SharedCores>) {
    // Where launchers nest, as with torchrun under srun, only the inner one's ranks do the work.
    let size = processes.iter().filter_map(|process| process.metadata.run.ranks).max();
    let mut hosts = BTreeMap::<&str, Host>::new();
    for (process, info) in processes.iter().zip(infos) {
        let Some(text) = info.cores.as_deref() else { continue };
        let Ok(cores) = text.parse::<Numbers>() else { continue };
        let host = hosts.entry(&info.host).or_default();
        host.sets.insert(text, cores.clone());
        if let Some(rank) = info.rank.filter(|_| process.metadata.run.ranks == size)
            && host.ranks.get(&rank).is_none_or(|known| known.process.records < info.records)
        {
            host.ranks.insert(rank, Rank { process: info, cores });
        }
    }
    let counts = hosts.values().filter_map(|host| Numbers::union(host.sets.values()));
    let count = Some(sum(counts.map(|cores| cores.count()))).filter(|&count| count > 0);
    (count, hosts.iter().flat_map(|(name, host)| host.shared(name)).collect())
}

impl Host<'_> {
    /// Returns the sets of cores that may be too small for the ranks within them, smallest first:
    /// each process's own, and the same with all the sets that overlap it.
    fn candidates(&self) -> Vec<Numbers> {
        let with_overlapping =
            |own: &Numbers| Numbers::union(self.sets.values().filter(|other| own.overlaps(other)));
        let widened = self.sets.values().filter_map(with_overlapping);
        let mut sets: Vec<Numbers> = self.sets.values().cloned().chain(widened).collect();
        sets.sort_by_key(Numbers::count);
        sets
    }

    fn shared(&self, name: &str) -> Vec<SharedCores> {
        let (mut found, mut reported) = (Vec::new(), BTreeSet::new());
        for cores in self.candidates() {
            let is_within = |(number, rank): &(&u32, &Rank)| {
                !reported.contains(*number) && rank.cores.without(&cores).is_none()
            };
            let (ranks, demands): (Vec<u32>, Vec<Demand>) = self
                .ranks
                .iter()
                .filter(is_within)
                .map(|(number, it)| (*number, it.demand()))
                .unzip();
            let (core_count, threads) = (cores.count(), sum(demands.iter().map(|it| it.amount)));
            // A rank that has too many threads by itself does not share its cores.
            let are_at_once =
                time_lost(demands.iter().map(|&it| Demand { amount: 1, ..it }), 1) > 0;
            let shared_ns = time_lost(demands, core_count);
            if are_at_once && shared_ns > 0 {
                reported.extend(ranks.iter().copied());
                let (host, cores) = (name.to_owned(), cores.to_string());
                found.push(SharedCores { host, cores, core_count, ranks, threads, shared_ns });
            }
        }
        found
    }
}
