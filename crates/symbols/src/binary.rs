//! Looks addresses up in one program or library, with its debug info wherever that is.

mod outlined;

use crate::directive::Image;
use crate::saved::SavedFiles;
use addr2line::Loader;
use memmap2::Mmap;
use object::{Object, ObjectSection, ObjectSegment};
use outlined::{Directives, is_outlined};
use rocprof_record::definition::MappedFile;
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::error::Error;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How far to search for the function that outlined code came from. Compilers put the two close
/// together.
const NEARBY_BYTES: u64 = 1 << 18;
const MAX_FUNCTION_BYTES: u64 = 1 << 20;

/// A place in the program's source, as far as it is known.
#[derive(Clone, Debug, Default, Hash)]
pub struct SourceLocation {
    pub function: Option<String>,
    /// The file's path, and the line in it.
    pub line: Option<(String, u32)>,
}

pub(crate) struct Binary {
    /// Parts of the file, and the address that the debug info has for each.
    segments: Vec<(Range<u64>, u64)>,
    debug_info: Loader,
    debug_file: PathBuf,
    image: Image,
    /// The directives of GCC's outlined functions, which are read when the first is needed.
    outlined: OnceCell<Option<Directives>>,
    sources: FxHashMap<u64, SourceLocation>,
}

pub(crate) fn map(path: &Path) -> io::Result<Mmap> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    // SAFETY: linkers replace a file rather than write into it, and the bytes are only parsed.
    unsafe { Mmap::map(&File::open(path)?) }
}

