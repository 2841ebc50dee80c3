//! Follows the waits from rank to rank, to those that wait for nobody or to a cycle.
//!
//! A node is a process, or the oldest collective of a communicator that some rank waits in. With a
//! node for the collective, the graph grows with the number of ranks and not with its square.

use super::Ranks;
use super::mismatch::Mismatch;
use super::state::{Call, CommunicatorKey, Wait};
use rocprof_record::CommunicationOp::{Probe, Receive, Send, SendReceive};
use std::collections::BTreeMap;

/// The most ranks that are named as absent from a new communicator.
const MAX_ABSENT: usize = 1 << 16;

/// A rank of a communicator, with the index of its state.
#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub(super) state: usize,
    pub(super) rank: u32,
}

/// Describes the oldest collective of a communicator that some rank waits in.
#[derive(Clone)]
pub(super) struct Collective<'a> {
    /// The ranks that wait in it, with the indices of their states.
    pub(super) waiters: Vec<(usize, Wait<'a>)>,
    pub(super) absent: Vec<Peer>,
    /// The number of ranks of which the traces do not show whether they have entered it.
    pub(super) unknown: u64,
}

/// One step of a cycle: a process, what it waits in, and the rank that it waits for.
pub(super) struct Step<'a> {
    pub(super) state: usize,
    pub(super) wait: Wait<'a>,
    pub(super) peer: Peer,
}

