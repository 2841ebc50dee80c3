//! Follows where a process has its code mapped.

use crate::binary::Binary;
use crate::clock;
use rocprof_record::definition::MappedFile;
use rocprof_record::stack::BinaryFile;
use rocprof_record::{TextId, TextRole, definition::Text};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

const VDSO: &str = "[vdso]";
/// The name for code that was generated in memory.
const ANONYMOUS: &str = "[jit]";

/// Stands for a file that some process has mapped as code. It is opened when a sample needs it.
pub(crate) struct CodeFile {
    path: PathBuf,
    inode: u64,
    /// The `CLOCK_REALTIME` at which it was mapped.
    mapped_at: u64,
    contents: OnceCell<Contents>,
}

pub(crate) struct Contents {
    /// The text of its [`BinaryFile`].
    pub(crate) description: String,
    pub(crate) id: TextId,
    pub(crate) binary: Option<RefCell<Binary>>,
}

impl CodeFile {
    pub(crate) fn is_vdso(&self) -> bool {
        self.path == Path::new(VDSO)
    }

    /// Opens the file that the process `pid` has mapped, and not one that has replaced it.
    fn open(&self, pid: u32) -> Option<(File, Metadata)> {
        let open = |path: PathBuf| {
            // Opening a device or a pipe may have effects, or wait.
            path.metadata().ok().filter(Metadata::is_file)?;
            let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
            file.metadata().ok().map(|metadata| (file, metadata))
        };
        let has_inode = |(_, metadata): &(File, Metadata)| metadata.ino() == self.inode;
        // An overlay file system shows other inodes than those that are mapped.
        let is_unchanged = |(_, it): &(File, Metadata)| {
            (it.ctime() as u64).saturating_mul(1_000_000_000) + it.ctime_nsec() as u64
                <= self.mapped_at
        };
        let process = PathBuf::from(format!("/proc/{pid}"));
        let in_its_root = process.join("root").join(self.path.strip_prefix("/").ok()?);
        (open(in_its_root).filter(|file| has_inode(file) || is_unchanged(file)))
            .or_else(|| open(self.path.clone()).filter(has_inode))
            .or_else(|| open(process.join("exe")).filter(has_inode))
    }

    /// Returns what the file holds. `pid` is a process that has it mapped.
    pub(crate) fn contents(&self, pid: u32) -> &Contents {
        self.contents.get_or_init(|| {
            let (file, metadata) = self.open(pid).unzip();
            let binary = if self.is_vdso() {
                // SAFETY: the call takes a plain number. The kernel gives every process this image.
                let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
                File::open("/proc/self/mem").ok().and_then(|memory| Binary::open(memory, start))
            } else {
                file.and_then(|file| Binary::open(file, 0))
            };
            let build_id = binary.as_ref().and_then(Binary::build_id).unwrap_or_default();
            let stamp = metadata.filter(|_| build_id.is_empty()).map(|it| MappedFile::stamp(&it));
            let ([size, modified], path) =
                (stamp.unwrap_or_default(), &self.path.to_string_lossy());
            let description = BinaryFile { path, build_id: &build_id, size, modified }.to_text();
            let id = Text::new(description.as_bytes(), TextRole::Symbol).id;
            Contents { description, id, binary: binary.map(RefCell::new) }
        })
    }
}

/// Lets all the processes that map a file share its unwind table, for as long as any of them runs.
#[derive(Default)]
pub(crate) struct CodeFiles(FxHashMap<(PathBuf, u64), Weak<CodeFile>>);

impl CodeFiles {
    /// Returns the file that the kernel describes so, and that was mapped at `time`.
    pub(crate) fn get(&mut self, path: &[u8], inode: u64, time: u64) -> Rc<CodeFile> {
        let is_named = path == VDSO.as_bytes() || path.starts_with(b"/") && inode != 0;
        let path = if is_named { path } else { ANONYMOUS.as_bytes() };
        let path = PathBuf::from(OsStr::from_bytes(path));
        let known = self.0.entry((path.clone(), inode)).or_default();
        known.upgrade().unwrap_or_else(|| {
            let (mapped_at, contents) = (clock::realtime_at(time), OnceCell::new());
            let file = Rc::new(CodeFile { path, inode, mapped_at, contents });
            *known = Rc::downgrade(&file);
            file
        })
    }

    pub(crate) fn forget_unused(&mut self) {
        self.0.retain(|_, file| file.strong_count() > 0);
    }
}

#[derive(Clone)]
struct Mapping {
    end: u64,
    offset: u64,
    file: Rc<CodeFile>,
}

/// Holds a process's mappings of code, by their start.
#[derive(Clone, Default)]
pub(crate) struct AddressSpace(BTreeMap<u64, Mapping>);

impl AddressSpace {
    /// Adds a mapping, in place of whatever was there. The kernel does not report unmapping.
    pub(crate) fn map(&mut self, [start, end]: [u64; 2], offset: u64, file: Rc<CodeFile>) {
        // Changing the protection of one page reports that page alone, and the rest stays.
        for edge in [start, end] {
            if let Some((&first, old)) = self.0.range_mut(..edge).next_back()
                && old.end > edge
            {
                let rest = Mapping { offset: old.offset.wrapping_add(edge - first), ..old.clone() };
                old.end = edge;
                self.0.insert(edge, rest);
            }
        }
        self.0.extract_if(start..end, |_, _| true).for_each(drop);
        self.0.insert(start, Mapping { end, offset, file });
    }

    /// Returns the file that has an address, and the offset in it. Generated code has one offset.
    pub(crate) fn locate(&self, address: u64) -> Option<(&Rc<CodeFile>, u64)> {
        let (start, mapping) = self.0.range(..=address).next_back()?;
        let Mapping { end, offset, file } = mapping;
        let is_generated = file.inode == 0 && !file.is_vdso();
        let offset = if is_generated { 0 } else { offset.wrapping_add(address - start) };
        (address < *end).then_some((file, offset))
    }

    /// Adds the mappings that a process has now, for the case that their records were lost.
    pub(crate) fn reload(&mut self, pid: u32, files: &mut CodeFiles) {
        let maps = std::fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
        let now = clock::now();
        let mut add = |line: &[u8]| {
            let mut fields = line.splitn(6, |&byte| byte == b' ');
            let mut next = || str::from_utf8(fields.next()?).ok();
            let [range, permissions, offset, _, inode] =
                [next()?, next()?, next()?, next()?, next()?];
            let hex = |digits| u64::from_str_radix(digits, 16).ok();
            let (start, end) = range.split_once('-').filter(|_| permissions.contains('x'))?;
            let path = fields.next().unwrap_or_default().trim_ascii_start();
            self.map(
                [hex(start)?, hex(end)?],
                hex(offset)?,
                files.get(path, inode.parse().ok()?, now),
            );
            Some(())
        };
        maps.split(|&byte| byte == b'\n').for_each(|line| _ = add(line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_replaces_only_the_addresses_that_it_covers() {
        let (mut space, mut files) = (AddressSpace::default(), CodeFiles::default());
        space.map([100, 200], 1000, files.get(b"/old", 1, 0));
        space.map([140, 150], 0, files.get(b"/gone", 2, 0));
        space.map([120, 160], 0, files.get(b"/new", 3, 0));
        let locate = |address| space.locate(address).map(|(file, offset)| (file.inode, offset));
        let expected = [None, Some((1, 1019)), Some((3, 25)), Some((1, 1060)), None];
        assert_eq!([99, 119, 145, 160, 200].map(locate), expected);
    }
}
