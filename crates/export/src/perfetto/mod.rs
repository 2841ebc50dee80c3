//! Writes Perfetto's protobuf trace, as track events with a sequence of packets for each process.
//!
//! Categories, names and arguments are rocprofv3's, so that queries written for its trace work.

mod allocations;
mod arguments;
mod callstacks;
mod fields;
mod ids;
mod launches;
mod names;
mod samples;
mod sequence;
mod templates;
mod ties;
mod wire;

use crate::walk::dispatch::DispatchContext;
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use crate::walk::tracks::{Group, Tracks};
use crate::{Error, Export, FLUSH_BYTES};
use allocations::Allocations;
use fields::{event, packet, track};
use ids::{FileIds, ProcessIds};
use launches::{Launch, Launches, flow_id};
use rocprof_counter_values::{ByZero, Join, Reading};
use rocprof_record::{Kind, Nanos, Shape, Tid};
use rocprof_trace::{Process, Texts};
use rustc_hash::FxHashMap;
use sequence::{Head, Sequence};
use std::io::{self, Write};
use std::ops::Range;
use templates::Templates;
use ties::{Slice, Ties};
use wire::{Buffer, Wire};

/// Holds the caches that are too large to make for each process.
#[derive(Default)]
struct Caches {
    launches: Launches,
    templates: Templates,
}

/// Writes the whole trace to `output`.
pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let ids = FileIds::of(&export.trace.processes);
    export.counting = Some((ByZero::Empty, Join::Combined));
    (export.name_of_field, export.resolves_stacks) = (names::of_field, true);
    export.write_on_all_cores(output, |export, batch, output| {
        write_batch(export, batch, &ids, output)
    })?;
    Ok(output.flush()?)
}

/// Writes the processes with those indices.
fn write_batch(
    export: &mut Export,
    batch: Range<usize>,
    ids: &FileIds,
    mut output: &mut dyn Write,
) -> Result<(), Error> {
    let (trace, counters, mut shared) = (export.trace, export.counters.clone(), Caches::default());
    for index in batch {
        let (process, ids) = (&trace.processes[index], ids.of_process(index));
        let mut context = DispatchContext::of(process, &trace.texts)?;
        if export.options.numbers_agents_by_type {
            context.agents.number_by_type();
        }
        let sequence = Sequence::new(index as u64 + 1, &process.catalog, &context);
        let mut timeline = Timeline::new(process, &trace.texts, ids, sequence, &mut shared);
        timeline.sequence.counters = &counters.names;
        timeline.tracks.ignores_streams = export.options.groups_by_queue;
        export.walk(process, |entry| {
            timeline.add(entry);
            Ok(timeline.flush(&mut output, FLUSH_BYTES)?)
        })?;
        if !timeline.add_samples(export.symbols, &mut output)? {
            export.warnings.push(format!("{} lacks some of its samples", process.metadata));
        }
        timeline.finish(&mut output)?;
    }
    Ok(())
}

/// What a counter track shows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum CounterTrack {
    /// The bandwidth of the copies on a track.
    Bandwidth(usize),
    /// The bytes that are allocated on an agent.
    Allocated(u64),
    /// A hardware counter, by agent and column.
    Hardware(u64, usize),
}

/// Holds the state for writing one process.
struct Timeline<'a> {
    process: &'a Process,
    texts: &'a Texts,
    pid: u64,
    uuid: u64,
    ids: ProcessIds<'a>,
    shared: &'a mut Caches,
    sequence: Sequence<'a>,
    tracks: Tracks<'a>,
    /// The UUID and the held packets of each track whose descriptor has been written.
    described: Vec<(u64, Ties)>,
    /// The ID that the file has for each thread whose descriptor has been written.
    tids: FxHashMap<Tid, u64>,
    counters: FxHashMap<CounterTrack, u64>,
    allocations: Allocations,
    scratch: Buffer,
}

