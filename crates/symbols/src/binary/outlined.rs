//! Finds the directive of each region and task that GCC has moved into a function of its own.
//!
//! GCC's line table has no line for the call that begins a region or creates a task, so the trace
//! has the address of that function. The first row there has the directive's line. In optimized code
//! the rows of the body's first statements follow at the same address, and a lookup finds the last.

use addr2line::gimli::{self, DwarfSections, EndianSlice, LittleEndian};
use object::{Object, ObjectSection, ObjectSymbol};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::path::PathBuf;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The file and the line of each directive, by the address of its function.
pub(super) type Directives = FxHashMap<u64, (String, u32)>;

pub(super) fn is_outlined(symbol: &str) -> bool {
    symbol.contains("._omp_fn.")
}

/// Reads the directives from a file that has debug info.
pub(super) fn directives(debug_file: &[u8]) -> Option<Directives> {
    let object = object::File::parse(debug_file).ok()?;
    let outlined = object.symbols().filter(|symbol| symbol.name().is_ok_and(is_outlined));
    let mut starts: Vec<u64> = outlined.map(|symbol| symbol.address()).collect();
    starts.sort_unstable();

    let load = |id: gimli::SectionId| match object.section_by_name(id.name()) {
        Some(section) if !id.name().starts_with(".debug_loc") => section.uncompressed_data(),
        _ => Ok(Cow::default()),
    };
    let sections = DwarfSections::load(load).ok()?;
    let dwarf = sections.borrow(|section| Reader::new(section, LittleEndian));
    let (mut found, mut headers) = (Directives::default(), dwarf.units());
    while let Ok(Some(header)) = headers.next() {
        if let Ok(unit) = dwarf.unit(header) {
            add_those_of(unit.unit_ref(&dwarf), &starts, &mut found);
        }
    }
    Some(found)
}

fn add_those_of(
    unit: gimli::UnitRef<Reader>,
    starts: &[u64],
    found: &mut Directives,
) -> Option<()> {
    let mut ranges = unit.unit_ranges().ok()?;
    std::iter::from_fn(|| ranges.next().ok()?).find(|range| {
        let next = starts.get(starts.partition_point(|&start| start < range.begin));
        next.is_some_and(|&start| start < range.end)
    })?;
    let mut rows = unit.line_program.clone()?.rows();
    while let Some((header, row)) = rows.next_row().ok()? {
        let is_at_start = starts.binary_search(&row.address()).is_ok();
        if is_at_start
            && row.is_stmt()
            && !row.end_sequence()
            && !found.contains_key(&row.address())
        {
            let file = row.file(header)?;
            // Directory 0 is that of the compilation.
            let directory = file.directory(header).filter(|_| file.directory_index() != 0);
            let parts = directory.into_iter().chain([file.path_name()]);
            let parts = unit.comp_dir.into_iter().chain(parts.flat_map(|it| unit.attr_string(it)));
            let path: PathBuf = parts.map(|part| part.to_string_lossy().into_owned()).collect();
            let line = row.line()?.get().try_into().ok()?;
            found.insert(row.address(), (path.to_string_lossy().into_owned(), line));
        }
    }
    Some(())
}
