//! Tracing after a hard `omp_pause_resource`.
//!
//! The pause shuts libomp down, which finalizes its tool and clears a word of flags: one for each
//! callback, and one for the tool interface as a whole. The next construct starts libomp again, but
//! it looks for a tool only once in a process. So we set that flag as it starts. It then goes on as
//! it does in a forked child, where it also starts again with the flags that it had.

use crate::abi::{Lookup, SetCallback};
use crate::libomp::{is_shared_library_of, lookup_in, registered};
use crate::libomptarget::proxy;
use crate::runtime::{self, is_libomptarget};
use crate::{registration, relay};
use rocprof_core::Thread;
use rocprof_os::{Call, Detour, in_each_object, transparently};
use rocprof_record::Kind;
use std::ffi::c_int;
use std::ptr::with_exposed_provenance_mut;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

/// The flag for the interface. Those of the first events follow it, in the order of their numbers.
const ENABLED: u32 = 1;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);
static LACKS_OFFLOAD: AtomicBool = AtomicBool::new(false);

/// Installs a detour that sees libomp start again. libomp makes a pthread key each time that it
/// starts, before it reports its first thread.
pub(crate) fn watch(lookup: Lookup) {
    let target = (libc::pthread_key_create as *const ()).expose_provenance();
    in_each_object(|object| {
        if !is_shared_library_of(lookup, object) {
            return None;
        }
        let detour = Detour { before: on_start, data: lookup as usize, target }.address()?;
        // SAFETY: a detour passes all arguments on to its target.
        unsafe { object.redirect(c"pthread_key_create", detour) };
        Some(())
    });
}

pub(crate) fn describe(thread: &mut Thread) {
    for (is_missing, what) in [(&HAS_FAILED, "OpenMP"), (&LACKS_OFFLOAD, "offload")] {
        if is_missing.load(SeqCst) {
            thread.note(Kind::Ompt.name(), false, &format!("{what} after a hard pause"));
        }
    }
}

fn on_start(_: &Call, lookup: usize) {
    if !runtime::is_finalized() {
        return;
    }
    transparently(|| {
        // libomp would finalize a libomptarget that had connected without our proxy a second time.
        let offloaders = in_each_object(|object| is_libomptarget(object).then_some(())).len();
        let is_safe = offloaders <= usize::from(proxy::is_connected());
        let is_enabled = is_safe && enable(lookup_in(lookup)).is_some();
        if is_enabled {
            resume(lookup_in(lookup));
        }
        HAS_FAILED.store(!is_enabled, SeqCst);
        LACKS_OFFLOAD.store(proxy::has_finalized(), SeqCst);
        Thread::describe_now(describe);
    });
}

/// Connects to a runtime that starts again. The tracer and the clients carry on where they were.
fn resume(lookup: Lookup) {
    runtime::FINALIZED.store(0, SeqCst);
    runtime::set_lookup(Some(lookup));
    relay::inquiry::connect();
    registration::register();
}

/// Returns the words that hold the value.
///
/// It also reads the padding in libomp's data, so `memcheck.supp` needs its name in the stack.
#[inline(never)]
fn holding<'a>(value: u32, words: impl Iterator<Item = &'a AtomicU32>) -> Vec<&'a AtomicU32> {
    words.filter(|word| word.load(SeqCst) == value).collect()
}

/// Finds libomp's word of flags, and sets the flag for the interface. No OpenMP thread runs
/// meanwhile.
///
/// The word is not exported. It is the one that changes with each `ompt_set_callback`, and that
/// makes `ompt_get_callback` answer.
fn enable(lookup: Lookup) -> Option<()> {
    extern "C" fn ignore() {}

    // SAFETY: OpenMP gives the function of that name this signature.
    let set: Option<SetCallback> =
        unsafe { std::mem::transmute(lookup(c"ompt_set_callback".as_ptr())) };
    let set = set?;
    let register = |flags: u32| {
        for event in 1..=7 as c_int {
            let callback = if flags >> event & 1 == 0 { std::ptr::null() } else { ignore as _ };
            // SAFETY: the callback reads no argument.
            unsafe { set(event, callback) };
        }
    };
    let data = in_each_object(|object| {
        object.contains(lookup as usize).then(|| object.writable_segments())
    });
    let addresses = (data.into_iter().flatten())
        .flat_map(|data| (data.start.next_multiple_of(4)..data.end.saturating_sub(3)).step_by(4));
    // SAFETY: the words are aligned, and in the data of a library that is running on this thread.
    let words = addresses.map(|it| unsafe { AtomicU32::from_ptr(with_exposed_provenance_mut(it)) });

    let (first, second) = (0b1001_1010, 0b0110_0100);
    register(first);
    let mut candidates = holding(first, words);
    register(second);
    candidates.retain(|word| word.load(SeqCst) == second);
    let is_proved = |flags: &&AtomicU32| {
        flags.fetch_or(ENABLED, SeqCst);
        let answers = registered(lookup, 2).is_some();
        flags.fetch_and(!ENABLED, SeqCst);
        answers
    };
    let flags = candidates.into_iter().find(is_proved);
    register(0);
    flags?.fetch_or(ENABLED, SeqCst);
    Some(())
}
