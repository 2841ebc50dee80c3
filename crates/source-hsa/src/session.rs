//! The life of a runtime, from the first `hsa_init` to the last `hsa_shut_down`.
//!
//! Every handle dies with it, and the next `hsa_init` starts another with a fresh table.

use crate::agents::{Agent, Agents};
use crate::calls::real;
use crate::code_objects::CodeObjects;
use crate::completion::{self, GpuClock};
use crate::memory::Allocations;
use crate::owners::Owners;
use crate::queue::{Queues, creation};
use crate::table::{Patch, Tables};
use crate::{copies, hooks, scratch};
use hsa_sys::*;
use rocprof_core::{Thread, is_selected};
use rocprof_os::PerProcess;
use rocprof_os::{lock, transparently, warn};
use rocprof_record::{HsaFunction, Kind};
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

/// A forked child cannot use its parent's GPUs, and has no session.
static CURRENT: PerProcess<AtomicPtr<Session>> = PerProcess::new();

pub(crate) struct Session {
    root: usize,
    tables: Tables,
    route: &'static str,
    /// By [`HsaFunction`].
    patches: Mutex<Vec<Option<Patch>>>,
    /// Each is set once that has been seen to.
    follows_code_objects: AtomicBool,
    follows_queues: AtomicBool,
    follows_copies: AtomicBool,
    follows_scratch: AtomicBool,
    is_told_of_internal_queues: AtomicBool,
    /// How many threads are in `hsa_shut_down`.
    shut_downs: AtomicUsize,
    /// A second runtime calls our `OnUnload` too.
    has_sibling: AtomicBool,
    timestamp_frequency: u64,
    /// Whether the runtime has functions that came after ROCm 7.2.
    pub(crate) is_newer_than_7_2: bool,
    /// What we cannot see, for the summary.
    gaps: Mutex<Vec<&'static str>>,
    pub(crate) agents: Agents,
    pub(crate) code_objects: CodeObjects,
    pub(crate) queues: Queues,
    pub(crate) owners: Owners,
    pub(crate) allocations: Allocations,
    /// In the order of the GPUs.
    clocks: Vec<GpuClock>,
}

/// Takes a runtime's table. It does nothing for one that it has already.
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

/// The table and the version, as `major * 10000 + minor * 100`, of the runtime that is attached.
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
            let session =
                Box::leak(Box::new(Session::new(root.expose_provenance(), tables, route)));
            CURRENT.get().store(session, Release);
            session.patch(is_late);
            tracing::info!("attached to HSA through {route}");
            Thread::describe_now(|thread| session.describe(thread));
        }
    }
}

/// The runtime unloads its tools: that `hsa_shut_down` was the last. Counting the calls would not
/// tell, as we miss an `hsa_init` that races the first.
pub fn detach() {
    // SAFETY: null is no table.
    unsafe { crate::set_aside(std::ptr::null_mut()) };
    let is_ours = |session: &&Session| {
        !session.has_sibling.load(Acquire) || session.shut_downs.load(Acquire) > 0
    };
    if let Some(session) = Session::current().filter(is_ours) {
        CURRENT.get().store(std::ptr::null_mut(), Release);
        session.queues.close_all();
        completion::close(session, None);
        session.code_objects.close();
    }
}

