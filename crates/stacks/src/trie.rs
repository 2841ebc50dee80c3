//! Recognizes a stack by the words that unwinding it has read.
//!
//! Two call paths can end at the same address and depth, so every word is compared. The stacks form
//! a trie: a word that differs leads to the stack that has that value there. So the time does not
//! grow with the number of stacks. The words are read in the unwinder's order, and each only after
//! those that locate it, so a word that an earlier call has left behind is never taken for a frame.

use crate::memory::{StackReader, load};
use crate::unwinder::Word;
use rustc_hash::FxHashMap;

/// The address of the word that ends a path. Its value is the path's number.
const END: usize = usize::MAX;
/// The place from which the paths branch by their stack pointers.
const ROOT: usize = usize::MAX;

#[derive(Default)]
pub(crate) struct Trie {
    /// The words to compare. Each run of them closes with an [`END`].
    words: Vec<Word>,
    /// Where to go on, by the index of a word that differs and the value that it has.
    branches: FxHashMap<(usize, usize), usize>,
}

impl Trie {
    /// Returns the number of words that it holds.
    pub(crate) fn size(&self) -> usize {
        self.words.len()
    }

    pub(crate) fn clear(&mut self) {
        self.words.clear();
        self.branches.clear();
    }

    /// Returns the number of the path that the reader's stack has.
    #[inline(always)]
    pub(crate) fn find(&self, reader: &mut StackReader) -> Option<usize> {
        let (words, mut known_end) = (self.words.as_ptr(), reader.known.end);
        // SAFETY: each branch leads into the words, whose last is an `END`. An address was inserted
        // under this stack pointer, so it is aligned and above it, and it is loaded only if it is
        // below the end of what is known to be readable.
        unsafe {
            let mut word = words.add(*self.branches.get(&(ROOT, reader.known.start))?);
            loop {
                let value = if (*word).address < known_end {
                    load((*word).address)
                } else if (*word).address == END {
                    return Some((*word).value);
                } else {
                    std::hint::cold_path();
                    let value = reader.read((*word).address)?;
                    known_end = reader.known.end;
                    value
                };
                word = if value == (*word).value {
                    word.add(1)
                } else {
                    std::hint::cold_path();
                    words.add(*self.branches.get(&(word.offset_from_unsigned(words), value))?)
                };
            }
        }
    }

    /// Adds the words that a walk from that stack pointer has read, and returns the number of their
    /// path, which is `new` unless they have one. Returns `None` if an earlier walk went another way
    /// after the same words, which happens only if memory has been mapped or unmapped since.
    pub(crate) fn insert(
        &mut self,
        stack_pointer: usize,
        path: &[Word],
        new: usize,
    ) -> Option<usize> {
        let (mut branch, mut rest) = ((ROOT, stack_pointer), path);
        while let Some(&first) = self.branches.get(&branch) {
            let known = &self.words[first..];
            let same = known.iter().zip(rest).take_while(|(known, word)| known == word).count();
            let (known, Some(word)) = (known[same], rest.get(same)) else {
                return (known[same].address == END).then_some(known[same].value);
            };
            if known.address != word.address {
                return None;
            }
            (branch, rest) = ((first + same, word.value), &rest[same + 1..]);
        }
        self.branches.insert(branch, self.words.len());
        self.words.extend(rest.iter().chain([&Word { address: END, value: new }]));
        Some(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_many_paths_through_the_same_places_is_told_apart() {
        let (mut trie, mut stack) = (Trie::default(), [0usize; 8]);
        let start = stack.as_mut_ptr().expose_provenance();
        let mut enter = |path: usize| -> Vec<Word> {
            let word = |index: usize| Word { address: start + 8 * index, value: path >> index & 1 };
            let words = Vec::from_iter((0..8).map(word));
            stack.iter_mut().zip(&words).for_each(|(place, word)| *place = word.value);
            std::hint::black_box(&mut stack);
            words
        };
        let find = |trie: &Trie| trie.find(&mut StackReader::new(start, &(0..0)));
        for path in 0..256 {
            let words = enter(path);
            assert_eq!((find(&trie), trie.insert(start, &words, path)), (None, Some(path)));
        }
        for path in 0..256 {
            let words = enter(path);
            assert_eq!((find(&trie), trie.insert(start, &words, 999)), (Some(path), Some(path)));
            assert_eq!(trie.insert(start, &words[..7], 999), None);
        }
    }
}
