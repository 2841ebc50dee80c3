//! Streams a JSON document that is too large to build in memory. `serde_json` writes every value.

use crate::FLUSH_BYTES;
use crate::walk::entry::{Argument, Visitor, hex};
use crate::walk::plan::Key;
use rocprof_record::Nanos;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::ser::Formatter;
use std::io::{self, Write};

/// Writes the outer objects and arrays of a document, while its records are still being read.
pub(crate) struct Document<W> {
    output: W,
    buffer: Vec<u8>,
    /// The closing bracket of each open object and array, the innermost last.
    open: Vec<u8>,
    /// Whether the innermost of them is still empty.
    is_empty: bool,
}

impl<W: Write> Document<W> {
    /// Begins a document that is one object.
    pub(crate) fn new(output: W) -> Self {
        let mut document = Self { output, buffer: Vec::new(), open: Vec::new(), is_empty: true };
        document.begin(*b"{}");
        document
    }

    /// Begins a run of items for [`Document::output_for_items`] of another document.
    pub(crate) fn of_items(output: W, is_first: bool) -> Self {
        Self { output, buffer: Vec::new(), open: Vec::new(), is_empty: is_first }
    }

    /// Writes all that has been added, and returns the output, to which items may then be added.
    pub(crate) fn output_for_items(&mut self) -> io::Result<&mut W> {
        self.output.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(&mut self.output)
    }

    fn begin(&mut self, [opening, closing]: [u8; 2]) -> &mut Self {
        self.buffer.push(opening);
        self.open.push(closing);
        self.is_empty = true;
        self
    }

    fn separate(&mut self) {
        if !std::mem::take(&mut self.is_empty) {
            self.buffer.push(b',');
        }
        self.buffer.push(b'\n');
    }

    fn key(&mut self, key: &str) -> &mut Self {
        self.separate();
        append(&mut self.buffer, key);
        self.buffer.push(b':');
        self
    }

    /// Adds a whole value to the open object.
    pub(crate) fn member(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        append(&mut self.key(key).buffer, value);
        self
    }

    /// Opens an object in the open object.
    pub(crate) fn begin_object(&mut self, key: &str) -> &mut Self {
        self.key(key).begin(*b"{}")
    }

    /// Opens an array in the open object.
    pub(crate) fn begin_array(&mut self, key: &str) -> &mut Self {
        self.key(key).begin(*b"[]")
    }

    /// Opens an object in the open array.
    pub(crate) fn begin_item(&mut self) -> &mut Self {
        self.separate();
        self.begin(*b"{}")
    }

    /// Adds a whole value to the open array, on a line of its own.
    pub(crate) fn push(&mut self, item: impl Serialize) -> io::Result<()> {
        self.separate();
        append(&mut self.buffer, item);
        if self.buffer.len() >= FLUSH_BYTES {
            self.output.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Closes the innermost object or array.
    pub(crate) fn end(&mut self) -> &mut Self {
        self.buffer.extend(self.open.pop());
        self.is_empty = false;
        self
    }

    /// Closes all that is open, and flushes the output.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.buffer.push(b'\n');
        self.buffer.extend(self.open.iter().rev());
        self.buffer.push(b'\n');
        self.output.write_all(&self.buffer)?;
        self.output.flush()
    }
}

/// Appends a value as JSON.
pub(crate) fn append(buffer: &mut Vec<u8>, value: impl Serialize) {
    let mut serializer = serde_json::Serializer::with_formatter(buffer, WithMicros);
    value.serialize(&mut serializer).expect("a vector takes all bytes, and every key is a string");
}

/// A time that [`append`] writes in microseconds, with exactly three decimals.
///
/// An `f64` would lose nanoseconds once the machine has been up for some weeks. serde has no
/// fixed-point numbers, so this travels as a `u128`, which no other value of an export is.
#[derive(Clone, Copy)]
pub(crate) struct Micros(pub(crate) Nanos);

impl Serialize for Micros {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u128(self.0.0.into())
    }
}

/// The compact format, with a `u128` taken for a [`Micros`].
struct WithMicros;

impl Formatter for WithMicros {
    fn write_u128<W: Write + ?Sized>(&mut self, writer: &mut W, nanos: u128) -> io::Result<()> {
        let digit = |unit: u64| b'0' + (nanos as u64 / unit % 10) as u8;
        self.write_u64(writer, nanos as u64 / 1000)?;
        writer.write_all(&[b'.', digit(100), digit(10), digit(1)])
    }
}

/// An address, written as a string, since JavaScript's numbers have too few digits for one.
pub(crate) struct Hex(pub(crate) u64);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut text = [0; 18];
        let length = text.iter_mut().zip(hex(self.0)).map(|(byte, digit)| *byte = digit).count();
        serializer.serialize_str(str::from_utf8(&text[..length]).expect("digits are ASCII"))
    }
}

/// An ID in the form that rocprofiler-sdk writes.
#[derive(serde::Serialize)]
pub(crate) struct Handle {
    handle: u64,
}

pub(crate) fn handle(handle: u64) -> Handle {
    Handle { handle }
}

impl Serialize for Argument<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Unsigned(value) => serializer.serialize_u64(value),
            Self::Signed(value) => serializer.serialize_i64(value),
            Self::Float(value) => serializer.serialize_f64(value),
            Self::Hex(value) => Hex(value).serialize(serializer),
            Self::Time(time) => Micros(time).serialize(serializer),
            Self::True => serializer.serialize_bool(true),
            Self::Text(_, text) => serializer.serialize_str(text),
        }
    }
}

/// Serializes the arguments that it visits as the members of one object.
pub(crate) struct Members<M: SerializeMap> {
    map: M,
    result: Result<(), M::Error>,
}

impl<M: SerializeMap> Members<M> {
    pub(crate) fn new(map: M) -> Self {
        Self { map, result: Ok(()) }
    }

    /// Returns the object, for the caller to add to and to end.
    pub(crate) fn into_map(self) -> Result<M, M::Error> {
        self.result.map(|()| self.map)
    }
}

impl<M: SerializeMap> Visitor for Members<M> {
    fn visit(&mut self, key: Key, value: Argument) {
        if self.result.is_ok() {
            self.result = self.map.serialize_entry(key.name, &value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    #[test]
    fn any_character_at_any_place_reads_back_as_a_key_and_as_a_value() {
        for (length, odd) in (1..20).flat_map(|length| ('\0'..'\u{120}').map(move |c| (length, c)))
        {
            for place in 0..length {
                let text: String =
                    (0..length).map(|at| if at == place { odd } else { '#' }).collect();
                let mut bytes = Vec::new();
                let mut document = Document::new(&mut bytes);
                document.begin_array(&text).begin_item().begin_object("empty").end();
                document.member(&text, 1).end().push(&text).unwrap();
                document.finish().unwrap();
                let expected = json!({ &text: [{ "empty": {}, &text: 1 }, text] });
                assert_eq!(serde_json::from_slice::<Value>(&bytes).unwrap(), expected);
            }
        }
    }

    #[test]
    fn times_and_addresses_keep_every_digit() {
        let mut bytes = Vec::new();
        append(&mut bytes, (Micros(Nanos(7)), Micros(Nanos(u64::MAX)), Hex(0), Hex(u64::MAX)));
        assert_eq!(bytes, br#"[0.007,18446744073709551.615,"0x0","0xffffffffffffffff"]"#);
    }
}
