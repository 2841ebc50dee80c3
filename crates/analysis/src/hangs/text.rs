//! Puts the causes of a hang, and the groups of ranks, into words.

use super::graph::{Cause, Collective, Peer, Step};
use super::mismatch::{Difference, Mismatch};
use super::state::{Call, ProcessState, Wait};
use super::{Diagnosis, Ranks};
use crate::Layout;
use rocprof_record::{CommunicationOp, Loss};
use rocprof_settings::Numbers;
use rocprof_trace::text::{counted, grouped, printable, time};
use rocprof_trace::{Ending, Fate, Texts};
use std::collections::{BTreeMap, BTreeSet};

const LIST_CHARS: usize = 200;

/// Formats some ranks as `rank 3` or `ranks 0-2,5`, and returns the verb that agrees with that.
fn listed(ranks: impl IntoIterator<Item = u32>) -> (String, &'static str) {
    let Some(numbers) = Numbers::of(ranks) else { return ("no rank".to_owned(), "has") };
    let (noun, verb) = if numbers.count() == 1 { ("rank", "has") } else { ("ranks", "have") };
    (format!("{noun} {}", printable(&numbers.to_string(), LIST_CHARS)), verb)
}

struct Writer<'a, 'b> {
    ranks: &'b Ranks<'a>,
    texts: &'b Texts,
    layout: Layout,
    text: String,
    notable: BTreeSet<usize>,
}

pub(super) fn describe(
    ranks: &Ranks,
    causes: &[Cause],
    texts: &Texts,
    layout: Layout,
) -> Diagnosis {
    let mut writer = Writer { ranks, texts, layout, text: String::new(), notable: BTreeSet::new() };
    causes.iter().take(layout.top).for_each(|cause| writer.cause(cause));
    if let rest @ 1.. = causes.len().saturating_sub(layout.top) {
        writer.line(format!("and {}", counted(rest as u64, "more cause")));
    }
    let causes = std::mem::take(&mut writer.text);
    writer.line("where the ranks are:".to_owned());
    writer.places((0..ranks.states.len()).map(|state| (state, ranks.states[state].ranks())));
    Diagnosis { causes, places: writer.text, notable: writer.notable }
}

