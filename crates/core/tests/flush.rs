//! A flush that has to wait for the drain. It installs a signal handler, so it has a process to itself.

use rocprof_core::*;
use rocprof_record::{Op, Tid};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

static IS_STUCK: AtomicBool = AtomicBool::new(false);
static HAS_SIGNAL_COME: AtomicBool = AtomicBool::new(false);
static IS_FLUSHING: AtomicBool = AtomicBool::new(false);
static WAS_FREED_BY_SIGNAL: AtomicBool = AtomicBool::new(false);

/// Holds the drain in its sweep until the flushing thread has handled a signal.
struct Stuck(Tid);

fn is_asleep(thread: Tid) -> bool {
    let status = std::fs::read_to_string(format!("/proc/self/task/{}/status", thread.0)).unwrap();
    status.contains("\nState:\tS")
}

impl Sink for Stuck {
    fn accept(&mut self, _: RingId, _: &[u64], _: u64) {
        if IS_STUCK.swap(true, SeqCst) {
            return;
        }
        // Once the flag is set, that thread sleeps only inside the flush.
        let is_waiting = || IS_FLUSHING.load(SeqCst) && is_asleep(self.0);
        assert!(rocprof_os::wait_until(Duration::from_secs(60), is_waiting));
        // SAFETY: the call only sends a signal, for which there is a handler.
        unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), self.0.0, libc::SIGUSR1) };
        let has_come =
            rocprof_os::wait_until(Duration::from_secs(10), || HAS_SIGNAL_COME.load(SeqCst));
        WAS_FREED_BY_SIGNAL.store(has_come, SeqCst);
    }

    fn close(&mut self, _: &[u64]) {}
}

extern "C" fn on_signal(_: libc::c_int) {
    HAS_SIGNAL_COME.store(true, SeqCst);
}

#[test]
fn a_thread_that_waits_for_a_flush_gets_its_signals() {
    // It runs on this thread, which has the first event.
    let open_store = || Some(Store::of(Stuck(current_tid())));
    install(Setup { ring_bytes: 64 << 10, when_full: WhenFull::Wait, sources: &[], open_store });
    // SAFETY: the handler only sets a flag.
    unsafe { libc::signal(libc::SIGUSR1, on_signal as *const () as libc::sighandler_t) };
    let context = Context::create().unwrap();
    context.select([Op::MARK]);
    context.start();

    let mark = |thread: &mut Thread, contexts| thread.instant(Event::new(Op::MARK, contexts, [0]));
    Thread::with(interest(Op::MARK), mark).unwrap();
    assert!(rocprof_os::wait_until(Duration::from_secs(60), || IS_STUCK.load(SeqCst)));
    IS_FLUSHING.store(true, SeqCst);
    flush();
    assert!(WAS_FREED_BY_SIGNAL.load(SeqCst));
}
