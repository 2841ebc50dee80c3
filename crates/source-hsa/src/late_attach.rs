//! Attaches to a runtime that started before anybody wanted it, even before we were loaded.
//!
//! ROCr hands its table over only inside the first `hsa_init`. But the table is a static that every
//! export jumps through. So we can search ROCr's data for it, and confirm it by a call.

use crate::calls::SLOT_POSITIONS;
use crate::runtime::Runtime;
use crate::session;
use hsa_sys::*;
use rocprof_os::fast_local;
use rocprof_os::{ATTACHING, Object, in_each_object, is_called_through, open_library};
use rocprof_record::HsaFunction;
use std::cell::Cell;
use std::ffi::{CString, c_char, c_void};
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

const VERSION_BYTES: usize = size_of::<ApiTableVersion>();
/// The root points at four tables in ROCm 5, and at six in 7.
const ROOT_BYTES: Range<usize> = VERSION_BYTES + 4 * 8..VERSION_BYTES + 16 * 8;
const CORE_BYTES: Range<usize> = VERSION_BYTES + 125 * 8..VERSION_BYTES + 512 * 8;

type StatusString = unsafe extern "C" fn(hsa_status_t, *mut *const c_char) -> hsa_status_t;

// A thread that is inside `hsa_init` must not call it again.
fast_local!(fn is_in_tool_load() -> &Cell<bool>);

/// Marks this thread as being inside the runtime's call that loads its tools. While the guard
/// lasts, the thread does not search for a runtime.
pub struct InToolLoad(bool);

impl InToolLoad {
    pub fn begin() -> Self {
        Self(is_in_tool_load().replace(true))
    }
}

impl Drop for InToolLoad {
    fn drop(&mut self) {
        is_in_tool_load().set(self.0);
    }
}

struct LoadedLibrary {
    path: CString,
    data: Vec<Range<usize>>,
    init: usize,
    get_info: usize,
    status_string: usize,
    has_copy_engines: bool,
}

fn loaded_library() -> Option<LoadedLibrary> {
    let describe = |object: &Object| {
        object.definition(c"_amdgpu_r_debug")?;
        Some(LoadedLibrary {
            path: object.path.to_owned(),
            data: object.writable_segments(),
            init: object.definition(c"hsa_init")?,
            get_info: object.definition(c"hsa_system_get_info")?,
            status_string: object.definition(c"hsa_status_string")?,
            has_copy_engines: object.definition(c"hsa_amd_memory_async_copy_on_engine").is_some(),
        })
    };
    in_each_object(describe).into_iter().next()
}

/// Returns whether the loaded runtime will find us with no help from `HSA_TOOLS_LIB`.
///
/// From ROCm 5.3 it looks for tools among the loaded libraries. The first export by which we can
/// recognize such a runtime came with 5.6.
pub fn is_sure_to_find_us() -> bool {
    loaded_library().is_some_and(|library| library.has_copy_engines)
}

/// Attaches to a runtime that is running without us, if there is one.
pub fn attach_to_running() {
    if is_in_tool_load().get() {
        return;
    }
    let Some(attaching) = ATTACHING.take() else { return };
    let offered = session::OFFERED.swap(std::ptr::null_mut(), SeqCst);
    if offered.is_null() {
        // The search begins with calls to the loader.
        drop(attaching);
        search();
    } else {
        // SAFETY: its runtime has not shut down.
        unsafe { session::attach_late(offered, "OnLoad") };
    }
}

/// Searches for the table of an open runtime. That runtime does not know us, and would not tell us
/// of its shutdown, so we keep it open for good.
fn search() {
    let Some(library) = loaded_library().filter(|_| Runtime::current().is_none()) else { return };
    // SAFETY: the addresses are those of these functions, in a library that then stays loaded.
    unsafe {
        if open_library(&library.path, libc::RTLD_NOLOAD | libc::RTLD_LAZY).is_err()
            || !library.is_open()
        {
            return;
        }
        // This call waits for another thread's `hsa_init`, which may yet attach us.
        std::mem::transmute::<usize, unsafe extern "C" fn() -> hsa_status_t>(library.init)();
        // Another thread's search may have attached us too.
        if let Some(_attaching) = ATTACHING.take()
            && Runtime::current().is_none()
        {
            match library.roots().find(|&(_, core)| library.is_in_use(core)) {
                Some((root, _)) => {
                    session::attach_late(with_exposed_provenance_mut(root), "a search")
                }
                None => rocprof_os::warn(
                    "HSA started before this library was loaded, and is not traced; preload the library",
                ),
            }
        }
    }
}

impl LoadedLibrary {
    unsafe fn is_open(&self) -> bool {
        type GetInfo = unsafe extern "C" fn(hsa_system_info_t, *mut c_void) -> hsa_status_t;
        let mut version = 0u16;
        // SAFETY: the attribute is a `u16`. Before `hsa_init` the call only fails.
        unsafe {
            let get_info = std::mem::transmute::<usize, GetInfo>(self.get_info);
            get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, (&raw mut version).cast()) == HSA_STATUS_SUCCESS
        }
    }

    /// Returns whether the address is that of a table with such a size, all in the runtime's data.
    ///
    /// It also reads the padding in that data, so `memcheck.supp` needs its name in the stack.
    #[inline(never)]
    fn has_table_at(&self, address: usize, sizes: Range<usize>) -> bool {
        let holds = |bytes: usize| {
            let end = address.saturating_add(bytes);
            self.data.iter().any(|data| data.start <= address && end <= data.end)
        };
        // SAFETY: the version is in the runtime's data, and aligned.
        let size = || unsafe { with_exposed_provenance::<ApiTableVersion>(address).read_volatile() }.minor_id as usize;
        address.is_multiple_of(8)
            && holds(VERSION_BYTES)
            && sizes.contains(&size())
            && holds(size())
    }

    /// Returns everything that looks like a root table, with its core table. There can be several,
    /// since the runtime also has a private copy.
    fn roots(&self) -> impl Iterator<Item = (usize, usize)> {
        let words =
            self.data.iter().flat_map(|data| (data.start.next_multiple_of(8)..data.end).step_by(8));
        let roots = words.filter(|&root| self.has_table_at(root, ROOT_BYTES));
        // SAFETY: a root's first pointer follows its version.
        let core_of = |root| unsafe {
            with_exposed_provenance::<usize>(root + VERSION_BYTES).read_volatile()
        };
        roots
            .map(move |root| (root, core_of(root)))
            .filter(|&(_, core)| self.has_table_at(core, CORE_BYTES))
    }

    /// Returns whether an export goes through that core table.
    unsafe fn is_in_use(&self, core: usize) -> bool {
        let address =
            core + VERSION_BYTES + 8 * SLOT_POSITIONS[HsaFunction::hsa_status_string as usize].slot;
        // SAFETY: the table is in the runtime's data, and the export has that signature.
        unsafe {
            let export = std::mem::transmute::<usize, StatusString>(self.status_string);
            is_called_through(AtomicUsize::from_ptr(with_exposed_provenance_mut(address)), || {
                export(HSA_STATUS_SUCCESS, &mut std::ptr::null());
            })
        }
    }
}
