//! The parsers of the table's settings.
//!
//! Blanks around a value and its letter case do not matter, except in paths, names and patterns.

use crate::unsupported::{SUBSTITUTE_FORMAT, is_unsupported_format};
use crate::{BadValue, Format, Keyword, Parsed, items, parse_switch};
use regex_lite::Regex;
use rocprof_record::{Kind, Op};
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;
use wildmatch::WildMatch;

/// Separates the patterns of rocprofv3's summary groups.
pub const PATTERN_SEPARATOR: &str = "##@@##";

fn trimmed(value: &OsStr) -> String {
    value.to_string_lossy().trim().to_owned()
}

/// Takes the value's bytes as they are.
pub(crate) fn verbatim<T: From<OsString>>(value: &OsStr) -> Parsed<T> {
    Ok(value.to_owned().into())
}

pub(crate) fn text(value: &OsStr) -> Parsed<String> {
    Ok(trimmed(value))
}

/// Parses a type whose own error says what is valid.
pub(crate) fn from_str<T: FromStr<Err: Display>>(value: &OsStr) -> Parsed<T> {
    let text = value.to_string_lossy();
    text.parse().map_err(|advice| BadValue::new("bad value", &text, advice))
}

pub(crate) fn switch(value: &OsStr) -> Parsed<bool> {
    let text = value.to_string_lossy();
    parse_switch(text.trim()).ok_or_else(|| unknown(&text, ["1", "0"]))
}

fn number<T: FromStr>(value: &OsStr, advice: &str) -> Parsed<T> {
    let text = trimmed(value);
    text.parse().map_err(|_| BadValue::new("bad value", &text, advice))
}

pub(crate) fn bytes(value: &OsStr) -> Parsed<u64> {
    number(value, "expected a number of bytes")
}

/// Parses one of the [`std::num::NonZero`] types.
pub(crate) fn positive<T: FromStr>(value: &OsStr) -> Parsed<T> {
    number(value, "expected a number from 1")
}

/// Parses a number of samples a second, in which zero means none.
pub(crate) fn sample_rate(value: &OsStr) -> Parsed<u32> {
    let text = trimmed(value);
    let rate = text.parse().ok().filter(|&rate| rate <= 10_000);
    rate.ok_or_else(|| BadValue::new("bad rate", &text, "expected 1 to 10000 samples a second"))
}

pub(crate) fn seconds(value: &OsStr) -> Parsed<Duration> {
    let text = trimmed(value);
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or_else(|| BadValue::new("bad value", &text, "expected seconds"))
}

/// Parses a size in the range `valid`, which `in_words` describes for the message.
pub(crate) fn size(value: &OsStr, valid: RangeInclusive<u64>, in_words: &str) -> Parsed<u64> {
    let text = value.to_string_lossy();
    size_in_bytes(text.trim()).filter(|size| valid.contains(size)).ok_or_else(|| {
        let advice = format!("valid values are {in_words}, in bytes or with K, M, G or T");
        BadValue::new("bad size", &text, advice)
    })
}

/// Parses a time such as `1.5s` or `200ms`. A bare number is seconds.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    const UNITS: [(&str, f64); 6] =
        [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0), ("min", 60.0), ("h", 3600.0)];
    let text = text.trim().to_ascii_lowercase();
    let in_unit = |(unit, seconds): (&str, f64)| Some((text.strip_suffix(unit)?, seconds));
    let (number, seconds) = UNITS.into_iter().find_map(in_unit).unwrap_or((&text, 1.0));
    let number = number.trim().parse::<f64>().ok();
    let time = number.and_then(|number| Duration::try_from_secs_f64(number * seconds).ok());
    time.ok_or("expected a number from 0 up, and one of ns, us, ms, s, min or h")
}

/// Says how much of a run's end is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// A size of the trace file.
    Bytes(u64),
    /// A length of time.
    Time(Duration),
}

