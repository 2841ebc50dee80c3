//! Names the frames of stacks in one program or library.
//!
//! Stacks pass through libraries of a gigabyte, so neither the symbol table nor the debug info is
//! read before it is needed.

use crate::SourceLocation;
use crate::binary::{self, Binary};
use crate::saved::SavedFiles;
use memmap2::Mmap;
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use rocprof_record::stack::BinaryFile;
use std::cell::OnceCell;
use std::error::Error;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Holds the addresses of a function, and where in the file its name is.
struct Function {
    addresses: Range<u64>,
    name: Range<usize>,
}

pub(crate) struct Library {
    /// The path that the file had in the run.
    original: PathBuf,
    /// The file that has the same code now.
    path: PathBuf,
    bytes: Mmap,
    /// The file that has the debug info or a fuller symbol table, which may be the same one.
    debug_file: Option<PathBuf>,
    /// Whether the code launches OpenMP's target regions.
    has_offload: bool,
    /// The functions of the symbol table, sorted by address.
    functions: OnceCell<Vec<Function>>,
    debug_info: OnceCell<Option<Binary>>,
}

impl Library {
    pub(crate) fn open(file: &BinaryFile, saved: &SavedFiles) -> Result<Self, Box<dyn Error>> {
        let build_id = Some(file.build_id).filter(|id| !id.is_empty());
        let (path, bytes) = binary::find(Path::new(file.path), &file.version(), build_id, saved)?;
        let object = object::File::parse(&*bytes)?;
        let debug_file = if object.has_debug_symbols() {
            Some(path.clone())
        } else {
            binary::separate_debug_file(&path, &object, saved)
        };
        let mut imported = object.dynamic_symbols().take_while(|symbol| !symbol.is_definition());
        let has_offload =
            imported.any(|symbol| symbol.name().is_ok_and(|name| name.starts_with("__tgt_")));
        let (original, functions, debug_info) =
            (file.path.into(), OnceCell::new(), OnceCell::new());
        Ok(Self { original, path, bytes, debug_file, has_offload, functions, debug_info })
    }

    /// Returns whether it is a library of the operating system whose debug info is a package of its
    /// own. That is slow to unpack, and its lines are not the user's.
    pub(crate) fn is_of_the_system(&self) -> bool {
        let directories = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
        directories.iter().any(|directory| self.original.starts_with(directory))
            && self.debug_file.as_ref() != Some(&self.path)
    }

    /// Returns the size of the debug info, and how much must be unpacked before any can be read.
    pub(crate) fn debug_bytes(&self) -> (u64, u64) {
        let measure = || {
            let bytes = binary::map(self.debug_file.as_ref()?).ok()?;
            let object = object::File::parse(&*bytes).ok()?;
            let is_debug = |name: &str| name.starts_with(".debug") || name.starts_with(".zdebug");
            let sections = object.sections().filter(|it| it.name().is_ok_and(is_debug));
            let ranges = sections.filter_map(|section| section.compressed_file_range().ok());
            Some(ranges.fold((0u64, 0u64), |(all, packed), range| {
                let size = range.uncompressed_size;
                let to_unpack = if range.format == CompressionFormat::None { 0 } else { size };
                (all.saturating_add(size), packed.saturating_add(to_unpack))
            }))
        };
        measure().unwrap_or_default()
    }

    /// Returns what the debug info has for the call that returns to an offset: its function, and
    /// then those that are inlined there.
    pub(crate) fn inlined_at(&mut self, offset: u64) -> Option<Vec<SourceLocation>> {
        self.debug_info.get_or_init(|| {
            Binary::with_debug_file(binary::map(&self.path).ok()?, self.debug_file.as_ref()?).ok()
        });
        // The return address itself may belong to the next line, or the next function.
        self.debug_info.get_mut()?.as_mut()?.inlined_at(offset.checked_sub(1)?, self.has_offload)
    }

    /// Returns what the symbol table has for the call that returns to an offset. A stripped library
    /// lists only some functions, and the nearest of those is no answer.
    pub(crate) fn symbol_at(&self, offset: u64) -> SourceLocation {
        let find = || {
            let (object, offset) =
                (object::File::parse(&*self.bytes).ok()?, offset.checked_sub(1)?);
            let address = object.segments().find_map(|segment| {
                let (start, size) = segment.file_range();
                let within = offset.checked_sub(start).filter(|&within| within < size)?;
                Some(segment.address().wrapping_add(within))
            })?;
            let functions = self.functions.get_or_init(|| functions_of(&object, &self.bytes));
            let after = functions.partition_point(|function| function.addresses.start <= address);
            let function =
                functions[..after].last().filter(|it| it.addresses.contains(&address))?;
            let symbol = String::from_utf8_lossy(self.bytes.get(function.name.clone())?);
            Some(binary::readable_name(&symbol))
        };
        SourceLocation { function: find(), line: None }
    }
}

fn functions_of(object: &object::File, bytes: &[u8]) -> Vec<Function> {
    let describe = |symbol: object::Symbol| {
        if symbol.kind() != SymbolKind::Text || symbol.size() == 0 {
            return None;
        }
        let name = symbol.name_bytes().ok()?;
        let start = name.as_ptr().addr().wrapping_sub(bytes.as_ptr().addr());
        let addresses = symbol.address()..symbol.address().saturating_add(symbol.size());
        Some(Function { addresses, name: start..start.wrapping_add(name.len()) })
    };
    let has_table = object.symbol_table().is_some();
    let symbols = if has_table { object.symbols() } else { object.dynamic_symbols() };
    let mut functions = Vec::from_iter(symbols.filter_map(describe));
    // Of a function's aliases, the shortest comes last and is the one that is found.
    functions.sort_unstable_by_key(|it| (it.addresses.start, std::cmp::Reverse(it.name.len())));
    functions
}
