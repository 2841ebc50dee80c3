//! Keeps a program that has ended from doing anything more while we finish its trace.
//!
//! Without us, its threads and timers would be gone by now. Left to run, they could trip over what
//! the destructors have freed, or a watchdog could fire, and either would change the exit status.
//! So no signal reaches the program any more, and its threads are stopped for good: those that
//! sleep at once, and those that run, which may hold a lock that we need, when the trace is closed.

use super::{exit_now, fcloseall};
use rocprof_core::current_tid;
use rocprof_os::{is_inside_library, thread_ids};
use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

const CRASHES: [c_int; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGABRT,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGTRAP,
    libc::SIGSYS,
];
/// The signals with which a user or a scheduler ends a process.
const INTERRUPTS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
const JOB_CONTROL: [c_int; 4] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];
const FAILED_WRITES: [c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];
/// glibc's own signal for reaching all threads, which it lets none of them block.
const SIGSETXID: c_int = 33;

static EXITING_THREAD: AtomicU32 = AtomicU32::new(0);
static IS_TRACE_CLOSED: AtomicBool = AtomicBool::new(false);
/// The signal with which the flush of the program's streams would have killed it, or zero.
static FATAL_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Marks a program whose threads are being stopped. Dropping it ends the process, since the rest of
/// `exit` might wait for a stopped thread.
pub(super) struct EndedProgram(());

impl EndedProgram {
    /// Flushes the program's streams, which is its last effect, and stops its sleeping threads.
    pub(super) fn take_over() -> Self {
        flush_streams();
        EXITING_THREAD.store(current_tid().0, SeqCst);
        catch_all_signals();
        signal_threads_except(&[current_tid().0 as libc::pid_t]);
        Self(())
    }

    /// Stops the remaining threads, once the trace is closed. What follows must take no lock of
    /// another library's.
    pub(super) fn stop_all_threads(&self) {
        IS_TRACE_CLOSED.store(true, SeqCst);
        let mut signalled = vec![current_tid().0 as libc::pid_t];
        // A thread may have started another before it stopped.
        while let more = signal_threads_except(&signalled)
            && !more.is_empty()
        {
            signalled.extend(more);
            signalled.sort_unstable();
        }
    }
}

impl Drop for EndedProgram {
    fn drop(&mut self) {
        exit_now();
    }
}

/// Flushes the program's streams. If a failed write raises a fatal signal, that is put off until
/// our work is done.
fn flush_streams() {
    let fatal = || FAILED_WRITES.into_iter().filter(|&signal| handler_of(signal) == libc::SIG_DFL);
    // SAFETY: the sets are plain data, valid for the calls.
    unsafe {
        let (mut blocked, mut pending) = (zeroed(), zeroed());
        libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(fatal()), &mut blocked);
        fcloseall();
        libc::sigpending(&mut pending);
        let has = |set, signal| libc::sigismember(set, signal) == 1;
        let signal = fatal().find(|&signal| has(&pending, signal) && !has(&blocked, signal));
        FATAL_SIGNAL.store(signal.unwrap_or(0), SeqCst);
    }
}

/// Raises the signal that [`flush_streams`] put off, if there was one.
pub(super) fn die_if_a_flush_failed() {
    let signal = FATAL_SIGNAL.load(SeqCst);
    if signal != 0 {
        // SAFETY: the set is plain data, valid for the call.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
            libc::raise(signal);
        }
    }
}

fn catch_all_signals() {
    let others = (1..=libc::SIGRTMAX()).filter(|signal| {
        !CRASHES.contains(signal) && !JOB_CONTROL.contains(signal) && !INTERRUPTS.contains(signal)
    });
    let interrupts = INTERRUPTS.into_iter().filter(|&signal| handler_of(signal) != libc::SIG_IGN);
    // SAFETY: the structures are plain data, and the handler is one for a signal.
    unsafe {
        libc::pthread_sigmask(libc::SIG_BLOCK, &set_of(others.clone()), null_mut());
        let mut action: libc::sigaction = zeroed();
        (action.sa_sigaction, action.sa_flags) =
            (on_signal as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
        libc::sigfillset(&mut action.sa_mask);
        for signal in CRASHES.into_iter().chain(others).chain(interrupts) {
            libc::sigaction(signal, &action, null_mut());
        }
        // `sigaction` refuses glibc's own signal, so the kernel's form of the action is copied.
        let mut action = [0u64; 4];
        libc::syscall(libc::SYS_rt_sigaction, libc::SIGUSR1, null::<()>(), &raw mut action, 8);
        libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, &raw const action, null::<()>(), 8);
    }
}

/// Signals all threads but `others`, and returns them. Each runs the handler before any more of its
/// own code.
fn signal_threads_except(others: &[libc::pid_t]) -> Vec<libc::pid_t> {
    let mut threads = thread_ids();
    threads.retain(|thread| others.binary_search(thread).is_err());
    for &thread in &threads {
        // SAFETY: the call takes plain numbers.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, SIGSETXID) };
    }
    threads
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, context: &libc::ucontext_t) {
    let (is_closed, is_crash) = (IS_TRACE_CLOSED.load(SeqCst), CRASHES.contains(&signal));
    let is_exiting_thread = current_tid().0 == EXITING_THREAD.load(SeqCst);
    let is_interrupt = INTERRUPTS.contains(&signal) && info.si_code != libc::SI_TIMER;
    if is_crash && is_exiting_thread || is_interrupt && is_closed {
        exit_now();
    }
    let may_stop = is_crash || is_closed || was_sleeping(context) && !is_inside_library();
    if may_stop && !is_exiting_thread {
        loop {
            // SAFETY: the call has no arguments. Unlike libc's, it is no cancellation point.
            unsafe { libc::syscall(libc::SYS_pause) };
        }
    }
}

/// Returns whether the signal interrupted a system call, which leaves its return address in `rcx`.
fn was_sleeping(context: &libc::ucontext_t) -> bool {
    let register = |index: c_int| context.uc_mcontext.gregs[index as usize];
    register(libc::REG_RAX) == -i64::from(libc::EINTR)
        && register(libc::REG_RCX) == register(libc::REG_RIP)
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: the set is plain data, and all zeros is the empty one.
    unsafe {
        let mut set = zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: the structure is plain data, valid for the call.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut action);
        action.sa_sigaction
    }
}
