//! One process's events.

use super::json::{Array, Hex, Object};
use crate::tracks::Tracks;
use rocprof_record::{FieldType, Kind, Nanos, Op, Shape, TextId, Ticks};
use rocprof_symbols::{Source, Symbols};
use rocprof_trace::{Event, Process, Texts};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// The category of a launch and its arrow, which are not records of their own.
const LAUNCH: &str = "launch";

/// By address: the offset in its file, and its source.
type Places = FxHashMap<u64, (String, Source)>;

pub(super) struct Events<'a> {
    process: &'a Process,
    texts: &'a Texts,
    pid: u64,
    last_flow: &'a mut u64,
    pub(super) tracks: Tracks,
    titles: FxHashMap<(Op, u8), String>,
    places: Places,
}

impl<'a> Events<'a> {
    pub(super) fn new(
        process: &'a Process,
        texts: &'a Texts,
        pid: u64,
        last_flow: &'a mut u64,
    ) -> Self {
        let (titles, places) = Default::default();
        Self { process, texts, pid, last_flow, tracks: Tracks::default(), titles, places }
    }

    pub(super) fn write(
        &mut self,
        array: &mut Array<impl Write>,
        symbols: &mut Symbols,
        event: &Event,
    ) -> io::Result<()> {
        let (record, operation, pid) = (&event.record, event.operation, self.pid);
        let [start, end] = event.times();
        let track = self.tracks.place(event, [start, end]);
        for field in operation.fields.iter().filter(|field| field.r#type == FieldType::Code) {
            let (address, catalog) = (field.value(record), &self.process.catalog);
            let find = || (catalog.place(address, self.texts), symbols.source(catalog, address));
            self.places.entry(address).or_insert_with(find);
        }
        let variant = record.header().variant();
        let own_name = operation.site().filter(|site| site.r#type == FieldType::Name);
        let own_name = own_name.map(|site| TextId(site.value(record))).and_then(|id| {
            if operation.kind == Kind::Kernel { symbols.kernel(id) } else { self.texts.get(id) }
        });
        let name = match own_name {
            Some(name) => name,
            None => self
                .titles
                .entry((record.op(), variant))
                .or_insert_with(|| operation.title(variant).into_owned()),
        };

        array.push(|object| {
            match operation.shape {
                Shape::Instant => object.set("ph", "i").set("s", "t"),
                _ => object.set("ph", "X").set("dur", Nanos(end.0.saturating_sub(start.0))),
            };
            object
                .set("cat", operation.kind.name())
                .set("name", name)
                .set("ts", start)
                .set("pid", pid)
                .set("tid", track);
            object.nest("args", |args| {
                write_args(args, event, self.process, self.texts, &self.places)
            });
        })?;

        let Some(launched) = event.launched() else { return Ok(()) };
        *self.last_flow += 1;
        let (thread, flow) = (u64::from(record.tid().0), *self.last_flow);
        let at = |object: &mut Object, phase: &str, time: Nanos, track: u64| {
            object
                .set("ph", phase)
                .set("cat", LAUNCH)
                .set("name", LAUNCH)
                .set("ts", time)
                .set("pid", pid)
                .set("tid", track);
        };
        // An arrow needs a slice to start from, and the launching call may not be traced.
        array.push(|object| at(object.set("s", "t"), "i", launched, thread))?;
        array.push(|object| at(object.set("id", flow), "s", launched, thread))?;
        array.push(|object| at(object.set("id", flow).set("bp", "e"), "f", start, track))
    }
}

fn write_args(args: &mut Object, event: &Event, process: &Process, texts: &Texts, places: &Places) {
    let record = &event.record;
    args.set("correlation_id", record.id().0);
    if record.ancestor().0 != 0 {
        args.set("ancestor_id", record.ancestor().0);
    }
    if matches!(event.operation.shape, Shape::Gpu | Shape::FreeSpan) {
        args.set("thread", u64::from(record.tid().0));
    }
    if event.is_unfinished() {
        args.set("unfinished", true);
    }
    for field in event.operation.fields.iter().filter(|field| field.is_in(record)) {
        let (name, value) = (&*field.name, field.value(record));
        match field.r#type {
            FieldType::Name => {}
            FieldType::Id | FieldType::Serial | FieldType::Text | FieldType::Code if value == 0 => {
            }
            FieldType::Number | FieldType::Id | FieldType::Serial => args.field(name, value),
            FieldType::Signed => args.field(name, field.signed(record)),
            FieldType::Float => args.field(name, field.float(record)),
            FieldType::Hex => args.field(name, Hex(value)),
            FieldType::Text => args.field(name, texts.get(TextId(value)).unwrap_or_default()),
            FieldType::Ticks => args.field(name, process.catalog.timeline.nanos(Ticks(value))),
            FieldType::Code => {
                let (place, source) = &places[&value];
                args.field(name, place.as_str());
                write_source(args, source);
            }
        }
    }
}

fn write_source(args: &mut Object, source: &Source) {
    if let Some(function) = &source.function {
        args.set("function", function.as_str());
    }
    if let Some((file, line)) = &source.line {
        args.set("file", file.as_str()).set("line", u64::from(*line));
    }
}
