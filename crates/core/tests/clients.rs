//! Contexts, correlation and client buffers, through the core's own interface.
//!
//! The core's state is global, so tests that share a process run one at a time, each with contexts
//! of its own.

use rocprof_core::*;
use rocprof_record::{CorrelationId, Op, Tid};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::Duration;

const CALL: Op = rocprof_record::HsaFunction::hsa_init.op();

fn lock_core() -> MutexGuard<'static, ()> {
    static CORE: Mutex<()> = Mutex::new(());
    // The lock comes first, or a second test could start while the clock is being chosen.
    let guard = rocprof_os::lock(&CORE);
    install(Setup {
        ring_bytes: 64 << 10,
        when_full: WhenFull::Wait,
        sources: &[],
        open_store: || None,
    });
    guard
}

fn settings(bytes: usize, when_full: WhenFull) -> BufferSettings {
    BufferSettings {
        bytes,
        watermark_bytes: bytes / 2,
        when_full,
        timeout: Duration::from_secs(60),
    }
}

/// What the tests' routes make of a record.
#[derive(Clone, Copy, Debug)]
struct Seen {
    op: Op,
    tid: Tid,
    id: CorrelationId,
    ancestor: CorrelationId,
    end: u64,
    number: u64,
    external: u64,
}

fn seen(routed: &Routed) -> Seen {
    let Routed { record, end, client_data, .. } = *routed;
    let (id, ancestor, number) = (record.id(), record.ancestor(), record.arg(0));
    Seen {
        op: record.op(),
        tid: record.tid(),
        id,
        ancestor,
        end,
        number,
        external: client_data.external,
    }
}

#[derive(Default)]
struct Received {
    records: Vec<Seen>,
    dropped: u64,
    deliveries: usize,
}

/// A started context whose records are kept. It stops when it is dropped.
struct Client {
    owner: &'static rocprof_core::Client,
    context: Context,
    buffer: &'static Buffer,
    received: Arc<Mutex<Received>>,
}

impl Client {
    fn new(ops: &[Op]) -> Self {
        Self::with(ops, settings(4096, WhenFull::Wait), || ())
    }

    fn with(
        ops: &[Op],
        settings: BufferSettings,
        in_callback: impl Fn() + Send + Sync + 'static,
    ) -> Self {
        let owner: &rocprof_core::Client = Box::leak(Box::default());
        let (context, received) =
            (owner.create_context().unwrap(), Arc::<Mutex<Received>>::default());
        let shared = Arc::clone(&received);
        let buffer = owner.create_buffer(settings, move |delivery| {
            in_callback();
            let mut received = shared.lock().unwrap();
            // SAFETY: the routes below make nothing else.
            received.records.extend(unsafe {
                std::slice::from_raw_parts(delivery.words.as_ptr().cast::<Seen>(), delivery.records)
            });
            (received.dropped, received.deliveries) = (delivery.dropped, received.deliveries + 1);
        });
        for &op in ops {
            Route::new(context, buffer, seen).add(op);
        }
        context.select(ops.iter().copied());
        context.start();
        Self { owner, context, buffer, received }
    }

    fn flushed<T>(&self, read: impl Fn(&Seen) -> T) -> Vec<T> {
        self.buffer.flush();
        self.received.lock().unwrap().records.iter().map(read).collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.context.stop();
    }
}

fn mark(number: u64) {
    Thread::with(interest(Op::MARK), |thread, contexts| {
        thread.instant(Event::new(Op::MARK, contexts, [number]))
    });
}

fn begin(kind: StackKind, op: Op) -> CorrelationId {
    let begin = |thread: &mut Thread, contexts| {
        thread.begin(kind, Event::new(op, contexts, [0])).map(Slot::id)
    };
    Thread::with(interest(op), begin).flatten().unwrap()
}

fn end(kind: StackKind) {
    Thread::with_own(|thread| thread.end::<1>(kind, clock::now()));
}

fn launch(pending: &mut Pending) {
    Thread::with(interest(Op::KERNEL), |thread, contexts| {
        let correlation = thread.correlation_of_call();
        thread.open(pending, Event::new(Op::KERNEL, contexts, [0]), correlation, 0);
    });
}

fn complete(pending: &mut Pending) {
    let now = clock::boottime().0;
    Thread::with_own(|thread| thread.close::<1>(pending, now, now));
}

fn new_pending(count: usize) -> Vec<Pending> {
    Thread::with_own(|thread| thread.new_pending(count).collect()).unwrap()
}

