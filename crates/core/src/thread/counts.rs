//! A kernel's counter values, which go in the ring just before its record.

use super::Thread;
use super::output::LONGEST_EVENT;
use crate::WhenFull;
use rocprof_record::definition::Counts;

impl Thread {
    /// Whether that many words can ever be in one half of the ring together with an event.
    fn can_hold(&self, words: usize) -> bool {
        words + LONGEST_EVENT <= self.output.largest_half_words()
    }

    /// [`Thread::has_space`] for an event that follows so many words of counts.
    pub fn has_space_after(&mut self, words: usize) -> bool {
        let words = if self.can_hold(words) { words } else { 0 };
        self.output.make_room(words + LONGEST_EVENT, WhenFull::Drop)
    }

    /// Returns false if they are not all recorded.
    pub fn record_counts(&mut self, dispatch_id: u64, group: u64, values: &[u64]) -> bool {
        self.can_hold(Counts::words_for(values.len()))
            && Counts::parts(dispatch_id, group, values)
                .all(|part| self.output.emit_definition(part.word_count(), part.words()))
    }
}
