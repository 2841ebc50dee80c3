//! Threads that pack their own records, because the drain is too slow for them.

use rocprof_core::*;
use rocprof_record::{Op, Records};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

const THREADS: usize = 4;
/// The sink falls behind once this many batches have come by each of the two ways, and the threads go
/// on until the drain has then packed this many in a row.
const BATCHES: u64 = 200;

/// How many marks of each thread the sink has. Each mark has its thread and its number.
static STORED: [AtomicU64; THREADS] = [const { AtomicU64::new(0) }; _];
static FAULTS: AtomicU64 = AtomicU64::new(0);
static STORED_BY_OWN_THREAD: AtomicU64 = AtomicU64::new(0);
static PACKED_BY_DRAIN_IN_A_ROW: AtomicU64 = AtomicU64::new(0);
static PACKED_WITH_TEAM: AtomicU64 = AtomicU64::new(0);

thread_local!(static IS_AT_BARRIER: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

struct Copier;

impl Packer for Copier {
    fn pack(&mut self, _: RingId, words: &[u64], _: u64, _: Option<Packed>) -> Packed {
        PACKED_WITH_TEAM.fetch_add(IS_AT_BARRIER.get().into(), SeqCst);
        Box::new(words.to_vec())
    }
}

struct SlowSink;

fn store(words: &[u64]) {
    for mark in Records(words).filter(|record| record.op() == Op::MARK) {
        let expected = STORED[mark.arg(0) as usize].fetch_add(1, SeqCst);
        FAULTS.fetch_add((mark.arg(1) != expected).into(), SeqCst);
    }
}

impl Sink for SlowSink {
    fn accept(&mut self, _: RingId, words: &[u64], _: u64) {
        std::thread::sleep(Duration::from_micros(words.len() as u64 / 8));
        PACKED_BY_DRAIN_IN_A_ROW.fetch_add(has_seen_both_ways().into(), SeqCst);
        store(words);
    }

    fn accept_packed(&mut self, _: RingId, packed: &Packed) {
        STORED_BY_OWN_THREAD.fetch_add((!rocprof_os::is_internal_thread()).into(), SeqCst);
        if !has_left_it_to_the_drain() {
            PACKED_BY_DRAIN_IN_A_ROW.store(0, SeqCst);
        }
        store(packed.downcast_ref::<Vec<u64>>().unwrap());
    }

    fn accepts_quickly(&self, _: &Packed) -> bool {
        true
    }

    fn is_falling_behind(&self) -> bool {
        has_seen_both_ways()
    }

    fn close(&mut self, _: &[u64]) {}
}

fn has_seen_both_ways() -> bool {
    STORED_BY_OWN_THREAD.load(SeqCst).min(PACKED_WITH_TEAM.load(SeqCst)) >= BATCHES
}

fn has_left_it_to_the_drain() -> bool {
    PACKED_BY_DRAIN_IN_A_ROW.load(SeqCst) >= BATCHES
}

/// Records marks, and returns how many. Every other thread acts as if a barrier followed each.
fn record(index: usize) -> u64 {
    let (start, mut count) = (Instant::now(), 0);
    while !has_left_it_to_the_drain() && start.elapsed() < Duration::from_secs(60) {
        Thread::with(interest(Op::MARK), |thread, contexts| {
            thread.instant(Event::new(Op::MARK, contexts, [index as u64, count]));
            if index.is_multiple_of(2) {
                IS_AT_BARRIER.set(true);
                thread.pack_with_team();
                IS_AT_BARRIER.set(false);
            }
        });
        count += 1;
    }
    count
}

#[test]
fn records_that_their_own_threads_pack_are_stored_once_and_in_order() {
    let open_store =
        || Some(Store { new_packer: Some(|| Box::new(Copier)), ..Store::of(SlowSink) });
    install(Setup { ring_bytes: 64 << 10, when_full: WhenFull::Wait, sources: &[], open_store });
    let context = Context::create().unwrap();
    context.select([Op::MARK]);
    context.start();

    let threads: [_; THREADS] = std::array::from_fn(|it| std::thread::spawn(move || record(it)));
    let recorded = threads.map(|thread| thread.join().unwrap());
    flush();
    assert!(has_seen_both_ways(), "{STORED_BY_OWN_THREAD:?} and {PACKED_WITH_TEAM:?} batches");
    assert!(has_left_it_to_the_drain(), "the threads outran a sink that fell behind");
    assert_eq!(STORED.each_ref().map(|count| count.load(SeqCst)), recorded);
    assert_eq!(FAULTS.load(SeqCst), 0);
}
