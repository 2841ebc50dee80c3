//! Writes JSON arrays of objects, without building any of them.

use crate::FLUSH_BYTES;
use crate::entry::Argument;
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
pub(crate) struct Hex(pub(crate) u64);

impl Value for Hex {
    fn write(self, buffer: &mut Vec<u8>) {
        write!(buffer, "\"{:#x}\"", self.0).expect("a vector takes all bytes");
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
        self.buffer.extend(if std::mem::take(&mut self.is_empty) { "\n" } else { ",\n" }.bytes());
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
