//! Merges rows such as `step 1` and `step 2`, where the other run has one row for them all.

use crate::answers::{Row, Spread, Times, sum};
use rocprof_trace::{OTHER_NAMES, name_pattern};
use std::collections::{BTreeMap, BTreeSet};

/// Returns a run's rows of ranges or marks, with those merged that the other run has merged.
pub(super) fn merged_like(own: &[Row], other: &[Row]) -> Vec<Row> {
    let names: BTreeSet<&str> = other.iter().map(|row| &*row.name).collect();
    // A family's total is too low if some of its names were beyond the limit.
    let has_all_names = own.iter().all(|row| row.name != OTHER_NAMES);
    let mut families = BTreeMap::<String, Vec<&Row>>::new();
    for row in own {
        let pattern =
            (has_all_names && !names.contains(&*row.name)).then(|| name_pattern(&row.name));
        let pattern = pattern.filter(|pattern| names.contains(&**pattern));
        families.entry(pattern.unwrap_or_else(|| row.name.clone())).or_default().push(row);
    }
    families.into_iter().map(|(name, rows)| merge(name, &rows)).collect()
}

fn merge(name: String, rows: &[&Row]) -> Row {
    let all = || rows.iter().map(|row| row.times);
    let (count, total_ns) = (sum(all().map(|it| it.count)), sum(all().map(|it| it.total_ns)));
    // It is exact where each name was used once, as a step's is.
    let quantile = |percent: u64, of: fn(Times) -> Option<u64>| {
        let mut values: Vec<_> =
            all().map(|it| Some((of(it)?, it.count))).collect::<Option<_>>()?;
        values.sort_unstable();
        let mut left = count.saturating_mul(percent).div_ceil(100);
        values.into_iter().find_map(|(value, count)| {
            left = left.saturating_sub(count);
            (left == 0).then_some(value)
        })
    };
    let (median_ns, p99_ns) = (quantile(50, |it| it.median_ns), quantile(99, |it| it.p99_ns));
    let mean_ns = total_ns / count.max(1);
    let times = Times { count, total_ns, mean_ns, median_ns, p99_ns, ..Times::default() };
    let add = |one: Spread, other: Spread| Spread {
        min_ns: sum([one.min_ns, other.min_ns]),
        max_ns: sum([one.max_ns, other.max_ns]),
        ..one
    };
    Row {
        name,
        times,
        ranks: rows.iter().filter_map(|row| row.ranks).reduce(add),
        ..Row::default()
    }
}
