//! Checks the real buffer and callback thread under loom. Its waits never time out, so a wake-up that
//! is lost fails the model as a deadlock.

use super::{Buffer, BufferOwner, BufferSettings, Delivery};
use crate::sink::WhenFull;
use std::ffi::CStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub(super) fn spawn(_: &CStr, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    loom::thread::spawn(work);
    Ok(())
}

/// The delivered records. loom does not see this lock, so taking it orders nothing.
type Delivered = Arc<Mutex<Vec<u64>>>;

/// Returns a buffer each of whose halves holds one record, and is sent only by a flush or for want
/// of space.
fn buffer(when_full: WhenFull) -> (&'static Buffer, Delivered) {
    let delivered = Delivered::default();
    let theirs = Arc::clone(&delivered);
    let callback = move |delivery: Delivery| {
        // SAFETY: the records are whole words.
        theirs.lock().unwrap().extend(unsafe { delivery.words.assume_init_ref() });
    };
    let settings =
        BufferSettings { bytes: 8, watermark_bytes: 16, when_full, timeout: Duration::MAX };
    let client: &'static BufferOwner = Box::leak(Box::default());
    // It stays off the list of all buffers, which outlives a run of the model.
    (Box::leak(Box::new(Buffer::new(client, settings, Box::new(callback)))), delivered)
}

fn check(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(model);
}

#[test]
fn a_flush_returns_after_all_that_came_before_it_is_delivered_once_and_in_order() {
    check(|| {
        let (buffer, delivered) = buffer(WhenFull::Wait);
        buffer.push(1u64);
        let drain = loom::thread::spawn(|| buffer.push(2u64));
        assert!(buffer.deliver_all());
        assert_eq!(delivered.lock().unwrap().first(), Some(&1));
        drain.join().unwrap();
        assert!(buffer.deliver_all());
        assert_eq!((&delivered.lock().unwrap()[..], buffer.dropped()), (&[1, 2][..], 0));
    });
}

#[test]
fn two_flushes_at_once_each_wait_for_both_halves() {
    check(|| {
        let (buffer, delivered) = buffer(WhenFull::Wait);
        (1..=2u64).for_each(|record| buffer.push(record));
        let flush = move || {
            assert!(buffer.deliver_all());
            assert_eq!(*delivered.lock().unwrap(), [1, 2]);
        };
        let other = loom::thread::spawn(flush.clone());
        flush();
        other.join().unwrap();
    });
}

#[test]
fn after_a_close_each_record_has_been_delivered_or_counted() {
    check(|| {
        let (buffer, delivered) = buffer(WhenFull::Drop);
        let drain = loom::thread::spawn(|| (1..=3u64).for_each(|record| buffer.push(record)));
        buffer.close();
        let at_close = delivered.lock().unwrap().len() as u64;
        drain.join().unwrap();
        assert!(buffer.deliver_all());
        assert_eq!(delivered.lock().unwrap().len() as u64, at_close, "a callback after the close");
        assert_eq!(at_close + buffer.dropped(), 3);
    });
}
