//! Finds out where the process's code is mapped. Asking the kernel takes none of the dynamic
//! loader's locks.

use rocprof_os::LoadedImage;
use rocprof_record::definition::{MappedFile, Mapping, Text};
use rocprof_record::{Definition, TextId, TextRole};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

/// Holds a line of `/proc/self/maps` that maps a file.
struct MapsEntry<'a> {
    mapping: Mapping,
    path: Text<'a>,
    is_code: bool,
}

/// Returns the definitions of the executable file mappings that `is_new` accepts, and of their
/// files.
pub(crate) fn describe(is_new: impl Fn(&Mapping) -> bool) -> Vec<u64> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let memory = File::open("/proc/self/mem").ok();
    let (mut words, mut file_start) = (Vec::new(), None);
    for MapsEntry { mapping, path, is_code } in maps.split(|&byte| byte == b'\n').filter_map(parse)
    {
        // With lld, the first page of a small file is mapped again for each segment.
        let follows = |start: Mapping| start.path == mapping.path;
        if mapping.file_offset == 0 && !(is_code && file_start.is_some_and(follows)) {
            file_start = Some(mapping);
        }
        if !is_code || !is_new(&mapping) {
            continue;
        }
        words.extend(path.words());
        Definition::from(mapping).append_to(&mut words);

        let header = memory.as_ref().zip(file_start.filter(|&start| follows(start)));
        let build_id = header.and_then(|(memory, start)| read_build_id(memory, start.start));
        let mut file =
            MappedFile { mapping_end: mapping.end, build_id: TextId::NONE, size: 0, modified: 0 };
        if let Some(build_id) = build_id {
            let text = Text::new(build_id.as_bytes(), TextRole::Symbol);
            words.extend(text.words());
            file.build_id = text.id;
        } else if let Ok(metadata) = std::fs::metadata(OsStr::from_bytes(path.bytes)) {
            [file.size, file.modified] = MappedFile::stamp(&metadata);
        }
        Definition::from(file).append_to(&mut words);
    }
    words
}

/// Returns the build ID, in hexadecimal, of the object whose file starts at the address `base`.
///
/// `memory` is `/proc/self/mem`, where a library that is unloaded meanwhile gives an error and not
/// a fault.
fn read_build_id(memory: &File, base: u64) -> Option<String> {
    let copy = |address: usize, length: usize| {
        let mut bytes = vec![0; length];
        memory.read_exact_at(&mut bytes, address as u64).ok().map(|()| bytes)
    };
    let (image, _) = LoadedImage::read(base as usize, copy)?;
    Some(LoadedImage::hex(&image.build_id(copy)?.1))
}

/// Parses a line of the form `start-end permissions offset device inode path`.
fn parse(line: &[u8]) -> Option<MapsEntry<'_>> {
    let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
    let mut fields = std::str::from_utf8(fields).ok()?.split(' ');
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = fields.next()?.split_once('-')?;
    let is_code = fields.next()?.contains('x');
    let (start, end, file_offset) = (hex(start)?, hex(end)?, hex(fields.next()?)?);
    let path = Text::new(path, TextRole::Symbol);
    Some(MapsEntry { mapping: Mapping { start, end, file_offset, path: path.id }, path, is_code })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_code_of_files_is_mapped() {
        let MapsEntry { mapping, path, is_code } =
            parse(b"7f00-8f00 r-xp 00026000 fe:00 15   /opt/my lib/a.so").unwrap();
        assert_eq!((mapping.start, mapping.end, mapping.file_offset), (0x7f00, 0x8f00, 0x26000));
        assert_eq!((path.bytes, is_code), (&b"/opt/my lib/a.so"[..], true));
        assert!(!parse(b"7f00-8f00 rw-p 00026000 fe:00 15   /opt/a.so").unwrap().is_code);
        assert!(parse(b"7f00-8f00 r-xp 00000000 00:00 0    [vdso]").is_none());
    }
}
