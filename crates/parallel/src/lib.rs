//! Reads the processes of a run on all cores. Only the command links this crate.
//!
//! Worker threads compute one result for each item, and the calling thread merges the results in
//! the order of the items. So the outcome does not depend on the number of cores. Only a few
//! results for each thread exist at once, so memory does not grow with the number of items.
//!
//! ```
//! let mut lengths = Vec::new();
//! let merge = |length| {
//!     lengths.push(length);
//!     Ok::<(), ()>(())
//! };
//! rocprof_parallel::in_order(&["one", "three"], |_, word| word.len(), merge).unwrap();
//! assert_eq!(lengths, [3, 5]);
//! ```

use crossbeam_channel::{Sender, bounded, unbounded};
use rocprof_trace::Threads;
use std::collections::VecDeque;
use std::sync::LazyLock;
use std::thread;

/// The number of items for each thread that may be in progress or wait to be merged.
const RESULTS_PER_THREAD: usize = 4;
/// A worker has as much stack as the main thread usually does.
const STACK_BYTES: usize = 8 << 20;
/// The most files that one thread has open at once.
const FILES_PER_THREAD: u64 = 4;

static THREADS: LazyLock<usize> = LazyLock::new(usable_threads);

/// Returns the most items that are in progress or wait to be merged at one time.
pub fn items_at_once() -> usize {
    THREADS.max(1) * RESULTS_PER_THREAD
}

/// Runs the work of [`rocprof_trace`] through [`in_order`].
#[derive(Clone, Copy)]
pub struct AllCores;

impl Threads for AllCores {
    fn in_order<'a, T: Sync, R: Send, E>(
        self,
        items: &'a [T],
        read: impl Fn(usize, &'a T) -> R + Sync,
        merge: impl FnMut(R) -> Result<(), E>,
    ) -> Result<(), E> {
        in_order(items, read, merge)
    }
}

/// Calls `read` for each item and its index, on all cores, and `merge` for each result, on this
/// thread and in the order of the items. It stops at the first error.
pub fn in_order<'a, T: Sync, R: Send, E>(
    items: &'a [T],
    read: impl Fn(usize, &'a T) -> R + Sync,
    merge: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    stream_in_order(items, 1, |index, item, _| read(index, item), merge)
}

/// Says that an error has ended the work, so that no further result is wanted.
pub struct Stopped;

/// Hands one of an item's results over, and waits if too many of them have not been merged yet.
pub type Emit<'a, R> = &'a mut dyn FnMut(R) -> Result<(), Stopped>;

/// Works as [`in_order`], for items that have several results. `read` emits all but the last,
/// which it returns. At most `waiting` results of each item wait to be merged.
pub fn stream_in_order<'a, T: Sync, R: Send, E>(
    items: &'a [T],
    waiting: usize,
    read: impl Fn(usize, &'a T, Emit<R>) -> R + Sync,
    merge: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let threads = if items.len() > 1 { THREADS.min(items.len()) } else { 1 };
    on_threads(threads, items, waiting, read, merge)
}

/// Returns the number of cores that this process may use, or fewer if it may open only few files.
fn usable_threads() -> usize {
    let mut files = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the structure is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut files) };
    // The other half of the files are left to the calling thread.
    let by_files = usize::try_from(files.rlim_cur / 2 / FILES_PER_THREAD).unwrap_or(usize::MAX);
    thread::available_parallelism().map_or(1, usize::from).min(by_files)
}

fn on_this_thread<'a, T, R, E>(
    items: &'a [T],
    read: impl Fn(usize, &'a T, Emit<R>) -> R,
    mut merge: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    items.iter().enumerate().try_for_each(|(index, item)| {
        let mut outcome = Ok(());
        let last = read(index, item, &mut |result| {
            if outcome.is_ok() {
                outcome = merge(result);
            }
            outcome.as_ref().map_err(|_| Stopped).copied()
        });
        outcome.and_then(|()| merge(last))
    })
}

