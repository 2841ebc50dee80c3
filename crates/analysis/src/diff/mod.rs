//! Compares two runs, to find what got slower.

mod families;
mod pairs;

use crate::Section;
use crate::answers::{Answers, Listing, Row, Times};
use families::merged_like;
use pairs::pairs;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// The part of an analysis that is compared. It can also be read from a summary's JSON.
#[derive(Deserialize)]
pub struct Run {
    pub elapsed_ns: u64,
    pub dropped: u64,
    pub warnings: Vec<String>,
    pub sections: BTreeMap<Section, Listing>,
    ranks: Option<Ranks>,
}

#[derive(Deserialize)]
struct Ranks {
    /// The number of ranks that have a trace.
    count: u64,
}

impl From<Answers> for Run {
    fn from(answers: Answers) -> Self {
        let Answers { elapsed_ns, sections, status, ranks, .. } = answers;
        let (dropped, ranks) = (status.losses.total(), ranks.map(|it| Ranks { count: it.count }));
        Self { elapsed_ns, dropped, warnings: status.warnings, sections, ranks }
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

impl Side {
    fn divided_by(self, ranks: u64) -> Self {
        Self { count: self.count.div_ceil(ranks), time_ns: self.time_ns / ranks }
    }
}

/// Turns a row's totals over all ranks into those of one rank. The mean would fall as ranks are
/// added that lack the row, so for such a row it takes the slowest rank.
fn for_one_rank(rows: [Option<&Row>; 2], ranks: [u64; 2]) -> [Option<Side>; 2] {
    let is_uneven = rows.iter().flatten().filter_map(|row| row.ranks).any(|it| it.min_ns == 0);
    let of_one = |Row { times, ranks: spread, .. }: &Row, ranks| {
        let all = Side { count: times.count, time_ns: times.total_ns };
        match spread.filter(|spread| spread.max_ns > 0) {
            _ if !is_uneven => all.divided_by(ranks),
            Some(spread) => {
                let count = all.count as f64 * spread.max_ns as f64 / all.time_ns.max(1) as f64;
                Side { count: count.round() as u64, time_ns: spread.max_ns }
            }
            None => all,
        }
    };
    [0, 1].map(|side| rows[side].map(|row| of_one(row, ranks[side])))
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
    /// The number of ranks in each run. If they differ, totals are those of one rank.
    pub ranks: [u64; 2],
    /// Whether both runs have kernels, and nothing about those could be compared.
    #[serde(skip)]
    pub has_unchecked_kernels: bool,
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
        let ranks = runs.map(|run| run.ranks.as_ref().map_or(1, |ranks| ranks.count.max(1)));
        let is_total = self.measure == Measure::Total;
        let is_per_rank = is_total && ranks[0] != ranks[1];
        let (mut changes, mut compared, mut compared_kernels) = (Vec::new(), 0, 0);
        let mut sections: Vec<_> = runs.iter().flat_map(|run| run.sections.keys()).collect();
        sections.sort();
        sections.dedup();
        for &section in sections {
            let rows =
                runs.map(|run| run.sections.get(&section).map_or(&[][..], |all| &all.top.rows));
            let is_marker =
                matches!(section, Section::Ranges | Section::ProcessRanges | Section::Marks);
            let merged =
                is_marker.then(|| [0, 1].map(|side| merged_like(rows[side], rows[1 - side])));
            for pair in pairs(section, merged.as_ref().map_or(rows, |[old, new]| [old, new])) {
                let [old, new] = pair.map(|row| row.map(|row| self.side(row)).transpose());
                let sides = if is_per_rank { for_one_rank(pair, ranks) } else { [old?, new?] };
                let is_in_both = pair.iter().all(Option::is_some);
                compared += usize::from(is_in_both);
                compared_kernels += usize::from(is_in_both && section == Section::Kernels);
                let name = pair[1].or(pair[0]).map_or("", |row| &row.name);
                changes.push(self.change(Some(section), name, sides));
            }
        }

        let kernels = runs.map(|run| run.sections.get(&Section::Kernels));
        let has_unpaired_kernels = kernels.iter().all(Option::is_some) && compared_kernels == 0;
        if is_total {
            let elapsed = runs.map(|run| Some(Side { count: 1, time_ns: run.elapsed_ns }));
            changes.insert(0, self.change(None, "elapsed", elapsed));
            // A kernel that is renamed, or split in two, still shows here.
            if has_unpaired_kernels || kernels.iter().flatten().any(|all| all.top.of > 1) {
                let totals = [0, 1].map(|side| {
                    let all =
                        kernels[side].map(|all| Side { count: all.count, time_ns: all.total_ns });
                    all.map(|all| all.divided_by(if is_per_rank { ranks[side] } else { 1 }))
                });
                changes.insert(1, self.change(None, "all kernels", totals));
            }
        }
        changes.retain(|change| change.added_ns.unsigned_abs() >= self.min_time_ns.max(1));
        changes.sort_by_key(|change| Reverse(change.added_ns));
        Ok(Diff {
            format: Answers::FORMAT,
            rule: self,
            ranks,
            has_unchecked_kernels: has_unpaired_kernels && !is_total,
            compared,
            over_threshold: changes.iter().filter(|change| change.over_threshold).count(),
            changes,
        })
    }
}
