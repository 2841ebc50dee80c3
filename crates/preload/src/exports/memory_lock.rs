//! Interposes `mlockall`, so that this library does not count against the program's limit on locked
//! memory.
//!
//! Linux refuses the call if the whole address space is larger than that limit. The default is
//! 8 MiB, and the library's code alone is half of that.

use rocprof_os::{in_each_object, next_symbol, transparently};
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::without_provenance;

const PAGE_BYTES: usize = 4096;

#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    type LockAll = unsafe extern "C" fn(c_int) -> c_int;

    let next = transparently(|| next_symbol(c"mlockall")).flatten();
    // SAFETY: it is that function, or the system call behind it.
    let lock_all = |flags: c_int| unsafe {
        match next {
            Some(next) => std::mem::transmute::<*mut c_void, LockAll>(next.as_ptr())(flags),
            None => libc::syscall(libc::SYS_mlockall, flags) as c_int,
        }
    };
    let result = lock_all(flags);
    let is_too_large = std::io::Error::last_os_error().raw_os_error() == Some(libc::ENOMEM);
    if flags & libc::MCL_CURRENT == 0 || result != 0 && !is_too_large {
        return result;
    }
    let lock_without_library = || {
        let Some(library) = library_pages() else { return false };
        if result == 0 {
            // SAFETY: unlocking changes no content.
            unsafe { libc::munlock(without_provenance(library.start), library.len()) };
            return true;
        }
        lock_all_but(library, flags)
            && (flags & libc::MCL_FUTURE == 0 || lock_all(flags & !libc::MCL_CURRENT) == 0)
    };
    if transparently(lock_without_library) == Some(true) { 0 } else { result }
}

fn library_pages() -> Option<Range<usize>> {
    let own = (library_pages as *const ()).addr();
    let extent = in_each_object(|object| object.contains(own).then(|| object.extent())).pop()?;
    Some(extent.start / PAGE_BYTES * PAGE_BYTES..extent.end.next_multiple_of(PAGE_BYTES))
}

/// Locks each mapping but the library's. Returns false if they are over the limit even so.
fn lock_all_but(library: Range<usize>, flags: c_int) -> bool {
    let Ok(maps) = std::fs::read("/proc/self/maps") else { return false };
    let range_in = |line: &str| {
        let (start, end) = line.split_once(' ')?.0.split_once('-')?;
        Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
    };
    // The kernel may have merged the library's last pages with a neighbour.
    let outside = |range: Range<usize>| {
        [range.start..range.end.min(library.start), range.start.max(library.end)..range.end]
    };
    let ranges: Vec<_> = (String::from_utf8_lossy(&maps).lines().filter_map(range_in))
        .flat_map(outside)
        .filter(|range| !range.is_empty())
        .collect();
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the structure is valid for the call.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    if ranges.iter().map(Range::len).sum::<usize>() as u64 > limit.rlim_cur {
        return false;
    }
    let when = if flags & libc::MCL_ONFAULT == 0 { 0 } else { libc::MLOCK_ONFAULT };
    for range in ranges {
        // SAFETY: locking changes no content. `mlockall` too ignores pages that cannot be read in.
        unsafe { libc::mlock2(without_provenance(range.start), range.len(), when) };
    }
    true
}
