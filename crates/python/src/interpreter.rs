//! Finds the process's CPython, and decides whether its frames can be read.

use crate::layout::{Layout, TYPE_BASIC_SIZE};
use crate::object::field;
use rocprof_os::{Library, Object, in_each_object};
use std::ffi::{CStr, c_char, c_int};
use std::mem::transmute;
use std::ops::Range;
use std::sync::OnceLock;

const THIS_THREAD_STATE: &CStr = c"PyGILState_GetThisThreadState";

/// The first interpreter that was loaded, or why it is left alone. If there are several, the loader
/// binds the others' symbols to those of the first.
static FOUND: OnceLock<Result<Interpreter, String>> = OnceLock::new();

type ThisThreadState = unsafe extern "C" fn() -> usize;
type IsFinalizing = unsafe extern "C" fn() -> c_int;

/// Gives access to the frames of a CPython whose layout has been checked.
pub struct Interpreter {
    pub(crate) layout: Layout,
    /// Neither of these two functions needs the GIL, or an interpreter that is initialized.
    pub(crate) this_thread_state: ThisThreadState,
    pub(crate) is_finalizing: IsFinalizing,
    pub(crate) code_type: usize,
    own_code: Range<usize>,
}

/// Returns whether a loaded object has CPython in it.
pub fn is_runtime(object: &Object) -> bool {
    object.definition(THIS_THREAD_STATE).is_some()
}

/// Takes note of a CPython, which must stay loaded. It need not be initialized, and is not changed.
pub fn attach(library: &'static Library) {
    FOUND.get_or_init(|| {
        let version = version_of(library);
        Interpreter::check(library, &version).map_err(|cause| format!("CPython {version} {cause}"))
    });
}

/// Returns the version as Python prints it, such as `3.14.0rc1`.
fn version_of(library: &Library) -> String {
    let Some(function) = library.export(c"Py_GetVersion") else { return "?".to_owned() };
    // SAFETY: the function may be called before Python is initialized, and returns a C string.
    let text = unsafe {
        CStr::from_ptr(transmute::<usize, unsafe extern "C" fn() -> *const c_char>(function)())
    };
    text.to_string_lossy().split(' ').next().unwrap_or_default().to_owned()
}

/// Returns the address of a variable of the interpreter's. An executable that embeds Python may have
/// its own copy, which is then the one in use.
fn variable(library: &Library, name: &CStr) -> Option<usize> {
    let copy = in_each_object(|object| object.path.is_empty().then(|| object.definition(name))?);
    copy.first().copied().or_else(|| library.export(name))
}

/// Returns whether a library has only the interpreter in it, and not also a program that embeds it.
fn is_only_python(library: &Library) -> bool {
    let is_executable = library.path().as_os_str().is_empty();
    let path =
        if is_executable { std::env::current_exe().ok() } else { Some(library.path().into()) };
    let name = path.as_ref().and_then(|path| path.file_name()?.to_str());
    name.is_some_and(|name| name.starts_with("python") || name.starts_with("libpython"))
}

impl Interpreter {
    /// Returns the process's interpreter, if it has one whose frames can be read.
    #[inline(always)]
    pub fn get() -> Option<&'static Self> {
        FOUND.get()?.as_ref().ok()
    }

    /// Returns a sentence that names the process's interpreter, if its frames cannot be read.
    pub fn refusal() -> Option<&'static str> {
        FOUND.get()?.as_ref().err().map(String::as_str)
    }

    /// Returns whether an address is in the interpreter's own machine code.
    pub fn has_code_at(&self, address: usize) -> bool {
        self.own_code.contains(&address)
    }

    /// The error continues a sentence that begins with the version.
    fn check(library: &Library, version: &str) -> Result<Self, String> {
        let mut numbers = version.split('.').map_while(|number| number.parse().ok());
        let known = numbers.next().zip(numbers.next());
        let layout = known.and_then(|(major, minor)| Layout::of(major, minor));
        let layout = layout.ok_or_else(|| format!("is not one of {}", Layout::VERSIONS))?;
        let has = |name| library.export(name).is_some();
        if has(c"_Py_MergeZeroLocalRefcount") {
            return Err("is a free-threaded build".to_owned());
        } else if has(c"_Py_NegativeRefcount") {
            return Err("is a debug build".to_owned());
        } else if version.contains(['a', 'b']) {
            // The layout is fixed from the first release candidate on.
            return Err("is an alpha or a beta release".to_owned());
        }
        Self::with_layout(library, layout).ok_or_else(|| "is not laid out as released".to_owned())
    }

    fn with_layout(library: &Library, layout: Layout) -> Option<Self> {
        let type_of_size = |name, size: usize| {
            // SAFETY: it is a type, which is larger than that offset in every build.
            variable(library, name).filter(|&it| size == unsafe { field(it, TYPE_BASIC_SIZE) })
        };
        type_of_size(c"PyFrame_Type", layout.frame_size)?;
        let code_type = type_of_size(c"PyCode_Type", layout.code_size)?;
        let this_thread_state = library.export(THIS_THREAD_STATE)?;
        let is_finalizing =
            library.export(c"Py_IsFinalizing").or_else(|| library.export(c"_Py_IsFinalizing"))?;
        Some(Self {
            layout,
            // SAFETY: these are the functions' signatures in all those versions.
            this_thread_state: unsafe { transmute::<usize, ThisThreadState>(this_thread_state) },
            // SAFETY: as above.
            is_finalizing: unsafe { transmute::<usize, IsFinalizing>(is_finalizing) },
            code_type,
            own_code: if is_only_python(library) { library.extent.clone() } else { 0..0 },
        })
    }
}
