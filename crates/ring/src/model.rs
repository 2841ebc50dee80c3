//! Checks the ring under every interleaving that loom finds. A word that both sides touch
//! without an ordering between them fails the model.

use crate::{Consumer, Full, Memory, Producer, split};
use loom::sync::atomic::AtomicU64;
use loom::thread;

pub(crate) struct Word(loom::cell::UnsafeCell<u64>);

// SAFETY: loom checks each access.
unsafe impl Sync for Word {}

impl Word {
    pub(crate) unsafe fn set(&self, value: u64) {
        // SAFETY: loom checks the access.
        self.0.with_mut(|word| unsafe { *word = value });
    }

    fn get(&self) -> u64 {
        // SAFETY: loom checks the access.
        self.0.with(|word| unsafe { *word })
    }
}

fn ring(half_words: usize) -> (Producer, Consumer) {
    let word = |_| Word(loom::cell::UnsafeCell::new(0));
    split(Memory {
        published: Box::leak(Box::new(AtomicU64::new(0))),
        released: Box::leak(Box::new(AtomicU64::new(0))),
        words: (0..2 * half_words).map(word).collect::<Vec<_>>().leak(),
    })
}

/// Writes an entry of two equal words.
fn push(producer: &mut Producer, value: u64) -> Result<(), Full> {
    if !producer.fits(2) {
        producer.switch_halves()?;
    }
    let mut entry = producer.reserve(2).unwrap();
    entry.set(0, value);
    entry.set(1, value);
    entry.commit(2);
    Ok(())
}

fn sweep(consumer: &mut Consumer, seen: &mut Vec<u64>) {
    let end = consumer.published();
    while let Some(batch) = consumer.read(end) {
        let words: Vec<u64> = batch.words.iter().map(Word::get).filter(|&word| word != 0).collect();
        for entry in words.chunks(2) {
            assert_eq!(entry, [entry[0]; 2], "a torn entry");
            seen.push(entry[0]);
        }
    }
    consumer.release();
}

/// Four entries go round the ring twice over, while the consumer sweeps at any moment.
fn check_delivery(half_words: usize) {
    loom::model(move || {
        let (mut producer, mut consumer) = ring(half_words);
        let writer = thread::spawn(move || {
            (1..=4).filter(|&value| push(&mut producer, value).is_ok()).collect::<Vec<_>>()
        });
        let mut seen = Vec::new();
        sweep(&mut consumer, &mut seen);
        sweep(&mut consumer, &mut seen);
        let accepted = writer.join().unwrap();
        sweep(&mut consumer, &mut seen);
        assert_eq!(seen, accepted);
    });
}

#[test]
fn an_entry_is_refused_or_delivered_once_and_in_order() {
    check_delivery(2);
}

#[test]
fn padding_at_the_end_of_a_half_changes_nothing() {
    check_delivery(3);
}

#[test]
fn a_half_stays_untouched_until_it_is_released() {
    loom::model(|| {
        let (mut producer, mut consumer) = ring(2);
        push(&mut producer, 1).unwrap();
        push(&mut producer, 2).unwrap();
        assert_eq!(consumer.read(2).map(|batch| batch.end), Some(2));
        assert_eq!(push(&mut producer, 3), Err(Full));
        consumer.release();
        assert_eq!(push(&mut producer, 3), Ok(()));
        assert_eq!(push(&mut producer, 4), Err(Full));
    });
}

/// A flush of the rings depends on this.
#[test]
fn one_sweep_finds_all_that_was_published_before_it_was_asked_for() {
    loom::model(|| {
        let (mut producer, mut consumer) = ring(4);
        let is_asked = loom::sync::Arc::new(loom::sync::Mutex::new(false));
        let asking = is_asked.clone();
        let writer = thread::spawn(move || {
            (1..=3).for_each(|value| push(&mut producer, value).unwrap());
            *asking.lock().unwrap() = true;
            push(&mut producer, 4).unwrap();
        });
        let (was_asked, mut seen) = (*is_asked.lock().unwrap(), Vec::new());
        sweep(&mut consumer, &mut seen);
        assert!(!was_asked || seen.starts_with(&[1, 2, 3]));
        writer.join().unwrap();
    });
}
