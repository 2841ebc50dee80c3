//! Writes CSV as RFC 4180 has it: strings in quotes, numbers bare.

use crate::FLUSH_BYTES;
use std::fmt;
use std::fs::File;
use std::io::{self, Write};

/// A spreadsheet runs a cell that begins with one of these, even in quotes.
const FORMULA_STARTS: [u8; 6] = *b"=+-@\t\r";

pub(crate) struct Csv<W = File> {
    file: W,
    /// The bytes that wait to be written. Each cell is followed by a comma, which the end of a row
    /// replaces.
    buffer: Vec<u8>,
}

impl<W: Write> Csv<W> {
    /// Begins a file with the comma-separated column names in `header`.
    pub(crate) fn new(file: W, header: &str) -> io::Result<Self> {
        Self::with_columns(file, header.split(','))
    }

    pub(crate) fn with_columns<'a>(
        file: W,
        names: impl Iterator<Item = &'a str>,
    ) -> io::Result<Self> {
        let mut csv = Self { file, buffer: Vec::new() };
        for name in names {
            csv.text(name);
        }
        csv.end_row()?;
        Ok(csv)
    }

    pub(crate) fn text(&mut self, text: &str) -> &mut Self {
        self.buffer.push(b'"');
        if text.as_bytes().first().is_some_and(|first| FORMULA_STARTS.contains(first)) {
            self.buffer.push(b'\'');
        }
        match memchr::memchr(b'"', text.as_bytes()) {
            None => self.buffer.extend(text.as_bytes()),
            Some(_) => self.buffer.extend(text.replace('"', "\"\"").as_bytes()),
        }
        self.buffer.extend(b"\",");
        self
    }

    pub(crate) fn numbers<const N: usize>(&mut self, numbers: [u64; N]) -> &mut Self {
        for number in numbers {
            self.buffer.extend(itoa::Buffer::new().format(number).as_bytes());
            self.buffer.push(b',');
        }
        self
    }

    /// Adds a cell without quotes, which is empty for `None`.
    pub(crate) fn bare(&mut self, value: Option<impl fmt::Display>) -> &mut Self {
        if let Some(value) = value {
            write!(self.buffer, "{value}").expect("a vector takes all bytes");
        }
        self.buffer.push(b',');
        self
    }

    pub(crate) fn end_row(&mut self) -> io::Result<()> {
        self.buffer.pop();
        self.buffer.push(b'\n');
        if self.buffer.len() >= FLUSH_BYTES {
            self.file.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<()> {
        self.file.write_all(&self.buffer)
    }
}
