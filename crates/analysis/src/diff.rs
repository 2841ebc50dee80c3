//! Compares two runs, to find what got slower.

use crate::Section;
use crate::answers::{Answers, Listing, Row, Times};
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

/// The part of an analysis that is compared. It can also be read from a summary's JSON.
#[derive(Deserialize)]
pub struct Run {
    pub elapsed_ns: u64,
    pub dropped: u64,
    pub warnings: Vec<String>,
    pub sections: BTreeMap<Section, Listing>,
}

impl From<Answers> for Run {
    fn from(answers: Answers) -> Self {
        let Answers { elapsed_ns, sections, status, .. } = answers;
        Self { elapsed_ns, dropped: status.losses.total(), warnings: status.warnings, sections }
    }
}

/// The statistic by which rows are compared.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    Total,
    Mean,
    Median,
    P99,
}

impl Measure {
    pub const ALL: [Self; 4] = [Self::Total, Self::Mean, Self::Median, Self::P99];

    pub fn name(self) -> &'static str {
        match self {
            Self::Total => "total",
            Self::Mean => "mean",
            Self::Median => "median",
            Self::P99 => "p99",
        }
    }

    fn of(self, times: &Times) -> Option<u64> {
        match self {
            Self::Total => Some(times.total_ns),
            Self::Mean => Some(times.mean_ns),
            Self::Median => times.median_ns,
            Self::P99 => times.p99_ns,
        }
    }
}

/// The settings of a comparison.
#[derive(Clone, Copy, Serialize)]
pub struct Rule {
    pub measure: Measure,
    /// The greatest rise that passes, as a share.
    pub threshold: Option<f64>,
    /// The least change, summed over all calls, that is not taken for noise.
    pub min_time_ns: u64,
}

/// A row's figures in one of the two runs.
#[derive(Clone, Copy, Serialize)]
pub struct Side {
    pub count: u64,
    /// The time, by the rule's measure.
    pub time_ns: u64,
}

/// The difference in one row.
#[derive(Serialize)]
pub struct Change {
    /// The row's section, or `None` for the run as a whole.
    pub section: Option<Section>,
    pub name: String,
    /// The figures in the first run. This or `after` is `None` if that run lacks the row.
    pub before: Option<Side>,
    pub after: Option<Side>,
    /// The change as a fraction of the time before.
    pub change: Option<f64>,
    /// The time that the change adds up to over all calls.
    pub added_ns: i64,
    pub over_threshold: bool,
}

/// The result of a comparison.
#[derive(Serialize)]
pub struct Diff {
    pub format: u32,
    #[serde(flatten)]
    pub rule: Rule,
    /// How many rows are in both runs, and how many changes are over the threshold.
    pub compared: usize,
    pub over_threshold: usize,
    /// The changes that are not noise, the greatest slowdown first.
    pub changes: Vec<Change>,
}

