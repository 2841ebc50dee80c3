//! The loaded objects, read from their own ELF tables.
//!
//! Asking the loader about an object takes a `dlopen`, which runs the constructors that are still
//! to come. Reading has no such effect.

mod symbols;

use libc::Elf64_Phdr;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

const PAGE_BYTES: usize = 4096;

/// Describes the executable or a shared library, as it is loaded.
pub struct Object<'a> {
    /// The path by which it was loaded, which is empty for the executable.
    pub path: &'a CStr,
    base: usize,
    headers: &'a [Elf64_Phdr],
}

/// Returns what `inspect` finds in each object, in the order of loading. `inspect` must not call
/// the loader.
pub fn in_each_object<T>(mut inspect: impl FnMut(&Object) -> Option<T>) -> Vec<T> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        inspect: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `inspect` is the closure below.
        unsafe {
            let info = &*info;
            (*inspect.cast::<&mut dyn FnMut(&Object)>())(&Object {
                path: CStr::from_ptr(info.dlpi_name),
                base: info.dlpi_addr as usize,
                headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            });
        }
        0
    }

    let mut found = Vec::new();
    let mut collect: &mut dyn FnMut(&Object) = &mut |object| found.extend(inspect(object));
    // SAFETY: the data is what `visit` expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut collect).cast()) };
    found
}

/// Runs `patch` on the objects that are wanted, once they are completely loaded.
///
/// The loader lists an object before it has relocated it. A patch at that time could be overwritten,
/// or make a page read-only under the loader's hands. So this waits for a `dlopen` that another
/// thread has in progress, and the caller must hold no lock that a constructor could need.
pub fn patch_objects(is_wanted: impl Fn(&Object) -> bool, mut patch: impl FnMut(&Object)) {
    let mut wanted = in_each_object(|object| is_wanted(object).then_some(object.headers.as_ptr()));
    if wanted.is_empty() {
        return;
    }
    wanted.sort_unstable();
    // `dladdr` takes the lock that `dlopen` holds from start to end.
    crate::loader::object_containing(0);
    in_each_object(|object| {
        wanted.binary_search(&object.headers.as_ptr()).ok().map(|_| patch(object))
    });
}

impl Object<'_> {
    pub(super) fn tls_bytes(&self) -> usize {
        self.segments(|header| header.p_type == libc::PT_TLS).map(|tls| tls.len()).sum()
    }

    /// Returns the last component of the path.
    pub fn file_name(&self) -> &[u8] {
        self.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    fn segments(
        &self,
        is_wanted: impl Fn(&Elf64_Phdr) -> bool,
    ) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| is_wanted(header)).map(|header| {
            let start = self.base + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        })
    }

    /// Returns whether `address` is in one of the object's segments.
    pub fn contains(&self, address: usize) -> bool {
        self.segments(|header| header.p_type == libc::PT_LOAD).any(|load| load.contains(&address))
    }

    /// Returns whether the object has an ELF note that begins with these bytes.
    pub fn has_note(&self, head: &[u8]) -> bool {
        let segments = self.segments(|header| header.p_type == libc::PT_NOTE);
        segments.filter(|notes| self.contains(notes.start)).any(|notes| {
            let start = std::ptr::with_exposed_provenance::<u8>(notes.start);
            // SAFETY: the segment is loaded, and stays so while the object is inspected.
            let notes = unsafe { std::slice::from_raw_parts(start, notes.len()) };
            notes.windows(head.len()).step_by(4).any(|bytes| bytes == head)
        })
    }

    /// Returns the read-only segments that the object begins with, as far as no gap lies between
    /// them.
    pub fn constants(&self) -> Range<usize> {
        let is_read_only = |header: &Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0
        };
        let follows = |run: &Range<usize>, next: &Range<usize>| {
            next.start / PAGE_BYTES == run.end.div_ceil(PAGE_BYTES)
        };
        let join = |run, next| if follows(&run, &next) { run.start..next.end } else { run };
        self.segments(is_read_only).reduce(join).unwrap_or_default()
    }

    /// Returns the addresses from the object's first byte to its last.
    pub fn extent(&self) -> Range<usize> {
        let loads = self.segments(|header| header.p_type == libc::PT_LOAD);
        loads.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    /// Returns the executable segments.
    pub fn code_segments(&self) -> Vec<Range<usize>> {
        self.segments(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0)
            .collect()
    }

    /// Returns the object's data, initialized or not, without what the loader makes read-only.
    pub fn writable_segments(&self) -> Vec<Range<usize>> {
        let locked = self.segments(|header| header.p_type == libc::PT_GNU_RELRO).next();
        let unlocked = |data: Range<usize>| match &locked {
            Some(locked) if locked.contains(&data.start) => locked.end.min(data.end)..data.end,
            _ => data,
        };
        self.segments(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0)
            .map(unlocked)
            .collect()
    }

    /// Returns the protection of the page at `address`, as `mprotect` takes it.
    fn protection(&self, address: usize) -> c_int {
        // The loader has made the whole pages of this segment read-only.
        let is_locked =
            (self.segments(|header| header.p_type == libc::PT_GNU_RELRO)).any(|relro| {
                (relro.start / PAGE_BYTES..relro.end / PAGE_BYTES).contains(&(address / PAGE_BYTES))
            });
        let has = |flag: u32| {
            self.segments(|header| header.p_type == libc::PT_LOAD && header.p_flags & flag != 0)
                .any(|load| load.contains(&address))
        };
        let write = if has(libc::PF_W) && !is_locked { libc::PROT_WRITE } else { 0 };
        libc::PROT_READ | write | if has(libc::PF_X) { libc::PROT_EXEC } else { 0 }
    }

    /// Writes words of the object's tables, given by their addresses. Each read-only page is made
    /// writable once.
    fn store(&self, words: impl Iterator<Item = (usize, usize)>) {
        let mut words: Vec<_> = words.collect();
        words.sort_unstable();
        for words in words.chunk_by(|a, b| a.0 / PAGE_BYTES == b.0 / PAGE_BYTES) {
            let protection = self.protection(words[0].0);
            let is_locked = protection & libc::PROT_WRITE == 0;
            let page = std::ptr::with_exposed_provenance_mut(words[0].0 / PAGE_BYTES * PAGE_BYTES);
            // SAFETY: each address is a word of one of the object's tables, writable for the store.
            unsafe {
                if is_locked && libc::mprotect(page, PAGE_BYTES, protection | libc::PROT_WRITE) != 0
                {
                    continue;
                }
                for &(address, value) in words {
                    std::ptr::with_exposed_provenance_mut::<usize>(address).write_volatile(value);
                }
                if is_locked {
                    libc::mprotect(page, PAGE_BYTES, protection);
                }
            }
        }
    }
}
