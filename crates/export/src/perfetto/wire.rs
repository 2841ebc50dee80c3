//! Encodes protobuf messages straight into a buffer.
//!
//! A library would build each message first and measure it second, which costs more than all the
//! rest of an event.

const VARINT: u32 = 0;
const FIXED64: u32 = 1;
const DELIMITED: u32 = 2;

/// The most that a field takes, apart from the content of a string or a message.
pub(super) const FIELD_BYTES: usize = 12;

#[derive(Default)]
pub(super) struct Buffer {
    /// The allocated bytes, of which the first `length` are in use.
    room: Vec<u8>,
    length: usize,
}

impl Buffer {
    pub(super) fn bytes(&self) -> &[u8] {
        &self.room[..self.length]
    }

    pub(super) fn clear(&mut self) {
        self.length = 0;
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Exchanges the bytes from `start` to `middle` with those after them.
    pub(super) fn swap_ends(&mut self, start: usize, middle: usize) {
        self.room[start..self.length].rotate_left(middle - start);
    }

    /// Lets `fill` append up to `bytes`. The room is made first, so that the position can stay in a
    /// register.
    #[inline(always)]
    pub(super) fn write(&mut self, bytes: usize, fill: impl FnOnce(&mut Wire)) {
        let needed = self.length + bytes + size_of::<u64>();
        if self.room.len() < needed {
            self.room.resize(2 * needed, 0);
        }
        let mut wire = Wire { room: &mut self.room, position: self.length };
        fill(&mut wire);
        self.length = wire.position;
    }

    #[inline]
    pub(super) fn extend(&mut self, bytes: &[u8]) {
        self.write(bytes.len(), |wire| wire.append(bytes));
    }
}

/// Writes fields into room that has already been made.
pub(super) struct Wire<'a> {
    room: &'a mut [u8],
    position: usize,
}

/// Where a message's length goes, and how many bytes are kept for it.
#[derive(Clone, Copy)]
pub(super) struct Opening {
    position: usize,
    is_long: bool,
}

/// Returns the varint of a value below 2^56, and how many of the eight bytes it leaves unused. It
/// has no loop, so no branch is mispredicted.
#[inline(always)]
fn spread(value: u64) -> ([u8; 8], usize) {
    let halves = value & 0x0fff_ffff | (value & 0x00ff_ffff_f000_0000) << 4;
    let quarters = halves & 0x3fff_0000_3fff | (halves & 0x0fff_c000_0fff_c000) << 2;
    let bytes = quarters & 0x007f_007f_007f_007f | (quarters & 0x3f80_3f80_3f80_3f80) << 1;
    let unused = (bytes | 1).leading_zeros() / 8;
    ((bytes | 0x0080_8080_8080_8080 >> (8 * unused)).to_le_bytes(), unused as usize)
}

/// Returns the tag of a field below 16, which takes one byte.
#[inline(always)]
const fn short_tag(field: u32, encoding: u32) -> u8 {
    (field << 3 | encoding) as u8
}

/// Writes a varint a byte at a time, and returns its length.
#[inline(never)]
fn plain_varint(room: &mut [u8], mut value: u64) -> usize {
    let mut length = 0;
    while value >= 0x80 {
        room[length] = value as u8 | 0x80;
        (value, length) = (value >> 7, length + 1);
    }
    room[length] = value as u8;
    length + 1
}

/// Moves a message's content up, because the `kept` bytes at the start of `room` are too few for
/// its length. Returns how many more bytes the length takes.
#[inline(never)]
fn widen_length(room: &mut [u8], kept: usize, length: usize) -> usize {
    room.copy_within(kept..kept + length, 1 + length.ilog2() as usize / 7);
    plain_varint(room, length as u64) - kept
}

