//! Ties GPU work to its HIP call when another thread submits it.
//!
//! With `AMD_DIRECT_DISPATCH=0`, a call only queues commands, and each stream has a thread that
//! submits them later. No interface links the two in every version of HIP, so we follow the queue.
//!
//! The queue is a linked list. The calling thread allocates a node for each command. The stream's
//! thread frees the previous node just as it begins a command. We hook that allocation and that
//! free. If a later HIP changes the list, its work merely gets correlation IDs of its own.

use crate::library::Library;
use crate::role::GPU_WORK;
use rocprof_core::{DeferredWork, Thread, current_tid, interest};
use rocprof_os::{PerProcess, fast_local};
use rocprof_os::{copy_if_readable, lock, transparently};
use rocprof_record::{Op, StackId, Tid};
use rocprof_source_hsa::LaunchSite;
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::with_exposed_provenance;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// A node holds a command and a pointer to the next node, which has a tag in its low bits.
const NODE_ALIGNMENT: usize = 32;
const NODE_BYTES: usize = 16;

static QUEUED: PerProcess<Mutex<Queued>> = PerProcess::new();

#[derive(Default)]
struct Queued {
    /// The command of each node. It is `None` once it has begun, or if nobody was tracing.
    commands: FxHashMap<usize, Option<Command>>,
    /// The graph launch that each thread is making, or made last.
    launches: FxHashMap<Tid, Launch>,
}

struct Command {
    deferred_work: DeferredWork,
    site: LaunchSite,
    stack: StackId,
    thread: Tid,
}

/// Numbers the kernels and copies of one graph launch.
///
/// A graph's branches go to several threads, so its work is numbered in the order of queueing.
/// Markers get no number. A command's class can be read only between the filling of its node and
/// its run, so each command is counted when the next is queued, or when it begins.
#[derive(Default)]
struct Launch {
    counted: u32,
    kernels: u32,
    uncounted_node: Option<usize>,
}

fast_local!(fn has_taken_over() -> &Cell<bool>);
fast_local!(fn is_new_launch() -> &Cell<bool>);

#[inline(always)]
pub(crate) fn graph_launch_begins() {
    is_new_launch().set(true);
}

/// Returns how many kernels the graph launch that has just ended has left to other threads.
pub(crate) fn queued_kernels() -> u32 {
    let count = || {
        let (mut queued, thread) = (lock(QUEUED.peek()?), current_tid());
        queued.count_last_of(thread);
        Some(queued.launches.get(&thread)?.kernels)
    };
    if is_new_launch().get() { 0 } else { transparently(count).flatten().unwrap_or(0) }
}

/// Returns whether HIP defers commands. The variable is read in the same way as HIP reads it.
fn is_deferring() -> bool {
    std::env::var_os("AMD_DIRECT_DISPATCH").is_some_and(|value| {
        value != "true" && value.to_string_lossy().trim().parse::<i64>().unwrap_or(0) == 0
    })
}

/// Redirects HIP's own calls of `posix_memalign` and `free` to us, if HIP defers commands.
pub(crate) fn hook(library: &Library) {
    static IS_HOOKED: AtomicBool = AtomicBool::new(false);
    if is_deferring() && !IS_HOOKED.swap(true, SeqCst) {
        // SAFETY: ours have the signatures of libc's.
        library.inspect(|hip| unsafe {
            hip.redirect(c"free", (free as *const ()).expose_provenance());
            hip.redirect(c"posix_memalign", (allocate as *const ()).expose_provenance());
        });
    }
}

unsafe extern "C" fn allocate(place: *mut *mut c_void, alignment: usize, bytes: usize) -> c_int {
    // SAFETY: HIP's own call, passed on.
    let status = unsafe { libc::posix_memalign(place, alignment, bytes) };
    if status == 0 && (alignment, bytes) == (NODE_ALIGNMENT, NODE_BYTES) {
        // SAFETY: it holds the new memory.
        transparently(|| queue(unsafe { *place }.expose_provenance()));
    }
    status
}

