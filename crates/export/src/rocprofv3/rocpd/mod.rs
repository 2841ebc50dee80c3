//! Writes rocpd's SQLite database. All processes share its tables, and each has a `guid` of its
//! own, which is how rocpd itself shows several files.

mod info;
mod rows;
mod schema;

use super::{Agents, metadata};
use crate::syntax::sqlite;
use crate::syntax::sqlite::Cell::{self, Number, Real, Text};
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use crate::{Error, Export};
use rocprof_counter_values::{ByZero, Join, Reading};
use rocprof_record::{Kind, Shape, TextId, Tid};
use rocprof_trace::{Process, Texts};
use rows::{Owner, Rows};
use rusqlite::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::borrow::Cow;
use std::path::Path;

/// Returns an ID that is the same in every export of this process, and differs from any other's.
fn guid(process: &Process) -> String {
    let metadata = &process.metadata;
    let identity = format!("{} {} {:?}", metadata.host, metadata.nonce, process.path.file_name());
    let [high, low] =
        ["high", "low"].map(|half| TextId::of(format!("{half} {identity}").as_bytes()).0);
    let hex = format!("{high:016x}{low:016x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// Writes the database into `path`, which must be an empty file.
pub fn write(export: &mut Export, path: &Path) -> Result<(), Error> {
    let connection = sqlite::begin(path)?;
    let (trace, texts) = (export.trace, &*export.trace.texts);
    let file_guid = trace.processes.first().map(guid).unwrap_or_default();
    let suffix = format!("_{}", file_guid.replace('-', "_"));
    connection.execute_batch(&schema::statements(&file_guid, &suffix))?;

    export.counting = Some((ByZero::Zero, Join::Combined));
    export.follows_rocprofv3 = true;
    for process in &trace.processes {
        let node = metadata::node_id(&process.metadata);
        let owner = Owner { node, pid: process.metadata.pid.into() };
        let mut rows = Rows::new(&connection, &suffix, guid(process), owner);
        let host = export.options.host.clone();
        let agents = Agents::of(&process.catalog, texts).or_of_host(&host, process);
        info::process(&mut rows, process, &export.options)?;
        info::agents(&mut rows, &agents)?;
        info::code_objects(&mut rows, process, &agents, texts)?;
        for kernel in process.kernels()?.values() {
            info::kernel(&mut rows, kernel, export.symbols, texts)?;
        }
        for column in export.counters.column_infos(process) {
            info::counter(&mut rows, &column, &agents)?;
        }
        let (known, tracks, text) = Default::default();
        let mut records = Records { rows, process, texts, agents, known, tracks, text };
        export.walk(process, |entry| Ok(records.add(entry)?))?;
        records.rows.finish()?;
    }
    Ok(sqlite::commit(connection)?)
}

/// A thing whose row is inserted when a record first refers to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Referenced {
    Thread,
    Queue,
    Stream,
}

/// The `extdata` of an event.
#[derive(Serialize)]
struct EventData<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
}

/// Returns the `type` and the `level` of an operation such as `SCRATCH_MEMORY_ALLOC`.
fn type_and_level(operation: &str) -> (&'static str, &'static str) {
    let r#type = ["FREE", "RECLAIM"].into_iter().find(|end| operation.ends_with(end));
    let level = match operation {
        _ if operation.starts_with("SCRATCH") => "SCRATCH",
        _ if operation.contains("VMEM") => "VIRTUAL",
        _ => "REAL",
    };
    (r#type.unwrap_or("ALLOC"), level)
}

/// Inserts the rows of one process's events.
struct Records<'a> {
    rows: Rows<'a>,
    process: &'a Process,
    texts: &'a Texts,
    agents: Agents<'a>,
    known: FxHashSet<(Referenced, u64)>,
    /// The ID of each track's row, by thread and name.
    tracks: FxHashMap<(u64, u64), u64>,
    /// A buffer for an argument's text, reused to save allocations.
    text: String,
}

