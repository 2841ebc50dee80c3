//! The end of tracing. It is permanent, so this test has a process to itself.

use rocprof_core::*;
use rocprof_record::{Op, Records};
use std::sync::Mutex;

static ACCEPTED: Mutex<Vec<u64>> = Mutex::new(Vec::new());
static LEFT_OPEN: Mutex<Vec<u64>> = Mutex::new(Vec::new());

struct Ids;

fn ids(words: &[u64]) -> impl Iterator<Item = u64> {
    Records(words).filter(|record| record.op().is_event()).map(|record| record.id().0)
}

impl Sink for Ids {
    fn accept(&mut self, _: RingId, words: &[u64], _: u64) {
        ACCEPTED.lock().unwrap().extend(ids(words));
    }

    fn close(&mut self, open: &[u64]) {
        LEFT_OPEN.lock().unwrap().extend(ids(open));
    }
}

fn mark() -> u64 {
    let mark =
        |thread: &mut Thread, contexts| thread.instant(Event::new(Op::MARK, contexts, [0])).0;
    Thread::with(interest(Op::MARK), mark).unwrap()
}

#[test]
fn finishing_stores_what_came_before_and_what_is_open_and_ignores_the_rest() {
    let open_store = || Some(Store::of(Ids));
    install(Setup { ring_bytes: 64 << 10, when_full: WhenFull::Wait, sources: &[], open_store });
    let context = Context::create().unwrap();
    context.select([Op::MARK, Op::RANGE]);
    context.start();

    let begin = |thread: &mut Thread, contexts| {
        thread.begin(StackKind::Ranges, Event::new(Op::RANGE, contexts, [0]))
    };
    let open = Thread::with(interest(Op::RANGE), begin).flatten().unwrap().id().0;
    let first = mark();
    finish(|| std::process::abort());
    context.start();
    assert_eq!(mark(), 0);
    Thread::with_own(|thread| thread.end::<1>(StackKind::Ranges, clock::now()));
    flush();

    assert_eq!([&ACCEPTED, &LEFT_OPEN].map(|ids| ids.lock().unwrap().clone()), [[first], [open]]);
}
