//! Protobuf's encoding, and the numbers of the fields of `perfetto_trace.proto` that we use.
//!
//! A library would build each message first and measure it second, which costs more than all the
//! rest of an event.

pub(super) const TRACE_PACKET: u32 = 1;

pub(super) mod packet {
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACK_DESCRIPTOR: u32 = 60;

    pub const STATE_CLEARED: u64 = 1;
    pub const NEEDS_STATE: u64 = 2;
}

pub(super) mod event {
    pub const CATEGORY_IIDS: u32 = 3;
    pub const ANNOTATIONS: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const NAME: u32 = 23;
    pub const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub const FLOW_IDS: u32 = 47;
    pub const TERMINATING_FLOW_IDS: u32 = 48;

    pub const SLICE_BEGIN: u64 = 1;
    pub const SLICE_END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

pub(super) mod annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UINT: u32 = 3;
    pub const INT: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const POINTER: u32 = 7;
    pub const STRING_IID: u32 = 17;
}

pub(super) mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const ANNOTATION_STRINGS: u32 = 29;

    pub const IID: u32 = 1;
    pub const TEXT: u32 = 2;
}

pub(super) mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT_UUID: u32 = 5;
    pub const COUNTER: u32 = 8;

    /// In a process's descriptor, and in a thread's.
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const PROCESS_NAME: u32 = 6;
    pub const PROCESS_LABELS: u32 = 8;
    /// In a counter's.
    pub const UNIT_NAME: u32 = 6;
}

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const DELIMITED: u32 = 2;

#[derive(Default)]
pub(super) struct Wire(pub(super) Vec<u8>);

impl Wire {
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        if value < 0x80 {
            return self.0.push(value as u8);
        }
        if value >> 56 != 0 {
            return self.long_varint(value);
        }
        // Seven bits to each byte, with no loop whose length the processor would have to guess.
        let halves = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
        let quarters = halves & 0x3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
        let bytes = quarters & 0x007f_007f_007f_007f | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
        let unused = bytes.leading_zeros() / 8;
        let more = 0x0080_8080_8080_8080 >> (8 * unused);
        let length = self.0.len() + 8 - unused as usize;
        self.0.extend_from_slice(&(bytes | more).to_le_bytes());
        self.0.truncate(length);
    }

    #[cold]
    fn long_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    #[inline(always)]
    fn tag(&mut self, field: u32, encoding: u32) {
        self.varint((field << 3 | encoding).into());
    }

    #[inline(always)]
    pub(super) fn number(&mut self, field: u32, value: u64) -> &mut Self {
        self.tag(field, VARINT);
        self.varint(value);
        self
    }

    #[inline(always)]
    pub(super) fn fixed(&mut self, field: u32, value: u64) -> &mut Self {
        self.tag(field, FIXED64);
        self.0.extend_from_slice(&value.to_le_bytes());
        self
    }

    pub(super) fn text(&mut self, field: u32, text: &str) -> &mut Self {
        self.tag(field, DELIMITED);
        self.varint(text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    #[inline(always)]
    pub(super) fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.tag(field, DELIMITED);
        self.0.push(0);
        let start = self.0.len();
        fill(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.widen_length(start - 1, length),
        }
        self
    }

    fn widen_length(&mut self, mut place: usize, mut length: usize) {
        while length >= 0x80 {
            self.0.insert(place, length as u8 | 0x80);
            (place, length) = (place + 1, length >> 7);
        }
        self.0[place] = length as u8;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_as_the_plain_loop_has_them() {
        for bits in 0..64 {
            for value in [1 << bits, (1 << bits) - 1, 0xa5c3_96e1_7b2d_48f0 >> bits] {
                let (mut fast, mut plain) = (Wire::default(), Wire::default());
                fast.varint(value);
                plain.long_varint(value);
                assert_eq!(fast.0, plain.0, "{value:#x}");
            }
        }
    }

    #[test]
    fn a_message_of_any_size_is_framed_like_a_string() {
        for size in [0, 127, 128, 16_383, 16_384] {
            let (mut message, mut string, content) =
                (Wire::default(), Wire::default(), "x".repeat(size));
            message.message(60, |inner| inner.0.extend(content.bytes()));
            assert!(message.0 == string.text(60, &content).0, "{size}");
        }
    }
}
