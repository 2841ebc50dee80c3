//! Chrome trace JSON, which Perfetto and `chrome://tracing` open.

mod metadata;

use crate::syntax::json::{Array, Object};
use crate::walk::entry::Entry;
use crate::walk::ids::Ids;
use crate::walk::plan::Fact;
use crate::walk::tracks::{Tracks, counter_name};
use crate::{Error, Export};
use rocprof_counter_values::{ByZero, Join, Reading};
use rocprof_record::{Nanos, Shape};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// The category of a launch and its arrow, which are not records of their own.
const LAUNCH: &str = "launch";

pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let mut array = Array::new(output, r#"{"displayTimeUnit":"ns","traceEvents":["#);
    let (trace, mut last_flow) = (export.trace, 0);
    let (mut ids, mut pids) = (Ids::default(), FxHashMap::default());
    let counters = export.counters.clone();
    export.counting = Some((ByZero::Empty, Join::Combined));
    for process in &trace.processes {
        // `exec` begins a new trace in the same process.
        let (host, pid) = (&process.metadata.host, process.metadata.pid);
        let pid = *pids.entry((host, pid)).or_insert_with(|| ids.claim(pid.into()));
        let mut tracks = Tracks::new(&process.catalog);
        tracks.ignores_streams = export.preferences.groups_by_queue;
        let outcome = export.walk(process, |entry| {
            let track = tracks.place(entry);
            write_entry(
                &mut array,
                entry,
                [pid, tracks.tid(track)],
                &counters.names,
                &mut last_flow,
            )?;
            for (column, total) in entry.reading.into_iter().flat_map(Reading::totals) {
                let (agent, counter) = (entry.get(Fact::Agent), &counters.names[column]);
                let name = counter_name(&process.catalog, &trace.texts, agent, counter);
                write_counter(&mut array, entry, pid, &name, total)?;
            }
            Ok(())
        })?;
        metadata::write(&mut array, process, &trace.texts, export.symbols, pid, &tracks, &outcome)?;
    }
    Ok(array.finish("\n]}\n")?)
}

/// The phase, and the duration if the entry has one.
pub(crate) fn set_phase<'a, 'b>(object: &'a mut Object<'b>, entry: &Entry) -> &'a mut Object<'b> {
    match entry.shape() {
        Shape::Instant => object.set("ph", "i").set("s", "t"),
        _ => object.set("ph", "X").set("dur", Nanos(entry.duration())),
    }
}

fn write_entry(
    array: &mut Array<impl Write>,
    entry: &Entry,
    [pid, track]: [u64; 2],
    counters: &[String],
    last_flow: &mut u64,
) -> io::Result<()> {
    array.push(|object| {
        set_phase(object, entry).set("cat", entry.kind().name()).set("name", &*entry.name());
        object.set("ts", entry.start).set("pid", pid).set("tid", track);
        object.nest("args", |args| {
            entry.for_each_argument(|key, value| args.field(key.name, value));
            if let Some(reading) = entry.reading {
                args.nest("counters", |values| {
                    reading
                        .totals()
                        .for_each(|(column, total)| values.field(&counters[column], total))
                });
            }
        });
    })?;

    let Some(launched) = entry.event.launched() else { return Ok(()) };
    *last_flow += 1;
    let (thread, flow) = (entry.tid(), *last_flow);
    let at = |object: &mut Object, phase: &str, time: Nanos, track: u64| {
        object.set("ph", phase).set("cat", LAUNCH).set("name", LAUNCH);
        object.set("ts", time).set("pid", pid).set("tid", track);
    };
    // An arrow needs a slice to start from, and the launching call may not be traced.
    array.push(|object| at(object.set("s", "t"), "i", launched, thread))?;
    array.push(|object| at(object.set("id", flow), "s", launched, thread))?;
    array.push(|object| at(object.set("id", flow).set("bp", "e"), "f", entry.start, track))
}

/// Its track has the value for as long as the kernel runs.
fn write_counter(
    array: &mut Array<impl Write>,
    kernel: &Entry,
    pid: u64,
    name: &str,
    total: f64,
) -> io::Result<()> {
    [(kernel.start, total), (kernel.end, 0.0)].into_iter().try_for_each(|(time, value)| {
        array.push(|object| {
            object.set("ph", "C").set("cat", "counter").set("name", name).set("ts", time);
            object
                .set("pid", pid)
                .set("tid", pid)
                .nest("args", |args| _ = args.set("value", value));
        })
    })
}
