//! The hooks that hide events from a context. They are set before the process's first event, so
//! this test has a process to itself.

use rocprof_core::*;
use rocprof_record::{Op, Records};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

static CONTEXT: OnceLock<Context> = OnceLock::new();
static IS_INSIDE: AtomicBool = AtomicBool::new(true);
static STORED: Mutex<Vec<u64>> = Mutex::new(Vec::new());

struct Numbers;

impl Sink for Numbers {
    fn accept(&mut self, _: RingId, words: &[u64], _: u64) {
        let marks = Records(words).filter(|record| record.op() == Op::MARK);
        STORED.lock().unwrap().extend(marks.map(|record| record.arg(0)));
    }

    fn close(&mut self, _: &[u64]) {}
}

/// Tries the fast path first, as the real sources do.
fn mark(number: u64) {
    let event = Event::new(Op::MARK, interest(Op::MARK), [number]);
    if Thread::if_fast_path(|thread| thread.instant(event)).is_none() {
        Thread::with(event.contexts, |thread, contexts| {
            thread.instant(Event { contexts, ..event })
        });
    }
}

fn is_interested_in_a_forked_child() -> bool {
    let mut status = 0;
    // SAFETY: the child only reads an atomic, and exits.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::_exit(interest(Op::MARK).is_empty().into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    status == 0
}

#[test]
fn a_schedule_and_a_range_filter_each_hide_events_and_need_no_context_of_their_own() {
    let open_store = || Some(Store::of(Numbers));
    install(Setup { ring_bytes: 64 << 10, when_full: WhenFull::Wait, sources: &[], open_store });
    let context = *CONTEXT.get_or_init(|| Context::create().unwrap());
    context.select([Op::MARK]);
    context.set_range_filter(Some(|| Some(IS_INSIDE.load(SeqCst))));
    on_first_event(|| CONTEXT.wait().set_suspended(true));
    context.start();

    mark(1);
    assert!(interest(Op::MARK).is_empty());
    assert!(is_interested_in_a_forked_child());
    context.set_suspended(false);
    mark(2);
    IS_INSIDE.store(false, SeqCst);
    mark(3);
    IS_INSIDE.store(true, SeqCst);
    mark(4);
    flush();

    assert_eq!(*STORED.lock().unwrap(), [2, 4]);
    assert_eq!(std::iter::from_fn(Context::create).count(), rocprof_core::MAX_CONTEXTS - 1);
}
