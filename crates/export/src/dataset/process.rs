//! Adds the rows of one process to the tables.

use super::stacks::{Origin, Stacks};
use super::sums::{Seconds, Totals, Work};
use super::tables::Tables;
use super::writer::RowOwner;
use crate::walk::entry::Entry;
use crate::{Error, Export};
use rocprof_counter_values::Reading;
use rocprof_record::{Kind, Nanos, TextId};
use rocprof_trace::{Communication, CommunicationReader, Event, Metadata, Process};

/// Holds what only a pass over a process tells of it.
pub(super) struct ProcessFacts {
    /// The real time at which its host booted.
    pub(super) booted: Option<i64>,
    /// The start of its first event and the end of its last.
    pub(super) extent: Option<[Nanos; 2]>,
    pub(super) records: u64,
    pub(super) dropped: u64,
}

/// Returns a number that tells a process from all others, and that its host can work out alone.
fn identity(Metadata { host, pid, nonce, .. }: &Metadata) -> u64 {
    TextId::of(format!("{host} {pid} {nonce}").as_bytes()).0 >> 1
}

/// Returns the kind under which an event is listed. HIP makes some copies with kernels.
fn listed_kind(Event { operation, record, .. }: &Event) -> Kind {
    operation.copy_by_kernel(record.header().variant()).map_or(operation.kind, |_| Kind::Copy)
}

fn add_event(
    entry: &Entry,
    origin: &Origin,
    tables: &mut Tables,
    seconds: &mut Seconds,
) -> Result<(), Error> {
    match listed_kind(entry.event) {
        Kind::Kernel => {
            seconds.add(Work::Kernel, [entry.start, entry.end]);
            tables.kernels(entry, origin)
        }
        Kind::Copy => {
            seconds.add(Work::Copy, [entry.start, entry.end]);
            tables.copies(entry, origin)
        }
        Kind::Marker => tables.ranges(entry),
        Kind::Memory | Kind::Scratch => tables.allocations(entry, origin),
        _ => tables.calls(entry, origin),
    }
}

/// Adds all of a process's rows.
pub(super) fn convert(
    export: &mut Export,
    process: &Process,
    booted: Option<i64>,
    tables: &mut Tables,
) -> Result<(), Error> {
    let (metadata, texts) = (&process.metadata, &*export.trace.texts);
    let (rank, clock_offset) = (metadata.rank, process.clock_offset());
    tables.begin_process(RowOwner { rank, process: identity(metadata), clock_offset });
    for member in process.catalog.communicators.values() {
        tables.communicators(member, texts)?;
    }
    let (mut totals, mut seconds) = (Totals::new(process, texts), Seconds::new(process, booted));
    rocprof_analysis::timeline::for_each_step(process, texts, |name, step| {
        totals.add_step(step);
        tables.steps(name, step)
    })?;

    let add_rows = |rows: &mut Vec<Communication>, tables: &mut Tables, seconds: &mut Seconds| {
        rows.drain(..).try_for_each(|row| {
            let end = row.wait.unwrap_or(row.call)[1];
            seconds.add(Work::Communication, [Nanos(end.0.saturating_sub(row.time_ns)), end]);
            if row.args.operation.is_collective() {
                tables.collectives(&row, process, texts)
            } else {
                tables.messages(&row, process, texts)
            }
        })
    };
    let (mut communication, mut rows) = (CommunicationReader::new(process), Vec::new());
    let (mut stacks, counters) = (Stacks::default(), export.counters.clone());
    let mut facts = ProcessFacts { booted, extent: None, records: 0, dropped: 0 };
    let outcome = export.walk(process, |entry| {
        totals.add(entry, tables)?;
        add_event(entry, &stacks.origin_of(entry), tables, &mut seconds)?;
        for (column, value) in entry.reading.into_iter().flat_map(Reading::totals) {
            tables.counters(entry, &counters.names[column], value)?;
        }
        if let Some(reader) = &mut communication {
            reader.add(entry.event, &mut |row| rows.push(*row));
            add_rows(&mut rows, tables, &mut seconds)?;
        }
        let first = entry.event.launched().unwrap_or(entry.start);
        let [start, end] = facts.extent.unwrap_or([first, entry.end]);
        facts.extent = Some([start.min(first), end.max(entry.end)]);
        facts.records += 1;
        Ok(())
    })?;
    if let Some(reader) = communication {
        reader.finish(&mut |row| rows.push(*row));
        add_rows(&mut rows, tables, &mut seconds)?;
    }
    totals.finish(export.symbols, tables)?;
    seconds.finish(tables)?;
    if !stacks.add_samples(process, export.symbols, tables)? {
        export.warnings.push(format!("{metadata} lacks some of its samples"));
    }
    stacks.finish(export.symbols, tables)?;

    let stored = process.catalog.totals.iter().map(|total| total.durations);
    let stored = stored.flat_map(|durations| [durations.count, durations.unfinished]);
    facts.records = stored.fold(facts.records, u64::saturating_add);
    facts.dropped = outcome.losses.total();
    tables.processes(process, &facts)
}
