//! Encodes the packets of one process, and interns the strings that they share.

use super::fields::{TRACE_PACKET, annotation, event, interned, packet};
use super::templates::{Template, Templates};
use super::wire::{Buffer, FIELD_BYTES, Wire};
use crate::walk::entry::{Argument, Entry, Visitor};
use crate::walk::plan::Key;
use rocprof_counter_values::Reading;
use rocprof_record::{Field, Kind, Nanos, TextId};
use rustc_hash::FxHashMap;

/// The size at which a table of interned strings is cleared. A program may never repeat a marker's
/// text.
const MAX_STRINGS: usize = 1 << 13;
/// The interned ID of both the category and the name of a launch, which is not a record of its own.
const LAUNCH: u64 = Kind::ALL.len() as u64 + 1;
/// The most bytes that a packet takes, apart from its strings and its arguments.
const PACKET_BYTES: usize = 12 * FIELD_BYTES;
const ARGUMENT_BYTES: usize = 3 * FIELD_BYTES;
/// A packet with more arguments than this is likely to need two bytes for its length.
const ARGUMENTS_IN_SHORT_PACKET: usize = 15;

pub(super) struct Sequence<'a> {
    pub(super) out: Buffer,
    /// The names of the hardware counters, by column.
    pub(super) counters: &'a [String],
    id: u64,
    last_iid: u64,
    names: FxHashMap<TextId, u64>,
    strings: FxHashMap<TextId, u64>,
    /// Whether each key has been interned, by its number.
    keys: Vec<bool>,
}

/// The type, the track and the time of an event.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub(super) r#type: u64,
    pub(super) track: u64,
    pub(super) time: Nanos,
}

