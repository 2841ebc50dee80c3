//! Lets the command read many files at once. This crate is linked into the library too, so it
//! starts no thread for reading itself.

/// Runs the same work for each of many items, such as the files of a run.
pub trait Threads: Copy {
    /// Calls `read` for each item and its index, on any threads, and `merge` for each result, on
    /// this thread and in the order of the items. It stops at the first error.
    fn in_order<'a, T: Sync, R: Send, E>(
        self,
        items: &'a [T],
        read: impl Fn(usize, &'a T) -> R + Sync,
        merge: impl FnMut(R) -> Result<(), E>,
    ) -> Result<(), E>;
}

/// Runs all the work on the calling thread.
#[derive(Clone, Copy)]
pub struct OneThread;

impl Threads for OneThread {
    fn in_order<'a, T: Sync, R: Send, E>(
        self,
        items: &'a [T],
        read: impl Fn(usize, &'a T) -> R + Sync,
        mut merge: impl FnMut(R) -> Result<(), E>,
    ) -> Result<(), E> {
        items.iter().enumerate().try_for_each(|(index, item)| merge(read(index, item)))
    }
}
