//! The packets of one process, and the strings that they share.

use super::wire::{Buffer, FIELD_BYTES, TRACE_PACKET, Wire, annotation, event, interned, packet};
use crate::entry::{Argument, Entry, Visitor};
use crate::plan::Key;
use rocprof_record::{Kind, Nanos, TextId};
use rustc_hash::FxHashMap;

/// A program may never repeat a marker's text, so a table is forgotten when it has this many.
const MAX_STRINGS: usize = 1 << 13;
/// Of both the category and the name of a launch, which is no record of its own.
const LAUNCH: u64 = Kind::ALL.len() as u64 + 1;
/// Of any packet, apart from its strings and its arguments.
const PACKET_BYTES: usize = 12 * FIELD_BYTES;
const ARGUMENT_BYTES: usize = 3 * FIELD_BYTES;

pub(super) struct Sequence {
    pub(super) out: Buffer,
    id: u64,
    last_iid: u64,
    names: FxHashMap<TextId, u64>,
    strings: FxHashMap<TextId, u64>,
    /// By number, whether it is interned.
    keys: Vec<bool>,
}

/// Begins a packet and its event. Returns their openings, for [`close_event`].
#[inline(always)]
fn open_event(wire: &mut Wire, sequence: u64, r#type: u64, track: u64, time: Nanos) -> [usize; 2] {
    let packet = wire.open(TRACE_PACKET);
    wire.number(packet::SEQUENCE_ID, sequence).number(packet::TIMESTAMP, time.0);
    if matches!(r#type, event::SLICE_BEGIN | event::INSTANT) {
        wire.number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
    }
    let event = wire.open(packet::TRACK_EVENT);
    wire.number(event::TYPE, r#type).number(event::TRACK_UUID, track);
    [packet, event]
}

#[inline(always)]
fn close_event(wire: &mut Wire, [packet, event]: [usize; 2]) {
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

impl Sequence {
    pub(super) fn new(id: u64) -> Self {
        let (out, names, strings, keys) = Default::default();
        let mut sequence = Self { out, id, last_iid: LAUNCH, names, strings, keys };
        sequence
            .packet(0, |packet| _ = packet.number(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED));
        for kind in Kind::ALL {
            sequence.intern(interned::CATEGORIES, kind as u64 + 1, kind.name());
        }
        sequence.intern(interned::CATEGORIES, LAUNCH, "launch");
        sequence.intern(interned::EVENT_NAMES, LAUNCH, "launch");
        sequence
    }

    /// One of a few fields, whose strings have `text_bytes` together.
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
    fn intern_name(&mut self, entry: &Entry) -> u64 {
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

    /// Adds the packet that begins the entry to `buffer`. Its strings go ahead, to the output.
    #[inline]
    pub(super) fn begin(
        &mut self,
        buffer: &mut Buffer,
        entry: &Entry,
        r#type: u64,
        track: u64,
        flow: Option<u64>,
    ) {
        let name =
            self.names.get(&entry.name_id()).copied().unwrap_or_else(|| self.intern_name(entry));
        buffer.write(
            PACKET_BYTES + entry.most_arguments() * ARGUMENT_BYTES,
            #[inline(always)]
            |wire| {
                let openings = open_event(wire, self.id, r#type, track, entry.start);
                wire.number(event::CATEGORY_IIDS, entry.kind() as u64 + 1)
                    .number(event::NAME_IID, name);
                if let Some(flow) = flow {
                    wire.fixed(event::TERMINATING_FLOW_IDS, flow);
                }
                entry.visit_arguments(&mut Annotator { sequence: self, wire });
                close_event(wire, openings);
            },
        );
    }

    #[inline(always)]
    fn event(&mut self, r#type: u64, track: u64, time: Nanos, fill: impl FnOnce(&mut Wire)) {
        self.out.write(
            PACKET_BYTES,
            #[inline(always)]
            |wire| {
                let openings = open_event(wire, self.id, r#type, track, time);
                fill(wire);
                close_event(wire, openings);
            },
        );
    }

    #[inline]
    pub(super) fn end(&mut self, track: u64, time: Nanos) {
        self.event(event::SLICE_END, track, time, |_| ());
    }

    /// An arrow needs a slice to start from, and the launching call may not be traced.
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

struct Annotator<'a, 'b> {
    sequence: &'a mut Sequence,
    wire: &'a mut Wire<'b>,
}

impl Visitor for Annotator<'_, '_> {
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
                let opening = wire.open(event::ANNOTATIONS);
                wire.number(name.0, name.1).fixed(annotation::DOUBLE, value.to_bits());
                return wire.close(opening);
            }
        };
        wire.pair(event::ANNOTATIONS, name, value);
    }
}
