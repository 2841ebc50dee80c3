//! Where the process's code is. Asking the kernel takes none of the dynamic loader's locks.

use rocprof_record::definition::{Mapping, Text};
use rocprof_record::{Definition, TextRole};

/// The definitions of the executable file mappings that `is_new` accepts.
pub(crate) fn describe(is_new: impl Fn(&Mapping) -> bool) -> Vec<u64> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let mut words = Vec::new();
    for (mapping, path) in
        maps.split(|&byte| byte == b'\n').filter_map(parse).filter(|(mapping, _)| is_new(mapping))
    {
        words.extend(path.words());
        Definition::from(mapping).append_to(&mut words);
    }
    words
}

/// A line is `start-end permissions offset device inode path`.
fn parse(line: &[u8]) -> Option<(Mapping, Text<'_>)> {
    let (fields, path) = line.split_at(line.iter().position(|&byte| byte == b'/')?);
    let mut fields = std::str::from_utf8(fields).ok()?.split(' ');
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = fields.next()?.split_once('-')?;
    let is_code = fields.next()?.contains('x');
    let (start, end, file_offset) = (hex(start)?, hex(end)?, hex(fields.next()?)?);
    let path = Text::new(path, TextRole::Symbol);
    is_code.then_some((Mapping { start, end, file_offset, path: path.id }, path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_code_of_files_is_mapped() {
        let (mapping, path) =
            parse(b"7f00-8f00 r-xp 00026000 fe:00 15   /opt/my lib/a.so").unwrap();
        assert_eq!((mapping.start, mapping.end, mapping.file_offset), (0x7f00, 0x8f00, 0x26000));
        assert_eq!(path.bytes, b"/opt/my lib/a.so");
        assert!(parse(b"7f00-8f00 rw-p 00026000 fe:00 15   /opt/a.so").is_none());
        assert!(parse(b"7f00-8f00 r-xp 00000000 00:00 0    [vdso]").is_none());
    }
}