pub(super) enum Cause<'a> {
    Mismatch(Mismatch<'a>),
    Cycle(Vec<Step<'a>>),
    /// Some ranks have not entered a collective, or none is known to be missing and it still does
    /// not end.
    Collective(Collective<'a>),
    /// These ranks wait to join a communicator, and no trace shows that its other ranks have begun to.
    Joining {
        waiters: Vec<(usize, Wait<'a>)>,
        absent: Vec<u32>,
    },
    /// A rank that waits for nobody has not made the call that these ranks' messages need.
    Message {
        peer: Peer,
        waiters: Vec<(usize, Wait<'a>)>,
    },
    /// Ranks wait, and it is not known for whom. These states, if there are any, do not wait.
    NotWaiting(Vec<usize>),
    /// Both sides of this rank's message have made their calls.
    InTransit(usize, Wait<'a>),
}

#[derive(Clone, Copy)]
struct Edge<'a> {
    to: usize,
    /// The wait, if the edge leads from a process.
    wait: Option<Wait<'a>>,
    /// The rank in the communicator, if it leads to a process.
    rank: u32,
}

pub(super) struct WaitGraph<'a, 'b> {
    ranks: &'b Ranks<'a>,
    /// The edges from each node. The processes come first, and then the collectives.
    edges: Vec<Vec<Edge<'a>>>,
    collectives: Vec<Collective<'a>>,
    in_transit: Option<(usize, Wait<'a>)>,
}

/// Returns whether `other`, a call of the peer's, shows that the peer has done its part for `call`.
fn is_answered_by(call: &Call, other: &Call) -> bool {
    let (own, theirs) = (&call.args, &other.args);
    let is_opposite = matches!(
        (own.operation, theirs.operation),
        (Send, Receive | SendReceive) | (Receive | SendReceive | Probe, Send)
    );
    let is_for_us = theirs.peer == own.rank as i32 || theirs.peer < 0;
    let fits = if call.is_rccl {
        theirs.sequence >= own.sequence
    } else {
        own.tag == theirs.tag || own.tag.min(theirs.tag) < 0
    };
    other.communicator == call.communicator
        && theirs.rank as i32 == own.peer
        && is_opposite
        && is_for_us
        && fits
}

impl<'a, 'b> WaitGraph<'a, 'b> {
    pub(super) fn new(ranks: &'b Ranks<'a>) -> Self {
        let edges = vec![Vec::new(); ranks.states.len()];
        let mut graph = Self { ranks, edges, collectives: Vec::new(), in_transit: None };
        let mut in_collectives = BTreeMap::<CommunicatorKey, Vec<(usize, Wait)>>::new();
        for (index, state) in ranks.states.iter().enumerate() {
            for &wait in state.long_waits() {
                if wait.call.is_collective() {
                    in_collectives.entry(wait.call.communicator).or_default().push((index, wait));
                } else {
                    graph.add_message(index, wait);
                }
            }
        }
        in_collectives.into_values().for_each(|waiters| graph.add_collective(waiters));
        graph
    }

    fn add_message(&mut self, index: usize, wait: Wait<'a>) {
        let (call, members) = (&wait.call, self.ranks.members.get(&wait.call.communicator));
        let Ok(rank) = u32::try_from(call.args.peer) else { return };
        let Some(&to) = members.and_then(|members| members.get(&rank)) else { return };
        let peer = &self.ranks.states[to];
        if peer.waits.iter().any(|other| is_answered_by(call, &other.call)) {
            self.in_transit.get_or_insert((index, wait));
        } else if peer.shows(call)
            && matches!(call.args.operation, Send | Receive | SendReceive | Probe)
        {
            self.edges[index].push(Edge { to, wait: Some(wait), rank });
        }
    }

    /// Adds the waits in the collectives of one communicator.
    fn add_collective(&mut self, mut waiters: Vec<(usize, Wait<'a>)>) {
        let node = self.edges.len();
        for &(index, wait) in &waiters {
            self.edges[index].push(Edge { to: node, wait: Some(wait), rank: 0 });
        }
        let calls = waiters.iter().map(|(_, wait)| wait.call);
        let Some(oldest) = calls.min_by_key(|call| call.args.sequence) else { return };
        waiters.retain(|(_, wait)| wait.call.args.sequence == oldest.args.sequence);
        let (mut absent, mut unknown) = (Vec::new(), u64::from(oldest.args.size));
        for (&rank, &state) in self.ranks.members.get(&oldest.communicator).into_iter().flatten() {
            let member = &self.ranks.states[state];
            let has_entered = member.has_entered(&oldest, rank);
            if has_entered || member.shows(&oldest) {
                unknown = unknown.saturating_sub(1);
                absent.extend((!has_entered).then_some(Peer { state, rank }));
            }
        }
        absent.sort_by_key(|peer| peer.rank);
        self.edges.push(
            absent.iter().map(|it| Edge { to: it.state, wait: None, rank: it.rank }).collect(),
        );
        self.collectives.push(Collective { waiters, absent, unknown });
    }

    /// Returns whether a process holds others up without waiting for any rank that is known. One
    /// with several ranks may wait in one of them, and leave out the call of another.
    fn is_root(&self, state: usize, waiters: &[(usize, Wait)]) -> bool {
        let is_own = |(index, _): &(usize, Wait)| *index == state;
        self.edges[state].is_empty()
            || self.ranks.states[state].ranks().len() > 1 && waiters.iter().any(is_own)
    }

    /// Returns, for each node, whether its waits lead to a node that waits for nothing.
    fn leads_out(&self) -> Vec<bool> {
        let mut sources = vec![Vec::new(); self.edges.len()];
        for (from, edges) in self.edges.iter().enumerate() {
            edges.iter().for_each(|edge| sources[edge.to].push(from));
        }
        let mut leads_out: Vec<bool> = self.edges.iter().map(Vec::is_empty).collect();
        let mut pending = Vec::from_iter((0..leads_out.len()).filter(|&node| leads_out[node]));
        while let Some(node) = pending.pop() {
            let is_new = |&&source: &&usize| !std::mem::replace(&mut leads_out[source], true);
            pending.extend(sources[node].iter().filter(is_new));
        }
        leads_out
    }

    /// Returns the cycles among the processes whose waits lead nowhere else.
    fn cycles(&self) -> Vec<Vec<Step<'a>>> {
        let (leads_out, states) = (self.leads_out(), &self.ranks.states);
        let (mut visited_from, mut cycles) = (vec![None; states.len()], Vec::new());
        for start in (0..states.len()).filter(|&state| !leads_out[state]) {
            let (mut path, mut state) = (Vec::<Step>::new(), start);
            while visited_from[state].is_none() {
                visited_from[state] = Some(start);
                let first = self.edges[state][0];
                let last = if first.to < states.len() { first } else { self.edges[first.to][0] };
                let peer = Peer { state: last.to, rank: last.rank };
                path.extend(first.wait.map(|wait| Step { state, wait, peer }));
                state = peer.state;
            }
            if let Some(first) = path.iter().position(|step| step.state == state)
                && (path.len() - first > 1 || states[state].ranks().len() == 1)
            {
                cycles.push(path.split_off(first));
            }
        }
        cycles
    }

    /// Returns the ranks that wait for nobody, each with the messages that wait for it.
    fn unanswered_messages(&self) -> Vec<Cause<'a>> {
        let mut by_peer = BTreeMap::<_, Vec<(usize, Wait)>>::new();
        for (index, edges) in self.edges.iter().enumerate() {
            for edge in edges.iter().filter(|edge| edge.to < self.ranks.states.len()) {
                let Some(wait) = edge.wait.filter(|&wait| self.is_root(edge.to, &[(index, wait)]))
                else {
                    continue;
                };
                let key =
                    (edge.to, edge.rank, wait.call.communicator, wait.call.args.operation == Send);
                by_peer.entry(key).or_default().push((index, wait));
            }
        }
        let cause =
            |((state, rank, _, _), waiters)| Cause::Message { peer: Peer { state, rank }, waiters };
        by_peer.into_iter().map(cause).collect()
    }

    /// Returns the new communicators that lack some of their ranks.
    fn incomplete_communicators(&self) -> Vec<Cause<'a>> {
        let mut joining = BTreeMap::<CommunicatorKey, Vec<_>>::new();
        for (index, state) in self.ranks.states.iter().enumerate() {
            for &wait in state.long_waits().filter(|wait| wait.call.is_joining()) {
                joining.entry(wait.call.communicator).or_default().push((index, wait));
            }
        }
        let cause = |(key, waiters): (_, Vec<(usize, Wait<'a>)>)| {
            let (members, size) = (self.ranks.members.get(&key)?, waiters[0].1.call.args.size);
            let absent = (0..size).filter(|rank| !members.contains_key(rank)).take(MAX_ABSENT);
            let absent = Vec::from_iter(absent);
            (!absent.is_empty()).then_some(Cause::Joining { waiters, absent })
        };
        joining.into_iter().filter_map(cause).collect()
    }

    /// Returns the causes, with those that explain the others first. `is_explained` says whether
    /// a mismatch has been found.
    pub(super) fn causes(self, is_explained: bool) -> Vec<Cause<'a>> {
        let states = &self.ranks.states;
        let has_root =
            |it: &Collective| it.absent.iter().any(|peer| self.is_root(peer.state, &it.waiters));
        let (mut direct, others): (Vec<_>, Vec<_>) =
            self.collectives.iter().cloned().partition(has_root);
        direct.sort_by_cached_key(|it| {
            it.absent.iter().any(|peer| !self.is_root(peer.state, &it.waiters))
        });
        let (indirect, entered): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|it| !it.absent.is_empty());
        let mut causes = Vec::from_iter(direct.into_iter().map(Cause::Collective));
        causes.extend(self.incomplete_communicators());
        causes.extend(self.unanswered_messages());

        let is_free = |&index: &usize| {
            states[index].long_waits().next().is_none()
                && states[index].process.missing_tail.is_none()
        };
        let free = Vec::from_iter((0..states.len()).filter(is_free));
        // A wait for several transfers names only one, so a cycle through it is in doubt for as
        // long as some rank could still end it.
        let is_certain = |cycle: &Vec<Step>| {
            free.is_empty() || cycle.iter().all(|step| !step.wait.is_one_of_several)
        };
        causes.extend(self.cycles().into_iter().filter(is_certain).map(Cause::Cycle));
        if causes.is_empty() && !is_explained {
            let mut waits = states.iter().flat_map(|state| state.long_waits());
            if !free.is_empty() && waits.any(|wait| !wait.call.is_collective()) {
                causes.push(Cause::NotWaiting(free));
            } else {
                causes.extend(entered.into_iter().map(Cause::Collective));
                causes.extend(self.in_transit.map(|(state, wait)| Cause::InTransit(state, wait)));
            }
            if causes.is_empty() && states.iter().all(|state| state.long_waits().next().is_some()) {
                causes.push(Cause::NotWaiting(Vec::new()));
            }
        }
        causes.extend(indirect.into_iter().map(Cause::Collective));
        causes
    }
}
