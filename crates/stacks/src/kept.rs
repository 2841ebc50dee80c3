//! Keeps stacks for later, when their frames have returned and their code may have been freed.
//!
//! Any thread may read what another has kept. The tables have a fixed size and take no lock. What they
//! hold is never freed, and when they are full no new stack is kept.

use rocprof_os::LazyZeroed;
use rocprof_record::TextId;
use rocprof_record::stack::Frame;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

const MAX_FRAMES: usize = 1 << 16;
const PROBES: usize = 16;
const BUCKET_BITS: u32 = 12;
const WAYS: usize = 4;

/// Every frame that is kept, by its hash.
// SAFETY: a pointer is valid as zeros.
static FRAMES: LazyZeroed<[AtomicPtr<KeptFrame>; MAX_FRAMES]> = unsafe { LazyZeroed::new() };
/// The stacks that were asked for lately, by their keys.
// SAFETY: atomics are valid as zeros.
static RECENT: LazyZeroed<[Bucket; 1 << BUCKET_BITS]> = unsafe { LazyZeroed::new() };

/// Holds one frame, and leads to its callers. Stacks share the outer frames that they have in common.
struct KeptFrame {
    hash: u64,
    frame: Frame<'static>,
    caller: Option<KeptStack>,
}

/// Holds pairs of a check and a stack. The check is the key XORed with the stack, so a reader notices
/// a pair that two threads have written at once.
struct Bucket([[AtomicU64; 2]; WAYS]);

/// Refers to the Python frames and the operators that a thread was once in.
#[derive(Clone, Copy)]
pub struct KeptStack(&'static KeptFrame);

impl KeptStack {
    /// Returns a number that stands for a stack, or zero for none.
    #[inline(always)]
    pub fn to_word(stack: Option<Self>) -> u64 {
        stack.map_or(0, |stack| std::ptr::from_ref(stack.0).expose_provenance() as u64)
    }

    /// Reverses [`KeptStack::to_word`].
    ///
    /// # Safety
    /// The word is a result of that function.
    #[inline(always)]
    pub unsafe fn from_word(word: u64) -> Option<Self> {
        // SAFETY: the caller's promise, and frames are never freed.
        unsafe { std::ptr::with_exposed_provenance::<KeptFrame>(word as usize).as_ref() }.map(Self)
    }

    /// Returns the frames, innermost first.
    pub(crate) fn frames(self) -> impl Iterator<Item = Frame<'static>> {
        std::iter::successors(Some(self), |stack| stack.0.caller).map(|stack| stack.0.frame)
    }

    /// Returns the stack that has `frame` inside `caller`, or `None` if there is no room for it.
    pub(crate) fn new(frame: Frame, caller: Option<Self>) -> Option<Self> {
        let hash = TextId::of(format!("{} {frame:?}", Self::to_word(caller)).as_bytes()).0;
        let places = FRAMES.get()?;
        for place in (0..PROBES).map(|probe| &places[((hash >> 32) as usize + probe) % MAX_FRAMES])
        {
            if place.load(Acquire).is_null() {
                let new = Box::leak(Box::new(KeptFrame { hash, frame: leaked(frame), caller }));
                // If another thread takes the place first, this copy is wasted.
                let _ = place.compare_exchange(std::ptr::null_mut(), new, AcqRel, Acquire);
            }
            // SAFETY: the place has a frame now, which is never changed or freed.
            let found = unsafe { &*place.load(Acquire) };
            if found.hash == hash {
                return Some(Self(found));
            }
        }
        None
    }

    /// Returns the stack that `keep` has lately made for that key, and else calls it.
    #[inline(always)]
    pub(crate) fn with_key(key: u64, keep: impl FnOnce() -> Option<Self>) -> Option<Self> {
        static VICTIM: AtomicUsize = AtomicUsize::new(0);
        let Bucket(ways) = &RECENT.get()?[(key >> (64 - BUCKET_BITS)) as usize];
        for [check, stack] in ways {
            let word = stack.load(Acquire);
            if check.load(Relaxed) ^ word == key {
                // SAFETY: it is zero, or has been stored below.
                return unsafe { Self::from_word(word) };
            }
        }
        std::hint::cold_path();
        let kept = keep();
        let free = ways.iter().find(|[check, _]| check.load(Relaxed) == 0);
        let [check, stack] = free.unwrap_or_else(|| &ways[VICTIM.fetch_add(1, Relaxed) % WAYS]);
        stack.store(Self::to_word(kept), Release);
        check.store(key ^ Self::to_word(kept), Relaxed);
        kept
    }
}

fn leaked(frame: Frame) -> Frame<'static> {
    let leak = |text: &str| &*text.to_owned().leak();
    match frame {
        Frame::Native { binary, offset } => Frame::Native { binary, offset },
        Frame::Python { function, file, line } => {
            Frame::Python { function: leak(function), file: leak(file), line }
        }
        Frame::Operator { name, is_backward } => Frame::Operator { name: leak(name), is_backward },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_stacks_are_kept_once_and_a_full_table_keeps_no_more() {
        let at = |line| Frame::Python { function: "f", file: "a.py", line };
        let inside_line_1 = |line| KeptStack::new(at(line), KeptStack::new(at(1), None));
        let first = inside_line_1(2);
        assert!(first.unwrap().frames().eq([at(2), at(1)]));

        let caller = KeptStack::new(at(1), None);
        let kept =
            (3..MAX_FRAMES as u32 + 1000).filter_map(|line| KeptStack::new(at(line), caller));
        assert!((MAX_FRAMES * 9 / 10..MAX_FRAMES).contains(&kept.count()));
        assert_eq!(KeptStack::to_word(inside_line_1(2)), KeptStack::to_word(first));
    }
}
