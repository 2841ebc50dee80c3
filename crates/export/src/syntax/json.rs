//! Writes JSON arrays of objects, without building any of them.

use crate::FLUSH_BYTES;
use crate::walk::entry::{Argument, hex};
use rocprof_record::Nanos;
use std::io::{self, Write};

pub(crate) struct Array<W> {
    output: W,
    buffer: Vec<u8>,
    is_empty: bool,
}

/// The keys are plain words, or come from the trace and go through [`Object::field`].
pub(crate) struct Object<'a> {
    buffer: &'a mut Vec<u8>,
    is_empty: bool,
}

pub(crate) trait Value {
    fn write(self, buffer: &mut Vec<u8>);
}

/// Looks at eight bytes at a time.
#[inline]
fn needs_escapes(text: &[u8]) -> bool {
    const ONES: u64 = u64::MAX / 255;
    let has_below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let in_word = |bytes: &[u8; 8]| {
        let word = u64::from_ne_bytes(*bytes);
        let [quotes, slashes] = [b'"', b'\\'].map(|byte| word ^ (ONES * u64::from(byte)));
        has_below(word, 0x20) | has_below(quotes, 1) | has_below(slashes, 1) != 0
    };
    match text.last_chunk() {
        Some(last) => in_word(last) || text.as_chunks().0.iter().any(in_word),
        None => text.iter().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\')),
    }
}

impl Value for &str {
    #[inline]
    fn write(self, buffer: &mut Vec<u8>) {
        if needs_escapes(self.as_bytes()) {
            return serde_json::to_writer(buffer, self).expect("a vector takes all bytes");
        }
        buffer.push(b'"');
        buffer.extend_from_slice(self.as_bytes());
        buffer.push(b'"');
    }
}

impl Value for u64 {
    fn write(self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(itoa::Buffer::new().format(self).as_bytes());
    }
}

impl Value for i64 {
    fn write(self, buffer: &mut Vec<u8>) {
        buffer.extend_from_slice(itoa::Buffer::new().format(self).as_bytes());
    }
}

/// `null` if it is not finite.
impl Value for f64 {
    fn write(self, buffer: &mut Vec<u8>) {
        serde_json::to_writer(buffer, &self).expect("a vector takes all bytes");
    }
}

impl Value for bool {
    fn write(self, buffer: &mut Vec<u8>) {
        buffer.extend(if self { "true" } else { "false" }.bytes());
    }
}

/// In microseconds, exactly.
impl Value for Nanos {
    fn write(self, buffer: &mut Vec<u8>) {
        (self.0 / 1000).write(buffer);
        buffer.push(b'.');
        buffer.extend([100, 10, 1].map(|unit| b'0' + (self.0 / unit % 10) as u8));
    }
}

/// A string, since JavaScript's numbers have too few digits for an address.
pub(crate) struct Hex(pub(crate) u64);

impl Value for Hex {
    fn write(self, buffer: &mut Vec<u8>) {
        buffer.push(b'"');
        buffer.extend(hex(self.0));
        buffer.push(b'"');
    }
}

impl Value for Argument<'_> {
    fn write(self, buffer: &mut Vec<u8>) {
        match self {
            Self::Unsigned(value) => value.write(buffer),
            Self::Signed(value) => value.write(buffer),
            Self::Float(value) => value.write(buffer),
            Self::Hex(value) => Hex(value).write(buffer),
            Self::Time(time) => time.write(buffer),
            Self::True => true.write(buffer),
            Self::Text(_, text) => text.write(buffer),
        }
    }
}

/// A list of strings.
impl Value for &[String] {
    fn write(self, buffer: &mut Vec<u8>) {
        serde_json::to_writer(buffer, self).expect("a vector takes all bytes");
    }
}

/// One object as text.
pub(crate) fn object(fill: impl FnOnce(&mut Object)) -> String {
    let mut buffer = Vec::new();
    Object::write(&mut buffer, fill);
    String::from_utf8(buffer).expect("all that is written is text")
}

impl<W: Write> Array<W> {
    /// `opening` ends with the array's bracket.
    pub(crate) fn new(output: W, opening: &str) -> Self {
        Self { output, buffer: opening.into(), is_empty: true }
    }

    pub(crate) fn push(&mut self, fill: impl FnOnce(&mut Object)) -> io::Result<()> {
        if !std::mem::take(&mut self.is_empty) {
            self.buffer.push(b',');
        }
        self.buffer.push(b'\n');
        Object::write(&mut self.buffer, fill);
        if self.buffer.len() >= FLUSH_BYTES {
            self.output.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Goes on to another array. `between` closes this one and ends with the next one's bracket.
    pub(crate) fn then(&mut self, between: &str) {
        self.buffer.extend(between.bytes());
        self.is_empty = true;
    }

    pub(crate) fn finish(mut self, closing: &str) -> io::Result<()> {
        self.buffer.extend(closing.bytes());
        self.output.write_all(&self.buffer)?;
        self.output.flush()
    }
}

impl Object<'_> {
    pub(crate) fn write(buffer: &mut Vec<u8>, fill: impl FnOnce(&mut Object)) {
        buffer.push(b'{');
        fill(&mut Object { buffer, is_empty: true });
        buffer.push(b'}');
    }

    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.buffer.push(b',');
        }
    }

    #[inline(always)]
    fn key(&mut self, key: &'static str) {
        self.separate();
        self.buffer.push(b'"');
        self.buffer.extend_from_slice(key.as_bytes());
        self.buffer.extend_from_slice(b"\":");
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, key: &'static str, value: impl Value) -> &mut Self {
        self.key(key);
        value.write(self.buffer);
        self
    }

    pub(crate) fn field(&mut self, key: &str, value: impl Value) {
        self.separate();
        key.write(self.buffer);
        self.buffer.push(b':');
        value.write(self.buffer);
    }

    pub(crate) fn nest(&mut self, key: &'static str, fill: impl FnOnce(&mut Object)) -> &mut Self {
        self.key(key);
        Object::write(self.buffer, fill);
        self
    }

    /// A short array of objects.
    pub(crate) fn list(&mut self, key: &'static str, fill: impl FnOnce(&mut List)) -> &mut Self {
        self.key(key);
        self.buffer.push(b'[');
        fill(&mut List(Object { buffer: self.buffer, is_empty: true }));
        self.buffer.push(b']');
        self
    }
}

/// As rocprofiler-sdk's IDs are written.
pub(crate) fn set_handle(object: &mut Object, key: &'static str, handle: u64) {
    object.nest(key, |id| _ = id.set("handle", handle));
}

pub(crate) struct List<'a>(Object<'a>);

impl List<'_> {
    pub(crate) fn push(&mut self, fill: impl FnOnce(&mut Object)) {
        self.0.separate();
        Object::write(self.0.buffer, fill);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_character_at_any_place_is_written_as_serde_json_does() {
        for (length, odd) in (1..20).flat_map(|length| ('\0'..'\u{120}').map(move |c| (length, c)))
        {
            for place in 0..length {
                let text: String =
                    (0..length).map(|at| if at == place { odd } else { '#' }).collect();
                let mut buffer = Vec::new();
                text.as_str().write(&mut buffer);
                assert_eq!(buffer, serde_json::to_vec(&text).unwrap());
            }
        }
    }
}
