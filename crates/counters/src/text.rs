//! Reads users' text files, and names the place in them that an error is about.

use crate::Error;
use rocprof_settings::Variables;
use std::fmt::{self, Display};
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

pub(crate) const MAX_FILE_BYTES: usize = 8 << 20;
/// How many settings, lines, or keys and values of jobs a file may have.
pub const MAX_ENTRIES: usize = 1 << 14;

/// Where something was written: a line of a file, or a flag or a variable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputLocation {
    source: Arc<str>,
    /// The line, counted from 1, or zero if there is none.
    line: usize,
}

impl InputLocation {
    /// Names a whole file, a flag or a variable.
    pub fn new(source: impl Display) -> Self {
        Self { source: source.to_string().into(), line: 0 }
    }

    /// Names one line of the same file.
    pub fn at(&self, line: usize) -> Self {
        Self { line, ..self.clone() }
    }

    /// Returns a message that begins with this location.
    pub fn error(&self, cause: impl Display) -> Error {
        if self.source.is_empty() { cause.to_string() } else { format!("{self}: {cause}") }
    }
}

impl Display for InputLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => write!(formatter, "{}", self.source),
            line => write!(formatter, "{}:{line}", self.source),
        }
    }
}

/// Returns a file's text, with no byte order mark and with `\n` at the ends of its lines.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    let read = |file: std::fs::File| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes);
    let origin = InputLocation::new(path.display());
    if std::fs::File::open(path).and_then(read).map_err(|error| origin.error(error))?
        > MAX_FILE_BYTES
    {
        return Err(origin.error(format_args!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let wide = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match &bytes[..] {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        _ => String::from_utf8_lossy(&bytes).into_owned(),
    };
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    if let Some((before, _)) = text.split_once('\0') {
        let line = 1 + before.matches('\n').count();
        return Err(origin.at(line).error("it has a zero byte; save it as UTF-8 text"));
    }
    Ok(text)
}

/// Replaces a leading `~` with the home directory, as a shell would have.
pub fn with_home(path: &str, variables: &impl Variables) -> Result<String, Error> {
    match path.strip_prefix('~') {
        None => Ok(path.to_owned()),
        Some(rest) if rest.is_empty() || rest.starts_with('/') => {
            Ok(variables.text("HOME").ok_or("~ has no meaning, since HOME is not set")? + rest)
        }
        Some(_) => Err("~ stands only for your own home directory; write the path out".to_owned()),
    }
}

/// Looks an entry up by its name, in any letter case.
pub(crate) fn named<T: Copy>(entries: &[(&str, T)], name: &str) -> Option<T> {
    entries.iter().find(|entry| entry.0.eq_ignore_ascii_case(name)).map(|entry| entry.1)
}
