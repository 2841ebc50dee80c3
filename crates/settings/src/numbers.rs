//! Parses a set of numbers as people write it: `0-3,8`, or rocprofv3's `[1, [3-4]]`.

use std::ops::RangeInclusive;
use std::str::FromStr;

/// A set of numbers, held as ranges. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbers(Vec<RangeInclusive<u64>>);

impl Numbers {
    /// Returns whether the number is in the set.
    pub fn contains(&self, number: u64) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }

    /// Returns the smallest number in the set.
    pub fn lowest(&self) -> u64 {
        self.0.iter().map(|range| *range.start()).min().unwrap_or(0)
    }
}

impl FromStr for Numbers {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let last = if last.is_empty() { u64::MAX } else { last.parse().ok()? };
            Some(first.parse().ok()?..=last).filter(|range| !range.is_empty())
        };
        let text = text.replace(['[', ']'], " ");
        let text = text.split('-').map(str::trim).collect::<Vec<_>>().join("-");
        let ranges: Option<Vec<_>> = crate::items(&text).map(range).collect();
        (ranges.filter(|ranges| !ranges.is_empty()).map(Self))
            .ok_or("valid values are numbers and rising ranges, such as 1-3,8")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_and_blanks_are_decoration() {
        for text in ["1,3-4", "[1, [3-4]]", "1 3 - 4", "[1], [3-4],"] {
            assert_eq!(text.parse(), Ok(Numbers(vec![1..=1, 3..=4])), "{text}");
        }
        assert!("5-".parse::<Numbers>().unwrap().contains(u64::MAX));
    }

    #[test]
    fn what_names_no_number_is_refused() {
        for text in ["", "[]", "4-3", "-1", "a", "1-2-3", "1.5", "99999999999999999999"] {
            assert!(text.parse::<Numbers>().is_err(), "{text}");
        }
    }
}