impl Records<'_> {
    fn refer(&mut self, referenced: Referenced, id: u64) -> Result<Cell<'static>> {
        if !self.known.insert((referenced, id)) {
            return Ok(Number(id));
        }
        let catalog = &self.process.catalog;
        let (table, name) = match (referenced, id) {
            (Referenced::Queue, 0) => ("info_queue", "Default Queue".to_owned()),
            (Referenced::Queue, _) => ("info_queue", format!("Queue {id}")),
            (Referenced::Stream, 0) => ("info_stream", "Default Stream".to_owned()),
            (Referenced::Stream, _) => ("info_stream", catalog.stream_name(id, self.texts)),
            (Referenced::Thread, _) => {
                let name = catalog
                    .threads
                    .get(&Tid(id as u32))
                    .and_then(|thread| self.texts.get(thread.name));
                let cells = [
                    ("id", Number(id)),
                    ("tid", Number(id)),
                    ("name", name.map_or(Cell::Null, Text)),
                ];
                return self.rows.insert("info_thread", &cells).map(|_| Number(id));
            }
        };
        self.rows.insert(table, &[("id", Number(id)), ("name", Text(&name))]).map(|_| Number(id))
    }

    fn agent(&self, entry: &Entry, known_field: KnownField) -> Cell<'static> {
        entry
            .find_unless_free(known_field)
            .and_then(|index| self.agents.get(index))
            .map(|agent| agent.node())
            .into()
    }

    fn add_event(&mut self, entry: &Entry) -> Result<u64> {
        let unfinished = entry.event.is_unfinished();
        // AMD's reader requires a message of any `extdata` that is not empty.
        let message = (entry.kind() == Kind::Marker).then(|| entry.name());
        let extdata = EventData { message: message.or(unfinished.then(Cow::default)), unfinished };
        let extdata = serde_json::to_string(&extdata).expect("it has a string and a flag");
        let cells = [
            ("category_id", Number(self.rows.string(entry.plan.sdk.domain)?)),
            ("stack_id", Number(entry.id())),
            ("parent_stack_id", Number(entry.ancestor())),
            ("correlation_id", Number(entry.external_id())),
            ("extdata", Text(&extdata)),
        ];
        self.rows.insert("event", &cells)
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        let event = self.add_event(entry)?;
        for (column, total) in entry.reading.into_iter().flat_map(Reading::totals) {
            let counter = Number(info::counter_id(entry.get(KnownField::Agent), column));
            let cells = [("event_id", Number(event)), ("pmc_id", counter), ("value", Real(total))];
            self.rows.insert("pmc_event", &cells)?;
        }
        let common = [
            ("tid", self.refer(Referenced::Thread, entry.tid())?),
            ("start", Number(entry.start.0)),
            ("end", Number(entry.end.0)),
            ("event_id", Number(event)),
        ];
        let insert = |rows: &mut Rows, table, own: &[_]| {
            rows.insert(table, &[&common, own].concat()).map(drop)
        };
        let (name, get) = (&entry.plan.sdk.operation, |known_field| Number(entry.get(known_field)));
        match entry.kind() {
            Kind::Kernel => {
                let own = [
                    ("agent_id", self.agent(entry, KnownField::Agent)),
                    ("kernel_id", get(KnownField::KernelId)),
                    ("dispatch_id", get(KnownField::DispatchId)),
                    ("private_segment_size", get(KnownField::ScratchBytes)),
                    ("group_segment_size", get(KnownField::LdsBytes)),
                    ("workgroup_size_x", get(KnownField::WorkgroupX)),
                    ("workgroup_size_y", get(KnownField::WorkgroupY)),
                    ("workgroup_size_z", get(KnownField::WorkgroupZ)),
                    ("grid_size_x", get(KnownField::GridX)),
                    ("grid_size_y", get(KnownField::GridY)),
                    ("grid_size_z", get(KnownField::GridZ)),
                ];
                let origin = self.origin(entry)?;
                insert(&mut self.rows, "kernel_dispatch", &[&own[..], &origin].concat())
            }
            Kind::Copy => {
                let own = [
                    ("name_id", Number(self.rows.string(name)?)),
                    ("dst_agent_id", self.agent(entry, KnownField::DstAgent)),
                    ("dst_address", get(KnownField::Dst)),
                    ("src_agent_id", self.agent(entry, KnownField::SrcAgent)),
                    ("src_address", get(KnownField::Src)),
                    ("size", get(KnownField::Bytes)),
                ];
                let origin = self.origin(entry)?;
                insert(&mut self.rows, "memory_copy", &[&own[..], &origin].concat())
            }
            Kind::Memory | Kind::Scratch => {
                let (r#type, level) = type_and_level(name);
                let flags = entry.find(KnownField::Flags);
                let extdata =
                    flags.map_or("{}".into(), |flags| format!(r#"{{"flags":"{flags}"}}"#));
                let own = [
                    ("agent_id", self.agent(entry, KnownField::Agent)),
                    ("type", Text(r#type)),
                    ("level", Text(level)),
                    ("address", get(KnownField::Address)),
                    ("size", Number(entry.find_unless_free(KnownField::Bytes).unwrap_or(0))),
                    ("queue_id", self.refer(Referenced::Queue, entry.get(KnownField::Queue))?),
                    ("stream_id", self.refer(Referenced::Stream, 0)?),
                    ("extdata", Text(&extdata)),
                ];
                insert(&mut self.rows, "memory_allocate", &own)
            }
            Kind::Graph => {
                let own = [
                    ("agent_id", self.agent(entry, KnownField::Agent)),
                    ("queue_id", self.refer(Referenced::Queue, 0)?),
                    ("graph_exec_id", get(KnownField::Graph)),
                    ("kernel_dispatch_count", get(KnownField::Kernels)),
                ];
                insert(&mut self.rows, "graph_launch", &own)
            }
            _ => {
                self.add_arguments(entry, event)?;
                let name = self.rows.string(match (entry.kind(), entry.shape()) {
                    (Kind::Marker, Shape::Instant) => entry.plan.sdk.domain,
                    (Kind::Marker, _) => name,
                    _ => entry.title(),
                })?;
                if entry.shape() == Shape::Instant {
                    return self.add_sample(entry, name, event);
                }
                insert(&mut self.rows, "region", &[("name_id", Number(name))])
            }
        }
    }

    /// Returns the cells that say where a kernel or a copy came from.
    fn origin(&mut self, entry: &Entry) -> Result<[(&'static str, Cell<'static>); 5]> {
        let region = entry.new_name.map(|_| entry.name()).or_else(|| entry.range());
        let [graph, node] = entry.graph_and_node();
        Ok([
            ("queue_id", self.refer(Referenced::Queue, entry.get(KnownField::Queue))?),
            ("stream_id", self.refer(Referenced::Stream, entry.get(KnownField::Stream))?),
            ("graph_exec_id", Number(graph)),
            ("graph_node_id", Number(node)),
            ("region_name_id", Number(self.rows.string(&region.unwrap_or_default())?)),
        ])
    }

    fn add_arguments(&mut self, entry: &Entry, event: u64) -> Result<()> {
        let (mut position, mut outcome) = (0, Ok(0));
        entry.for_each_field(|key, value| {
            // Readers go by the position.
            let is_result = entry.is_result(key);
            self.text.clear();
            value.append_to(&mut self.text);
            let cells = [
                ("event_id", Number(event)),
                ("position", Number(if is_result { -1i64 as u64 } else { position })),
                ("type", Text(value.c_type())),
                ("name", Text(key.name)),
                ("value", Text(&self.text)),
            ];
            position += u64::from(!is_result);
            if outcome.is_ok() {
                outcome = self.rows.insert("arg", &cells);
            }
        });
        outcome.map(drop)
    }

    fn add_sample(&mut self, entry: &Entry, name: u64, event: u64) -> Result<()> {
        let track = match self.tracks.get(&(entry.tid(), name)) {
            Some(&track) => track,
            None => self
                .rows
                .insert("track", &[("tid", Number(entry.tid())), ("name_id", Number(name))])?,
        };
        self.tracks.insert((entry.tid(), name), track);
        let cells = [("track_id", track), ("timestamp", entry.start.0), ("event_id", event)];
        self.rows.insert("sample", &cells.map(|(name, number)| (name, Number(number)))).map(drop)
    }
}
