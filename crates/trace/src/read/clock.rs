//! Puts the processes of a run on one clock.
//!
//! Records are in `CLOCK_BOOTTIME`, which is exact within a host and means nothing between hosts.
//! So each boot of a host is moved as a whole, by when `CLOCK_REALTIME` says that it began.

use super::Process;
use rocprof_record::Nanos;
use rustc_hash::FxHashMap;

/// Processes that disagree on their host's boot by less than this saw its real time corrected.
const SAME_BOOT_NANOS: u64 = 1_000_000_000;

/// Returns when the first process began.
pub(super) fn share(processes: &mut [Process]) -> Nanos {
    let claims = processes.iter().map(|process| (&*process.metadata.host, process.catalog.booted));
    let leads = leads(claims);
    for (process, lead) in processes.iter_mut().zip(leads) {
        process.catalog.clock_lead = lead;
        process.catalog.timeline.advance(lead);
    }
    let starts = processes.iter().filter_map(|process| process.catalog.timeline.first());
    starts.map(|anchor| anchor.nanos).min().unwrap_or_default()
}

/// From each process's host and boot time, how much later that boot was than the earliest.
fn leads<'a>(claims: impl Iterator<Item = (&'a str, Option<i64>)>) -> Vec<u64> {
    let mut known: FxHashMap<&str, Vec<i64>> = FxHashMap::default();
    let agreed = |(host, claim): (&'a str, Option<i64>)| {
        let (claim, boots) = (claim?, known.entry(host).or_default());
        let same = boots.iter().copied().find(|boot| boot.abs_diff(claim) < SAME_BOOT_NANOS);
        boots.extend(same.is_none().then_some(claim));
        same.or(Some(claim))
    };
    let boots: Vec<Option<i64>> = claims.map(agreed).collect();
    let earliest = boots.iter().flatten().copied().min().unwrap_or(0);
    boots.iter().map(|boot| boot.map_or(0, |boot| boot.abs_diff(earliest))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_boot_of_a_host_moves_as_a_whole() {
        let hour = 3_600_000_000_000;
        let claims = [("a", 900), ("b", 100), ("a", 950), ("b", 80), ("a", hour + 100)];
        let claims = claims.into_iter().map(|(host, boot)| (host, Some(boot)));
        assert_eq!(leads(claims.chain([("c", None)])), [800, 0, 800, 0, hour as u64, 0]);
    }
}
