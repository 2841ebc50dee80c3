//! Gives each event of a process a track on which it nests, as a viewer needs.
//!
//! A thread's calls and ranges nest by themselves. Kernels, copies and free ranges overlap as they
//! please, so each group of them gets as many lanes as it has work at once.

use crate::walk::entry::Entry;
use crate::walk::nesting::Nesting;
use crate::walk::plan::KnownField;
use rocprof_record::{Kind, Nanos, Shape, Tid};
use rocprof_trace::{Catalog, Texts};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// The number of lanes that are searched for a gap. Beyond them, work goes to the lane that is free
/// first.
const SEARCHED_LANES: usize = 8;
/// How many of a lane's latest slices are remembered.
const REMEMBERED_SLICES: usize = 256;
/// The first ID for tracks that are not threads. It is above any real thread ID.
const FIRST_INVENTED_TID: u64 = 10_000_000;

/// The events that share a track, or several lanes if they overlap.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Group {
    Thread(Tid),
    /// A thread's spans that begin inside another and end after it.
    Crossing(Tid),
    Stream {
        agent: u64,
        stream: u64,
    },
    Queue {
        agent: u64,
        queue: u64,
    },
    Copies {
        from: u64,
        to: u64,
    },
    Ranges,
    InitialTasks,
}

pub(crate) struct Track {
    pub(crate) group: Group,
    lane: usize,
    /// A lane's latest slices, in order.
    slices: VecDeque<[Nanos; 2]>,
    /// A thread's spans.
    nesting: Nesting,
}

impl Track {
    fn remember(&mut self, index: usize, slice: [Nanos; 2]) {
        self.slices.insert(index, slice);
        if self.slices.len() == REMEMBERED_SLICES {
            self.slices.pop_front();
        }
    }

    /// Returns whether the span that was placed here last began at the same time as one inside it.
    pub(crate) fn is_tied(&self) -> bool {
        self.nesting.is_tied
    }

    /// Adds a slice if the lane has a gap for it. A stream's kernels and copies are stored
    /// separately, so one may belong in an earlier gap.
    fn fit(&mut self, [start, end]: [Nanos; 2]) -> bool {
        let later = self.slices.iter().rev().take_while(|slice| slice[1] > start).count();
        let index = self.slices.len() - later;
        let is_forgotten = index == 0 && later == REMEMBERED_SLICES - 1;
        let fits = !is_forgotten && self.slices.get(index).is_none_or(|next| end < next[0]);
        if fits {
            self.remember(index, [start, end]);
        }
        fits
    }

    /// Returns the track's name, or `None` for a thread that has none.
    pub(crate) fn name(&self, catalog: &Catalog, texts: &Texts) -> Option<String> {
        let agent = |index| catalog.agent_name(index, texts);
        let name = match self.group {
            Group::Thread(tid) => texts.get(catalog.threads.get(&tid)?.name)?.to_owned(),
            Group::Crossing(tid) => format!("thread {}, not nested", tid.0),
            Group::Stream { agent: index, stream } => {
                format!("{} {}", agent(index), catalog.stream_name(stream, texts))
            }
            Group::Queue { agent: index, queue } => format!("{} queue {queue}", agent(index)),
            Group::Copies { from, to } => format!("copies from {} to {}", agent(from), agent(to)),
            Group::Ranges => "process ranges".to_owned(),
            Group::InitialTasks => "OpenMP initial tasks".to_owned(),
        };
        Some(if self.lane == 0 { name } else { format!("{name} ({})", self.lane + 1) })
    }
}

#[derive(Default)]
struct GroupLanes {
    searched: Vec<usize>,
    /// The further lanes, each with the time from which it is free.
    others: BinaryHeap<Reverse<(Nanos, usize)>>,
}