impl<'a> Timeline<'a> {
    fn new(
        process: &'a Process,
        texts: &'a Texts,
        ids: ProcessIds<'a>,
        sequence: Sequence<'a>,
        shared: &'a mut Caches,
    ) -> Self {
        let pid = ids.pid();
        shared.templates.clear();
        let mut timeline = Self {
            process,
            texts,
            pid,
            uuid: 0,
            ids,
            shared,
            sequence,
            tracks: Tracks::new(&process.catalog),
            described: Vec::new(),
            tids: FxHashMap::default(),
            counters: FxHashMap::default(),
            allocations: Allocations::default(),
            scratch: Buffer::default(),
        };
        let metadata = &process.metadata;
        let rank = metadata.rank.map(|rank| format!(" rank {rank}")).unwrap_or_default();
        let name = format!("{}{rank}", metadata.program);
        let label = format!("pid {} on {}", metadata.pid, metadata.host);
        timeline.uuid = timeline.describe(name.len() + label.len(), |track| {
            track.message(track::PROCESS, |info| {
                info.number(track::PID, pid).text(track::PROCESS_NAME, &name);
                info.text(track::PROCESS_LABELS, &label);
            });
        });
        timeline
    }

    /// Writes a track's descriptor, and returns its UUID.
    fn describe(&mut self, text_bytes: usize, fill: impl FnOnce(&mut Wire)) -> u64 {
        let uuid = self.ids.next_uuid();
        self.sequence.packet(text_bytes, |packet| {
            packet.message(packet::TRACK_DESCRIPTOR, |track| fill(track.number(track::UUID, uuid)));
        });
        uuid
    }

    #[inline]
    fn uuid_of(&mut self, track: usize) -> u64 {
        while self.described.len() <= track {
            self.describe_next_track();
        }
        self.described[track].0
    }

    #[cold]
    fn describe_next_track(&mut self) {
        let (track, pid, parent) = (&self.tracks.all[self.described.len()], self.pid, self.uuid);
        let mut name = track.name(&self.process.catalog, self.texts);
        let tid = match track.group {
            Group::Thread(tid) if tid.0 == self.process.metadata.pid => Some(pid),
            Group::Thread(tid) => Some(self.ids.claim_tid(tid)),
            _ => None,
        };
        if let (Group::Thread(thread), Some(tid)) = (track.group, tid) {
            name = name.or_else(|| self.process.sampled_thread_name(thread).map(String::from));
            self.tids.insert(thread, tid);
        }
        let uuid = self.describe(name.as_ref().map_or(0, String::len), |track| {
            track.number(track::PARENT_UUID, parent);
            match tid {
                Some(tid) => track.message(track::THREAD, |thread| {
                    thread.number(track::PID, pid).number(track::TID, tid);
                    if let Some(name) = &name {
                        thread.text(track::THREAD_NAME, name);
                    }
                }),
                None => track.text(track::NAME, &name.unwrap_or_default()),
            };
        });
        self.described.push((uuid, Ties::default()));
    }

    fn counter(&mut self, counter: CounterTrack) -> u64 {
        if let Some(&uuid) = self.counters.get(&counter) {
            return uuid;
        }
        let (catalog, parent) = (&self.process.catalog, self.uuid);
        let (name, unit) = match counter {
            CounterTrack::Bandwidth(track) => {
                let track = self.tracks.all[track].name(catalog, self.texts).unwrap_or_default();
                (format!("{track}: bandwidth"), "GB/s")
            }
            CounterTrack::Allocated(agent) => {
                (format!("allocated on {}", catalog.agent_name(agent, self.texts)), "bytes")
            }
            CounterTrack::Hardware(agent, column) => {
                let agent = self.sequence.context.agents.get(agent);
                let label = agent.and_then(|agent| agent.label.split_once(' '));
                let (word, number) = label.unwrap_or(("Agent", "?"));
                (format!("{word} [{number}] PMC {}", self.sequence.counters[column]), "")
            }
        };
        let uuid = self.describe(name.len() + unit.len(), |track| {
            track.number(track::PARENT_UUID, parent).text(track::NAME, &name);
            track.message(track::COUNTER, |counter| _ = counter.text(track::UNIT_NAME, unit));
        });
        self.counters.insert(counter, uuid);
        uuid
    }

