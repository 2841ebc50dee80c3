//! Collects the single events of the report's timeline, on a track for each stream and thread.

use super::items::{Item, Items};
use crate::Section;
use crate::rows::{Rows, Sites};
use crate::scan::plan::{Role, ScanPlan, is_copy};
use rocprof_record::{Shape, Tid};
use rocprof_trace::{Event, ProcessView};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// The most items of GPU work, and of the host's. Neither can crowd out the other.
const MAX_ITEMS: [usize; 2] = [500_000, 300_000];
/// The most tracks of GPU work in a process, and again of its threads. Further streams or threads
/// share theirs.
const MAX_TRACKS: usize = 64;
/// Stands for the streams or the threads beyond that limit.
const OTHERS: u32 = u32::MAX;

/// What the events of a track are.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum TrackKind {
    Kernels,
    Copies,
    Ranges,
    /// The ranges that are started and stopped, and need not nest.
    ProcessRanges,
    OpenMp,
    Calls,
}

/// Identifies a track within its process. Tracks are shown in this order.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Key {
    Gpu { agent: u8, stream: u32, kind: TrackKind },
    Host { thread: u32, kind: TrackKind },
}

/// Holds the items of one track, by their start and with the longer first.
pub struct Track<'a> {
    /// An index into [`Answers::processes`](crate::answers::Answers::processes).
    pub process: usize,
    pub kind: TrackKind,
    /// The GPU and its stream, or the thread.
    pub owner: &'a str,
    pub items: Vec<(Item, &'a str)>,
}

/// Holds the events of a few processes. Their times count from the start of the timeline.
pub struct Tracks {
    keys: Vec<(usize, Key, String)>,
    items: [Items; 2],
    rows: Rows,
}

impl Default for Tracks {
    fn default() -> Self {
        Self { keys: Vec::new(), items: MAX_ITEMS.map(Items::new), rows: Rows::default() }
    }
}

impl Tracks {
    /// Merges events until there are at most half as many items. Returns false if it cannot.
    pub fn halve(&mut self) -> bool {
        let count = |items: &[Items; 2]| items.each_ref().map(|items| items.all.len());
        let before = count(&self.items);
        self.items.iter_mut().for_each(|items| items.fit(items.all.len() / 2));
        count(&self.items) != before
    }

    pub(crate) fn end(&mut self) {
        self.items.iter_mut().for_each(|items| items.fit(usize::MAX));
    }

    /// Returns the tracks, in the order in which they are shown.
    pub fn all(&self) -> Vec<Track<'_>> {
        let mut tracks = Vec::from_iter(self.keys.iter().map(|(process, key, owner)| {
            let (Key::Gpu { kind, .. } | Key::Host { kind, .. }) = *key;
            (key, Track { process: *process, kind, owner, items: Vec::new() })
        }));
        for items in &self.items {
            for item in &items.all {
                tracks[item.track as usize]
                    .1
                    .items
                    .push((items.drawn(item), self.rows[item.row].name()));
            }
        }
        tracks.sort_by_key(|(key, track)| (track.process, **key));
        for (_, track) in &mut tracks {
            track.items.sort_by_key(|(item, _)| (item.start, Reverse(item.end)));
        }
        tracks.into_iter().map(|(_, track)| track).collect()
    }

    /// Begins to add the events of a process. It also returns the rows that name them.
    pub(crate) fn of_process<'a>(
        &'a mut self,
        process: usize,
        origin: ProcessView<'a>,
    ) -> (TrackScan<'a>, &'a mut Rows) {
        let Self { keys, items, rows } = self;
        (
            TrackScan {
                process,
                origin,
                keys,
                items,
                numbers: FxHashMap::default(),
                counts: [0; 2],
            },
            rows,
        )
    }
}

/// Holds the state of the pass over one process.
pub(crate) struct TrackScan<'a> {
    process: usize,
    origin: ProcessView<'a>,
    keys: &'a mut Vec<(usize, Key, String)>,
    items: &'a mut [Items; 2],
    numbers: FxHashMap<Key, u32>,
    /// The numbers of tracks of GPU work and of threads.
    counts: [usize; 2],
}

impl TrackScan<'_> {
    /// Adds an event with those times, unless it is an instant or has no name.
    pub(crate) fn add(
        &mut self,
        event: &Event,
        plan: &ScanPlan,
        sites: &mut Sites,
        [start, end]: [u64; 2],
    ) {
        let (operation, record) = (event.operation, &event.record);
        let is_timed = match operation.shape {
            Shape::Instant => false,
            Shape::Gpu => !event.is_unfinished(),
            _ => true,
        };
        let Some(site) = plan.site(operation, record).filter(|_| is_timed) else { return };
        let on_gpu = |agent: u64| Key::Gpu {
            agent: agent as u8,
            stream: plan.stream.map_or(0, |field| field.value(record) as u32),
            kind: if is_copy(event) { TrackKind::Copies } else { TrackKind::Kernels },
        };
        let on_host = |kind| Key::Host { thread: record.tid().0, kind };
        let key = match (plan.role, site.section) {
            (Role::Kernel { agent, .. }, _) => on_gpu(agent.value(record)),
            (Role::Copy { agents, .. }, _) => {
                let [from, to] = agents.map(|agent| agent.value(record));
                let is_from_gpu = self.origin.catalog.agents.get(&from).is_some_and(|it| it.is_gpu);
                on_gpu(if is_from_gpu { from } else { to })
            }
            (_, Section::Ranges) => on_host(TrackKind::Ranges),
            (_, Section::ProcessRanges) => on_host(TrackKind::ProcessRanges),
            (_, Section::Targets | Section::Regions | Section::Constructs) => {
                on_host(TrackKind::OpenMp)
            }
            _ => on_host(TrackKind::Calls),
        };
        let (track, row) = (self.number(key), sites.row(site));
        self.items[usize::from(matches!(key, Key::Host { .. }))]
            .add(Item::new(track, row, start, end));
    }

    #[inline(always)]
    fn number(&mut self, key: Key) -> u32 {
        self.numbers.get(&key).copied().unwrap_or_else(|| self.add_track(key))
    }

    #[cold]
    fn add_track(&mut self, key: Key) -> u32 {
        let (side, shared) = match key {
            Key::Gpu { agent, kind, .. } => (0, Key::Gpu { agent, stream: OTHERS, kind }),
            Key::Host { kind, .. } => (1, Key::Host { thread: OTHERS, kind }),
        };
        if self.counts[side] >= MAX_TRACKS && key != shared {
            return self.number(shared);
        }
        let ProcessView { catalog, texts, .. } = self.origin;
        let owner = match key {
            Key::Gpu { agent, stream, .. } => {
                let gpu = catalog.agent_name(agent.into(), texts);
                match stream {
                    0 => gpu,
                    OTHERS => format!("{gpu}, other streams"),
                    _ => format!("{gpu}, {}", catalog.stream_name(stream.into(), texts)),
                }
            }
            Key::Host { thread: OTHERS, .. } => "other threads".to_owned(),
            Key::Host { thread: tid, .. } => {
                let given = catalog.threads.get(&Tid(tid)).filter(|thread| thread.given);
                let name = given.and_then(|thread| texts.get(thread.name));
                name.map_or_else(|| format!("thread {tid}"), str::to_owned)
            }
        };
        self.counts[side] += 1;
        self.keys.push((self.process, key, owner));
        *self.numbers.entry(key).or_insert(self.keys.len() as u32 - 1)
    }
}
