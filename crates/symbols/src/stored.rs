//! Stores source lines in a trace while the program's files are still those that ran, and reads
//! them back.

use crate::{KernelNames, Place, SourceLocation, Symbols};
use rocprof_record::definition::{SourceLine, Text};
use rocprof_record::stack::{Frame, Frames};
use rocprof_record::{Definition, TextId, TextRole};
use rocprof_trace::{Process, SourceLineWriter, Texts, Trace};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How long the debug info of stacks' frames is read. The remaining frames get only the names of
/// their symbols, and a later reader finds their lines if the files are still there.
const DEBUG_INFO_TIME: Duration = Duration::from_secs(1);
/// Unpacking cannot be interrupted, and this much takes a fraction of that time.
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
/// This bounds the time for a process with millions of stacks, which soon repeat their frames.
const MAX_STACK_BYTES: usize = 64 << 20;

/// Adds the source lines to each closed trace file that lacks them. Returns whether it changed any,
/// which `trace` shows only when it is opened again. `saved` is as for [`Symbols::new`].
///
/// A file that cannot be written is left as it is. Its names then come from the program's files.
pub fn store_source_lines(trace: &Trace, saved: &[PathBuf]) -> bool {
    let symbols = Symbols::new(&trace.texts, KernelNames::Mangled, saved);
    let mut store = Store { symbols, frames: FxHashMap::default(), time_left: DEBUG_INFO_TIME };
    trace.processes.iter().filter_map(|process| store.add_to(process)).count() > 0
}

struct Store<'a> {
    symbols: Symbols<'a>,
    /// The locations of each return address, and the depth of the first. A job's ranks share most.
    frames: FxHashMap<(TextId, u64), (u64, Vec<SourceLocation>)>,
    time_left: Duration,
}

/// Collects the definitions that one trace file is to get.
#[derive(Default)]
struct Definitions {
    words: Vec<u64>,
    known: FxHashSet<TextId>,
}

impl Definitions {
    fn add(&mut self, [binary, offset, depth]: [u64; 3], location: &SourceLocation) {
        let (file, line) = location.line.as_ref().map(|(file, line)| (file, *line)).unzip();
        let [function, file] = [location.function.as_ref(), file].map(|text| {
            let Some(text) = text else { return TextId::NONE };
            let text = Text::new(text.as_bytes(), TextRole::Symbol);
            if self.known.insert(text.id) {
                self.words.extend(text.words());
            }
            text.id
        });
        let line = line.unwrap_or(0).into();
        Definition::from(SourceLine { binary, offset, function, file, line, depth })
            .append_to(&mut self.words);
    }
}

/// Returns the return addresses in a process's stacks, as offsets in each binary.
fn offsets_by_binary(writer: &SourceLineWriter) -> Option<Vec<(TextId, Vec<u64>)>> {
    let (mut found, mut bytes) = (FxHashSet::default(), 0);
    let add = |text: &str| {
        found.extend(Frames::of(text).filter_map(|frame| match frame {
            Frame::Native { binary, offset } => Some((binary.0, offset)),
            _ => None,
        }));
        bytes += text.len();
        if bytes < MAX_STACK_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    writer.for_each_stack(add).ok()?;
    let mut found = Vec::from_iter(found);
    found.sort_unstable();
    let group = |run: &[(u64, u64)]| (TextId(run[0].0), run.iter().map(|it| it.1).collect());
    Some(found.chunk_by(|one, next| one.0 == next.0).map(group).collect())
}

impl Store<'_> {
    fn add_to(&mut self, process: &Process) -> Option<()> {
        let (writer, mut definitions) = (process.source_line_writer()?, Definitions::default());
        for address in writer.addresses().ok()? {
            let Some(place) = Place::of(&process.catalog, address) else { continue };
            let Some(location) = self.symbols.source_of(&place) else { continue };
            definitions.add([place.binary(), place.offset, 0], &location);
        }
        let mut binaries = offsets_by_binary(&writer)?;
        // A huge library must not use up the time before the user's own code has had its turn.
        binaries.sort_by_cached_key(|&(binary, _)| self.debug_bytes(binary));
        for (binary, offsets) in binaries {
            let may_read_lines =
                self.debug_bytes(binary).is_some_and(|it| it.1 <= MAX_UNPACKED_BYTES);
            for offset in offsets {
                let Some((first, locations)) = self.locate(binary, offset, may_read_lines) else {
                    break;
                };
                for (depth, location) in (*first..).zip(locations) {
                    definitions.add([binary.0, offset, depth], location);
                }
            }
        }
        if definitions.words.is_empty() { None } else { writer.append(&definitions.words).ok() }
    }

    /// Returns `None` if the binary's debug info is not to be stored.
    fn debug_bytes(&mut self, binary: TextId) -> Option<(u64, u64)> {
        let library = self.symbols.library(binary)?.as_ref().ok()?;
        (!library.is_of_the_system()).then(|| library.debug_bytes())
    }

    /// Returns `None` if the binary's file cannot be used.
    fn locate(
        &mut self,
        binary: TextId,
        offset: u64,
        may_read_lines: bool,
    ) -> Option<&(u64, Vec<SourceLocation>)> {
        let library = self.symbols.library(binary)?.as_mut().ok()?;
        Some(self.frames.entry((binary, offset)).or_insert_with(|| {
            let (start, has_time) = (Instant::now(), !self.time_left.is_zero());
            let inlined = (may_read_lines && has_time).then(|| library.inlined_at(offset));
            self.time_left = self.time_left.saturating_sub(start.elapsed());
            inlined.flatten().map_or_else(|| (0, vec![library.symbol_at(offset)]), |all| (1, all))
        }))
    }
}

fn find_at_depth(texts: &Texts, binary: u64, offset: u64, depth: u64) -> Option<SourceLocation> {
    let stored = texts.source_line(binary, offset, depth)?;
    let text = |id| texts.get(id).map(String::from);
    let line = text(stored.file).map(|file| (file, stored.line as u32));
    Some(SourceLocation { function: text(stored.function), line })
}

/// Returns the location that a trace has stored for an offset in a program or library.
pub(crate) fn find(texts: &Texts, binary: u64, offset: u64) -> Option<SourceLocation> {
    find_at_depth(texts, binary, offset, 0)
}

/// Returns the function that a trace has stored from debug info for a frame of a stack, and then
/// those that are inlined there.
pub(crate) fn find_inlined(texts: &Texts, binary: TextId, offset: u64) -> Vec<SourceLocation> {
    (1..).map_while(|depth| find_at_depth(texts, binary.0, offset, depth)).collect()
}
