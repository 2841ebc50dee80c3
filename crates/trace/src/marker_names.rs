//! Takes apart the name of a range or a mark, to find the names that may share a row with it.

use std::ops::Range;

/// What PyTorch's `emit_nvtx` appends to an operator's name, each after a comma.
const SUFFIX_KEYS: [&str; 5] = ["seq", "op_id", "sizes", "input_op_ids", "stashed seq"];
/// The words for one turn of a program's main loop.
const STEP_WORDS: [&str; 8] =
    ["step", "timestep", "iter", "iteration", "batch", "minibatch", "cycle", "frame"];
/// The other words that a counter follows.
const COUNTED_WORDS: [&str; 3] = ["epoch", "request", "token"];

/// With this many names, a pattern whose number follows a word such as `step` is a counter's, even
/// if the counter starts again in each epoch.
pub const NAMES_AFTER_A_WORD: usize = 10;

/// Says what the numbers in a name are.
#[derive(Clone, Copy)]
pub struct Numbered {
    /// The last number that the pattern replaces.
    pub counter: u64,
    /// Whether it follows a word such as `step` or `epoch`.
    pub follows_word: bool,
}

/// Returns a name without the suffixes of `emit_nvtx`.
pub fn without_suffixes(name: &str) -> &str {
    let is_suffix = |&comma: &usize| {
        let rest = name[comma + 1..].strip_prefix(' ').unwrap_or_default();
        let mut after_keys = SUFFIX_KEYS.iter().filter_map(|key| rest.strip_prefix(key));
        after_keys.any(|after| after.trim_start().starts_with('='))
    };
    memchr::memchr_iter(b',', name.as_bytes()).find(is_suffix).map_or(name, |comma| &name[..comma])
}

/// Returns whether the last word of a text is among `words`. A capital after a small letter begins
/// a word, as in `ProfilerStep`.
fn ends_with_one_of(text: &str, words: &[&str]) -> bool {
    let text = text.trim_end_matches([' ', '#', '_', '-', '=', ':', '.', '[', '(', '*', ']', ')']);
    let mut cuts = words.iter().filter_map(|word| {
        let (before, last) = text.as_bytes().split_at(text.len().checked_sub(word.len())?);
        last.eq_ignore_ascii_case(word.as_bytes()).then_some((before.last(), last[0]))
    });
    cuts.any(|(before, first)| match before {
        Some(before) if before.is_ascii_lowercase() => first.is_ascii_uppercase(),
        Some(before) => !before.is_ascii_uppercase(),
        None => true,
    })
}

/// Returns whether a name, or its pattern, ends in a word for one turn of a main loop.
pub fn is_name_of_step(name: &str) -> bool {
    ends_with_one_of(name, &STEP_WORDS)
}

/// Returns whether a name is that of one of PyTorch's operators. An operator repeats with inputs of
/// many sizes, so its longer calls would pass for slow steps.
pub fn is_name_of_operator(name: &str) -> bool {
    ["aten::", "autograd::", "c10d::", "nccl:"].iter().any(|start| name.starts_with(start))
}

/// Returns where a name has whole numbers, and whether each follows a word such as `step`. Digits
/// that are part of another word, as in `conv2d` or `fp16`, are no number.
fn numbers_in(name: &str) -> impl Iterator<Item = (Range<usize>, bool)> {
    let (bytes, mut end) = (name.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            let start = end + bytes[end..].iter().position(u8::is_ascii_digit)?;
            end = start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            let before = &name[..start];
            let follows_word = before.len() >= 4
                && (is_name_of_step(before) || ends_with_one_of(before, &COUNTED_WORDS));
            let is_apart = follows_word || !before.ends_with(|it: char| it.is_ascii_alphabetic());
            if is_apart && !bytes.get(end).is_some_and(u8::is_ascii_alphabetic) {
                return Some((start..end, follows_word));
            }
        }
    })
}

/// Makes `pattern` the name with `*` for each number that may be a counter: those that follow a word
/// such as `step`, or else all. Returns `None` if the name has no number.
pub fn find_pattern(name: &str, pattern: &mut String) -> Option<Numbered> {
    let (mut found, mut copied) = (None::<Numbered>, 0);
    pattern.clear();
    for (digits, follows_word) in numbers_in(name) {
        match (found.map(|found| found.follows_word), follows_word) {
            (Some(true), false) => continue,
            (Some(false), true) => {
                pattern.clear();
                copied = 0;
            }
            _ => {}
        }
        pattern.push_str(&name[copied..digits.start]);
        pattern.push('*');
        copied = digits.end;
        found = Some(Numbered { counter: name[digits].parse().unwrap_or(0), follows_word });
    }
    pattern.push_str(&name[copied..]);
    found
}

/// Returns the name of the row that a name would share, if its numbers were counters.
pub fn name_pattern(name: &str) -> String {
    let mut pattern = String::new();
    find_pattern(without_suffixes(name), &mut pattern);
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_replaces_counters_and_keeps_the_digits_of_words() {
        for (name, pattern) in [
            ("step 17", "step *"),
            ("ProfilerStep#17", "ProfilerStep#*"),
            ("frame17 é", "frame* é"),
            ("epoch 3, batch 4", "epoch *, batch *"),
            ("layer 3 step 17 gpu 0", "layer 3 step * gpu 0"),
            ("conv2d fp16 tile 5_7", "conv2d fp16 tile *_*"),
            ("limiter2", "limiter2"),
            ("aten::mm, seq = 5, op_id = 7, sizes = [[2, 3], [3, 4]]", "aten::mm"),
            ("MmBackward0, stashed seq=5", "MmBackward0"),
            ("solve<int, sequence>, twice,", "solve<int, sequence>, twice,"),
        ] {
            assert_eq!(name_pattern(name), pattern);
        }
    }
}
