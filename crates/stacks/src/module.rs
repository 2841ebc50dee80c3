//! Finds and describes the program or library that has a code address, without the loader's locks.
//!
//! Another thread may hold those locks and wait for this one. Python does that, for example, when
//! it lists the libraries through `ctypes`.

use crate::maps::Maps;
use crate::memory;
use rocprof_core::Thread;
use rocprof_os::{LoadedImage, next_symbol};
use rocprof_record::TextId;
use rocprof_record::definition::MappedFile;
use rocprof_record::stack::{BinaryFile, Frame};
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

/// Until another library is loaded, the list of mappings is searched in vain only this often.
const MAX_FAILED_SEARCHES: u32 = 16;

/// How many libraries have been seen to start.
static LOADS: AtomicU64 = AtomicU64::new(0);
static IS_PRELOADED: AtomicBool = AtomicBool::new(false);
/// glibc's `_dl_find_object`, which takes no lock. It is null before glibc 2.35.
static FIND_OBJECT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// Is glibc's `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    map_start: usize,
    map_end: usize,
    link_map: *const LinkMap,
    rest: [u64; 8],
}

/// Is the beginning of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
}

pub(crate) fn prepare(is_preloaded: bool) {
    IS_PRELOADED.store(is_preloaded, SeqCst);
    FIND_OBJECT.store(
        next_symbol(c"_dl_find_object").map_or(std::ptr::null_mut(), |it| it.as_ptr()),
        SeqCst,
    );
}

/// Says that a library is about to run its constructors. It may lie where another one was.
pub fn library_loaded() {
    LOADS.fetch_add(1, SeqCst);
}

/// Returns a number that changes whenever a library is loaded, or `None` if we are not told of that.
/// A program that was built for gprof takes those notices for itself, so that none has come.
#[inline(always)]
pub(crate) fn loads() -> Option<u64> {
    Some(LOADS.load(Relaxed)).filter(|&loads| loads > 1 && IS_PRELOADED.load(Relaxed))
}

/// Locates a module's tables for unwinding.
pub(crate) struct UnwindTables {
    /// The section `.eh_frame_hdr`.
    pub(crate) index: Range<usize>,
    image: LoadedImage,
}

impl UnwindTables {
    /// Returns the addresses from `start` to the end of its segment.
    pub(crate) fn rest_of_segment(&self, start: usize) -> Option<Range<usize>> {
        let mut segments = self.image.segments(libc::PT_LOAD).map(|(addresses, _)| addresses);
        Some(start..segments.find(|segment| segment.contains(&start))?.end)
    }
}

/// Describes one segment of code in a program or library.
pub(crate) struct Module {
    pub(crate) code: Range<usize>,
    /// The offset of that code in the file.
    file_offset: u64,
    /// The ID of the file's description in the trace, or `None` for this library.
    binary: Option<TextId>,
    pub(crate) tables: Option<UnwindTables>,
    /// An address and the bytes there by which the module is recognized: its build ID, or else its
    /// program headers. The program itself and this library are never unloaded, and need none.
    signature: Option<(usize, Vec<u8>)>,
    /// For a module with no build ID, the value of [`loads`] at which it was described.
    described_at: Option<Option<u64>>,
}