impl Session {
    #[inline(always)]
    pub(crate) fn current() -> Option<&'static Self> {
        // SAFETY: a session is never freed.
        unsafe { CURRENT.peek()?.load(Acquire).as_ref() }
    }

    fn new(root: usize, tables: Tables, route: &'static str) -> Self {
        let patch = |&function: &HsaFunction| Some(Patch::new(function, tables.slot(function)?));
        let patches = Mutex::new(HsaFunction::ALL.iter().map(patch).collect());
        let mut timestamp_frequency = 0u64;
        // SAFETY: the attribute is a `u64`.
        unsafe {
            real::hsa_system_get_info(
                HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY,
                (&raw mut timestamp_frequency).cast(),
            )
        };
        let agents = Agents::discover();
        Self {
            root,
            tables,
            route,
            patches,
            follows_code_objects: AtomicBool::new(false),
            follows_queues: AtomicBool::new(false),
            follows_copies: AtomicBool::new(false),
            follows_scratch: AtomicBool::new(false),
            is_told_of_internal_queues: AtomicBool::new(false),
            shut_downs: AtomicUsize::new(0),
            has_sibling: AtomicBool::new(false),
            timestamp_frequency: timestamp_frequency.max(1),
            gaps: Mutex::default(),
            is_newer_than_7_2: tables.slot(HsaFunction::hsa_amd_counted_queue_acquire).is_some(),
            clocks: agents.gpus().map(|gpu| GpuClock::new(gpu.handle)).collect(),
            agents,
            code_objects: CodeObjects::default(),
            queues: Queues::default(),
            owners: Owners::default(),
            allocations: Allocations::default(),
        }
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
            self.code_objects.catch_up(self);
        }
        if begins(&self.follows_queues, follows_work) {
            self.queues.follow(self, is_late);
        }
        if begins(&self.follows_scratch, scratch::is_wanted())
            && !scratch::hook_into(self.tables.tool_events)
        {
            warn("a client asked for scratch memory, which HSA reports only from ROCm 6.1");
        }
    }

    fn patch_functions(&self) {
        let mut patches = lock(&self.patches);
        for (function, hook) in hooks::needed(self) {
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

    /// A wrapper serves one table. So of a second table, only the functions that the first lacks
    /// can be traced.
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
        if init(&other) != init(&self.tables) {
            self.has_sibling.store(true, Release);
            self.report_gap("a second HSA runtime is loaded, and only the first is traced");
        }
    }

    pub(crate) fn describe(&self, thread: &mut Thread) {
        let (source, functions) = (Kind::Hsa.name(), self.tables.function_count());
        thread.note(source, true, &format!("{functions} functions, through {}", self.route));
        if let unknown @ 1.. = self.tables.unknown_slots() {
            thread.note(source, false, &format!("{unknown} functions are newer than this release"));
        }
        let gaps = lock(&self.gaps).clone();
        gaps.iter().for_each(|gap| thread.note(source, false, gap));
        self.agents.describe(thread);
    }

    /// Has the summary say, once, that something is not seen.
    #[cold]
    pub(crate) fn report_gap(&self, gap: &'static str) {
        transparently(|| {
            let mut gaps = lock(&self.gaps);
            if !gaps.contains(&gap) {
                gaps.push(gap);
                drop(gaps);
                Thread::describe_now(|thread| thread.note(Kind::Hsa.name(), false, gap));
            }
        });
    }

    pub(crate) fn has(&self, function: HsaFunction) -> bool {
        self.tables.slot(function).is_some()
    }

    pub(crate) fn is_told_of_internal_queues(&self) -> bool {
        self.is_told_of_internal_queues.load(Acquire)
    }

    /// Returns a GPU's clock. The queue of another kind of agent runs no kernel that we time, and
    /// gets that of the first GPU.
    pub(crate) fn clock_of(&self, agent: &Agent) -> &GpuClock {
        &self.clocks[self.agents.gpus().position(|gpu| gpu.index.0 == agent.index.0).unwrap_or(0)]
    }

    /// From ROCm 6.0, a marker packet reveals the queue behind an intercept queue.
    pub(crate) fn has_marker_packets(&self) -> bool {
        self.tables.slot(HsaFunction::hsa_amd_vmem_address_reserve).is_some()
    }

    /// Some time after ROCm 7.0, a queue's handler began to get many packets at once.
    pub(crate) fn batches_packets(&self) -> bool {
        self.tables.slot(HsaFunction::hsa_amd_signal_wait_all).is_some()
    }

    /// From the runtime's system timestamps, which count `CLOCK_BOOTTIME` at a rate of their own.
    #[inline]
    pub(crate) fn to_nanos(&self, timestamp: u64) -> u64 {
        const GIGAHERTZ: u64 = 1_000_000_000;
        if self.timestamp_frequency == GIGAHERTZ {
            return timestamp;
        }
        (u128::from(timestamp) * u128::from(GIGAHERTZ) / u128::from(self.timestamp_frequency))
            as u64
    }
}

/// By the time that the runtime calls `OnUnload`, ROCm 7 no longer answers. So each call, which may
/// be the last, first takes the times of what has finished.
pub(crate) unsafe extern "C-unwind" fn shut_down() -> hsa_status_t {
    let session = Session::current().inspect(|session| {
        rocprof_core::flush();
        transparently(completion::destroy_idle_signals);
        session.shut_downs.fetch_add(1, AcqRel);
    });
    // SAFETY: the program's own call, passed on.
    let status = unsafe { real::hsa_shut_down() };
    session.inspect(|session| _ = session.shut_downs.fetch_sub(1, AcqRel));
    status
}
