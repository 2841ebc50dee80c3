//! The flags that narrow a trace by time, step, rank, kind and name.

use super::ChosenRun;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use regex_lite::Regex;
use rocprof_analysis::find_steps;
use rocprof_record::Kind;
use rocprof_settings::time;
use rocprof_symbols::{KernelNames, kernel_name};
use rocprof_trace::{Filter, NameTest, Trace};
use std::error::Error;
use std::ops::RangeInclusive;
use std::time::Duration;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Filters")]
pub struct Selection {
    /// Leave out what ended before this time since the run began, such as 1.5s or 200ms
    #[arg(long, value_name = "TIME", value_parser = time)]
    from: Option<Duration>,
    /// Leave out what began after this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    to: Option<Duration>,
    /// Only these steps of the program's main loop, such as 10-20, or 10- for all from there on
    #[arg(long, value_name = "STEPS", value_parser = steps)]
    steps: Option<RangeInclusive<u64>>,
    /// Only these ranks, such as 0-3,8
    #[arg(long = "rank", value_name = "RANKS", value_delimiter = ',', value_parser = ranks)]
    ranks: Vec<RangeInclusive<u32>>,
    /// Only these kinds
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',', value_parser = kind())]
    kinds: Vec<Kind>,
    /// Only what has a match in its name; may be repeated
    #[arg(long = "name", value_name = "REGEX")]
    names: Vec<Regex>,
    /// Leave out what has a match in its name; may be repeated
    #[arg(long = "exclude-name", value_name = "REGEX")]
    excluded_names: Vec<Regex>,
}

impl Selection {
    /// Opens a trace with only the selected processes and events.
    pub fn open(self, run: &ChosenRun) -> Result<Trace, Box<dyn Error>> {
        let Self { from, to, steps, ranks, kinds, names, excluded_names } = self;
        if from.zip(to).is_some_and(|(from, to)| from > to) {
            return Err("--from is after --to".into());
        }
        let mut trace = run.open()?;
        // The steps are found in the chosen processes, and among all names that are not excluded.
        let name = name_test(Vec::new(), excluded_names.clone());
        trace.select(Filter { ranks, name, ..Filter::default() })?;
        let steps = steps.map_or(Ok(Vec::new()), |numbers| find_steps(&trace, &numbers))?;
        let name = name_test(names, excluded_names);
        trace.select(Filter { from, to, steps, kinds, name, ranks: Vec::new() })?;
        Ok(trace)
    }
}

/// Returns the test for names. A kernel is matched in every style of its name, so that a pattern
/// works whichever is shown.
fn name_test(wanted: Vec<Regex>, excluded: Vec<Regex>) -> Option<NameTest> {
    if wanted.is_empty() && excluded.is_empty() {
        return None;
    }
    Some(Box::new(move |kind, stored| {
        let styles = [KernelNames::Full, KernelNames::Truncated];
        let readable =
            (kind == Kind::Kernel).then(|| styles.map(|style| kernel_name(stored, style)));
        let matches = |pattern: &Regex| {
            pattern.is_match(stored) || readable.iter().flatten().any(|name| pattern.is_match(name))
        };
        (wanted.is_empty() || wanted.iter().any(matches)) && !excluded.iter().any(matches)
    }))
}

fn steps(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.trim().is_empty() { Ok(u64::MAX) } else { last.trim().parse() };
    match (first.trim().parse(), last) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a step's number, or a rising range such as 10-20 or 10-"),
    }
}

fn ranks(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("expected a rank, or a rising range such as 0-3"),
    }
}

fn kind() -> impl TypedValueParser<Value = Kind> {
    PossibleValuesParser::new(Kind::ALL.map(Kind::name)).try_map(|name| {
        Kind::ALL.into_iter().find(|kind| kind.name() == name).ok_or("unknown kind")
    })
}