fn build_id_of(object: &object::File) -> Option<String> {
    Some(object.build_id().ok()??.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Finds a file with the debug info by its build ID, or else by its debug link, in the places where
/// GDB looks.
pub(crate) fn separate_debug_file(
    path: &Path,
    object: &object::File,
    saved: &SavedFiles,
) -> Option<PathBuf> {
    let by_build_id = || {
        let id = build_id_of(object)?;
        let fits = |other: object::File| {
            build_id_of(&other).as_ref() == Some(&id)
                && (other.has_debug_symbols()
                    || object.symbol_table().is_none() && other.symbol_table().is_some())
        };
        let mut files = saved.candidates(Some(&id));
        files.find(|file| map(file).is_ok_and(|bytes| object::File::parse(&*bytes).is_ok_and(fits)))
    };
    by_build_id().or_else(|| {
        let (name, checksum) = object.gnu_debuglink().ok()??;
        let home = path.parent()?;
        let below = home.strip_prefix("/").ok()?;
        let places = [home.to_owned(), home.join(".debug")].into_iter();
        let places = places.chain(saved.debug_directories().map(|directory| directory.join(below)));
        let mut files = places.map(|place| place.join(OsStr::from_bytes(name)));
        files.find(|file| map(file).is_ok_and(|bytes| crc32fast::hash(&bytes) == checksum))
    })
}

fn is_fortran(source_file: &str) -> bool {
    let extension = source_file.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    ["f", "for", "ftn", "fpp", "f77", "f90", "f95", "f03", "f08"].contains(&&*extension)
}

/// Returns the name of a procedure that is known to be Fortran's. A directive has the procedure's
/// symbol, and that of an external procedure ends in an underscore.
fn fortran_name(name: &str) -> String {
    let name = rocprof_demangle::function_name(name).unwrap_or_else(|| name.to_owned());
    name.strip_suffix('_').filter(|_| !name.contains("::")).unwrap_or(&name).to_owned()
}

/// Returns the name of the function in which a symbol's code was written, or else the symbol.
pub(crate) fn readable_name(symbol: &str) -> String {
    rocprof_demangle::function_name(symbol).unwrap_or_else(|| symbol.to_owned())
}

/// Maps a file, if it has the code that ran.
fn map_if_same(
    path: &Path,
    ran: &MappedFile,
    build_id: Option<&str>,
) -> Result<Mmap, Box<dyn Error>> {
    let bytes = map(path)?;
    let object = object::File::parse(&*bytes)?;
    let is_same = match build_id {
        Some(_) => build_id_of(&object).as_deref() == build_id,
        None => MappedFile::stamp(&path.metadata()?) == [ran.size, ran.modified],
    };
    // A separate debug file has the same build ID, but neither the code nor its offsets.
    let lacks_code = object.section_by_name(".text").is_some_and(|it| it.file_range().is_none());
    if !is_same || lacks_code {
        return Err("it has changed since the run".into());
    }
    Ok(bytes)
}

/// Maps the file that ran, or else a saved copy of it.
pub(crate) fn find(
    path: &Path,
    ran: &MappedFile,
    build_id: Option<&str>,
    saved: &SavedFiles,
) -> Result<(PathBuf, Mmap), Box<dyn Error>> {
    let open = |path: PathBuf| map_if_same(&path, ran, build_id).map(|bytes| (path, bytes));
    let copy = |error| saved.candidates(build_id).find_map(|it| open(it).ok()).ok_or(error);
    open(path.to_owned()).or_else(copy)
}

impl Binary {
    /// Opens the file that ran, or else a saved copy of it.
    pub(crate) fn open(
        path: &Path,
        ran: &MappedFile,
        build_id: Option<&str>,
        saved: &SavedFiles,
    ) -> Result<Self, Box<dyn Error>> {
        let (path, bytes) = find(path, ran, build_id, saved)?;
        let object = object::File::parse(&*bytes)?;
        let separate = if object.has_debug_symbols() {
            None
        } else {
            separate_debug_file(&path, &object, saved)
        };
        Self::with_debug_file(bytes, &separate.unwrap_or(path))
    }

    /// Joins the bytes of a program or library with the file that has its debug info.
    pub(crate) fn with_debug_file(bytes: Mmap, debug_file: &Path) -> Result<Self, Box<dyn Error>> {
        let object = object::File::parse(&*bytes)?;
        let segments = object.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        Ok(Self {
            segments: segments.collect(),
            debug_info: Loader::new(debug_file)?,
            debug_file: debug_file.to_owned(),
            image: Image::new(bytes),
            outlined: OnceCell::new(),
            sources: FxHashMap::default(),
        })
    }

    fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, first) = self.segments.iter().find(|segment| segment.0.contains(&offset))?;
        Some(first.wrapping_add(offset - part.start))
    }

    /// Returns the function that has the instruction at that offset in the file, and then those
    /// that are inlined there. Only code that `has_offload` is searched for directives, which is slow.
    pub(crate) fn inlined_at(
        &mut self,
        offset: u64,
        has_offload: bool,
    ) -> Option<Vec<SourceLocation>> {
        let (address, mut locations) = (self.address_of(offset)?, Vec::new());
        let mut frames = self.debug_info.find_frames(address).ok()?;
        while let Ok(Some(frame)) = frames.next() {
            let line = frame.location.and_then(|it| Some((it.file?.to_owned(), it.line?)));
            let symbol = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            let symbol = symbol.as_deref().or_else(|| self.debug_info.find_symbol(address));
            let is_fortran = line.as_ref().is_some_and(|(file, _)| is_fortran(file));
            let function = symbol.map(if is_fortran { fortran_name } else { readable_name });
            locations.push(SourceLocation { function, line });
        }
        drop(frames);
        if locations.is_empty() {
            let function = Some(readable_name(self.debug_info.find_symbol(address)?));
            locations.push(SourceLocation { function, line: None });
        } else if has_offload && self.directive_at(address).is_some() {
            locations[0] = self.source_at(offset)?;
        }
        locations.reverse();
        Some(locations)
    }

    /// Returns the location of the instruction at that offset in the file.
    pub(crate) fn source_at(&mut self, offset: u64) -> Option<SourceLocation> {
        if let Some(known) = self.sources.get(&offset) {
            return Some(known.clone());
        }
        let address = self.address_of(offset)?;
        let listed = self.line_at(address);
        let directive = (self.directive_of_body(address))
            .or_else(|| self.directive_at(address).filter(|directive| directive.line != listed));
        let SourceLocation { function, line } =
            directive.unwrap_or(SourceLocation { function: None, line: listed });
        let function = function.or_else(|| self.function_at(address)).or_else(|| {
            let (file, line) = line.as_ref()?;
            self.function_around(address, file, *line)
        });
        let is_fortran = line.as_ref().is_some_and(|(file, _)| is_fortran(file));
        let function = function.map(|name| if is_fortran { fortran_name(&name) } else { name });
        Some(self.sources.entry(offset).or_insert(SourceLocation { function, line }).clone())
    }

    /// Returns the directive of a region or a task, if GCC has put its body at that address.
    fn directive_of_body(&self, address: u64) -> Option<SourceLocation> {
        let symbol = self.debug_info.find_symbol_info(address);
        let symbol = symbol.filter(|it| it.address() == address && is_outlined(it.name()))?;
        let read = || outlined::directives(&map(&self.debug_file).ok()?);
        let line = self.outlined.get_or_init(read).as_ref()?.get(&address)?.clone();
        Some(SourceLocation { function: Some(readable_name(symbol.name())), line: Some(line) })
    }

    /// Returns the location that a call passes to the OpenMP runtime, which is right even where the
    /// line table is not.
    fn directive_at(&self, address: u64) -> Option<SourceLocation> {
        let function = self.extent_of_function(address)?;
        let directive = self.image.directive(function.clone(), address)?;
        let given = directive.file.trim_start_matches("./");
        let rows = self.debug_info.find_location_range(function.start, function.end);
        let mut files = rows.into_iter().flatten().filter_map(|(.., location)| location.file);
        let file = files.find(|file| Path::new(file).ends_with(given)).unwrap_or(directive.file);
        Some(SourceLocation {
            function: Some(directive.function.to_owned()).filter(|name| !name.is_empty()),
            line: Some((file.to_owned(), directive.line)),
        })
    }

    fn extent_of_function(&self, address: u64) -> Option<Range<u64>> {
        let start_of = |probe| Some(self.debug_info.find_symbol_info(probe)?.address());
        let start = start_of(address)?;
        let mut ends = address..start.saturating_add(MAX_FUNCTION_BYTES);
        Some(start..ends.find(|&end| start_of(end) != Some(start))?)
    }

    fn line_at(&self, address: u64) -> Option<(String, u32)> {
        let location = self.debug_info.find_location(address).ok()??;
        Some((location.file?.to_owned(), location.line?))
    }

    /// Returns the function at an address. If code was inlined, it is the innermost one.
    fn function_at(&self, address: u64) -> Option<String> {
        let inlined = || {
            let frame = self.debug_info.find_frames(address).ok()?.next().ok()??;
            Some(frame.function?.raw_name().ok()?.into_owned())
        };
        let symbol = inlined().or_else(|| Some(self.debug_info.find_symbol(address)?.into()))?;
        rocprof_demangle::function_name(&symbol)
    }

    /// Returns the function that has the closest line above, for outlined code whose symbol does
    /// not name it. That line is the directive's, where the function calls the runtime.
    fn function_around(&self, address: u64, file: &str, line: u32) -> Option<String> {
        let (low, high) =
            (address.saturating_sub(NEARBY_BYTES), address.saturating_add(NEARBY_BYTES));
        let mut above: Vec<(u32, u64)> = (self.debug_info.find_location_range(low, high).ok()?)
            .filter(|(.., location)| location.file == Some(file))
            .filter_map(|(address, _, location)| Some((location.line?, address)))
            .filter(|row| row.0 <= line)
            .collect();
        above.sort_unstable_by_key(|&(line, other)| (Reverse(line), other.abs_diff(address)));
        // A prologue has its function's line, but may count as code that is inlined after it.
        let is_prologue = |address| {
            self.debug_info
                .find_symbol_info(address)
                .is_some_and(|symbol| symbol.address() == address)
        };
        above.into_iter().filter(|row| !is_prologue(row.1)).find_map(|row| self.function_at(row.1))
    }
}