unsafe extern "C" fn free(memory: *mut c_void) {
    if !memory.is_null() && memory.addr().is_multiple_of(NODE_ALIGNMENT) {
        transparently(|| begin_next_command(memory.expose_provenance()));
    }
    // SAFETY: HIP's own call, passed on.
    unsafe { libc::free(memory) };
}

fn queue(node: usize) {
    let is_traced = GPU_WORK.into_iter().any(|op| !interest(op).is_empty());
    let describe = |thread: &mut Thread| Command {
        deferred_work: thread.defer_work(),
        site: LaunchSite::current(),
        stack: rocprof_stacks::of_work_in(thread, interest(Op::HIP_ORIGIN)),
        thread: thread.tid(),
    };
    let command = is_traced.then(|| Thread::with_own(describe)).flatten();
    let mut queued = lock(QUEUED.get());
    if let Some(&Command { thread, .. }) = command.as_ref().filter(|it| it.site.graph != 0) {
        queued.count_last_of(thread);
        let launch = queued.launches.entry(thread).or_default();
        if is_new_launch().take() {
            *launch = Launch::default();
        }
        launch.uncounted_node = Some(node);
    }
    queued.commands.insert(node, command);
}

fn begin_next_command(node: usize) {
    let Some(mut queued) = QUEUED.peek().map(lock) else { return };
    let Some(never_run) = queued.commands.remove(&node) else { return };
    // SAFETY: it is a node, which has yet to be freed.
    let next =
        unsafe { with_exposed_provenance::<usize>(node).add(1).read() } & !(NODE_ALIGNMENT - 1);
    let thread = queued.commands.get(&next).and_then(|command| Some(command.as_ref()?.thread));
    let is_uncounted = |thread: &Tid| {
        queued.launches.get(thread).is_some_and(|it| it.uncounted_node == Some(next))
    };
    if let Some(thread) = thread.filter(is_uncounted) {
        queued.count_last_of(thread);
    }
    let command = queued.commands.get_mut(&next).and_then(Option::take);
    // Recording may wait for the drain.
    drop(queued);
    if has_taken_over().replace(command.is_some()) {
        LaunchSite::default().make_current();
        rocprof_stacks::make_current(StackId::NONE);
        Thread::with_own(Thread::end_deferred_work);
    }
    if let Some(never_run) = never_run {
        Thread::with_own(|thread| thread.cancel_deferred_work(never_run.deferred_work));
    }
    if let Some(Command { deferred_work, site, stack, .. }) = command {
        site.make_current();
        rocprof_stacks::make_current(stack);
        Thread::with_own(|thread| thread.begin_deferred_work(deferred_work));
    }
}

impl Queued {
    fn count_last_of(&mut self, thread: Tid) -> Option<()> {
        let launch = self.launches.get_mut(&thread)?;
        let node = launch.uncounted_node.take()?;
        self.commands.get_mut(&node)?.as_mut()?.site.graph_node = launch.counted;
        let class = class_name(node).unwrap_or([0; _]);
        let class = class.split(|&byte| byte == 0).next()?;
        let is_a = |word: &[u8]| class.windows(word.len()).any(|part| part == word);
        // How many markers HIP adds depends on how busy other streams are, so they must not count
        // as nodes of the graph.
        launch.counted += u32::from(!is_a(b"Marker"));
        launch.kernels += u32::from(is_a(b"Kernel"));
        Some(())
    }
}

/// Returns the first bytes of the name of the C++ class of a node's command.
fn class_name(node: usize) -> Option<[u8; 48]> {
    let pointer_at = |address: usize| read_safely(address).map(usize::from_ne_bytes);
    let virtual_table = pointer_at(pointer_at(node)?)?;
    let name = pointer_at(pointer_at(virtual_table.wrapping_sub(8))?.wrapping_add(8))?;
    read_safely(name)
}

fn read_safely<const N: usize>(address: usize) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    copy_if_readable(address, &mut bytes).then_some(bytes)
}
