//! Finds the number of the HIP stream that a call was given. A handle may be used again once its
//! stream is destroyed, and `hipStreamPerThread` is another stream in each thread.

use rocprof_record::definition::Stream;
use rocprof_record::{Ticks, Tid};
use std::collections::BTreeMap;

/// A program may create a stream for every launch, so no more than these are kept.
const MAX_STREAMS: usize = 1 << 14;

/// Holds the numbers of a process's HIP streams.
#[derive(Default)]
pub struct StreamNumbers {
    /// The numbers by handle, owning thread, and the time from which they hold.
    numbers: BTreeMap<(u64, Tid, Ticks), u64>,
    /// The time of the first stream that was not kept.
    known_until: Option<Ticks>,
}

impl StreamNumbers {
    pub(crate) fn add(&mut self, Stream { number, handle, numbered, owner }: Stream) {
        // Before format version 3, a stream has no time.
        if self.numbers.len() == MAX_STREAMS || numbered == Ticks(0) {
            self.known_until = Some(self.known_until.map_or(numbered, |time| time.min(numbered)));
        } else {
            self.numbers.insert((handle, owner, numbered), number);
        }
    }

    /// Returns the number of the stream that a handle stood for in a thread at that time, if the
    /// trace says.
    pub fn get(&self, handle: u64, tid: Tid, time: Ticks) -> Option<u64> {
        let owner = if handle == Stream::PER_THREAD { tid } else { Tid(0) };
        let mut earlier = self.numbers.range((handle, owner, Ticks(0))..=(handle, owner, time));
        let (_, &number) = earlier.next_back()?;
        self.known_until.is_none_or(|until| time < until).then_some(number)
    }
}
