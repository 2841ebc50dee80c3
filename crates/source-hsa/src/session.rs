//! Attaches to a runtime, patches its table as the contexts need, and detaches at its shutdown.

use crate::calls::{real, signature};
use crate::code_objects::CodeObjects;
use crate::queue::{Queues, creation};
use crate::runtime::Runtime;
use crate::table::{Patch, Tables};
use crate::{completion, copies, hooks, scratch};
use hsa_sys::*;
use rocprof_core::{Thread, is_selected};
use rocprof_os::{lock, transparently, warn};
use rocprof_record::{HsaFunction, Kind};
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

/// The table of a runtime that has us among its tools, while nobody wants it.
pub(crate) static OFFERED: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// What we have done to one runtime's table.
pub(crate) struct Session {
    runtime: &'static Runtime,
    /// The address of the runtime's `HsaApiTable`.
    root: usize,
    /// How the table reached us, for the summary.
    route: &'static str,
    /// The patch of each [`HsaFunction`] that the runtime has.
    patches: Mutex<Vec<Option<Patch>>>,
    // Each of these is set once that feature has been started.
    follows_code_objects: AtomicBool,
    follows_queues: AtomicBool,
    follows_copies: AtomicBool,
    follows_scratch: AtomicBool,
    /// Whether we hold the runtime's only registration for being told of its internal queues.
    is_told_of_internal_queues: AtomicBool,
    /// How many threads are in `hsa_shut_down`.
    shut_downs: AtomicUsize,
    /// Whether a second runtime is loaded, which calls our `OnUnload` too.
    has_second_runtime: AtomicBool,
}

/// Keeps a runtime's table for a client that starts later; null takes it back.
///
/// # Safety
/// The runtime will call [`detach`] when it shuts down.
pub unsafe fn keep_offered_table(root: *mut c_void) {
    OFFERED.store(root, SeqCst);
}

/// Attaches to a runtime that hands over its table. It does nothing for one that is attached
/// already.
///
/// # Safety
/// `root` is the `HsaApiTable` of a runtime that is at the end of `hsa_init`.
pub unsafe fn attach(root: *mut c_void, route: &'static str) {
    // SAFETY: the caller's promise.
    unsafe { take_table(root, route, false) }
}

/// # Safety
/// `root` is the `HsaApiTable` of a runtime that is open, and stays so until [`detach`].
pub(crate) unsafe fn attach_late(root: *mut c_void, route: &'static str) {
    // SAFETY: the caller's promise.
    unsafe { take_table(root, route, true) }
}

/// Returns the attached runtime's table, and its version as `major * 10000 + minor * 100`.
pub fn attached_runtime() -> Option<(*mut c_void, u64)> {
    let root = std::ptr::with_exposed_provenance_mut(Session::current()?.root);
    let [major, minor] =
        [HSA_SYSTEM_INFO_VERSION_MAJOR, HSA_SYSTEM_INFO_VERSION_MINOR].map(|attribute| {
            let mut part = 0u16;
            // SAFETY: both attributes are a `u16`.
            unsafe { real::hsa_system_get_info(attribute, (&raw mut part).cast()) };
            u64::from(part)
        });
    Some((root, major * 10_000 + minor * 100))
}

unsafe fn take_table(root: *mut c_void, route: &'static str, is_late: bool) {
    // SAFETY: the caller's promise.
    let tables = unsafe { Tables::new(root.cast()) };
    match Session::current() {
        Some(session) if session.root == root.addr() => {}
        Some(session) => session.adopt_missing(tables),
        None if tables.slot(HsaFunction::hsa_amd_queue_intercept_register).is_none() => {
            warn("the HSA runtime's table is too old or damaged; HSA is not traced");
        }
        None => {
            let session = Session::new(root.expose_provenance(), tables, route);
            Runtime::set_current(Some(session.runtime));
            session.patch(is_late);
            tracing::info!("attached to HSA through {route}");
            Thread::describe_now(|thread| session.describe(thread));
        }
    }
}

/// Detaches from a runtime that is unloading its tools, as it does in the last `hsa_shut_down`.
/// Counting the calls would not tell us which is the last, since we miss an `hsa_init` that races
/// the first.
pub fn detach() {
    // SAFETY: null is no table.
    unsafe { keep_offered_table(std::ptr::null_mut()) };
    let is_ours = |session: &&Session| {
        !session.has_second_runtime.load(Acquire) || session.shut_downs.load(Acquire) > 0
    };
    if let Some(&Session { runtime, .. }) = Session::current().filter(is_ours) {
        Runtime::set_current(None);
        Queues::of(runtime).close_all();
        completion::close(runtime, None);
        CodeObjects::of(runtime).close();
    }
}