#[inline(always)]
fn write_event(wire: &mut Wire, id: u64, head: Head, is_long: bool, fill: impl FnOnce(&mut Wire)) {
    let packet = wire.open(TRACE_PACKET, is_long);
    wire.number(packet::SEQUENCE_ID, id).large_number(packet::TIMESTAMP, head.time.0);
    if matches!(head.r#type, event::SLICE_BEGIN | event::INSTANT) {
        wire.number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
    }
    let event = wire.open(packet::TRACK_EVENT, is_long);
    wire.number(event::TYPE, head.r#type).number(event::TRACK_UUID, head.track);
    fill(wire);
    wire.close(event);
    wire.close(packet);
}

fn remember(table: &mut FxHashMap<TextId, u64>, id: TextId, iid: u64) -> u64 {
    if table.len() == MAX_STRINGS {
        table.clear();
    }
    table.insert(id, iid);
    iid
}

impl Sequence<'_> {
    pub(super) fn new(id: u64) -> Self {
        let (out, counters, names, strings, keys) = Default::default();
        let mut sequence = Self { out, counters, id, last_iid: LAUNCH, names, strings, keys };
        sequence
            .packet(0, |packet| _ = packet.number(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED));
        for kind in Kind::ALL {
            sequence.intern(interned::CATEGORIES, kind as u64 + 1, kind.name());
        }
        sequence.intern(interned::CATEGORIES, LAUNCH, "launch");
        sequence.intern(interned::EVENT_NAMES, LAUNCH, "launch");
        sequence
    }

    /// Writes a packet of a few fields, whose strings have `text_bytes` in all.
    pub(super) fn packet(&mut self, text_bytes: usize, fill: impl FnOnce(&mut Wire)) {
        self.out.write(PACKET_BYTES + text_bytes, |wire| {
            wire.message(TRACE_PACKET, |packet| fill(packet.number(packet::SEQUENCE_ID, self.id)));
        });
    }

    fn intern(&mut self, table: u32, iid: u64, text: &str) {
        let fill =
            |entry: &mut Wire| _ = entry.number(interned::IID, iid).text(interned::TEXT, text);
        self.packet(text.len(), |packet| {
            packet.message(packet::INTERNED_DATA, |data| _ = data.message(table, fill));
        });
    }

    #[inline(never)]
    fn name(&mut self, entry: &Entry) -> u64 {
        if let Some(&iid) = self.names.get(&entry.name_id()) {
            return iid;
        }
        self.last_iid += 1;
        self.intern(interned::EVENT_NAMES, self.last_iid, &entry.name());
        remember(&mut self.names, entry.name_id(), self.last_iid)
    }

    #[cold]
    fn intern_key(&mut self, key: Key) {
        self.keys.resize(self.keys.len().max(key.number + 1), false);
        self.keys[key.number] = true;
        self.intern(interned::ANNOTATION_NAMES, key.number as u64 + 1, key.name);
    }

    #[inline(never)]
    fn string(&mut self, id: TextId, text: &str) -> u64 {
        if let Some(&iid) = self.strings.get(&id) {
            return iid;
        }
        self.last_iid += 1;
        self.intern(interned::ANNOTATION_STRINGS, self.last_iid, text);
        remember(&mut self.strings, id, self.last_iid)
    }

    /// Adds the packet that begins the entry to `buffer`. Its new strings go straight to the
    /// output, so that they come first.
    #[inline(always)]
    pub(super) fn begin(
        &mut self,
        buffer: &mut Buffer,
        templates: &mut Templates,
        entry: &Entry,
        head: Head,
        flow: Option<u64>,
    ) {
        let template = templates.of(&entry.event.record, || self.name(entry));
        let (id, arguments) = (self.id, entry.most_arguments());
        let is_long = arguments > ARGUMENTS_IN_SHORT_PACKET;
        buffer.write(
            PACKET_BYTES + arguments * ARGUMENT_BYTES + Template::SPARE_BYTES,
            #[inline(always)]
            |wire| {
                write_event(
                    wire,
                    id,
                    head,
                    is_long,
                    #[inline(always)]
                    |wire| self.describe(wire, template, entry, flow),
                )
            },
        );
    }

    #[inline(always)]
    fn describe(
        &mut self,
        wire: &mut Wire,
        template: &mut Template,
        entry: &Entry,
        flow: Option<u64>,
    ) {
        wire.number(event::CATEGORY_IIDS, entry.kind() as u64 + 1);
        wire.number(event::NAME_IID, template.name);
        if let Some(flow) = flow {
            wire.fixed(event::TERMINATING_FLOW_IDS, flow);
        }
        entry.visit_common(&mut Annotator { sequence: self, wire });
        for (index, (argument, run)) in entry.plan.runs.iter().enumerate() {
            if let Some(&word) = entry.event.record.args().get(*argument) {
                let fields = || &entry.plan.fields[run.clone()];
                template.write(wire, index, word, |room| self.annotate(room, entry, fields()));
            }
        }
        if let Some(reading) = entry.reading {
            let length = self.annotate_counters(wire.rest(), reading);
            wire.advance(length);
        }
    }

    #[inline(never)]
    fn annotate_counters(&mut self, room: &mut [u8], reading: &Reading) -> usize {
        let mut wire = Wire::new(room);
        for (column, total) in reading.totals() {
            let key = Key::of_counter(column, &self.counters[column]);
            Annotator { sequence: self, wire: &mut wire }.visit(key, Argument::Float(total));
        }
        wire.position()
    }

    /// Encodes the fields as annotations, and returns how many bytes of `room` they fill.
    #[inline(never)]
    fn annotate(&mut self, room: &mut [u8], entry: &Entry, fields: &[(usize, Field)]) -> usize {
        let mut wire = Wire::new(room);
        entry.visit_fields(fields, &mut Annotator { sequence: self, wire: &mut wire });
        wire.position()
    }

    #[inline(always)]
    fn event(&mut self, r#type: u64, track: u64, time: Nanos, fill: impl FnOnce(&mut Wire)) {
        self.out.write(
            PACKET_BYTES,
            #[inline(always)]
            |wire| write_event(wire, self.id, Head { r#type, track, time }, false, fill),
        );
    }

    #[inline(always)]
    pub(super) fn end(&mut self, track: u64, time: Nanos) {
        self.event(event::SLICE_END, track, time, |_| ());
    }

    /// Writes the instant from which a launch's arrow starts, since the launching call may not be
    /// traced.
    pub(super) fn launch(&mut self, track: u64, time: Nanos, flow: u64) {
        self.event(event::INSTANT, track, time, |event| {
            event.number(event::CATEGORY_IIDS, LAUNCH).number(event::NAME_IID, LAUNCH);
            event.fixed(event::FLOW_IDS, flow);
        });
    }

    pub(super) fn count(&mut self, track: u64, time: Nanos, value: f64) {
        let fill = |event: &mut Wire| _ = event.fixed(event::DOUBLE_COUNTER_VALUE, value.to_bits());
        self.event(event::COUNTER, track, time, fill);
    }
}

struct Annotator<'a, 'b, 'c> {
    sequence: &'a mut Sequence<'c>,
    wire: &'a mut Wire<'b>,
}

impl Visitor for Annotator<'_, '_, '_> {
    #[inline(always)]
    fn visit(&mut self, key: Key, value: Argument) {
        let Self { sequence, wire } = self;
        if sequence.keys.get(key.number) != Some(&true) {
            sequence.intern_key(key);
        }
        let name = (annotation::NAME_IID, key.number as u64 + 1);
        let value = match value {
            Argument::Unsigned(value) | Argument::Time(Nanos(value)) => (annotation::UINT, value),
            Argument::Signed(value) => (annotation::INT, value as u64),
            Argument::Hex(value) => (annotation::POINTER, value),
            Argument::True => (annotation::BOOL, 1),
            Argument::Text(id, text) => (annotation::STRING_IID, sequence.string(id, text)),
            Argument::Float(value) => {
                let opening = wire.open(event::ANNOTATIONS, false);
                wire.number(name.0, name.1).fixed(annotation::DOUBLE, value.to_bits());
                return wire.close(opening);
            }
        };
        wire.pair(event::ANNOTATIONS, name, value);
    }
}
