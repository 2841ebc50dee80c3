//! Writes Chrome trace JSON, which Perfetto and `chrome://tracing` open.

pub(crate) mod event;
mod metadata;

use crate::syntax::json::{Document, Members};
use crate::walk::entry::Entry;
use crate::walk::ids::Ids;
use crate::walk::plan::KnownField;
use crate::walk::tracks::Tracks;
use crate::{Error, Export};
use event::{Event, TrackId};
use rocprof_counter_values::{ByZero, Join, Reading};
use rocprof_trace::Process;
use rustc_hash::FxHashMap;
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::io::{self, Write};

/// The category of a launch and its arrow, which are not records of their own.
const LAUNCH: &str = "launch";

/// Writes the whole trace to `output`.
pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let mut events = Document::new(output);
    events.member("displayTimeUnit", "ns").begin_array("traceEvents");
    let (mut ids, mut pids, mut flows) = (Ids::default(), FxHashMap::default(), 0u64);
    let processes = Vec::from_iter(export.trace.processes.iter().map(|process| {
        // `exec` begins a new trace in the same process.
        let (host, pid) = (&process.metadata.host, process.metadata.pid);
        let pid = *pids.entry((host, pid)).or_insert_with(|| ids.claim(pid.into()));
        // Each event may need a flow ID.
        let (earlier_flows, open) = (flows, process.open_events().count() as u64);
        flows = flows.wrapping_add(process.finished_events()).wrapping_add(open);
        (process, pid, earlier_flows)
    }));
    export.counting = Some((ByZero::Empty, Join::Combined));
    export.write_on_all_cores(events.output_for_items()?, |export, batch, output| {
        let mut events = Document::of_items(output, batch.start == 0);
        write_processes(export, &processes[batch], &mut events)?;
        Ok(events.output_for_items().map(drop)?)
    })?;
    Ok(events.finish()?)
}

/// Writes some processes. Each comes with its pid in the file, and the flow ID before its first.
fn write_processes(
    export: &mut Export,
    processes: &[(&Process, u64, u64)],
    events: &mut Document<impl Write>,
) -> Result<(), Error> {
    let (trace, counters) = (export.trace, export.counters.clone());
    for &(process, pid, mut last_flow) in processes {
        let mut tracks = Tracks::new(&process.catalog);
        tracks.ignores_streams = export.options.groups_by_queue;
        let outcome = export.walk(process, |entry| {
            let track = tracks.place(entry);
            write_entry(
                events,
                entry,
                TrackId { pid, tid: tracks.tid(track) },
                &counters.names,
                &mut last_flow,
            )?;
            for (column, total) in entry.reading.into_iter().flat_map(Reading::totals) {
                let (agent, counter) = (entry.get(KnownField::Agent), &counters.names[column]);
                let name =
                    format!("{}: {counter}", process.catalog.agent_name(agent, &trace.texts));
                write_counter(events, entry, pid, &name, total)?;
            }
            Ok(())
        })?;
        metadata::write(events, process, &trace.texts, export.symbols, pid, &tracks, &outcome)?;
    }
    Ok(())
}

/// What a viewer shows beside a slice: an entry's arguments, and its counters by name.
struct Arguments<'a> {
    entry: &'a Entry<'a>,
    counters: &'a [String],
}

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut members = Members::new(serializer.serialize_map(None)?);
        self.entry.visit_common(&mut members);
        self.entry.visit_fields(&self.entry.plan.fields, &mut members);
        let mut map = members.into_map()?;
        if let Some(reading) = self.entry.reading {
            map.serialize_entry("counters", &CounterTotals { reading, names: self.counters })?;
        }
        map.end()
    }
}

struct CounterTotals<'a> {
    reading: &'a Reading,
    names: &'a [String],
}

impl Serialize for CounterTotals<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.reading.totals().map(|(column, it)| (&self.names[column], it)))
    }
}

fn write_entry(
    events: &mut Document<impl Write>,
    entry: &Entry,
    track: TrackId,
    counters: &[String],
    last_flow: &mut u64,
) -> io::Result<()> {
    let (name, args) = (entry.name(), Arguments { entry, counters });
    events.push(Event::of(entry, &name, track, args).in_category(entry.kind().name()))?;

    let Some(launched) = entry.event.launched() else { return Ok(()) };
    *last_flow = last_flow.wrapping_add(1);
    let thread = TrackId { tid: entry.tid(), ..track };
    // An arrow needs a slice to start from, and the launching call may not be traced.
    events.push(Event::instant(LAUNCH, thread).in_category(LAUNCH).at(launched))?;
    events.push(Event::flow_start(LAUNCH, thread, *last_flow).in_category(LAUNCH).at(launched))?;
    events.push(Event::flow_end(LAUNCH, track, *last_flow).in_category(LAUNCH).at(entry.start))
}

/// Gives a counter's track the value `total` for as long as the kernel runs.
fn write_counter(
    events: &mut Document<impl Write>,
    kernel: &Entry,
    pid: u64,
    name: &str,
    total: f64,
) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Sample {
        value: f64,
    }

    for (time, value) in [(kernel.start, total), (kernel.end, 0.0)] {
        events.push(Event::counter(name, TrackId { pid, tid: pid }, Sample { value }).at(time))?;
    }
    Ok(())
}