#[test]
fn each_context_sees_its_own_selection_as_it_was_at_the_beginning() {
    let _core = lock_core();
    let (ranges, both) = (Client::new(&[Op::RANGE]), Client::new(&[Op::RANGE, Op::MARK]));
    both.context.stop();
    let outer = begin(StackKind::Ranges, Op::RANGE);
    both.context.start();
    let inner = begin(StackKind::Ranges, Op::RANGE);
    mark(1);
    ranges.context.stop();
    end(StackKind::Ranges);
    end(StackKind::Ranges);

    assert_eq!(
        ranges.flushed(|record| (record.id, record.ancestor)),
        [(inner, outer), (outer, CorrelationId::NONE)]
    );
    assert_eq!(
        both.flushed(|record| (record.op, record.ancestor)),
        [(Op::MARK, inner), (Op::RANGE, outer)]
    );
}

#[test]
fn a_threads_records_arrive_in_order_and_on_the_boot_clock() {
    let _core = lock_core();
    let client = Client::new(&[Op::MARK]);
    let before = clock::boottime().0;
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..50_000).for_each(mark));
        }
    });
    let after = clock::boottime().0;

    let mut threads: HashMap<Tid, Vec<(u64, u64)>> = HashMap::new();
    for (tid, number, time) in client.flushed(|record| (record.tid, record.number, record.end)) {
        threads.entry(tid).or_default().push((number, time));
    }
    assert_eq!(threads.len(), 4);
    for marks in threads.values() {
        assert!(marks.iter().map(|mark| mark.0).eq(0..50_000));
        assert_eq!(marks.windows(2).find(|pair| pair[1].1 < pair[0].1), None);
        let (first, last) = (marks[0].1, marks[49_999].1);
        assert!(before < first && last < after + 1000, "{first}..{last} in {before}..{after}");
    }
}

#[test]
fn every_id_retires_once_and_no_record_follows_its_retirement() {
    const CALLS: usize = 20_000;
    let _core = lock_core();
    let client = Client::new(&[CALL, Op::KERNEL, Op::RETIREMENT]);
    let (to_gpu, launched) = mpsc::channel::<Pending>();
    let (to_host, idle) = mpsc::channel::<Pending>();
    new_pending(64).into_iter().for_each(|pending| to_host.send(pending).unwrap());
    let gpu = std::thread::spawn(move || {
        for mut pending in launched {
            complete(&mut pending);
            let _ = to_host.send(pending);
        }
    });
    for call in 0..CALLS {
        begin(StackKind::Calls, CALL);
        for mut pending in idle.iter().take(call % 4) {
            launch(&mut pending);
            to_gpu.send(pending).unwrap();
        }
        end(StackKind::Calls);
    }
    drop(to_gpu);
    gpu.join().unwrap();

    let (mut latest_ends, mut retired) = (HashMap::new(), HashSet::new());
    let records = client.flushed(|record| (record.op, record.id, record.end));
    for &(op, id, end) in &records {
        assert!(!retired.contains(&id), "{op:?} follows the retirement of {id:?}");
        let latest: &mut u64 = latest_ends.entry(id).or_default();
        assert!(op != Op::RETIREMENT || end >= *latest && retired.insert(id));
        *latest = end.max(*latest);
    }
    assert_eq!((retired.len(), records.len()), (CALLS, 2 * CALLS + CALLS / 4 * 6));
}

#[test]
fn external_ids_belong_to_a_context_and_a_thread_and_are_taken_at_the_beginning() {
    // SAFETY: these contexts have no callback to read it.
    const NO_PAYLOAD: SharedPayload = unsafe { SharedPayload::new::<()>(std::ptr::null_mut()) };
    let mark =
        |_| CallbackEvent::instant(Op::MARK, StackKind::Ranges, interest(Op::MARK), NO_PAYLOAD);
    let _core = lock_core();
    let [one, other] = [(); 2].map(|()| Client::new(&[Op::MARK, CALL, Op::KERNEL]));
    let (here, main_thread) = (current_tid(), Tid(std::process::id()));
    let kernel = &mut new_pending(1)[0];
    mark(0);
    one.context.push_external(here, 11);
    one.context.push_external(here, 12);
    other.context.push_external(main_thread, 99);
    assert!(has_callbacks(CALL, one.context.as_set()));
    let describe = |_: &mut Thread, recording| (Event::new(CALL, recording, []), 0);
    let call =
        CallbackEvent::open(CALL, StackKind::Calls, interest(CALL), (NO_PAYLOAD, None), describe)
            .unwrap();
    let storage = &mut ClientDataStorage::new();
    let launched =
        CallbackEvent::begin(Op::KERNEL, interest(Op::KERNEL), storage, |thread, recording| {
            let correlation = thread.correlation_of_call();
            thread.open(kernel, Event::new(Op::KERNEL, recording, [0]), correlation, 0);
            Some(correlation)
        });
    launched.unwrap().0.suspend_in(kernel, None);
    assert_eq!(one.context.pop_external(here), Some(12));
    mark(0);
    call.close::<0>(StackKind::Calls, NO_PAYLOAD, |_| ());
    complete(kernel);
    assert_eq!([(); 2].map(|()| one.context.pop_external(here)), [Some(11), None]);
    mark(0);

    for (client, expected) in [(one, [0, 11, 12, 12, 0]), (other, [0, 99, 99, 99, 99])] {
        assert_eq!(
            client.flushed(|record| record.op),
            [Op::MARK, Op::MARK, CALL, Op::KERNEL, Op::MARK]
        );
        assert_eq!(client.flushed(|record| record.external), expected);
    }
}

