//! The executable's string literals, which need no copy. A library's may go with a `dlclose`.

use rocprof_os::in_each_object;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

static START: AtomicUsize = AtomicUsize::new(0);
static LENGTH: AtomicUsize = AtomicUsize::new(0);

/// Finds the executable's read-only data. Until this is called, nothing counts as constant.
pub fn find_constants() {
    let of_executable = in_each_object(|object| object.path.is_empty().then(|| object.constants()));
    if let Some(constants) = of_executable.first() {
        START.store(constants.start, Relaxed);
        LENGTH.store(constants.len(), Release);
    }
}

#[inline(always)]
pub(crate) fn is_constant(address: usize) -> bool {
    let length = LENGTH.load(Acquire);
    address.wrapping_sub(START.load(Relaxed)) < length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_is_constant_and_no_buffer_is() {
        let (on_stack, on_heap) = ([1u8; 8], Box::new(1u8));
        find_constants();
        assert!(is_constant(c"literal".as_ptr().addr()));
        let others =
            [0, on_stack.as_ptr().addr(), (&raw const *on_heap).addr(), START.as_ptr().addr()];
        assert_eq!(others.map(is_constant), [false; 4]);
    }
}
