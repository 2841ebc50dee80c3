//! Writes a JSON array of objects, without building any of them.

use rocprof_record::Nanos;
use std::io::{self, Write};

const FLUSH_BYTES: usize = 1 << 16;

pub(super) struct Array<W> {
    output: W,
    buffer: Vec<u8>,
    is_empty: bool,
}

/// The keys are plain words, or come from the trace and go through [`Object::field`].
pub(super) struct Object<'a> {
    buffer: &'a mut Vec<u8>,
    is_empty: bool,
}

pub(super) trait Value {
    fn write(self, buffer: &mut Vec<u8>);
}

impl Value for &str {
    fn write(self, buffer: &mut Vec<u8>) {
        serde_json::to_writer(buffer, self).expect("a vector takes all bytes");
    }
}

impl Value for u64 {
    fn write(self, buffer: &mut Vec<u8>) {
        buffer.extend(itoa::Buffer::new().format(self).bytes());
    }
}

impl Value for i64 {
    fn write(self, buffer: &mut Vec<u8>) {
        buffer.extend(itoa::Buffer::new().format(self).bytes());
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
pub(super) struct Hex(pub(super) u64);

impl Value for Hex {
    fn write(self, buffer: &mut Vec<u8>) {
        write!(buffer, "\"{:#x}\"", self.0).expect("a vector takes all bytes");
    }
}

impl<W: Write> Array<W> {
    /// `opening` ends with the array's bracket.
    pub(super) fn new(output: W, opening: &str) -> Self {
        Self { output, buffer: opening.into(), is_empty: true }
    }

    pub(super) fn push(&mut self, fill: impl FnOnce(&mut Object)) -> io::Result<()> {
        self.buffer.extend(if std::mem::take(&mut self.is_empty) { "\n" } else { ",\n" }.bytes());
        Object::write(&mut self.buffer, fill);
        if self.buffer.len() >= FLUSH_BYTES {
            self.output.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    pub(super) fn finish(mut self, closing: &str) -> io::Result<()> {
        self.buffer.extend(closing.bytes());
        self.output.write_all(&self.buffer)?;
        self.output.flush()
    }
}

impl Object<'_> {
    fn write(buffer: &mut Vec<u8>, fill: impl FnOnce(&mut Object)) {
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
    pub(super) fn set(&mut self, key: &'static str, value: impl Value) -> &mut Self {
        self.key(key);
        value.write(self.buffer);
        self
    }

    pub(super) fn field(&mut self, key: &str, value: impl Value) {
        self.separate();
        key.write(self.buffer);
        self.buffer.push(b':');
        value.write(self.buffer);
    }

    pub(super) fn nest(&mut self, key: &'static str, fill: impl FnOnce(&mut Object)) {
        self.key(key);
        Object::write(self.buffer, fill);
    }
}