/// Parses a size, or a time with its unit. `10m` is a size, and `10min` a time.
pub(crate) fn amount(value: &OsStr) -> Parsed<Amount> {
    let text = trimmed(value);
    let amount = match size_in_bytes(&text) {
        Some(bytes) => (bytes >= 1 << 20).then_some(Amount::Bytes(bytes)),
        None if !text.ends_with(char::is_alphabetic) => None,
        None => time(&text).ok().filter(|time| time.as_millis() >= 100).map(Amount::Time),
    };
    let advice = "valid values are 1M or more, in bytes or with K, M, G or T, and 100ms or more, \
                  with ms, s, min or h";
    amount.ok_or_else(|| BadValue::new("bad size or time", &text, advice))
}

/// Parses how many times as much something must be.
pub(crate) fn factor(value: &OsStr) -> Parsed<f64> {
    let text = trimmed(value);
    let factor = text.trim_end_matches(['x', 'X']).parse::<f64>().ok();
    let factor = factor.filter(|factor| factor.is_finite() && *factor > 1.0);
    factor.ok_or_else(|| BadValue::new("bad value", &text, "expected a number above 1"))
}

/// Converts a size to bytes. `64k`, `64KB` and `64 KiB` are all 65,536.
fn size_in_bytes(text: &str) -> Option<u64> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let number: u64 = text[..text.len() - unit.len()].parse().ok()?;
    let power = match unit.trim_start().to_ascii_lowercase().as_bytes() {
        [] | [b'b'] => 0,
        [prefix] | [prefix, b'b'] | [prefix, b'i', b'b'] => {
            1 + b"kmgt".iter().position(|known| known == prefix)?
        }
        _ => return None,
    };
    number.checked_mul(1 << (10 * power))
}

fn unknown<T>(text: &str, valid: impl IntoIterator<Item = &'static str>) -> BadValue<T> {
    let valid = valid.into_iter().collect::<Vec<_>>().join(", ");
    BadValue::new("unknown value", text, format_args!("valid values are {valid}"))
}

fn names<K: Keyword>() -> impl Iterator<Item = &'static str> {
    K::ALL.iter().map(|value| value.name())
}

pub(crate) fn keyword<K: Keyword>(value: &OsStr) -> Parsed<K> {
    let text = value.to_string_lossy();
    K::named(text.trim()).ok_or_else(|| unknown(&text, names::<K>()))
}

/// Parses a list of keywords, and returns them in the order of [`Keyword::ALL`].
pub(crate) fn keywords<K: Keyword>(value: &OsStr) -> Parsed<Vec<K>> {
    keywords_or(value, None)
}

/// Parses a list of formats, in which `none` is valid and adds nothing. The format that we lack is
/// valid too, and [`crate::find_unsupported`] reports it.
pub(crate) fn formats(value: &OsStr) -> Parsed<Vec<Format>> {
    let text = trimmed(value);
    let (lacking, others): (Vec<_>, Vec<_>) =
        items(&text).partition(|word| is_unsupported_format(word));
    match (lacking.is_empty(), others.is_empty()) {
        (true, _) => keywords_or(value, Some("none")),
        (false, true) => Ok(vec![SUBSTITUTE_FORMAT]),
        (false, false) => keywords_or(others.join(",").as_ref(), Some("none")),
    }
}

fn keywords_or<K: Keyword>(value: &OsStr, extra: Option<&'static str>) -> Parsed<Vec<K>> {
    let text = trimmed(value);
    let is_valid = |word: &str| names::<K>().chain(extra).any(|it| it.eq_ignore_ascii_case(word));
    let is_listed = |value: &K| items(&text).any(|word| word.eq_ignore_ascii_case(value.name()));
    let listed =
        items(&text).any(is_valid).then(|| K::ALL.iter().copied().filter(is_listed).collect());
    match listed {
        Some(listed) if items(&text).all(is_valid) => Ok(listed),
        valid_part => Err(BadValue { valid_part, ..unknown(&text, names::<K>().chain(extra)) }),
    }
}

/// The word that stands in a list of kinds for what is traced when there is no list.
pub const DEFAULT_KINDS: &str = "default";

