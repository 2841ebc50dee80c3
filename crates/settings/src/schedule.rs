//! Collection periods: when to record, in nanoseconds from the start of the process.

use std::str::FromStr;

/// Waits for `delay`, collects for `length`, and does both `repeats` times, or with 0 for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Period {
    delay: u64,
    length: u64,
    repeats: u64,
}

/// A list of collection periods, each of which begins when the one before it ends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Schedule(Vec<Period>);

/// A stretch of time in which collection is either on or off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase {
    /// Whether records are collected.
    pub collects: bool,
    /// The time at which the phase ends, or `None` if it never does.
    pub until: Option<u64>,
}

impl Schedule {
    /// Returns the phase at that time.
    pub fn at(&self, time: u64) -> Phase {
        let mut start = 0u64;
        for &Period { delay, length, repeats } in &self.0 {
            let cycle = delay.saturating_add(length);
            let (done, into) = ((time - start) / cycle, (time - start) % cycle);
            if repeats == 0 || done < repeats {
                let collects = into >= delay;
                let cycle_start = time - into;
                let until = match (delay, repeats) {
                    (0, 0) => None,
                    (0, _) => start.checked_add(cycle.saturating_mul(repeats)),
                    _ => cycle_start.checked_add(if collects { cycle } else { delay }),
                };
                return Phase { collects, until };
            }
            start += cycle * repeats;
        }
        Phase { collects: false, until: None }
    }
}

impl FromStr for Schedule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let period = |item: &str| {
            let numbers = item.split(':').map(|number| number.parse().ok());
            let [delay, length, repeats] = numbers.collect::<Option<Vec<_>>>()?[..] else {
                return None;
            };
            (length > 0).then_some(Period { delay, length, repeats })
        };
        let periods: Option<Vec<_>> = crate::items(text).map(period).collect();
        (periods.filter(|periods| !periods.is_empty()).map(Self)).ok_or(
            "valid values are DELAY:LENGTH:REPEATS in nanoseconds, with a length above 0, \
             and ; between several",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times at which collecting begins and ends, in turn.
    fn changes(text: &str) -> Vec<u64> {
        let schedule: Schedule = text.parse().unwrap();
        let ends = std::iter::successors(Some(0), |&time| schedule.at(time).until).take(9);
        let mut collects = false;
        ends.filter(|&time| {
            std::mem::replace(&mut collects, schedule.at(time).collects) != collects
        })
        .collect()
    }

    #[test]
    fn periods_repeat_and_follow_each_other() {
        assert_eq!(changes("10:5:2;1:1:1"), [10, 15, 25, 30, 31, 32]);
        assert_eq!(changes("0:5:3"), [0, 15]);
        assert_eq!(changes("3:1:0;9:9:9"), [3, 4, 7, 8, 11, 12, 15, 16]);
        assert_eq!(changes("7:1:1;0:1:0"), [7]);
        assert_eq!(changes(&format!("1:1:1;5:{}:7", u64::MAX)), [1, 2, 7]);
    }

    #[test]
    fn a_period_has_three_numbers_and_a_length() {
        for text in ["", "1:2", "1:0:1", "1:2:3:4", "1:2:-1", "a:b:c"] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
    }
}
