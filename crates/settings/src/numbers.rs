//! Parses a set of numbers as people write it: `0-3,8`, or rocprofv3's `[1, [3-4]]`.

use std::fmt::{self, Display, Formatter};
use std::ops::RangeInclusive;
use std::str::FromStr;

/// A set of numbers, held as ranges. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Numbers(Vec<RangeInclusive<u64>>);

impl Numbers {
    /// Returns the numbers in the order in which they were written. There may be no end to them.
    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().cloned().flatten()
    }

    /// Returns whether the number is in the set.
    pub fn contains(&self, number: u64) -> bool {
        self.0.iter().any(|range| range.contains(&number))
    }

    /// Returns the smallest number in the set.
    pub fn lowest(&self) -> u64 {
        self.0.iter().map(|range| *range.start()).min().unwrap_or(0)
    }

    /// Returns the set of those numbers, or `None` if there are none.
    pub fn of(numbers: impl IntoIterator<Item = u32>) -> Option<Self> {
        Self::of_ranges(numbers.into_iter().map(|number| number.into()..=number.into()))
    }

    /// Returns the union of the ranges, in which they are in order and do not touch.
    fn of_ranges(ranges: impl Iterator<Item = RangeInclusive<u64>>) -> Option<Self> {
        let mut ranges: Vec<_> = ranges.filter(|range| !range.is_empty()).collect();
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|next, last| {
            let is_touching = *next.start() <= last.end().saturating_add(1);
            if is_touching {
                *last = *last.start()..=*last.end().max(next.end());
            }
            is_touching
        });
        (!ranges.is_empty()).then_some(Self(ranges))
    }

    /// Returns the numbers that any of the sets has.
    pub fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Option<Self> {
        Self::of_ranges(sets.into_iter().flat_map(|set| set.0.iter().cloned()))
    }

    /// Returns how many numbers the set has.
    pub fn count(&self) -> u64 {
        let lengths = Self::union([self]).into_iter().flat_map(|set| set.0);
        lengths.fold(0, |sum, it| sum.saturating_add(it.end() - it.start()).saturating_add(1))
    }

    /// Returns whether the sets have a number in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0
            .iter()
            .any(|own| other.0.iter().any(|it| it.start() <= own.end() && own.start() <= it.end()))
    }

    /// Returns the numbers that are less than `limit`.
    pub fn below(&self, limit: u64) -> Option<Self> {
        self.without(&Self(vec![limit..=u64::MAX]))
    }

    /// Returns the numbers that the other set lacks.
    pub fn without(&self, other: &Self) -> Option<Self> {
        let (holes, mut left) = (Self::union([other])?.0, Vec::new());
        for range in &self.0 {
            let mut first = Some(*range.start());
            for hole in
                holes.iter().filter(|it| it.end() >= range.start() && it.start() <= range.end())
            {
                left.extend(first.zip(hole.start().checked_sub(1)).map(|(from, to)| from..=to));
                first = hole.end().checked_add(1);
            }
            left.extend(first.map(|first| first..=*range.end()));
        }
        Self::of_ranges(left.into_iter())
    }
}

impl Display for Numbers {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let item = |range: &RangeInclusive<u64>| match (*range.start(), *range.end()) {
            (first, u64::MAX) => format!("{first}-"),
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        out.write_str(&Vec::from_iter(self.0.iter().map(item)).join(","))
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
    fn sets_are_subtracted_counted_and_written_by_their_ranges() {
        let present = Numbers::of([9, 0, 4, 3, 4]).unwrap();
        let expected = "2-, 0-3".parse::<Numbers>().unwrap().below(4_000_000_000).unwrap();
        let missing = expected.without(&present).unwrap();
        assert_eq!(
            [present.to_string(), missing.to_string()],
            ["0,3-4,9", "1-2,5-8,10-3999999999"]
        );
        assert_eq!((missing.count(), present.without(&expected)), (3_999_999_996, None));
    }

    #[test]
    fn what_names_no_number_is_refused() {
        for text in ["", "[]", "4-3", "-1", "a", "1-2-3", "1.5", "99999999999999999999"] {
            assert!(text.parse::<Numbers>().is_err(), "{text}");
        }
    }
}
