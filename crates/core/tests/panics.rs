//! A panic ends tracing permanently, so it has a process to itself.

use rocprof_core::*;
use rocprof_record::{Loss, Op};

struct Faulty;

impl Sink for Faulty {
    fn accept(&mut self, _: RingId, _: &[u64], _: u64) {
        panic!("in the sink");
    }

    fn close(&mut self, _: &[u64]) {}
}

#[test]
fn a_panic_on_the_drain_or_in_a_record_stops_tracing_and_holds_no_thread_up() {
    let open_store = || Some(Store::of(Faulty));
    install(Setup { ring_bytes: 64 << 10, when_full: WhenFull::Wait, sources: &[], open_store });
    let context = Context::create().unwrap();
    context.select([Op::MARK]);
    context.start();

    // Like a thread that asked just before the panic, it finds its ring full and no drain.
    let mark = |thread: &mut Thread, contexts| thread.instant(Event::new(Op::MARK, contexts, [0]));
    for _ in 0..2000 {
        Thread::with(context.as_set(), mark);
    }
    assert!(rocprof_os::has_panicked() && interest(Op::MARK).is_empty());
    assert!(context.losses().of(Loss::RingFull) > 0);
    context.start();
    assert!(interest(Op::MARK).is_empty());

    assert_eq!(Thread::with_own::<()>(|_| panic!("in a record")), None);
    assert_eq!(Thread::with_own(|thread| thread.tid()), Some(current_tid()));
    flush();
    finish(|| std::process::abort());
}
