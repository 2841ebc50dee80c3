//! Helps libomptarget to find libomp.
//!
//! libomptarget has LLVM's support library call `dlopen("libomp.so")`, once, and reports nothing if
//! that fails. Debian has only `libomp.so.5` on the library path. So that one call is given the
//! name of the libomp that is loaded, and what it then looks up there is our [`proxy`]. The
//! program's own search for libraries stays as it is.

pub(crate) mod proxy;

use crate::relay;
use crate::runtime::is_libomptarget;
use proxy::{Connect, REAL_CONNECT};
use rocprof_os::{Object, in_each_object, next_symbol, patch_objects, symbol_in, transparently};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const LIBOMP: &CStr = c"libomp.so";
const CONNECT: &CStr = c"ompt_libomp_connect";
const REGISTER: &CStr = c"__tgt_register_lib";
/// `llvm::sys::DynamicLibrary::getPermanentLibrary`
const OPEN_IN_LLVM: &CStr = c"_ZN4llvm3sys14DynamicLibrary19getPermanentLibraryEPKc\
    PNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";

/// Whether the clients have started. Until then, one may yet ask for OpenMP.
static CLIENTS_HAVE_STARTED: AtomicBool = AtomicBool::new(false);

/// Redirects libomptarget's search for libomp. It takes effect if libomptarget is loaded and has
/// yet to start.
pub(crate) fn hook_libomptarget() {
    if !in_each_object(|object| is_libomptarget(object).then_some(())).is_empty() {
        let opens_libomp =
            |object: &Object| is_libomptarget(object) || object.definition(OPEN_IN_LLVM).is_some();
        // SAFETY: ours have the signatures of libc's.
        patch_objects(opens_libomp, |object| unsafe {
            object.redirect(c"dlopen", dlopen as *const () as usize);
            object.redirect(c"dlsym", dlsym as *const () as usize);
        });
    }
}

/// Passes on the call with which an object registers its device code, and so starts libomptarget.
/// That may be before our constructor, or in a library that is opened later.
///
/// # Safety
/// `images` is the argument of `__tgt_register_lib`, and the clients have been started.
pub unsafe fn register_images(images: *mut c_void) {
    CLIENTS_HAVE_STARTED.store(true, SeqCst);
    let prepare = || {
        if relay::is_wanted() {
            hook_libomptarget();
        }
    };
    transparently(prepare);
    if let Some(real) = real_register(images) {
        // SAFETY: it is that function.
        unsafe {
            std::mem::transmute::<usize, unsafe extern "C-unwind" fn(*mut c_void)>(real)(images)
        }
    }
}

/// Returns the definition that the object with these images would have been bound to without us.
fn real_register(images: *mut c_void) -> Option<usize> {
    if let Some(global) = next_symbol(REGISTER) {
        return Some(global.addr().get());
    }
    let loaded =
        in_each_object(|object| object.definition(REGISTER).filter(|_| is_libomptarget(object)));
    let owner =
        in_each_object(|object| object.contains(images.addr()).then(|| object.path.to_owned()));
    let needed = owner.first().and_then(|owner| {
        // SAFETY: it is a handle.
        with_loaded(owner, |library| unsafe { symbol_in(library, REGISTER) })?
    });
    let needed = needed.map(|real| real.addr().get());
    needed.filter(|real| loaded.contains(real)).or(loaded.first().copied())
}

/// Calls `look` with the handle of a library. Returns `None`, and leaves no `dlerror`, unless that
/// library is loaded.
fn with_loaded<T>(name: &CStr, look: impl FnOnce(*mut c_void) -> T) -> Option<T> {
    // SAFETY: the name is a C string, and the handle is closed once.
    unsafe {
        let library = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() {
            libc::dlerror();
            return None;
        }
        let found = look(library);
        libc::dlclose(library);
        Some(found)
    }
}

/// Calls `$choose` with the address of two arguments, which it may change, and jumps to the function
/// that it returns. A call would not do: the loader searches by the return address.
macro_rules! detour {
    ($choose:ident) => {
        std::arch::naked_asm!(
            "push rsi",
            "push rdi",
            "mov rdi, rsp",
            "push rax",
            "call {choose}",
            "pop rcx",
            "pop rdi",
            "pop rsi",
            "jmp rax",
            choose = sym $choose,
        )
    };
}

#[unsafe(naked)]
unsafe extern "C" fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void {
    detour!(before_dlopen)
}

#[unsafe(naked)]
unsafe extern "C" fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void {
    detour!(before_dlsym)
}

#[repr(C)]
struct Arguments<A, B>(A, B);

/// Returns whether `name` equals `expected`.
///
/// # Safety
/// `name` is a C string or null.
unsafe fn is(name: *const c_char, expected: &CStr) -> bool {
    // SAFETY: the caller's promise.
    !name.is_null() && unsafe { CStr::from_ptr(name) } == expected
}

unsafe extern "C" fn before_dlopen(
    Arguments(name, flags): &mut Arguments<*const c_char, c_int>,
) -> *const () {
    // SAFETY: `dlopen` takes a C string or null.
    if unsafe { is(*name, LIBOMP) }
        && let Some(path) = transparently(hidden_libomp).flatten()
    {
        // A libomp that one library has to itself must not become everybody's.
        (*name, *flags) = (path, *flags & !libc::RTLD_GLOBAL);
        proxy::MAY_DELAY_LIBOMP.store(true, SeqCst);
    }
    libc::dlopen as _
}

unsafe extern "C" fn before_dlsym(
    Arguments(library, name): &Arguments<*mut c_void, *const c_char>,
) -> *const () {
    extern "C" fn give_proxy() -> Connect {
        proxy::connect
    }

    // SAFETY: these are the arguments of a call of `dlsym`, and the function has that signature.
    let is_ours = unsafe {
        is(*name, CONNECT)
            && transparently(|| symbol_in(*library, CONNECT)).flatten().is_some_and(|connect| {
                REAL_CONNECT.set(std::mem::transmute::<NonNull<c_void>, Connect>(connect)).is_ok()
            })
    };
    if is_ours { give_proxy as _ } else { libc::dlsym as _ }
}

/// Returns the loader's own name for libomp, if its events are wanted and the plain name does not
/// find it. Only the first libomptarget in a process is helped.
fn hidden_libomp() -> Option<*const c_char> {
    let is_wanted = relay::is_wanted() || !CLIENTS_HAVE_STARTED.load(SeqCst);
    if !is_wanted || REAL_CONNECT.get().is_some() || with_loaded(LIBOMP, |_| ()).is_some() {
        return None;
    }
    in_each_object(|object| object.definition(CONNECT).map(|_| object.path.as_ptr()))
        .first()
        .copied()
}
