//! Compares the sweep with marking each nanosecond.

use super::*;
use std::hash::{DefaultHasher, Hasher};

const NANOS: usize = 200_000;

/// In about the order of their ends. A few outlast hundreds of the others.
fn stored_work() -> Vec<Work> {
    let mut random = DefaultHasher::new();
    let mut below = |limit: u64| {
        random.write_u8(0);
        random.finish() % limit
    };
    let mut next = || {
        let launched = below(NANOS as u64 - 6000);
        let (start, longest) = (launched + below(20), if below(300) == 0 { 5000 } else { 30 });
        let (end, agent, is_copy) = (start + 1 + below(longest), below(2) as u8, below(3) == 0);
        let work = Work {
            launched,
            start,
            end,
            tid: 1,
            row: RowId::default(),
            agent,
            is_copy,
            is_rccl: false,
        };
        (end + below(300), work)
    };
    let mut all: Vec<_> = (0..8000).map(|_| next()).collect();
    all.sort_by_key(|stored| stored.0);
    all.into_iter().map(|stored| stored.1).collect()
}

fn marked<'a>(work: impl Iterator<Item = &'a Work>) -> Vec<bool> {
    let mut is_busy = vec![false; NANOS];
    for work in work {
        is_busy[work.start as usize..work.end as usize].fill(true);
    }
    is_busy
}

#[test]
fn busy_time_and_gaps_are_exact_however_late_work_is_stored() {
    let all = stored_work();
    for (window, expected_passes) in [(4, 2), (64, 2), (10_000, 1)] {
        let usage = Usage::new(20, Rc::default());
        let mut sweep = Sweep { order: InOrder::new(window), ..Sweep::new(usage) };
        let passes = (1..).find(|_| {
            for &work in all.iter() {
                sweep.add(work);
            }
            !sweep.end_pass()
        });
        assert_eq!((passes, sweep.misplaced()), (Some(expected_passes), 0));

        let mut gaps = Vec::new();
        for agent in 0..2 {
            let own = || all.iter().filter(move |work| work.agent == agent);
            let [copies, kernels] =
                [true, false].map(|is| marked(own().filter(|w| w.is_copy == is)));
            let (busy, device) = (marked(own()), sweep.usage.devices[usize::from(agent)].unwrap());
            assert_eq!(
                [device.busy, device.kernels, device.copies].map(|cover| cover.nanos as usize),
                [&busy, &kernels, &copies].map(|marks| marks.iter().filter(|&&is| is).count())
            );
            let runs = busy[device.start as usize..device.busy.until as usize].split(|&is| is);
            gaps.extend(runs.map(|idle| idle.len() as u64));
        }
        let mut found: Vec<_> = sweep.usage.gaps().map(|gap| gap.length).collect();
        found.sort_unstable();
        gaps.sort_unstable();
        assert_eq!(found, gaps[gaps.len() - 20..]);
    }
}
