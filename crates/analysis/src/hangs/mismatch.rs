//! Finds ranks that have made different calls for one collective, or for one RCCL message.

use super::Ranks;
use super::state::{Call, CommunicatorKey};
use rocprof_record::CommunicationOp::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Says what the ranks disagree on. It is the first of these that differs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Difference {
    Operation,
    Size,
    Root,
}

pub(super) struct Mismatch<'a> {
    pub(super) difference: Difference,
    /// The calls, with the indices of their states, in groups that agree. The smallest is first.
    pub(super) groups: Vec<Vec<(usize, Call<'a>)>>,
}

/// Returns the size that all ranks must give to a call, if there is one.
fn size_of(call: &Call) -> Option<u64> {
    let must_agree =
        !call.args.sizes_vary && !matches!(call.args.operation, Neighbor | OtherCollective);
    must_agree.then_some(call.args.bytes)
}

fn root_of(call: &Call) -> Option<u64> {
    let has_root = matches!(call.args.operation, Broadcast | Reduce | Gather | Scatter);
    u64::try_from(call.args.peer).ok().filter(|_| has_root)
}

/// Compares the calls that should be alike. A value that some rank lacks is not compared.
fn compare<'a>(calls: &[(usize, Call<'a>)]) -> Option<Mismatch<'a>> {
    let operation_of = |call: &Call| call.is_collective().then_some(call.args.operation as u64);
    let split = |difference, value_of: &dyn Fn(&Call) -> Option<u64>| {
        let mut groups = BTreeMap::<u64, Vec<_>>::new();
        for &(state, call) in calls {
            groups.entry(value_of(&call)?).or_default().push((state, call));
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(Vec::len);
        (groups.len() > 1).then_some(Mismatch { difference, groups })
    };
    split(Difference::Operation, &operation_of)
        .or_else(|| split(Difference::Size, &size_of))
        .or_else(|| split(Difference::Root, &root_of))
}

/// Returns the earliest mismatch of each communicator, among the calls that the states have kept.
pub(super) fn find<'a>(ranks: &Ranks<'a>) -> Vec<Mismatch<'a>> {
    let mut collectives = BTreeMap::<(CommunicatorKey, u64), Vec<_>>::new();
    let mut messages = FxHashMap::<_, Vec<_>>::default();
    for (index, state) in ranks.states.iter().enumerate() {
        for call in &state.collectives {
            collectives
                .entry((call.communicator, call.args.sequence))
                .or_default()
                .push((index, *call));
        }
        // MPI lets a receive be larger than its message, and RCCL does not.
        for call in state.waits.iter().map(|wait| wait.call).filter(|call| call.is_rccl) {
            let (own, peer) = (call.args.rank as i32, call.args.peer);
            let route = match call.args.operation {
                Send => [own, peer],
                Receive => [peer, own],
                _ => continue,
            };
            let key = (call.communicator, route, call.args.sequence);
            messages.entry(key).or_default().push((index, call));
        }
    }
    let mut found: Vec<Mismatch> = Vec::new();
    let messages = BTreeMap::from_iter(messages.into_iter().filter(|(key, _)| key.2 != 0));
    for calls in collectives.values().chain(messages.values()) {
        let communicator = calls[0].1.communicator;
        if found.last().is_none_or(|last| last.groups[0][0].1.communicator != communicator) {
            found.extend(compare(calls));
        }
    }
    found
}
