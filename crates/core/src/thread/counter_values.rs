//! Writes a kernel's counter values, which go in the ring just before its record.

use super::Thread;
use super::output::LONGEST_EVENT;
use crate::sink::WhenFull;
use rocprof_record::definition::Counts;

impl Thread {
    /// Returns whether that many words can ever be in one half of the ring together with an event.
    fn can_hold(&self, words: usize) -> bool {
        words + LONGEST_EVENT <= self.output.largest_half_words()
    }

    /// Does the same as [`Thread::has_space`], for an event that follows `words` words of counter
    /// values.
    pub fn has_space_after(&mut self, words: usize) -> bool {
        let words = if self.can_hold(words) { words } else { 0 };
        self.output.make_space(words + LONGEST_EVENT, WhenFull::Drop)
    }

    /// Records the raw counter values of one dispatch. Returns false unless all were recorded.
    pub fn record_counts(&mut self, dispatch_id: u64, group: u64, values: &[u64]) -> bool {
        self.can_hold(Counts::words_for(values.len()))
            && Counts::parts(dispatch_id, group, values)
                .all(|part| self.output.emit_definition(part.word_count(), part.words()))
    }
}