    #[inline(always)]
    fn add(&mut self, entry: &Entry) {
        let flow = self.join_flow(entry);
        let waits = entry.shape() == Shape::Span && entry.duration() > 0;
        let mut track = self.tracks.place(entry);
        let mut uuid = self.uuid_of(track);
        // If the inner slice's beginning is in the file already, the two would swap their ends.
        if waits && self.tracks.all[track].is_tied() && !self.described[track].1.holds(entry.start)
        {
            track = self.tracks.place_aside(entry);
            uuid = self.uuid_of(track);
        }
        let is_instant = entry.shape() == Shape::Instant;
        let r#type = if is_instant { event::INSTANT } else { event::SLICE_BEGIN };
        let (head, ties) =
            (Head { r#type, track: uuid, time: entry.start }, &mut self.described[track].1);
        let (buffer, inner) = if waits {
            let (start, end, id, ancestor) = (entry.start, entry.end, entry.id(), entry.ancestor());
            let inner = ties.prepare(Slice { start, end, id, ancestor }, &mut self.sequence.out);
            (&mut ties.packets, inner)
        } else {
            (&mut self.scratch, None)
        };
        self.sequence.begin(buffer, &mut self.shared.templates, entry, head, flow);
        if let Some(inner) = inner {
            buffer.swap_ends(inner.start, inner.end);
        } else if !waits {
            self.sequence.out.extend(buffer.bytes());
            buffer.clear();
        }
        if !is_instant {
            self.sequence.end(uuid, entry.end);
        }
        match entry.kind() {
            Kind::Copy if entry.duration() > 0 => self.count_copy(entry, track),
            Kind::Kernel if entry.reading.is_some() => self.count_kernel(entry),
            Kind::Memory => {
                self.allocations.add(entry);
                self.count_allocation(false);
            }
            _ => {}
        }
    }

    /// Returns the flow ID of a call or of GPU work. Perfetto draws an arrow from each slice to the
    /// next that has the same.
    #[inline(always)]
    fn join_flow(&mut self, entry: &Entry) -> Option<u64> {
        let flow = flow_id(self.sequence.id, entry.id());
        if entry.plan.is_call {
            self.shared.launches.start(flow);
            return Some(flow);
        }
        // The instant comes later in the file, so it must be earlier in time.
        let time = entry.event.launched()?.min(Nanos(entry.start.0.saturating_sub(1)));
        self.shared.launches.add(Launch { flow, tid: entry.event.record.tid(), time });
        self.mark_launch(false);
        Some(flow)
    }

    /// Writes the instant of the next launch that has no call. Returns false if there is none.
    fn mark_launch(&mut self, is_complete: bool) -> bool {
        let Some(launch) = self.shared.launches.next_without_call(is_complete) else {
            return false;
        };
        let thread = self.tracks.thread(launch.tid);
        let uuid = self.uuid_of(thread);
        self.sequence.launch(uuid, launch.time, launch.flow);
        true
    }

    /// Adds a copy to its bandwidth track. A track has one copy at a time, so the order does not
    /// matter.
    fn count_copy(&mut self, entry: &Entry, track: usize) {
        let uuid = self.counter(CounterTrack::Bandwidth(track));
        let bytes_per_nano = entry.get(KnownField::Bytes) as f64 / entry.duration() as f64;
        self.sequence.count(uuid, entry.start, bytes_per_nano);
        self.sequence.count(uuid, entry.end, 0.0);
    }

    /// Adds a kernel's counters to their tracks. A GPU runs one kernel at a time while it counts.
    fn count_kernel(&mut self, entry: &Entry) {
        for (column, total) in entry.reading.into_iter().flat_map(Reading::totals) {
            let uuid = self.counter(CounterTrack::Hardware(entry.get(KnownField::Agent), column));
            self.sequence.count(uuid, entry.start, total);
            self.sequence.count(uuid, entry.end, 0.0);
        }
    }

    fn count_allocation(&mut self, is_complete: bool) -> bool {
        let Some(level) = self.allocations.next_level(is_complete) else { return false };
        let uuid = self.counter(CounterTrack::Allocated(level.agent));
        self.sequence.count(uuid, level.time, level.bytes as f64);
        true
    }

    #[inline]
    fn flush(&mut self, output: &mut impl Write, least_bytes: usize) -> io::Result<()> {
        if self.sequence.out.bytes().len() >= least_bytes {
            output.write_all(self.sequence.out.bytes())?;
            self.sequence.out.clear();
        }
        Ok(())
    }

    fn finish(mut self, output: &mut impl Write) -> io::Result<()> {
        while self.mark_launch(true) || self.count_allocation(true) {
            self.flush(output, FLUSH_BYTES)?;
        }
        for (_, ties) in &mut self.described {
            ties.release_all(&mut self.sequence.out);
        }
        self.flush(output, 0)
    }
}
