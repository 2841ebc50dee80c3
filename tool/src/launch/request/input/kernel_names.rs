//! Turns the names on a `kernel:` line into patterns. They may be parts of names with blanks
//! between them, as in legacy rocprof, or whole signatures that were pasted from a summary or a CSV
//! file.

use regex_lite::escape;

/// Returns a pattern for each kernel that the line names.
pub(super) fn patterns(line: &str) -> impl Iterator<Item = String> {
    let mut words = Words(line).peekable();
    std::iter::from_fn(move || {
        let mut name = words.next()?.to_owned();
        // Skip the result type, with which the name of every template begins.
        while is_result_type(&name) && words.peek().is_some() {
            name = words.next()?.to_owned();
        }
        let is_rest = |word: &&str| word.starts_with(['<', '(']) && !word.starts_with("(anonymous");
        while let Some(rest) = words.next_if(is_rest) {
            name += rest;
        }
        words.next_if(|word| word.starts_with("[clone "));
        Some(pattern(name.strip_suffix(".kd").unwrap_or(&name)))
    })
}

fn is_result_type(word: &str) -> bool {
    matches!(word, "void" | "__global__") || word.ends_with(">::type")
}

/// Returns the pattern for one name. Demanglers and people differ in the blanks around punctuation,
/// so those are optional.
fn pattern(name: &str) -> String {
    if !name.contains(['<', '(']) {
        return escape(name);
    }
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    // A whole signature does not stand for a kernel with a longer name.
    let is_whole = name.ends_with(')') && name.starts_with(is_in_word);
    let (mut pattern, mut last) = (String::from(if is_whole { r"\b" } else { "" }), None);
    let mut has_blank = false;
    for character in name.chars() {
        if character.is_whitespace() {
            has_blank = true;
            continue;
        }
        let is_one_word = last.is_some_and(is_in_word) && is_in_word(character) && !has_blank;
        if last.is_some() && !is_one_word {
            pattern += " ?";
        }
        pattern += &escape(character.encode_utf8(&mut [0; 4]));
        (last, has_blank) = (Some(character), false);
    }
    // They also differ in whether a function around a lambda has its result type.
    pattern.replace("void ?", "(?:void)? ?")
}

/// Splits at the blanks, commas, semicolons and quotes that are outside brackets.
struct Words<'a>(&'a str);

impl<'a> Iterator for Words<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let is_separator = |c: char| c.is_whitespace() || ",;\"'".contains(c);
        let (text, mut depth) = (self.0.trim_start_matches(is_separator), 0usize);
        let ends_word = |character| {
            match character {
                '<' | '(' | '[' | '{' => depth += 1,
                '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && is_separator(character)
        };
        let word;
        (word, self.0) = text.split_at(text.find(ends_word).unwrap_or(text.len()));
        Some(word).filter(|word| !word.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNELS: [&str; 6] = [
        "void scale<int, 3>(float*, int)",
        "void scale<int, 4>(float*, int)",
        "void upscale<int, 3>(float*, int)",
        "void each<std::pair<a, b> >(unsigned int)",
        "(anonymous namespace)::fill(int)",
        "add(float*)",
    ];

    fn matched(line: &str) -> Vec<usize> {
        let regex = regex_lite::Regex::new(&patterns(line).collect::<Vec<_>>().join("|")).unwrap();
        (0..KERNELS.len()).filter(|&index| regex.is_match(KERNELS[index])).collect()
    }

    #[test]
    fn a_pasted_signature_names_one_kernel() {
        for (index, kernel) in KERNELS.iter().enumerate() {
            for line in
                [kernel.to_string(), format!("\"{kernel} [clone .kd]\""), format!("{kernel}.kd")]
            {
                assert_eq!(matched(&line), [index], "{line}");
            }
        }
        assert_eq!(matched(&KERNELS[3..].join(" ")), [3, 4, 5]);
        assert_eq!(
            matched("each<std::pair<a,b>> (unsigned  int), __global__ void add(float *)"),
            [3, 5]
        );
    }

    #[test]
    fn plain_words_are_parts_of_names() {
        assert_eq!(matched("ups, fill add"), [2, 4, 5]);
        assert_eq!(matched("scale<int, 3"), [0, 2]);
    }
}