fn on_threads<'a, T: Sync, R: Send, E>(
    threads: usize,
    items: &'a [T],
    waiting: usize,
    read: impl Fn(usize, &'a T, Emit<R>) -> R + Sync,
    mut merge: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    if threads <= 1 {
        return on_this_thread(items, read, merge);
    }
    // Each result comes with whether it is its item's last.
    let (jobs, waiting_jobs) = unbounded::<(usize, Sender<(R, bool)>)>();
    thread::scope(|scope| {
        let work = || {
            for (index, results) in &waiting_jobs {
                let emit = &mut |result| results.send((result, false)).map_err(|_| Stopped);
                // Nobody receives the result after an error.
                let _ = results.send((read(index, &items[index], emit), true));
            }
        };
        let spawn =
            |_| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).ok();
        // The workers end when this is dropped, however the closure returns.
        let jobs = jobs;
        let workers = (0..threads).map_while(spawn).count();
        if workers == 0 {
            return on_this_thread(items, &read, merge);
        }
        let mut starts = (0..items.len()).map(|index| {
            let (sender, result) = bounded(waiting);
            let _ = jobs.send((index, sender));
            result
        });
        let mut results: VecDeque<_> = starts.by_ref().take(workers * RESULTS_PER_THREAD).collect();
        let mut outcome = Ok(());
        // A worker that panics sends no result, and the scope passes its panic on.
        while outcome.is_ok()
            && let Some(Ok((result, is_last))) = results.front().map(|result| result.recv())
        {
            if is_last {
                results.pop_front();
                results.extend(starts.next());
            }
            outcome = merge(result);
        }
        waiting_jobs.try_iter().for_each(drop);
        outcome
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn results_are_merged_in_order_and_few_wait_although_the_first_is_the_slowest() {
        let (threads, items) = (5, Vec::from_iter(0..1000));
        let (window, done) = (threads * RESULTS_PER_THREAD, AtomicUsize::new(0));
        let read = |index, &item: &usize, _: Emit<_>| {
            while index == 0 && done.load(SeqCst) < window - 1 {
                thread::yield_now();
            }
            done.fetch_add(1, SeqCst);
            item
        };
        let mut merged = Vec::new();
        let merge = |item| {
            merged.push(item);
            if done.load(SeqCst) <= merged.len() + window { Ok(()) } else { Err(item) }
        };
        assert_eq!(on_threads(threads, &items, 1, read, merge), Ok(()));
        assert_eq!(merged, items);
    }

    #[test]
    fn the_first_error_ends_the_work() {
        let started = AtomicUsize::new(0);
        let read = |index, _: &(), _: Emit<_>| (index, started.fetch_add(1, SeqCst)).0;
        let merge = |index| if index < 10 { Ok(()) } else { Err(index) };
        assert_eq!(on_threads(3, &[(); 1000], 1, read, merge), Err(10));
        assert!(started.into_inner() <= 11 + 3 * RESULTS_PER_THREAD);
    }

    #[test]
    fn streams_are_merged_in_order_and_an_error_stops_even_endless_ones() {
        let read = |index, _: &(), emit: Emit<_>| {
            let length = if index < 2 { 5 } else { usize::MAX };
            let _ = (0..length).try_for_each(|piece| emit((index, piece)));
            (index, length)
        };
        for threads in [1, 3] {
            let mut merged = Vec::new();
            let merge = |piece| {
                merged.push(piece);
                if piece == (2, 5) { Err(piece) } else { Ok(()) }
            };
            assert_eq!(on_threads(threads, &[(); 100], 2, read, merge), Err((2, 5)));
            assert_eq!(merged, Vec::from_iter((0..18).map(|at| (at / 6, at % 6))));
        }
    }

    #[test]
    #[should_panic]
    fn a_panic_in_a_worker_reaches_the_caller() {
        let _ = on_threads(3, &[(); 100], 1, |index, _, _| assert!(index < 20), Ok::<(), ()>);
    }
}