impl<'a> Writer<'a, '_> {
    fn line(&mut self, line: String) {
        self.text += &line;
        self.text.push('\n');
    }

    /// Adds a line for each of the first rows, and one with the number of the others.
    fn list(&mut self, rows: impl ExactSizeIterator<Item = String>, noun: &str) {
        let rest = rows.len().saturating_sub(self.layout.top);
        rows.take(self.layout.top).for_each(|row| self.line(format!("  {row}")));
        if rest > 0 {
            self.line(format!("  and {}", counted(rest as u64, &format!("more {noun}"))));
        }
    }

    fn state(&self, index: usize) -> &ProcessState<'a> {
        &self.ranks.states[index]
    }

    fn communicator(&self, state: usize, call: &Call) -> String {
        let (id, catalog) = (call.args.communicator, &self.state(state).process.catalog);
        let definition = catalog.communicators.get(&(id, call.args.rank.into()));
        let library = if call.is_rccl { "RCCL" } else { "MPI" };
        match definition.and_then(|it| self.texts.get(it.name)).filter(|name| !name.is_empty()) {
            Some(name) => printable(name, self.layout.name_chars),
            None if id == 0 => "a communicator that is not known".to_owned(),
            None => format!("{library} communicator {id:016x}"),
        }
    }

    /// Returns the number by which results name some rank of a call's communicator.
    fn rank_in(&self, call: &Call, rank: u32) -> Option<u32> {
        let state = self.ranks.members.get(&call.communicator)?.get(&rank)?;
        Some(self.state(*state).rank_for(rank))
    }

    fn peer_of(&self, call: &Call) -> String {
        match u32::try_from(call.args.peer).map(|peer| (peer, self.rank_in(call, peer))) {
            Ok((_, Some(rank))) => format!("rank {rank}"),
            Ok((peer, None)) => format!("the communicator's rank {peer}"),
            Err(_) => "any rank".to_owned(),
        }
    }

    /// Describes a collective or a message. That of a collective is the same on all its ranks.
    fn subject(&self, state: usize, call: &Call, with_peer: bool) -> String {
        let (args, communicator) = (&call.args, self.communicator(state, call));
        if call.is_collective() {
            return format!("collective {} of {communicator}", grouped(args.sequence));
        }
        let (noun, preposition) = match args.operation {
            CommunicationOp::None => return "a request that is not known".to_owned(),
            CommunicationOp::Send => ("a send", "to"),
            CommunicationOp::Receive | CommunicationOp::SendReceive | CommunicationOp::Probe => {
                ("a message", "from")
            }
            other if other.is_collective() => return format!("the other ranks of {communicator}"),
            other => return format!("{} in {communicator}", other.name()),
        };
        let tag = if args.tag < 0 || call.is_rccl {
            String::new()
        } else {
            format!(" with tag {}", args.tag)
        };
        let peer = if with_peer {
            format!(" {preposition} {}{tag}", self.peer_of(call))
        } else {
            String::new()
        };
        format!("{noun}{peer} in {communicator}")
    }

    fn call(&self, state: usize, call: &Call, with_peer: bool) -> String {
        let name = printable(call.name, self.layout.name_chars);
        format!("{name} ({})", self.subject(state, call, with_peer))
    }

    /// Says where a process is. Ranks that wait for different peers differ only if `with_peer`.
    fn place(&self, index: usize, with_peer: bool) -> String {
        let ProcessState { process, waits, blocking_kernel, place, .. } = self.state(index);
        let mut text = match (process.fate, process.missing_tail) {
            (Fate::Exited | Fate::ExitedUnclosed, _) => return "exited".to_owned(),
            (Fate::Remote, Some(_)) => {
                "on another host, where `status` can see its open calls".to_owned()
            }
            (_, Some(cause)) => format!("at a place that is not known, since {cause}"),
            (_, None) => place.clone(),
        };
        if let Some(Wait { call, .. }) = waits.iter().max_by_key(|wait| wait.waited_ns) {
            text += &match call.is_rccl {
                true => format!("; waiting in {}", self.call(index, call, with_peer)),
                false => format!("; waiting for {}", self.subject(index, call, with_peer)),
            };
        } else if let Some(dispatch_id) = blocking_kernel {
            let dispatch =
                if with_peer { format!(", dispatch {dispatch_id}") } else { String::new() };
            text += &format!("; RCCL's kernel is behind another kernel{dispatch}");
        }
        match (process.fate, process.catalog.ending) {
            (Fate::Died, Some(Ending::Signal(signal))) => format!("died of signal {signal} {text}"),
            (Fate::Died, _) => format!("died {text}"),
            (Fate::Ended, _) => format!("ended {text}"),
            _ => text,
        }
    }

    /// Lists processes with their ranks, grouped by where they are. The smallest group is first.
    fn places(&mut self, members: impl Iterator<Item = (usize, Vec<u32>)>) {
        let mut groups = BTreeMap::<String, (Vec<usize>, Vec<u32>)>::new();
        for (state, ranks) in members {
            let group = groups.entry(self.place(state, false)).or_default();
            group.0.push(state);
            group.1.extend(ranks);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, (states, ranks))| (ranks.len(), states[0]));
        let mut rows = Vec::new();
        for (place, (states, ranks)) in groups {
            let detailed = self.place(states[0], true);
            let is_alike = states.iter().all(|&state| self.place(state, true) == detailed);
            if rows.len() < self.layout.top {
                self.notable.insert(self.state(states[0]).index);
            }
            rows.push(format!("{}: {}", listed(ranks).0, if is_alike { detailed } else { place }));
        }
        self.list(rows.into_iter(), "group");
    }

    /// Says where the ranks are that others wait for, and whether their traces could mislead.
    fn absentees(&mut self, peers: &[Peer]) {
        let ranks = self.ranks;
        let rank_of = |peer: &Peer| ranks.states[peer.state].rank_for(peer.rank);
        self.places(peers.iter().map(|peer| (peer.state, vec![rank_of(peer)])));
        let has_gaps = |peer: &&Peer| {
            let process = ranks.states[peer.state].process;
            let losses = &process.catalog.losses;
            let harmless =
                losses.of(Loss::NotCounted).saturating_add(losses.of(Loss::OnlyInTotals));
            losses.total() > harmless || process.pauses().next().is_some()
        };
        if peers.iter().any(|peer| has_gaps(&peer)) {
            let (ranks, _) = listed(peers.iter().filter(has_gaps).map(rank_of));
            self.line(format!("  pauses or dropped records may hide that call of {ranks}"));
        }
    }

    /// Returns, for some waits, their ranks and for how long they have waited.
    fn waiting(&self, waiters: &[(usize, Wait)]) -> String {
        let rank_of =
            |(state, wait): &(usize, Wait)| self.state(*state).rank_for(wait.call.args.rank);
        let (ranks, verb) = listed(waiters.iter().map(rank_of));
        let longest = waiters.iter().map(|(_, wait)| wait.waited_ns).max().unwrap_or(0);
        format!("{ranks} {verb} waited {}", time(longest))
    }

    /// Returns the words that say that some ranks have left a call out, such as `rank 1 never`.
    fn have_not(&self, peers: &[Peer]) -> String {
        let (ranks, verb) = listed(peers.iter().map(|it| self.state(it.state).rank_for(it.rank)));
        let may_run = |it: &Peer| {
            matches!(self.state(it.state).process.fate, Fate::Running | Fate::RanOn | Fate::Remote)
        };
        if peers.iter().any(may_run) {
            format!("{ranks} {verb} not")
        } else {
            format!("{ranks} never")
        }
    }

    fn cause(&mut self, cause: &Cause) {
        match cause {
            Cause::Mismatch(mismatch) => self.mismatch(mismatch),
            Cause::Cycle(steps) => self.cycle(steps),
            Cause::Collective(collective) => self.collective(collective),
            Cause::Joining { waiters, absent } => {
                let (state, Wait { call, .. }) = &waiters[0];
                let ((who, verb), waiting) =
                    (listed(absent.iter().copied()), self.waiting(waiters));
                let (communicator, name) =
                    (self.communicator(*state, call), printable(call.name, self.layout.name_chars));
                self.line(format!("cause: by the traces here, {who} of {communicator} {verb} not joined it, and {waiting} in {name}"));
            }
            Cause::Message { peer, waiters } => {
                let (state, Wait { call, .. }) = &waiters[0];
                let verb =
                    if call.args.operation == CommunicationOp::Send { "received" } else { "sent" };
                let (who, waiting) = (self.have_not(&[*peer]), self.waiting(waiters));
                let communicator = self.communicator(*state, call);
                self.line(format!(
                    "cause: {who} {verb} the message in {communicator} for which {waiting}"
                ));
                self.absentees(&[*peer]);
            }
            Cause::NotWaiting(states) if states.is_empty() => {
                self.line(
                    "cause: every rank waits, and its call does not say for which other".into(),
                );
            }
            Cause::NotWaiting(states) => {
                let ranks = self.ranks;
                let (who, _) = listed(states.iter().flat_map(|&state| ranks.states[state].ranks()));
                self.line(format!("cause: every rank waits for others, except {who}"));
                self.places(states.iter().map(|&state| (state, ranks.states[state].ranks())));
            }
            Cause::InTransit(state, wait) => {
                let (waiting, call) =
                    (self.waiting(&[(*state, *wait)]), self.call(*state, &wait.call, true));
                self.line(format!(
                    "cause: {waiting} in {call}, although its peer has made its call"
                ));
                self.line(
                    "  check the network and the GPUs, unless the transfer is that large".into(),
                );
            }
        }
    }

    fn collective(&mut self, Collective { waiters, absent, unknown }: &Collective) {
        let (state, Wait { call, .. }) = &waiters[0];
        let (call, waiting) = (self.call(*state, call, true), self.waiting(waiters));
        if !absent.is_empty() {
            self.line(format!(
                "cause: {} entered {call}, in which {waiting}",
                self.have_not(absent)
            ));
            self.absentees(absent);
        } else if *unknown == 0 {
            self.line(format!("cause: every rank has entered {call}, and {waiting} in it"));
            self.line("  check the network and the GPUs, unless the transfer is that large".into());
        } else {
            self.line(format!("cause: {waiting} in {call}"));
        }
        if *unknown > 0 {
            let ranks = counted(*unknown, "rank");
            self.line(format!(
                "  the traces here do not show whether {ranks} of its communicator entered it"
            ));
        }
    }

    fn mismatch(&mut self, Mismatch { difference, groups }: &Mismatch) {
        let ((state, call), ranks) = (&groups[0][0], self.ranks);
        let what = match difference {
            Difference::Operation => "called different operations",
            Difference::Size => "gave different sizes",
            Difference::Root => "gave different roots",
        };
        self.line(format!("cause: ranks {what} for {}", self.subject(*state, call, false)));
        self.notable.insert(self.state(*state).index);
        let describe = |group: &Vec<(usize, Call)>| {
            let numbers =
                group.iter().map(|(state, call)| ranks.states[*state].rank_for(call.args.rank));
            let call = &group[0].1;
            let detail = match difference {
                Difference::Root => format!(" with the root {}", self.peer_of(call)),
                _ if call.args.bytes == 0 && *difference == Difference::Operation => String::new(),
                _ => format!(" of {}", counted(call.args.bytes, "byte")),
            };
            format!(
                "{}: {}{detail}",
                listed(numbers).0,
                printable(call.name, self.layout.name_chars)
            )
        };
        self.list(Vec::from_iter(groups.iter().map(describe)).into_iter(), "group");
    }

    fn cycle(&mut self, steps: &[Step]) {
        let rank_of = |step: &Step| self.state(step.state).rank_for(step.wait.call.args.rank);
        let (ranks, _) = listed(steps.iter().map(rank_of));
        let describe = |step: &Step| {
            let (rank, peer) =
                (rank_of(step), self.state(step.peer.state).rank_for(step.peer.rank));
            let (waited, call) =
                (time(step.wait.waited_ns), self.call(step.state, &step.wait.call, true));
            format!("rank {rank} has waited {waited} for rank {peer}, in {call}")
        };
        let rows = Vec::from_iter(steps.iter().map(describe));
        self.line(format!("cause: a cycle of waits among {ranks}"));
        self.list(rows.into_iter(), "rank");
        self.notable.insert(self.state(steps[0].state).index);
    }
}
