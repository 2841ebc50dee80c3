//! Turns the symbols and addresses in a trace into names and source lines, from the program's debug
//! info. Only the command links this crate.

mod argument;
mod binary;
mod directive;
mod frames;
mod library;
mod sampled;
mod saved;
mod stored;

pub use binary::SourceLocation;
pub use frames::{Frame, FrameKind, Stack, keep_to_stored_frames};
pub use rocprof_demangle::{KernelNames, kernel_name};
pub use stored::store_source_lines;

use binary::Binary;
use frames::FrameCache;
use rocprof_record::TextId;
use rocprof_record::definition::MappedFile;
use rocprof_trace::{Catalog, Texts};
use rustc_hash::FxHashMap;
use saved::SavedFiles;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Locates a return address in a program or library.
struct Place {
    path: TextId,
    file: MappedFile,
    offset: u64,
}

impl Place {
    fn of(catalog: &Catalog, address: u64) -> Option<Self> {
        let mapping = catalog.mapping(address)?;
        Some(Self {
            path: mapping.path,
            file: *catalog.file_of(mapping)?,
            offset: mapping.offset_of(address),
        })
    }

    fn binary(&self) -> u64 {
        self.file.identity(self.path)
    }
}

fn no_lines(path: &str, error: &dyn std::error::Error) -> String {
    format!("no source lines for {path}: {error}; --debug-dir finds a saved copy")
}

/// Resolves names for all the processes of a trace, and caches them.
pub struct Symbols<'a> {
    texts: &'a Texts,
    kernel_names: KernelNames,
    saved: SavedFiles,
    kernels: FxHashMap<TextId, String>,
    /// The opened files by path and identity, or the warning about one that cannot be used.
    binaries: FxHashMap<(TextId, u64), Result<Binary, String>>,
    frames: FrameCache,
    warnings: BTreeSet<String>,
}

impl<'a> Symbols<'a> {
    /// Makes a resolver. `saved` has the directories and files in which it looks for debug info,
    /// and for copies of the programs that have changed since the run.
    pub fn new(texts: &'a Texts, kernel_names: KernelNames, saved: &[PathBuf]) -> Self {
        let (kernels, binaries, frames, warnings) = Default::default();
        let saved = SavedFiles::new(saved);
        Self { texts, kernel_names, saved, kernels, binaries, frames, warnings }
    }

    /// Returns a function that makes further resolvers like this one, for other threads.
    pub fn others(&self) -> impl Fn() -> Symbols<'a> + Sync + use<'a> {
        let (texts, kernel_names, saved) =
            (self.texts, self.kernel_names, self.saved.given.clone());
        move || Self::new(texts, kernel_names, &saved)
    }

    /// Returns the style of the kernels' names.
    pub fn kernel_names(&self) -> KernelNames {
        self.kernel_names
    }

    /// Returns a kernel's name, or `None` if the trace lacks the symbol.
    pub fn kernel(&mut self, symbol: TextId) -> Option<&str> {
        let mangled = self.texts.get(symbol)?;
        Some(self.kernels.entry(symbol).or_insert_with(|| kernel_name(mangled, self.kernel_names)))
    }

    /// Returns the location of the call that returns to `address`, as far as the trace or the file
    /// that ran can give it.
    pub fn source(&mut self, catalog: &Catalog, address: u64) -> SourceLocation {
        Place::of(catalog, address).and_then(|place| self.source_of(&place)).unwrap_or_default()
    }

    /// Returns `None` if the trace has not stored the location, and the file cannot be used.
    fn source_of(&mut self, place: &Place) -> Option<SourceLocation> {
        let stored = stored::find(self.texts, place.binary(), place.offset);
        if stored.as_ref().is_some_and(|stored| stored.line.is_some()) {
            return stored;
        }
        // The debug info that the run lacked may be there now.
        let path = self.texts.get(place.path)?;
        let open = || {
            let build_id = self.texts.get(place.file.build_id);
            let binary = Binary::open(Path::new(path), &place.file, build_id, &self.saved);
            binary.map_err(|error| no_lines(path, &*error))
        };
        match self.binaries.entry((place.path, place.binary())).or_insert_with(open) {
            Ok(binary) => {
                // The return address itself may belong to the next line, or the next function.
                let found = binary.source_at(place.offset.checked_sub(1)?)?;
                let stored = stored.filter(|it| found.line.is_none() && it.function.is_some());
                Some(stored.unwrap_or(found))
            }
            Err(warning) => {
                self.warnings.extend(stored.is_none().then(|| warning.clone()));
                stored
            }
        }
    }

    /// Returns a line for each file whose addresses could not be resolved.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().cloned()
    }
}

const _: fn() = || {
    fn is_send<T: Send>() {}
    is_send::<Symbols>();
};