#[derive(Debug, thiserror::Error)]
#[error("a trace that has only totals has no {}; compare by total or by mean", .0)]
pub struct NoSuchMeasure(&'static str);

impl Rule {
    fn change(&self, section: Option<Section>, name: &str, sides: [Option<Side>; 2]) -> Change {
        let [before, after] = sides;
        let [old, new] = sides.map(|side| side.map_or(0.0, |side| side.time_ns as f64));
        let calls = after.or(before).filter(|_| self.measure != Measure::Total);
        let added_ns = ((new - old) * calls.map_or(1.0, |side| side.count as f64)) as i64;
        let change = before.and(after).map(|_| (new - old) / old.max(1.0));
        let is_over = change.zip(self.threshold).is_some_and(|(change, limit)| change > limit);
        let over_threshold = is_over && added_ns.unsigned_abs() >= self.min_time_ns;
        Change { section, name: name.to_owned(), before, after, change, added_ns, over_threshold }
    }

    fn side(&self, row: &Row) -> Result<Side, NoSuchMeasure> {
        let time_ns = self.measure.of(&row.times).ok_or(NoSuchMeasure(self.measure.name()))?;
        Ok(Side { count: row.times.count, time_ns })
    }

    pub fn compare(self, runs: [&Run; 2]) -> Result<Diff, NoSuchMeasure> {
        let (mut changes, mut compared) = (Vec::new(), 0);
        let whole = |time_ns| Some(Side { count: 1, time_ns });
        if self.measure == Measure::Total {
            changes.push(self.change(None, "elapsed", runs.map(|run| whole(run.elapsed_ns))));
            // A kernel that is renamed, or split in two, still shows here.
            let kernels = runs.map(|run| run.sections.get(&Section::Kernels));
            let total = |all: &Listing| Side { count: all.count, time_ns: all.total_ns };
            if kernels.iter().flatten().any(|all| all.top.of > 1) {
                changes.push(self.change(None, "all kernels", kernels.map(|all| all.map(total))));
            }
        }
        let mut sections: Vec<_> = runs.iter().flat_map(|run| run.sections.keys()).collect();
        sections.sort();
        sections.dedup();
        for &section in sections {
            let [before, after] =
                runs.map(|run| run.sections.get(&section).map_or(&[][..], |all| &all.top.rows));
            for pair in pairs(before, after) {
                let [old, new] = pair.map(|row| row.map(|row| self.side(row)).transpose());
                let name = pair[1].or(pair[0]).map_or("", |row| &row.name);
                compared += usize::from(pair.iter().all(Option::is_some));
                changes.push(self.change(Some(section), name, [old?, new?]));
            }
        }
        changes.retain(|change| change.added_ns.unsigned_abs() >= self.min_time_ns.max(1));
        changes.sort_by_key(|change| Reverse(change.added_ns));
        let over_threshold = changes.iter().filter(|change| change.over_threshold).count();
        Ok(Diff { format: Answers::FORMAT, rule: self, compared, over_threshold, changes })
    }
}

/// Pairs the rows of two runs. Rows of one name pair up in the order of their totals. An edit moves
/// code, so a remaining row pairs with the only one whose name differs in nothing but a line or an
/// offset.
fn pairs<'a>(before: &'a [Row], after: &'a [Row]) -> Vec<[Option<&'a Row>; 2]> {
    let mut by_name = BTreeMap::<&str, VecDeque<&Row>>::new();
    for row in before.iter() {
        by_name.entry(&row.name).or_default().push_back(row);
    }
    let (mut pairs, mut left) = (Vec::new(), BTreeMap::<String, [Vec<&Row>; 2]>::new());
    for row in after {
        match by_name.get_mut(&*row.name).and_then(VecDeque::pop_front) {
            Some(old) => pairs.push([Some(old), Some(row)]),
            None => left.entry(without_position(&row.name)).or_default()[1].push(row),
        }
    }
    for row in by_name.into_values().flatten() {
        left.entry(without_position(&row.name)).or_default()[0].push(row);
    }
    for [old, new] in left.into_values() {
        if let (&[old], &[new]) = (&old[..], &new[..]) {
            pairs.push([Some(old), Some(new)]);
        } else {
            pairs.extend(old.into_iter().map(|row| [Some(row), None]));
            pairs.extend(new.into_iter().map(|row| [None, Some(row)]));
        }
    }
    pairs
}

fn without_position(name: &str) -> String {
    if let Some((function, _)) = name.split_once(" [omp target, line ") {
        return format!("{function} [omp target]");
    }
    let Some((construct, place)) = name.split_once(" at ").filter(|_| name.starts_with("omp_"))
    else {
        return name.to_owned();
    };
    let (position, function) = place.split_once(" in ").unwrap_or((place, ""));
    let file = position.rsplit_once([':', '+']).map_or("", |(file, _)| file);
    format!("{construct} at {file} in {function}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_moved_is_compared_unless_it_could_be_either_of_two() {
        let rows = |names: &[&str]| -> Vec<Row> {
            let (times, transfer, ranks) = Default::default();
            names
                .iter()
                .map(|&name| Row { name: name.into(), times, share: None, transfer, ranks })
                .collect()
        };
        let before = rows(&["omp_work at a.c:7 in f", "omp_work at a.c:20 in g", "step at 12:00"]);
        let after = rows(&[
            "omp_work at a.c:9 in f",
            "omp_work at a.c:22 in g",
            "omp_work at a.c:25 in g",
            "step at 12:01",
        ]);
        let pairs = pairs(&before, &after);
        let both: Vec<_> = pairs.iter().filter_map(|[old, new]| old.zip(*new)).collect();
        let [(old, new)] = both[..] else { panic!("{} pairs", both.len()) };
        assert_eq!([&old.name, &new.name], [&before[0].name, &after[0].name]);
        assert_eq!(pairs.len(), 6);
    }
}
