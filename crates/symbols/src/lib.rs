//! Turns the symbols and addresses in a trace into names and source lines, from the program's debug
//! info. Only the command links this crate.

mod argument;
mod binary;
mod directive;

pub use binary::SourceLocation;
pub use rocprof_demangle::{KernelNames, kernel_name};

use binary::Binary;
use rocprof_record::TextId;
use rocprof_trace::{Catalog, Texts};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const SYSTEM_DEBUG_DIRECTORY: &str = "/usr/lib/debug";

/// Resolves names for all the processes of a trace, and caches them.
pub struct Symbols<'a> {
    texts: &'a Texts,
    kernel_names: KernelNames,
    debug_directories: Vec<PathBuf>,
    kernels: FxHashMap<TextId, String>,
    /// The opened files, by path, build ID, size and time. `None` marks one that cannot be used.
    binaries: FxHashMap<(TextId, TextId, u64, u64), Option<Binary>>,
    warnings: BTreeSet<String>,
}

impl<'a> Symbols<'a> {
    /// Makes a resolver. It looks for separate debug files in `debug_directories`, and then in the
    /// system's.
    pub fn new(texts: &'a Texts, kernel_names: KernelNames, debug_directories: &[PathBuf]) -> Self {
        let debug_directories = [debug_directories, &[SYSTEM_DEBUG_DIRECTORY.into()]].concat();
        let (kernels, binaries, warnings) = Default::default();
        Self { texts, kernel_names, debug_directories, kernels, binaries, warnings }
    }

    /// Returns a kernel's name, or `None` if the trace lacks the symbol.
    pub fn kernel(&mut self, symbol: TextId) -> Option<&str> {
        let mangled = self.texts.get(symbol)?;
        Some(self.kernels.entry(symbol).or_insert_with(|| kernel_name(mangled, self.kernel_names)))
    }

    /// Returns the location of the call that returns to `address`, as far as the file that ran is
    /// still there to give it.
    pub fn source(&mut self, catalog: &Catalog, address: u64) -> SourceLocation {
        self.find_source(catalog, address).unwrap_or_default()
    }

    fn find_source(&mut self, catalog: &Catalog, address: u64) -> Option<SourceLocation> {
        let mapping = catalog.mapping(address)?;
        let (path, file) = (self.texts.get(mapping.path)?, catalog.file_of(mapping)?);
        let open = || {
            let build_id = self.texts.get(file.build_id);
            let binary = Binary::open(Path::new(path), file, build_id, &self.debug_directories);
            let warn = |error| self.warnings.insert(format!("no source lines for {path}: {error}"));
            binary.map_err(warn).ok()
        };
        let key = (mapping.path, file.build_id, file.size, file.modified);
        let binary = self.binaries.entry(key).or_insert_with(open).as_mut()?;
        // The return address itself may belong to the next line, or the next function.
        binary.source_at(mapping.offset_of(address).checked_sub(1)?)
    }

    /// Returns a line for each file whose addresses could not be resolved.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().cloned()
    }
}
