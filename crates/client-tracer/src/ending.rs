//! Records how a process ends, and folds the live files that other processes have left.

use crate::output::Output;
use crate::{TRACER, is_idle_on_standby, recorder};
use rocprof_os::PerProcess;
use rocprof_os::{spawn_during_exit, transparently, wait_until};
use rocprof_trace::{Ending, Folding};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

/// How long a process that exits waits for another's live file to be folded. It then leaves that
/// one and the rest to the next.
const FOLDING_TIMEOUT: Duration = Duration::from_secs(2);

/// The first way in which this process has begun to end.
static ENDING: PerProcess<OnceLock<Ending>> = PerProcess::new();

/// Allocates now what a signal handler may need later.
pub(crate) fn prepare() {
    ENDING.get();
}

pub(crate) fn current() -> Option<Ending> {
    ENDING.peek()?.get().copied()
}

/// Records an ending. Returns whether it is the first of a process that has had an event.
fn note(ending: Ending) -> bool {
    let output = recorder::writer().and_then(|writer| writer.store.output_if_made());
    // A child of `vfork` shares its parent's memory.
    let Some(output) = output.filter(|output| output.metadata.pid == std::process::id()) else {
        return false;
    };
    let is_first = ENDING.peek().is_some_and(|first| first.set(ending).is_ok());
    if is_first && let Some(live) = output.live() {
        live.note_ending(ending);
    }
    is_first
}

/// Records that the program has called `exit`. Call it before [`rocprof_core::finish`], which a
/// fault may keep from closing the trace.
pub fn note_exit() {
    note(Ending::Exit);
}

/// Records that the program has called `_exit`, and saves its records. Call it with signals
/// blocked. It is safe in a signal handler and after `vfork`.
pub fn note_immediate_exit(status: u8) {
    if !note(Ending::ImmediateExit(status)) {
        return;
    }
    if is_idle_on_standby() {
        let output = recorder::writer().and_then(|writer| writer.store.output_if_made());
        output.and_then(Output::live).inspect(|live| live.remove());
    } else {
        transparently(rocprof_core::save_for_immediate_exit);
    }
}

/// Folds the live files that other processes have left, and removes the command's requests to a job
/// that is over. Call it at exit, after [`rocprof_core::finish`], whether or not this process has had
/// an event.
pub fn fold_dead_processes() {
    let Some(tracer) = TRACER.get() else { return };
    let directory = &tracer.settings.directory;
    // Only a parent lists the directory, or a thousand workers would each list a thousand files.
    let is_parent = has_had_children();
    let folding = Folding { directory, child: None, lists_directory: is_parent };
    let has_thread = !is_idle_on_standby();
    if is_parent || recorder::writer().is_some() {
        rocprof_control::remove_stale_requests(true);
    }
    match recorder::writer().filter(|_| has_thread) {
        // This process's own writes are stuck, so a fold would be too.
        Some(writer) if writer.store.waiting_bytes().is_some() => {}
        Some(writer) => writer.run_task(FOLDING_TIMEOUT, || folding.run(|| writer.note_progress())),
        None if is_parent => fold_on_a_new_thread(folding),
        None => {}
    }
}

fn fold_on_a_new_thread(folding: Folding<'static>) {
    static FOLDED: AtomicU64 = AtomicU64::new(0);
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let work = || {
        folding.run(|| _ = FOLDED.fetch_add(1, SeqCst));
        IS_DONE.store(true, SeqCst);
    };
    // SAFETY: folding needs only system calls, and the program's `exit` has nothing left to run.
    let mut is_waiting = unsafe { spawn_during_exit(work) }.is_ok();
    while is_waiting {
        let before = FOLDED.load(SeqCst);
        is_waiting =
            !wait_until(FOLDING_TIMEOUT, || IS_DONE.load(SeqCst)) && FOLDED.load(SeqCst) > before;
    }
}

/// Returns whether this process has children, or has waited for any. It reaps none. Such a
/// process has work in [`fold_dead_processes`] even if it has had no event.
pub fn has_had_children() -> bool {
    // SAFETY: the structures are plain data, valid for the calls.
    unsafe {
        let (mut usage, mut child): (libc::rusage, libc::siginfo_t) = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
        usage.ru_maxrss > 0 || libc::waitid(libc::P_ALL, 0, &mut child, flags) == 0
    }
}