#[test]
fn a_buffer_that_may_drop_counts_what_its_slow_client_misses() {
    static BLOCKER: Mutex<()> = Mutex::new(());
    let _core = lock_core();
    let (blocked, slow) = (BLOCKER.lock(), || drop(BLOCKER.lock()));
    let client = Client::with(&[Op::MARK], settings(4096, WhenFull::Drop), slow);
    (0..100_000).for_each(mark);
    flush();
    drop(blocked);
    client.buffer.flush();
    mark(100_000);
    let numbers = client.flushed(|record| record.number);
    let dropped = client.received.lock().unwrap().dropped;
    assert!(numbers.is_sorted() && dropped > 0);
    assert_eq!(numbers.len() as u64 + dropped, 100_001);
}

#[test]
fn a_client_that_blocks_holds_up_neither_the_program_nor_another_client() {
    static BLOCKER: Mutex<()> = Mutex::new(());
    let _core = lock_core();
    let closed = BLOCKER.lock();
    let short_timeout =
        BufferSettings { timeout: Duration::from_millis(50), ..settings(4096, WhenFull::Wait) };
    let (blocked, healthy) = (
        Client::with(&[Op::MARK], short_timeout, || drop(BLOCKER.lock())),
        Client::new(&[Op::MARK]),
    );
    (0..100_000).for_each(mark);
    assert_eq!(healthy.flushed(|_| ()).len(), 100_000);

    drop(closed);
    let has_both_halves = || blocked.received.lock().unwrap().deliveries >= 2;
    assert!(rocprof_os::wait_until(Duration::from_secs(60), has_both_halves));
    assert_eq!(
        blocked.flushed(|_| ()).len() as u64 + blocked.received.lock().unwrap().dropped,
        100_000
    );
}

#[test]
fn a_callback_may_flush_and_record_and_none_runs_after_the_close() {
    static OWN_BUFFER: std::sync::OnceLock<&'static Buffer> = std::sync::OnceLock::new();
    let _core = lock_core();
    let ranges = Client::new(&[Op::RANGE]);
    let client = Client::with(&[Op::MARK], settings(4096, WhenFull::Wait), || {
        begin(StackKind::Ranges, Op::RANGE);
        OWN_BUFFER.wait().flush();
        end(StackKind::Ranges);
    });
    OWN_BUFFER.get_or_init(|| client.buffer);
    (0..10_000).for_each(mark);
    client.buffer.flush();
    client.buffer.close();
    (0..10_000).for_each(mark);

    assert_eq!(client.flushed(|_| ()).len(), 10_000);
    assert_eq!(ranges.flushed(|_| ()).len(), client.received.lock().unwrap().deliveries);
}

#[test]
fn a_client_that_ends_gets_what_came_before_and_its_open_ids_retired_and_no_more() {
    let _core = lock_core();
    let [ending, staying] = [(); 2].map(|()| Client::new(&[Op::MARK, Op::RANGE, Op::RETIREMENT]));
    let open = begin(StackKind::Ranges, Op::RANGE);
    mark(1);
    ending.owner.stop_and_flush();
    ending.owner.close();
    ending.context.start();
    mark(2);
    end(StackKind::Ranges);

    let all = staying.flushed(|record| (record.op, record.id));
    let ops: Vec<Op> = all.iter().map(|record| record.0).collect();
    assert_eq!(
        ops,
        [Op::MARK, Op::RETIREMENT, Op::MARK, Op::RETIREMENT, Op::RANGE, Op::RETIREMENT]
    );
    assert_eq!(
        ending.flushed(|record| (record.op, record.id)),
        [all[0], all[1], (Op::RETIREMENT, open)]
    );
}

#[test]
fn work_that_ends_after_the_stop_still_retires() {
    let _core = lock_core();
    let client = Client::new(&[Op::KERNEL, Op::RETIREMENT]);
    let kernel = &mut new_pending(1)[0];
    launch(kernel);
    client.context.stop();
    complete(kernel);
    assert_eq!(client.flushed(|record| record.op), [Op::KERNEL, Op::RETIREMENT]);
}
