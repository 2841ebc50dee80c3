//! Perfetto's trace processor finds every record with its true times, in each format of timeline.

use super::readers::{Exported, list, number, text, without_place};
use super::synthetic::SyntheticTrace;
use crate::harness::*;
use rocprof_record::Op;
use std::collections::BTreeSet;
use std::path::Path;

const TIMELINES: [(&str, &str); 3] = [("pftrace", ""), ("chrome", ""), ("rocprof", ".json")];

/// Returns the depth at which `pftrace` shows each slice.
#[track_caller]
fn assert_true_times(trace: &Path) -> Vec<(String, u64)> {
    // A table has no tracks, so nothing there depends on how the records nest.
    let rows = Exported::new(trace, "json", &[]).rows();
    let expected: BTreeSet<_> =
        rows.into_iter().map(|row| (row.start, row.end, row.name)).collect();
    let mut depths = Vec::new();
    for (format, suffix) in TIMELINES {
        let slices = Exported::new(trace, format, &[]).python("slices.py", &format!("out{suffix}"));
        let name = |slice: &serde_json::Value| without_place(text(&slice["name"])).to_owned();
        let found: BTreeSet<_> = (list(&slices).iter())
            .map(|slice| (number(&slice["start"]), number(&slice["end"]), name(slice)))
            .collect();
        let wrong: Vec<_> = found.symmetric_difference(&expected).take(4).collect();
        assert!(wrong.is_empty(), "{format}: {wrong:?}");
        if format == "pftrace" {
            depths = list(&slices).iter().map(|it| (name(it), number(&it["depth"]))).collect();
        }
    }
    depths
}

#[test]
fn a_range_that_crosses_a_region_and_spans_hundreds_keeps_its_duration() {
    let run = Job::new("omp_crossing_range").run();
    let slices = assert_true_times(&run.path("trace"));
    assert_eq!(slices.iter().filter(|slice| slice.0 == "phase").count(), 3);
}

#[test]
fn a_range_around_thousands_of_others_stays_on_their_track() {
    let mut synthetic = SyntheticTrace::alone();
    for step in 0..3 {
        let start = 100_000 * step;
        for call in 0..2000 {
            synthetic.marker(
                Op::RANGE,
                "call",
                10_000 + step,
                [start + 10 * call, start + 10 * call + 5],
            );
        }
        synthetic.marker(Op::RANGE, "step", 20_000, [start, start + 50_000]);
    }
    synthetic.range("main", [0, 300_000]);
    let depths: BTreeSet<_> = assert_true_times(synthetic.stored().path()).into_iter().collect();
    assert_eq!(
        depths,
        [("main", 0), ("step", 1), ("call", 2)].map(|it| (it.0.into(), it.1)).into()
    );
}

/// Times are coarse, so that many spans begin or end together, and ancestors are arbitrary.
#[test]
fn spans_that_cross_and_tie_at_random_keep_their_times() {
    let mut state = 1u64;
    let mut below = |limit: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % limit
    };
    let (mut synthetic, mut end) = (SyntheticTrace::alone(), 0);
    for index in 0..12_000 {
        end += below(4);
        let longest = match below(3000) {
            0..3 => 10_000,
            3..300 => 30,
            _ => 3,
        };
        let start = end.saturating_sub(below(longest));
        // One in a thousand is stored late.
        let end = if below(1000) == 0 { start + (end - start) / 2 } else { end };
        synthetic.marker(Op::RANGE, format!("span {index}"), below(3), [start, end]);
    }
    assert_eq!(assert_true_times(synthetic.stored().path()).len(), 12_000);
}
