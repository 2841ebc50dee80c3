//! Tracks for work that belongs to no thread's stack: a queue's kernels, copies, free ranges.
//!
//! A viewer needs the slices of a track to nest, and this work overlaps freely. So each group gets
//! as many lanes as it has work at once.

use rocprof_record::{Kind, Nanos, Shape};
use rocprof_trace::{Event, Process, Texts};
use rustc_hash::FxHashMap;

/// Above any thread ID that Linux gives out.
const FIRST_TRACK: u64 = 10_000_000;
/// Beyond this, work overlaps on the last lane.
const MAX_LANES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Group {
    Queue { agent: u64, queue: u64 },
    Copies { from: u64, to: u64 },
    Ranges,
    InitialTasks,
}

struct Lane {
    track: u64,
    busy_until: Nanos,
}

#[derive(Default)]
pub(crate) struct Tracks {
    lanes: FxHashMap<Group, Vec<Lane>>,
    /// The group and lane of each track, in order.
    tracks: Vec<(Group, usize)>,
}

impl Tracks {
    /// The event's thread, or a track of its own.
    pub(crate) fn place(&mut self, event: &Event, [start, end]: [Nanos; 2]) -> u64 {
        let field =
            |name| event.operation.field(name).map_or(0, |field| field.value(&event.record));
        let group = match (event.operation.shape, event.operation.kind) {
            (Shape::Instant | Shape::Span, _) => return event.record.tid().0.into(),
            (Shape::FreeSpan, Kind::Ompt) => Group::InitialTasks,
            (Shape::FreeSpan, _) => Group::Ranges,
            (Shape::Gpu, Kind::Copy) => {
                Group::Copies { from: field("src_agent"), to: field("dst_agent") }
            }
            (Shape::Gpu, _) => Group::Queue { agent: field("agent"), queue: field("queue") },
        };
        let lanes = self.lanes.entry(group).or_default();
        let index = lanes
            .iter()
            .position(|lane| lane.busy_until <= start)
            .unwrap_or(lanes.len())
            .min(MAX_LANES - 1);
        if index == lanes.len() {
            lanes.push(Lane { track: FIRST_TRACK + self.tracks.len() as u64, busy_until: end });
            self.tracks.push((group, index));
        }
        lanes[index].busy_until = lanes[index].busy_until.max(end);
        lanes[index].track
    }

    pub(crate) fn names(
        &self,
        process: &Process,
        texts: &Texts,
    ) -> impl Iterator<Item = (u64, String)> {
        let agent = |index| process.catalog.agent_name(index, texts);
        (FIRST_TRACK..).zip(&self.tracks).map(move |(track, &(group, lane))| {
            let name = match group {
                Group::Queue { agent: index, queue } => format!("{} queue {queue}", agent(index)),
                Group::Copies { from, to } => {
                    format!("copies from {} to {}", agent(from), agent(to))
                }
                Group::Ranges => "process ranges".to_owned(),
                Group::InitialTasks => "OpenMP initial tasks".to_owned(),
            };
            (track, if lane == 0 { name } else { format!("{name} ({})", lane + 1) })
        })
    }
}
