//! Encodes the packets of one process, and interns the strings that they share.

use super::arguments::key_iid;
use super::callstacks::Callstacks;
use super::fields::{TRACE_PACKET, event, interned, packet};
use super::names::{self, Derived};
use super::templates::{Template, Templates};
use super::wire::{Buffer, FIELD_BYTES, Wire};
use crate::rocprofv3::row_name;
use crate::walk::dispatch::DispatchContext;
use crate::walk::entry::Entry;
use crate::walk::plan::Key;
use rocprof_record::{Kind, Nanos, TextId};
use rocprof_trace::Catalog;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// The size at which a table of interned strings is cleared. A program may never repeat a marker's
/// text.
const MAX_STRINGS: usize = 1 << 13;
/// The interned ID of both the category and the name of a launch, which is not a record of its own.
const LAUNCH: u64 = Kind::ALL.len() as u64 + 1;
/// The most bytes that a packet takes, apart from its strings and its arguments.
const PACKET_BYTES: usize = 12 * FIELD_BYTES;
const ARGUMENT_BYTES: usize = 3 * FIELD_BYTES;

pub(super) struct Sequence<'a> {
    pub(super) out: Buffer,
    /// The names of the hardware counters, by column.
    pub(super) counters: &'a [String],
    pub(super) catalog: &'a Catalog,
    pub(super) context: &'a DispatchContext<'a>,
    pub(super) id: u64,
    pub(super) callstacks: Callstacks,
    last_iid: u64,
    /// The interned names, by their text's ID and the address of their place.
    names: FxHashMap<(TextId, u64), u64>,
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

pub(super) fn remember<K: Eq + Hash, V: Copy>(table: &mut FxHashMap<K, V>, id: K, iid: V) -> V {
    if table.len() == MAX_STRINGS {
        table.clear();
    }
    table.insert(id, iid);
    iid
}

impl<'a> Sequence<'a> {
    pub(super) fn new(id: u64, catalog: &'a Catalog, context: &'a DispatchContext<'a>) -> Self {
        let (out, counters, callstacks, names, strings, keys) = Default::default();
        let mut sequence = Self {
            out,
            counters,
            catalog,
            context,
            id,
            callstacks,
            last_iid: LAUNCH,
            names,
            strings,
            keys,
        };
        sequence
            .packet(0, |packet| _ = packet.number(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED));
        for kind in Kind::ALL {
            sequence.intern(interned::CATEGORIES, kind as u64 + 1, &names::category(kind));
        }
        for (iid, name) in (1..).zip(Derived::NAMES) {
            sequence.intern(interned::ANNOTATION_NAMES, iid, name);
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

    pub(super) fn next_iid(&mut self) -> u64 {
        self.last_iid += 1;
        self.last_iid
    }

    pub(super) fn intern(&mut self, table: u32, iid: u64, text: &str) {
        let fill =
            |entry: &mut Wire| _ = entry.number(interned::IID, iid).text(interned::TEXT, text);
        self.packet(text.len(), |packet| {
            packet.message(packet::INTERNED_DATA, |data| _ = data.message(table, fill));
        });
    }

    #[inline(never)]
    fn name(&mut self, entry: &Entry) -> u64 {
        let place = entry.place();
        let id = (entry.name_id(), place.map_or(0, |(address, _)| address));
        if let Some(&iid) = self.names.get(&id) {
            return iid;
        }
        let name = match place {
            Some((_, place)) => format!("{} {place}", entry.title()).into(),
            None => row_name(entry),
        };
        let iid = self.next_iid();
        self.intern(interned::EVENT_NAMES, iid, &name);
        remember(&mut self.names, id, iid)
    }

    /// Interns the name of a slice that is no record.
    pub(super) fn event_name(&mut self, name: &str) -> u64 {
        let id = (TextId::of(name.as_bytes()), u64::MAX);
        if let Some(&iid) = self.names.get(&id) {
            return iid;
        }
        let iid = self.next_iid();
        self.intern(interned::EVENT_NAMES, iid, name);
        remember(&mut self.names, id, iid)
    }

    #[inline(always)]
    pub(super) fn ensure_interned(&mut self, key: Key) {
        if self.keys.get(key.number) != Some(&true) {
            self.intern_key(key);
        }
    }

    #[cold]
    fn intern_key(&mut self, key: Key) {
        self.keys.resize(self.keys.len().max(key.number + 1), false);
        self.keys[key.number] = true;
        self.intern(interned::ANNOTATION_NAMES, key_iid(key), key.name);
    }

    #[inline(never)]
    pub(super) fn string(&mut self, id: TextId, text: &str) -> u64 {
        if let Some(&iid) = self.strings.get(&id) {
            return iid;
        }
        let iid = self.next_iid();
        self.intern(interned::ANNOTATION_STRINGS, iid, text);
        remember(&mut self.strings, id, iid)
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
        let (id, arguments) = (self.id, Derived::NAMES.len() + entry.most_arguments());
        // With any fields, the packet is likely to need two bytes for its length.
        let is_long = !entry.plan.fields.is_empty();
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
            wire.fixed(event::FLOW_IDS, flow);
        }
        self.write_arguments(wire, template, entry);
    }

    #[inline(always)]
    pub(super) fn event(
        &mut self,
        r#type: u64,
        track: u64,
        time: Nanos,
        fill: impl FnOnce(&mut Wire),
    ) {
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

    /// Writes the instant from which an arrow starts if the export lacks the launching call.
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
