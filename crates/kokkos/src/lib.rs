//! The tool that Kokkos loads for `--kokkos-trace`. It reports Kokkos's loops, regions, sections,
//! fences and events to the process's ROCTx, and does nothing in a process that has none.
//!
//! This is a library of its own because every Kokkos tool exports the same names. In the preloaded
//! library, they would capture the calls that another tool makes to its own functions.

use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

/// A C string that Kokkos passes, which lasts for the call.
type Name = *const c_char;

struct Roctx {
    mark: unsafe extern "C" fn(Name),
    push: unsafe extern "C" fn(Name) -> c_int,
    pop: extern "C" fn() -> c_int,
    start: unsafe extern "C" fn(Name) -> u64,
    stop: extern "C" fn(u64),
}

static ROCTX: LazyLock<Option<Roctx>> = LazyLock::new(|| {
    // SAFETY: ROCTx gives its functions these types.
    unsafe {
        Some(Roctx {
            mark: find(c"roctxMarkA")?,
            push: find(c"roctxRangePushA")?,
            pop: find(c"roctxRangePop")?,
            start: find(c"roctxRangeStartA")?,
            stop: find(c"roctxRangeStop")?,
        })
    }
});

/// # Safety
/// `F` is the type of a pointer to the function of that name.
unsafe fn find<F>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller promises the rest.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// A named range that the program starts and stops as often as it likes.
struct Section {
    name: CString,
    /// The ID of the ROCTx range, while the section runs.
    range: Option<u64>,
}

/// Returns the sections by their IDs. A destroyed one is `None`, and its ID is used again.
fn sections() -> MutexGuard<'static, Vec<Option<Section>>> {
    static SECTIONS: Mutex<Vec<Option<Section>>> = Mutex::new(Vec::new());
    SECTIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first member of Kokkos's `ToolSettings` says whether to fence around each loop. That would
/// change the program's timing, so it is done only if Kokkos Tools' own variable asks for it.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_count: u32, requires_global_fencing: &mut bool) {
    let value = std::env::var("KOKKOS_TOOLS_GLOBALFENCES").unwrap_or_default().to_lowercase();
    *requires_global_fencing = matches!(&*value, "1" | "on" | "true" | "yes");
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_push_profile_region(name: Name) {
    if let Some(roctx) = &*ROCTX {
        // SAFETY: Kokkos passes a C string.
        unsafe { (roctx.push)(name) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    if let Some(roctx) = &*ROCTX {
        (roctx.pop)();
    }
}

macro_rules! loops {
    ($($begin:ident $end:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $begin(name: Name, _device: u32, _id: *mut u64) {
            // SAFETY: Kokkos passes a C string.
            unsafe { kokkosp_push_profile_region(name) }
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(_id: u64) {
            kokkosp_pop_profile_region();
        }
    )*};
}

loops! {
    kokkosp_begin_parallel_for kokkosp_end_parallel_for
    kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce
    kokkosp_begin_parallel_scan kokkosp_end_parallel_scan
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_begin_fence(name: Name, _device: u32, id: *mut u64) {
    // SAFETY: Kokkos passes a C string, and a place for the ID.
    unsafe { id.write(ROCTX.as_ref().map_or(0, |roctx| (roctx.start)(name))) }
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_end_fence(id: u64) {
    if let Some(roctx) = &*ROCTX {
        (roctx.stop)(id);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_profile_event(name: Name) {
    if let Some(roctx) = &*ROCTX {
        // SAFETY: Kokkos passes a C string.
        unsafe { (roctx.mark)(name) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_create_profile_section(name: Name, id: *mut u32) {
    let mut sections = sections();
    let index = sections.iter().position(Option::is_none).unwrap_or_else(|| {
        sections.push(None);
        sections.len() - 1
    });
    // SAFETY: Kokkos passes a C string, and a place for the ID.
    unsafe {
        sections[index] = Some(Section { name: CStr::from_ptr(name).to_owned(), range: None });
        id.write(index as u32);
    }
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_start_profile_section(id: u32) {
    if let (Some(roctx), Some(Some(section))) = (&*ROCTX, sections().get_mut(id as usize)) {
        // SAFETY: the name is a C string.
        section.range.get_or_insert_with(|| unsafe { (roctx.start)(section.name.as_ptr()) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_stop_profile_section(id: u32) {
    let range = sections().get_mut(id as usize).and_then(|section| section.as_mut()?.range.take());
    if let Some((roctx, range)) = ROCTX.as_ref().zip(range) {
        (roctx.stop)(range);
    }
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_destroy_profile_section(id: u32) {
    kokkosp_stop_profile_section(id);
    if let Some(section) = sections().get_mut(id as usize) {
        *section = None;
    }
}