impl Session {
    pub(crate) fn current() -> Option<&'static Self> {
        Runtime::current()?.find_state()
    }

    fn new(root: usize, tables: Tables, route: &'static str) -> &'static Self {
        // Making the patches also points `real` at the runtime's functions, so it comes first.
        let patch = |&function: &HsaFunction| Some(Patch::new(function, tables.slot(function)?));
        let patches: Vec<_> = HsaFunction::ALL.iter().map(patch).collect();
        let runtime = Runtime::new(tables);
        runtime.state(|| Self {
            runtime,
            root,
            route,
            patches: Mutex::new(patches.clone()),
            follows_code_objects: AtomicBool::new(false),
            follows_queues: AtomicBool::new(false),
            follows_copies: AtomicBool::new(false),
            follows_scratch: AtomicBool::new(false),
            is_told_of_internal_queues: AtomicBool::new(false),
            shut_downs: AtomicUsize::new(0),
            has_second_runtime: AtomicBool::new(false),
        })
    }

    /// Brings the table up to date with what the contexts select. If that `is_late`, the program
    /// may have loaded kernels and made queues already.
    pub(crate) fn patch(&self, is_late: bool) {
        let begins =
            |follows: &AtomicBool, is_wanted: bool| is_wanted && !follows.swap(true, AcqRel);
        // Another thread may select more meanwhile, and the hooks for that may not be in place yet.
        let follows_work = hooks::is_gpu_work_selected();
        if begins(&self.follows_copies, copies::are_selected()) {
            self.is_told_of_internal_queues.store(creation::time_internal_queues(), Release);
            copies::enable_timing();
        }
        self.patch_functions();
        if begins(&self.follows_code_objects, CodeObjects::are_wanted()) && is_late {
            CodeObjects::of(self.runtime).catch_up(self.runtime);
        }
        if begins(&self.follows_queues, follows_work) {
            Queues::of(self.runtime).follow(is_late);
        }
        if begins(&self.follows_scratch, scratch::is_wanted()) {
            scratch::hook_into(self.runtime.tables.tool_events);
        }
    }

    fn patch_functions(&self) {
        let mut patches = lock(&self.patches);
        let mut needed = hooks::needed(self.is_told_of_internal_queues.load(Acquire));
        needed.push((HsaFunction::hsa_shut_down, shut_down as signature::hsa_shut_down as *mut ()));
        for (function, hook) in needed {
            if let Some(patch) = &mut patches[function as usize] {
                patch.hook(hook);
            }
        }
        for (function, patch) in HsaFunction::ALL.iter().zip(patches.iter_mut()) {
            if let Some(patch) = patch.as_mut().filter(|_| is_selected(function.op())) {
                patch.wrap();
            }
        }
    }

    /// Wraps the functions of a second table that the first lacks. The others cannot be traced,
    /// since a wrapper serves one table.
    fn adopt_missing(&self, other: Tables) {
        let mut patches = lock(&self.patches);
        for (&function, patch) in HsaFunction::ALL.iter().zip(patches.iter_mut()) {
            if let Some(slot) =
                other.slot(function).filter(|_| patch.is_none() && is_selected(function.op()))
            {
                Patch::new(function, slot).wrap();
            }
        }
        let init =
            |tables: &Tables| tables.slot(HsaFunction::hsa_init).map(|slot| slot.load(Acquire));
        if init(&other) != init(&self.runtime.tables) {
            self.has_second_runtime.store(true, Release);
            self.runtime.report_gap("a second HSA runtime is loaded, and only the first is traced");
        }
    }

    pub(crate) fn describe(&self, thread: &mut Thread) {
        let (source, functions) = (Kind::Hsa.name(), self.runtime.tables.function_count());
        thread.note(source, true, &format!("{functions} functions, through {}", self.route));
        if let unknown @ 1.. = self.runtime.tables.unknown_slots() {
            thread.note(source, false, &format!("{unknown} functions are newer than this release"));
        }
        self.runtime.describe(thread);
    }
}

/// Records what has finished before each shutdown, which may be the last. By the time that the
/// runtime calls `OnUnload`, ROCm 7 no longer answers requests for times.
unsafe extern "C-unwind" fn shut_down() -> hsa_status_t {
    let session = Session::current();
    if let Some(session) = session {
        rocprof_core::flush();
        transparently(completion::destroy_idle_signals);
        session.shut_downs.fetch_add(1, AcqRel);
    }
    // SAFETY: the program's own call, passed on.
    let status = unsafe { real::hsa_shut_down() };
    if let Some(session) = session {
        session.shut_downs.fetch_sub(1, AcqRel);
    }
    status
}