/// Holds a process's tracks. A track is identified by its index in [`Tracks::all`].
pub(crate) struct Tracks<'a> {
    catalog: &'a Catalog,
    pub(crate) all: Vec<Track>,
    pub(crate) ignores_streams: bool,
    threads: FxHashMap<Tid, usize>,
    last_thread: Option<(Tid, usize)>,
    lanes: FxHashMap<Group, GroupLanes>,
}

impl<'a> Tracks<'a> {
    pub(crate) fn new(catalog: &'a Catalog) -> Self {
        let (all, threads, last_thread, lanes) = Default::default();
        Self { catalog, all, ignores_streams: false, threads, last_thread, lanes }
    }

    /// Returns a track's thread ID, for the formats in which every track is a thread.
    pub(crate) fn tid(&self, track: usize) -> u64 {
        match self.all[track].group {
            Group::Thread(tid) => tid.0.into(),
            _ => FIRST_INVENTED_TID + track as u64,
        }
    }

    #[inline]
    pub(crate) fn thread(&mut self, tid: Tid) -> usize {
        if let Some((_, track)) = self.last_thread.filter(|last| last.0 == tid) {
            return track;
        }
        let new = || add(&mut self.all, Group::Thread(tid), 0);
        let track = *self.threads.entry(tid).or_insert_with(new);
        self.last_thread = Some((tid, track));
        track
    }

    #[inline(always)]
    pub(crate) fn place(&mut self, entry: &Entry) -> usize {
        let (tid, times) = (entry.event.record.tid(), [entry.start, entry.end]);
        let group = match (entry.shape(), entry.kind()) {
            (Shape::Instant, _) => return self.thread(tid),
            (Shape::Span, _) => {
                let track = self.thread(tid);
                if self.all[track].nesting.add(times, entry.ancestor()) {
                    return track;
                }
                Group::Crossing(tid)
            }
            (Shape::FreeSpan, Kind::Ompt) => Group::InitialTasks,
            (Shape::FreeSpan, _) => Group::Ranges,
            (Shape::Gpu, _) => self.gpu_group(entry),
        };
        self.lane(group, times)
    }

    /// Places a thread's span beside the thread's own track.
    pub(crate) fn place_aside(&mut self, entry: &Entry) -> usize {
        self.lane(Group::Crossing(entry.event.record.tid()), [entry.start, entry.end])
    }

    fn gpu_group(&self, entry: &Entry) -> Group {
        let stream = if self.ignores_streams { 0 } else { entry.get(KnownField::Stream) };
        let Some(to) = entry.find(KnownField::DstAgent) else {
            let (agent, queue) = (entry.get(KnownField::Agent), entry.get(KnownField::Queue));
            return if stream == 0 {
                Group::Queue { agent, queue }
            } else {
                Group::Stream { agent, stream }
            };
        };
        let from = entry.get(KnownField::SrcAgent);
        let is_gpu = |index: &u64| self.catalog.agents.get(index).is_some_and(|agent| agent.is_gpu);
        match [from, to].into_iter().find(is_gpu) {
            Some(agent) if stream != 0 => Group::Stream { agent, stream },
            _ => Group::Copies { from, to },
        }
    }

    fn lane(&mut self, group: Group, times @ [start, end]: [Nanos; 2]) -> usize {
        let GroupLanes { searched, others } = self.lanes.entry(group).or_default();
        if let Some(&track) = searched.iter().find(|&&track| self.all[track].fit(times)) {
            return track;
        }
        let count = searched.len() + others.len();
        if let Some(mut first) = others.peek_mut()
            && let Reverse((free, track)) = &mut *first
            && *free <= start
        {
            *free = end.max(*free);
            return *track;
        }
        let track = add(&mut self.all, group, count);
        if count < SEARCHED_LANES {
            self.all[track].remember(0, times);
            searched.push(track);
        } else {
            others.push(Reverse((end, track)));
        }
        track
    }
}

fn add(tracks: &mut Vec<Track>, group: Group, lane: usize) -> usize {
    tracks.push(Track { group, lane, slices: VecDeque::new(), nesting: Nesting::default() });
    tracks.len() - 1
}