impl<'a> Wire<'a> {
    pub(super) fn new(room: &'a mut [u8]) -> Self {
        Self { room, position: 0 }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    /// Returns the unused room, for another writer to fill before a call of [`Self::advance`].
    #[inline(always)]
    pub(super) fn rest(&mut self) -> &mut [u8] {
        &mut self.room[self.position..]
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, bytes: usize) {
        self.position += bytes;
    }

    #[inline(always)]
    fn append(&mut self, bytes: &[u8]) {
        self.room[self.position..self.position + bytes.len()].copy_from_slice(bytes);
        self.position += bytes.len();
    }

    #[inline(always)]
    fn varint(&mut self, value: u64) {
        if value < 0x80 {
            return self.append(&[value as u8]);
        }
        self.large_varint(value);
    }

    #[inline(always)]
    fn large_varint(&mut self, value: u64) {
        if value >> 56 != 0 {
            return self.position += plain_varint(&mut self.room[self.position..], value);
        }
        let (bytes, unused) = spread(value);
        self.append(&bytes);
        self.position -= unused;
    }

    #[inline(always)]
    fn tag(&mut self, field: u32, encoding: u32) {
        self.varint((field << 3 | encoding).into());
    }

    #[inline(always)]
    pub(super) fn number(&mut self, field: u32, value: u64) -> &mut Self {
        if field < 16 && value < 0x80 {
            self.append(&[short_tag(field, VARINT), value as u8]);
        } else {
            self.tag(field, VARINT);
            self.varint(value);
        }
        self
    }

    /// Writes a number like [`Self::number`], but without testing for a small value.
    #[inline(always)]
    pub(super) fn large_number(&mut self, field: u32, value: u64) -> &mut Self {
        self.tag(field, VARINT);
        self.large_varint(value);
        self
    }

    /// Writes a message of two numbers, each given with its field. Most of a trace is such
    /// messages.
    #[inline(always)]
    pub(super) fn pair(&mut self, field: u32, first: (u32, u64), second: (u32, u64)) {
        if field | first.0 | second.0 >= 16 || first.1 >= 0x80 || second.1 >> 56 != 0 {
            let opening = self.open(field, false);
            return self.number(first.0, first.1).number(second.0, second.1).close(opening);
        }
        let small = (second.1.to_le_bytes(), 7);
        let (value, unused) = if second.1 < 0x80 { small } else { spread(second.1) };
        let [first_tag, second_tag] = [short_tag(first.0, VARINT), short_tag(second.0, VARINT)];
        let room = &mut self.room[self.position..self.position + 13];
        let head =
            [short_tag(field, DELIMITED), 11 - unused as u8, first_tag, first.1 as u8, second_tag];
        room[..5].copy_from_slice(&head);
        room[5..].copy_from_slice(&value);
        self.position += 13 - unused;
    }

    #[inline(always)]
    pub(super) fn fixed(&mut self, field: u32, value: u64) -> &mut Self {
        self.tag(field, FIXED64);
        self.append(&value.to_le_bytes());
        self
    }

    pub(super) fn text(&mut self, field: u32, text: &str) -> &mut Self {
        self.message(field, |content| content.append(text.as_bytes()))
    }

    /// Begins a nested message. A long one gets two bytes for its length, which protobuf allows
    /// even where one would do.
    #[inline(always)]
    pub(super) fn open(&mut self, field: u32, is_long: bool) -> Opening {
        self.tag(field, DELIMITED);
        let opening = Opening { position: self.position, is_long };
        self.position += 1 + usize::from(is_long);
        opening
    }

    #[inline(always)]
    pub(super) fn close(&mut self, Opening { position, is_long }: Opening) {
        let kept = 1 + usize::from(is_long);
        match (self.position - position - kept, is_long) {
            (length @ ..0x80, false) => self.room[position] = length as u8,
            (length @ ..0x4000, true) => {
                let bytes = [length as u8 | 0x80, (length >> 7) as u8];
                self.room[position..position + 2].copy_from_slice(&bytes);
            }
            (length, _) => self.position += widen_length(&mut self.room[position..], kept, length),
        }
    }

    #[inline(always)]
    pub(super) fn message(&mut self, field: u32, fill: impl FnOnce(&mut Self)) -> &mut Self {
        let opening = self.open(field, false);
        fill(self);
        self.close(opening);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_as_the_plain_loop_has_them() {
        for bits in 0..64 {
            for value in [1 << bits, (1 << bits) - 1, 0xa5c3_96e1_7b2d_48f0 >> bits] {
                let (mut fast, mut plain) = (Buffer::default(), [0; FIELD_BYTES]);
                fast.write(FIELD_BYTES, |wire| wire.varint(value));
                let length = plain_varint(&mut plain, value);
                assert_eq!(fast.bytes(), &plain[..length], "{value:#x}");
            }
        }
    }

    #[test]
    fn a_pair_is_like_any_message_of_two_numbers() {
        for (first, bits) in
            [1, 127, 128].into_iter().flat_map(|first| (0..64).map(move |bits| (first, bits)))
        {
            let (mut pair, mut message, second) =
                (Buffer::default(), Buffer::default(), (1 << bits) - 1);
            pair.write(3 * FIELD_BYTES, |wire| wire.pair(4, (1, first), (7, second)));
            message.write(3 * FIELD_BYTES, |wire| {
                wire.message(4, |inner| _ = inner.number(1, first).number(7, second));
            });
            assert_eq!(pair.bytes(), message.bytes());
        }
    }

    #[test]
    fn content_of_any_size_follows_its_length() {
        let lengths: [(usize, &[u8]); 5] = [
            (0, &[0]),
            (127, &[127]),
            (128, &[128, 1]),
            (16_383, &[255, 127]),
            (16_384, &[128, 128, 1]),
        ];
        for (size, length) in lengths {
            let content: String = ('a'..='z').cycle().take(size).collect();
            let mut buffer = Buffer::default();
            buffer.write(FIELD_BYTES + size, |wire| _ = wire.text(1, &content));
            assert!(buffer.bytes() == [&[0x0a], length, content.as_bytes()].concat(), "{size}");

            buffer.clear();
            buffer.write(FIELD_BYTES + size, |wire| {
                let opening = wire.open(1, true);
                wire.append(content.as_bytes());
                wire.close(opening);
            });
            let padded = if let [short] = length { &[short | 0x80, 0] } else { length };
            assert!(buffer.bytes() == [&[0x0a], padded, content.as_bytes()].concat(), "{size}");
        }
    }
}
