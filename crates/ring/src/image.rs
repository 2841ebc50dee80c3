//! A copy of a ring's memory, read from outside the process.

use crate::Position;
use crate::memory::{CONTROL_WORDS, Layout, PUBLISHED_WORD, RELEASED_WORD};

/// Reads the entries that a copy of a ring's memory still holds.
pub struct Image<'a> {
    published: Position,
    released: Position,
    halves: &'a [u64],
}

impl<'a> Image<'a> {
    /// Returns the image, or `None` if the words cannot be a ring.
    pub fn new(memory: &'a [u64]) -> Option<Self> {
        let (control, halves) = memory.split_at_checked(CONTROL_WORDS)?;
        let (published, released) = (control[PUBLISHED_WORD], control[RELEASED_WORD]);
        let unreleased = published.checked_sub(released)?;
        (halves.len() >= 2 && unreleased <= halves.len() as u64).then_some(Self {
            published,
            released,
            halves,
        })
    }

    /// Updates a copy of a ring in use with its control words as they were after the copying.
    /// The words that were released meanwhile may have been overwritten, and are then left out.
    pub fn exclude_released(memory: &mut [u64], later_control: &[u64; CONTROL_WORDS]) {
        if let Some(released) = memory.get_mut(RELEASED_WORD) {
            *released = later_control[RELEASED_WORD];
        }
    }

    /// Returns what was published, and is neither released nor before `from`, in runs of whole
    /// entries.
    pub fn unreleased(&self, from: Position) -> impl Iterator<Item = &'a [u64]> + use<'a> {
        let (halves, end) = (self.halves, self.published);
        let layout = Layout { half_words: halves.len() / 2 };
        let mut position = from.max(self.released);
        std::iter::from_fn(move || {
            let run = layout.run(position, end)?;
            position += run.len() as u64;
            Some(&halves[run])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn memory(published: u64, released: u64) -> Vec<u64> {
        let mut words = vec![0; CONTROL_WORDS];
        (words[PUBLISHED_WORD], words[RELEASED_WORD]) = (published, released);
        words.extend(100..108);
        words
    }

    #[test]
    fn unreleased_words_come_in_order_across_the_wrap() {
        let memory = memory(10, 5);
        let image = Image::new(&memory).unwrap();
        let runs = |from| image.unreleased(from).collect::<Vec<_>>();
        assert_eq!(runs(0), [&[105, 106, 107][..], &[100, 101]]);
        assert_eq!(runs(9), [&[101]]);
        assert!(runs(11).is_empty());
    }

    #[test]
    fn impossible_positions_are_refused() {
        assert!(Image::new(&memory(3, 4)).is_none());
        assert!(Image::new(&memory(20, 4)).is_none());
        assert!(Image::new(&[0; 3]).is_none());
    }
}
