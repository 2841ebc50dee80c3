//! Finds aqlprofile, and declares the part of its second interface that we call.

use crate::Error;
use crate::aqlprofile::Packet;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

const NAMES: [&str; 2] = ["libhsa-amd-aqlprofile64.so.1", "libhsa-amd-aqlprofile64.so"];

pub(crate) const SUCCESS: u32 = 0;

#[repr(C)]
pub(crate) struct AgentInfo {
    pub(crate) architecture: *const c_char,
    /// XCCs, shader engines, compute units, and arrays in an engine.
    pub(crate) counts: [u32; 4],
    /// The PCI domain and location. The first version of the structure ends before them.
    pub(crate) address: [u32; 2],
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Event {
    pub(crate) instance: u32,
    pub(crate) number: u32,
    pub(crate) accumulation: u32,
    pub(crate) block: u32,
}

#[repr(C)]
pub(crate) struct Profile {
    pub(crate) agent: u64,
    pub(crate) events: *const Event,
    pub(crate) count: u32,
}

type Data = *mut c_void;
type OnCoordinate = unsafe extern "C" fn(c_int, c_int, c_int, c_int, *const c_char, Data) -> u32;
type OnSample = unsafe extern "C" fn(Event, u64, u64, Data) -> u32;
type Allocate = unsafe extern "C" fn(*mut *mut u8, u64, u32, Data) -> u32;
type RegisterVersion = unsafe extern "C" fn(*mut u64, *const AgentInfo, u32) -> u32;
type Free = extern "C" fn(*mut u8, Data);
type CopyBytes = unsafe extern "C" fn(*mut u8, *const u8, usize, Data) -> u32;

macro_rules! functions {
    ($($field:ident = $symbol:literal $parameters:tt $(-> $result:ty)?;)*) => {
        pub(crate) struct Library {
            $(pub(crate) $field: functions!(@type $parameters $($result)?),)*
            register_agent_info: Option<RegisterVersion>,
        }

        impl Library {
            fn bind(handle: *mut c_void) -> Option<Self> {
                // SAFETY: the handle is open for good, and the function has this type.
                let register_agent_info = unsafe {
                    std::mem::transmute::<*mut c_void, Option<RegisterVersion>>(
                        libc::dlsym(handle, c"aqlprofile_register_agent_info".as_ptr()),
                    )
                };
                Some(Self { register_agent_info, $(
                    // SAFETY: the handle is open for good, and the function has this type.
                    $field: unsafe {
                        std::mem::transmute::<*mut c_void, Option<functions!(@type $parameters $($result)?)>>(
                            libc::dlsym(handle, $symbol.as_ptr()),
                        )
                    }?,
                )*})
            }
        }
    };
    (@type ($($parameter:ty),*) $($result:ty)?) => {
        unsafe extern "C" fn($($parameter),*) $(-> $result)?
    };
}

functions! {
    register_agent = c"aqlprofile_register_agent" (*mut u64, *const AgentInfo) -> u32;
    get_info = c"aqlprofile_get_pmc_info" (*const Profile, u32, Data) -> u32;
    is_valid = c"aqlprofile_validate_pmc_event" (u64, *const Event, *mut bool) -> u32;
    iterate_coordinates = c"aqlprofile_iterate_event_coord" (u64, Event, u64, OnCoordinate, Data) -> u32;
    create_packets = c"aqlprofile_pmc_create_packets" (*mut u64, *mut [Packet; 3], Profile, Allocate, Free, CopyBytes, Data) -> u32;
    iterate_samples = c"aqlprofile_pmc_iterate_data" (u64, OnSample, Data) -> u32;
    delete_packets = c"aqlprofile_pmc_delete_packets" (u64);
}

static LIBRARY: LazyLock<Result<Mutex<Library>, Error>> = LazyLock::new(|| {
    let open = |path: PathBuf| {
        let name = CString::new(path.as_os_str().as_bytes()).ok()?;
        // SAFETY: it is a C string.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NODELETE) };
        (!handle.is_null()).then_some((path, handle))
    };
    let rocm = std::env::var_os("ROCM_PATH").map(|rocm| Path::new(&rocm).join("lib"));
    let directories = [runtimes_directory(), rocm, Some("".into()), Some("/opt/rocm/lib".into())];
    let mut paths =
        directories.into_iter().flatten().flat_map(|at| NAMES.map(|name| at.join(name)));
    let library = match paths.find_map(open) {
        Some((path, handle)) => Library::bind(handle)
            .ok_or_else(|| format!("{} is older than ROCm 6.2's", path.display())),
        None => Err(format!(
            "AMD's {} is not beside the HSA runtime, under ROCM_PATH or on the library path",
            NAMES[0]
        )),
    };
    // SAFETY: it only forgets our misses, which the program must not see.
    unsafe { libc::dlerror() };
    library.map(Mutex::new)
});

impl Library {
    /// Returns the library under a lock, since it has none of its own.
    pub(crate) fn lock() -> Result<MutexGuard<'static, Self>, Error> {
        Ok(LIBRARY.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Registers a GPU, and returns its handle. aqlprofile caches the registers' addresses by PCI
    /// address, so without one, GPUs of two families would all get those of the first.
    pub(crate) fn register(&self, info: &AgentInfo) -> Option<u64> {
        const WITH_ADDRESS: u32 = 2;
        let mut handle = 0;
        // SAFETY: both places are valid, and it copies the name.
        let status = unsafe {
            match self.register_agent_info {
                Some(register) => register(&mut handle, info, WITH_ADDRESS),
                None => (self.register_agent)(&mut handle, info),
            }
        };
        (status == SUCCESS).then_some(handle)
    }
}

/// Returns the directory of the HSA runtime, if one is loaded. A Python wheel has aqlprofile there
/// too.
fn runtimes_directory() -> Option<PathBuf> {
    // SAFETY: nothing is loaded, `dladdr` fills in a C string, and the handle is given back.
    unsafe {
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        let runtime = libc::dlopen(c"libhsa-runtime64.so.1".as_ptr(), flags).as_mut()?;
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(libc::dlsym(runtime, c"hsa_init".as_ptr()), &mut info) != 0;
        let path = is_found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()));
        let directory = path.and_then(|path| Some(Path::new(path).parent()?.to_owned()));
        libc::dlclose(runtime);
        directory
    }
}
