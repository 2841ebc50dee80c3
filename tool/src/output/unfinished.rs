//! Removes the hidden files of an export when a signal ends the command in the middle of it.

use std::ffi::{CString, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Mutex, Once};

/// The hidden names. One stays listed after its file is renamed, which is harmless, since the names
/// are random.
static HIDDEN_FILES: Mutex<Vec<CString>> = Mutex::new(Vec::new());

pub(super) fn remove_if_interrupted(path: &Path) {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter().for_each(handle));
    if let (Ok(path), Ok(mut files)) =
        (CString::new(path.as_os_str().as_bytes()), HIDDEN_FILES.lock())
    {
        files.push(path);
    }
}

fn handle(signal: c_int) {
    // SAFETY: the structure is plain data, and the handler is one for a signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        // A signal that is ignored, as under `nohup`, stays ignored.
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = remove_and_end as *const () as usize;
            action.sa_flags = libc::SA_RESETHAND;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

extern "C" fn remove_and_end(signal: c_int) {
    for path in HIDDEN_FILES.try_lock().iter().flat_map(|files| files.iter()) {
        // SAFETY: the path is a C string, and the call is safe in a handler.
        unsafe { libc::unlink(path.as_ptr()) };
    }
    // SAFETY: the call takes a plain number. The default action is back, and follows the return.
    unsafe { libc::raise(signal) };
}
