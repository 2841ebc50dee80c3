//! Stores source lines in a trace while the program's files are still those that ran, and reads
//! them back.

use crate::{KernelNames, Place, SourceLocation, Symbols};
use rocprof_record::definition::{SourceLine, Text};
use rocprof_record::{Definition, TextId, TextRole};
use rocprof_trace::{Process, Texts, Trace};
use rustc_hash::FxHashSet;
use std::path::PathBuf;

/// Adds the source lines to each closed trace file that lacks them. Returns whether it changed any,
/// which `trace` shows only when it is opened again. `saved` is as for [`Symbols::new`].
///
/// A file that cannot be written is left as it is. Its names then come from the program's files.
pub fn store_source_lines(trace: &Trace, saved: &[PathBuf]) -> bool {
    let mut symbols = Symbols::new(&trace.texts, KernelNames::Mangled, saved);
    trace.processes.iter().filter_map(|process| store(process, &mut symbols)).count() > 0
}

fn store(process: &Process, symbols: &mut Symbols) -> Option<()> {
    let writer = process.source_line_writer()?;
    let (mut words, mut known) = (Vec::new(), FxHashSet::default());
    for address in writer.addresses().ok()? {
        let Some(place) = Place::of(&process.catalog, address) else { continue };
        let Some(SourceLocation { function, line }) = symbols.source_of(&place) else { continue };
        let (file, line) = line.unzip();
        let [function, file] = [function, file].map(|text| {
            let Some(text) = text else { return TextId::NONE };
            let text = Text::new(text.as_bytes(), TextRole::Symbol);
            if known.insert(text.id) {
                words.extend(text.words());
            }
            text.id
        });
        let (binary, offset, line) = (place.binary(), place.offset, line.unwrap_or(0).into());
        Definition::from(SourceLine { binary, offset, function, file, line }).append_to(&mut words);
    }
    if words.is_empty() { None } else { writer.append(&words).ok() }
}

/// Returns the location that a trace has stored for an offset in a program or library.
pub(crate) fn find(texts: &Texts, binary: u64, offset: u64) -> Option<SourceLocation> {
    let stored = texts.source_line(binary, offset)?;
    let text = |id| texts.get(id).map(String::from);
    let line = text(stored.file).map(|file| (file, stored.line as u32));
    Some(SourceLocation { function: text(stored.function), line })
}