/// Parses a list of kinds, `all` or `none`. It accepts [`DEFAULT_KINDS`] and leaves it to the caller,
/// since that word stands for only a part of some kinds.
pub(crate) fn kinds(value: &OsStr) -> Parsed<Vec<Kind>> {
    let text = value.to_string_lossy().to_ascii_lowercase();
    let valid = || Kind::ALL.into_iter().map(Kind::name).chain([DEFAULT_KINDS, "all", "none"]);
    let (known, unknown): (Vec<_>, Vec<_>) =
        items(&text).partition(|word| valid().any(|name| name == *word));
    let is_chosen = |kind: &Kind| known.contains(&"all") || known.contains(&kind.name());
    match (!known.is_empty()).then(|| Kind::ALL.into_iter().filter(is_chosen).collect()) {
        Some(chosen) if unknown.is_empty() => Ok(chosen),
        valid_part => {
            let advice = format!("valid kinds are {}", valid().collect::<Vec<_>>().join(", "));
            Err(BadValue {
                valid_part,
                ..BadValue::new("unknown kind", &unknown.join(","), advice)
            })
        }
    }
}

/// Parses a list of wildcard patterns, each of which must match the name of some operation.
pub(crate) fn operations(value: &OsStr) -> Parsed<Vec<WildMatch>> {
    let text = value.to_string_lossy().to_lowercase();
    let (matching, others): (Vec<_>, Vec<_>) = items(&text)
        .map(WildMatch::new_case_insensitive)
        .partition(|pattern| Op::events().any(|event| pattern.matches(event.1)));
    if others.is_empty() {
        return Ok(matching);
    }
    let others = others.iter().map(WildMatch::pattern).collect::<Vec<_>>().join(",");
    Err(BadValue {
        problem: format!("{others:?} matches no operation"),
        advice: "valid values are names with * and ?, such as hipMemcpy*, hsa_signal_*, \
                 omp_mutex_*, roctx_mark, kernel_dispatch, copy_* or memory_*"
            .into(),
        valid_part: Some(matching),
    })
}

/// Parses regular expressions with [`PATTERN_SEPARATOR`] between them.
pub(crate) fn patterns(value: &OsStr) -> Parsed<Vec<Regex>> {
    let compile = |text| Regex::new(text).map_err(|error| BadValue::new("bad value", text, error));
    trimmed(value).split(PATTERN_SEPARATOR).map(compile).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_units_and_refuse_the_rest() {
        let good = ["65536", "65536b", "64k", "64kb", "64 kib", "64KiB"].map(size_in_bytes);
        assert_eq!(good, [Some(65536); 6]);
        let bad = ["", "k", "-1", "1.5g", "7x", "3ib", "3bb", "99999999999t"].map(size_in_bytes);
        assert_eq!(bad, [None; 8]);
    }

    #[test]
    fn an_amount_is_a_time_only_with_a_unit_of_time() {
        let read = |text: &str| amount(text.as_ref()).ok();
        assert_eq!(read("10m"), Some(Amount::Bytes(10 << 20)));
        assert_eq!(read(" 10 Min"), Some(Amount::Time(Duration::from_secs(600))));
        assert_eq!(read("1.5s"), Some(Amount::Time(Duration::from_millis(1500))));
        assert_eq!(["30", "1.5", "1ms", "-3s", "infs", "1.5g"].map(read), [None; 6]);
    }

    #[test]
    fn a_list_keeps_its_good_items_and_names_the_bad_ones() {
        assert_eq!(formats("Chrome, none csv".as_ref()), Ok(vec![Format::Csv, Format::Chrome]));
        assert_eq!(formats("none".as_ref()), Ok(vec![]));
        assert_eq!(formats("xml,csv".as_ref()).unwrap_err().valid_part, Some(vec![Format::Csv]));
        assert_eq!(formats("xml".as_ref()).unwrap_err().valid_part, None);
        let bad = kinds("kernal,ompt".as_ref()).unwrap_err();
        assert_eq!(bad.problem, "unknown kind \"kernal\"");
        assert_eq!(bad.valid_part, Some(vec![Kind::Ompt]));
    }
}
