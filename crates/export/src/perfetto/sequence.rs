//! The packets of one process, and the strings that they share.

use super::wire::{TRACE_PACKET, Wire, annotation, event, interned, packet};
use crate::entry::{Argument, Entry};
use crate::plan::Key;
use rocprof_record::{Kind, Nanos, TextId};
use rustc_hash::FxHashMap;

/// A program may never repeat a marker's text, so further ones are written out at each use.
const MAX_MESSAGES: usize = 1 << 15;
/// Of both the category and the name of a launch, which is no record of its own.
const LAUNCH: u64 = Kind::ALL.len() as u64 + 1;

pub(super) struct Sequence {
    pub(super) out: Wire,
    id: u64,
    names: FxHashMap<TextId, u64>,
    strings: FxHashMap<TextId, u64>,
    /// By number, whether it is interned.
    keys: Vec<bool>,
}

#[inline(always)]
fn packet(wire: &mut Wire, sequence: u64, fill: impl FnOnce(&mut Wire)) {
    wire.message(
        TRACE_PACKET,
        #[inline(always)]
        |packet| fill(packet.number(packet::SEQUENCE_ID, sequence)),
    );
}

#[inline(always)]
fn event(packet: &mut Wire, r#type: u64, track: u64, time: Nanos, fill: impl FnOnce(&mut Wire)) {
    packet.number(packet::TIMESTAMP, time.0).message(
        packet::TRACK_EVENT,
        #[inline(always)]
        |event| fill(event.number(event::TYPE, r#type).number(event::TRACK_UUID, track)),
    );
}

impl Sequence {
    pub(super) fn new(id: u64) -> Self {
        let (out, names, strings, keys) = Default::default();
        let mut sequence = Self { out, id, names, strings, keys };
        sequence.packet(|packet| _ = packet.number(packet::SEQUENCE_FLAGS, packet::STATE_CLEARED));
        for kind in Kind::ALL {
            sequence.intern(interned::CATEGORIES, kind as u64 + 1, kind.name());
        }
        sequence.intern(interned::CATEGORIES, LAUNCH, "launch");
        sequence.intern(interned::EVENT_NAMES, LAUNCH, "launch");
        sequence
    }

    #[inline(always)]
    pub(super) fn packet(&mut self, fill: impl FnOnce(&mut Wire)) {
        packet(&mut self.out, self.id, fill);
    }

    #[cold]
    fn intern(&mut self, table: u32, iid: u64, text: &str) {
        let fill =
            |entry: &mut Wire| _ = entry.number(interned::IID, iid).text(interned::TEXT, text);
        self.packet(|packet| {
            packet.message(packet::INTERNED_DATA, |data| _ = data.message(table, fill));
        });
    }

    /// Encodes the packet that begins the entry into `wire`. Its strings go ahead, to the output.
    #[inline]
    pub(super) fn begin(
        &mut self,
        wire: &mut Wire,
        entry: &Entry,
        r#type: u64,
        track: u64,
        flow: Option<u64>,
    ) {
        packet(wire, self.id, |packet| {
            packet.number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
            event(packet, r#type, track, entry.start, |event| {
                event.number(event::CATEGORY_IIDS, entry.kind() as u64 + 1);
                self.name(event, entry);
                if let Some(flow) = flow {
                    event.fixed(event::TERMINATING_FLOW_IDS, flow);
                }
                entry.for_each_argument(
                    #[inline(always)]
                    |key, value| self.annotate(event, key, value),
                );
            });
        });
    }

    #[inline(always)]
    fn name(&mut self, event: &mut Wire, entry: &Entry) {
        let id = entry.name_id();
        if let Some(&iid) = self.names.get(&id) {
            event.number(event::NAME_IID, iid);
        } else if entry.kind() == Kind::Marker && self.names.len() >= MAX_MESSAGES {
            event.text(event::NAME, &entry.name());
        } else {
            let iid = LAUNCH + 1 + self.names.len() as u64;
            self.names.insert(id, iid);
            self.intern(interned::EVENT_NAMES, iid, &entry.name());
            event.number(event::NAME_IID, iid);
        }
    }

    #[inline(always)]
    fn annotate(&mut self, event: &mut Wire, key: Key, value: Argument) {
        if self.keys.get(key.number) != Some(&true) {
            self.intern_key(key);
        }
        event.message(
            event::ANNOTATIONS,
            #[inline(always)]
            |wire| {
                wire.number(annotation::NAME_IID, key.number as u64 + 1);
                match value {
                    Argument::Unsigned(value) | Argument::Time(Nanos(value)) => {
                        wire.number(annotation::UINT, value)
                    }
                    Argument::Signed(value) => wire.number(annotation::INT, value as u64),
                    Argument::Float(value) => wire.fixed(annotation::DOUBLE, value.to_bits()),
                    Argument::Hex(value) => wire.number(annotation::POINTER, value),
                    Argument::True => wire.number(annotation::BOOL, 1),
                    Argument::Text(id, text) => match self.string(id, text) {
                        Some(iid) => wire.number(annotation::STRING_IID, iid),
                        None => wire.text(annotation::STRING, text),
                    },
                };
            },
        );
    }

    #[cold]
    fn intern_key(&mut self, key: Key) {
        self.keys.resize(self.keys.len().max(key.number + 1), false);
        self.keys[key.number] = true;
        self.intern(interned::ANNOTATION_NAMES, key.number as u64 + 1, key.name);
    }

    fn string(&mut self, id: TextId, text: &str) -> Option<u64> {
        let known = self.strings.get(&id).copied();
        if known.is_some() || self.strings.len() >= MAX_MESSAGES {
            return known;
        }
        let iid = self.strings.len() as u64 + 1;
        self.strings.insert(id, iid);
        self.intern(interned::ANNOTATION_STRINGS, iid, text);
        Some(iid)
    }

    #[inline]
    pub(super) fn end(&mut self, track: u64, time: Nanos) {
        self.packet(|packet| event(packet, event::SLICE_END, track, time, |_| ()));
    }

    /// An arrow needs a slice to start from, and the launching call may not be traced.
    pub(super) fn launch(&mut self, track: u64, time: Nanos, flow: u64) {
        self.packet(|packet| {
            packet.number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
            event(packet, event::INSTANT, track, time, |event| {
                event.number(event::CATEGORY_IIDS, LAUNCH).number(event::NAME_IID, LAUNCH);
                event.fixed(event::FLOW_IDS, flow);
            });
        });
    }

    pub(super) fn count(&mut self, track: u64, time: Nanos, value: f64) {
        let fill = |event: &mut Wire| _ = event.fixed(event::DOUBLE_COUNTER_VALUE, value.to_bits());
        self.packet(|packet| event(packet, event::COUNTER, track, time, fill));
    }
}
