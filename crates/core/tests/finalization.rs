//! The end of tracing. It is for good, so it has a process to itself.

use rocprof_core::*;
use rocprof_record::Op;
use std::sync::Mutex;
use std::time::Duration;

static THREAD: CallbackThread = CallbackThread::new();
static RECEIVED: Mutex<Vec<(Op, u64)>> = Mutex::new(Vec::new());

fn mark() -> u64 {
    let mark =
        |thread: &mut Thread, contexts| thread.instant(Event::new(Op::MARK, contexts, [0])).0;
    Thread::with(interest(Op::MARK), mark).unwrap()
}

#[test]
fn finishing_delivers_what_came_before_retires_what_is_open_and_ignores_the_rest() {
    let when_full = WhenFull::Wait;
    install(Setup { ring_bytes: 64 << 10, when_full, sources: &[], open_store: || None });
    let patience = Duration::from_secs(60);
    let settings =
        BufferSettings { bytes: 4096, watermark_bytes: 4096, when_full, patience, thread: &THREAD };
    let buffer = Buffer::new(settings, |delivery| {
        RECEIVED
            .lock()
            .unwrap()
            .extend(delivery.records.map(|record| (record.op(), record.id().0)));
    });
    let context = Context::create().unwrap();
    context.select_into(buffer, [Op::MARK, Op::RANGE, Op::RETIREMENT]);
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
    buffer.flush();

    assert_eq!(
        *RECEIVED.lock().unwrap(),
        [(Op::MARK, first), (Op::RETIREMENT, first), (Op::RETIREMENT, open)]
    );
}
