//! The writer thread at the end of tracing. That end is permanent, so this test has a process to
//! itself.

use rocprof_core::*;
use rocprof_record::Op;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

struct Discard;

impl Sink for Discard {
    fn accept(&mut self, _: RingId, _: &[u64], _: u64) {}

    fn close(&mut self, _: &[u64]) {}
}

/// Counts the drains for which the writer thread has to stay.
struct Drains(AtomicUsize);

impl WriterThread for Drains {
    fn drain_starts(&'static self) {
        self.0.fetch_add(1, SeqCst);
    }

    fn drain_ends(&self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

static DRAINS: Drains = Drains(AtomicUsize::new(0));

#[test]
fn the_writer_stays_when_the_drain_ends_at_exit() {
    let open_store = || Some(Store { writer: Some(&DRAINS), ..Store::of(Discard) });
    install(Setup { ring_bytes: 64 << 10, when_full: WhenFull::Wait, sources: &[], open_store });
    let context = Context::create().unwrap();
    context.select([Op::MARK]);
    context.start();
    let threads_without_drain = rocprof_os::thread_ids().len();
    let mark = |thread: &mut Thread, contexts| thread.instant(Event::new(Op::MARK, contexts, [0]));
    Thread::with(interest(Op::MARK), mark).unwrap();
    assert_eq!(rocprof_os::thread_ids().len(), threads_without_drain + 1);

    finish(|| std::process::abort());
    let has_drain_ended = || rocprof_os::thread_ids().len() == threads_without_drain;
    assert!(rocprof_os::wait_until(Duration::from_secs(60), has_drain_ended));

    assert_eq!(DRAINS.0.load(SeqCst), 1);
}