impl Module {
    /// Returns the frame for a return address, or `None` if that is in this library.
    pub(crate) fn frame(&self, return_address: usize) -> Option<Frame<'static>> {
        let offset = self.file_offset + (return_address - self.code.start) as u64;
        Some(Frame::Native { binary: self.binary?, offset })
    }

    /// Returns false if the module has been unloaded, or may have been replaced.
    pub(crate) fn is_still_loaded(&self) -> bool {
        self.signature.as_ref().is_none_or(|(address, bytes)| {
            self.described_at.is_none_or(|then| then == loads())
                && memory::copy(*address, bytes.len()).as_ref() == Some(bytes)
        })
    }

    /// Describes the object whose file begins at `base`, if it has code at `address`.
    fn describe(thread: &mut Thread, base: usize, path: &[u8], address: usize) -> Option<Self> {
        let file = OsStr::from_bytes(path);
        // patchelf may move the program headers to the end of the file.
        let from_file = |address: usize, length| {
            let (mut bytes, offset) = (vec![0; length], address.wrapping_sub(base) as u64);
            std::fs::File::open(file).ok()?.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
        };
        let (image, headers) = LoadedImage::read(base, memory::copy).or_else(|| {
            let header_bytes = size_of::<libc::Elf64_Ehdr>();
            let header = memory::copy(base, header_bytes)?;
            (from_file(base, header_bytes)? == header).then_some(())?;
            Some((LoadedImage::read(base, from_file)?.0, (base, header)))
        })?;
        let (code, segment) = image.segments(libc::PT_LOAD).find(|(addresses, segment)| {
            segment.p_flags & libc::PF_X != 0 && addresses.contains(&address)
        })?;
        let (file_offset, build_id) = (segment.p_offset, image.build_id(memory::copy));

        let is_own = code.contains(&(library_loaded as *const ()).addr());
        // SAFETY: the call only reads the auxiliary vector.
        let is_program = code.contains(&(unsafe { libc::getauxval(libc::AT_ENTRY) } as usize));
        let binary = (!is_own).then(|| {
            let stamp = || Some(MappedFile::stamp(&std::fs::metadata(file).ok()?));
            let [size, modified] = build_id.is_none().then(stamp).flatten().unwrap_or_default();
            let build_id = build_id.as_ref().map(|id| LoadedImage::hex(&id.1)).unwrap_or_default();
            let path = &String::from_utf8_lossy(path);
            let file = BinaryFile { path, build_id: &build_id, size, modified };
            thread.symbol(file.to_text().as_bytes())
        });
        let described_at = build_id.is_none().then(loads);
        let signature = (!is_own && !is_program).then(|| build_id.unwrap_or(headers));
        let index = image.segments(libc::PT_GNU_EH_FRAME).next().map(|(addresses, _)| addresses);
        let tables = index.map(|index| UnwindTables { index, image });
        Some(Self { code, file_offset, binary, tables, signature, described_at })
    }
}

/// Finds modules for one thread.
#[derive(Default)]
pub(crate) struct ModuleFinder {
    failed_searches: u32,
}

impl ModuleFinder {
    /// Returns the module that has code at an address, and describes its file in the trace.
    pub(crate) fn find(&mut self, thread: &mut Thread, address: usize) -> Option<Module> {
        type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;
        // SAFETY: the pointer is null or that function. An object that has a frame on this stack
        // stays loaded, with its path.
        unsafe {
            let find =
                std::mem::transmute::<*mut c_void, Option<FindObject>>(FIND_OBJECT.load(SeqCst));
            if let Some(find) = find {
                let mut found: FoundObject = std::mem::zeroed();
                if find(address, &mut found) != 0 {
                    return None;
                }
                // The program has no path here, and a library may have a relative one.
                let path = CStr::from_ptr(found.link_map.as_ref()?.path).to_bytes();
                if path.starts_with(b"/") && !path.starts_with(b"/proc/") {
                    return Module::describe(thread, found.map_start, path, address);
                }
            }
        }
        if self.failed_searches == MAX_FAILED_SEARCHES {
            return None;
        }
        let found = search_mappings(thread, address);
        self.failed_searches += u32::from(found.is_none());
        found
    }
}

fn search_mappings(thread: &mut Thread, address: usize) -> Option<Module> {
    let (maps, mut path, mut bases) = (Maps::read(), &b""[..], Vec::new());
    for mapping in maps.iter().take_while(|mapping| mapping.addresses.start <= address) {
        if std::mem::replace(&mut path, mapping.path) != mapping.path {
            bases.clear();
        }
        // A file's first page can be mapped several times: as data, or by lld for each segment.
        bases.extend((mapping.file_offset == 0).then_some(mapping.addresses.start));
        if mapping.addresses.contains(&address) && !path.is_empty() {
            return bases.iter().find_map(|&base| Module::describe(thread, base, path, address));
        }
    }
    None
}
