//! Names that share a row.

use super::*;
use crate::formats::synthetic::SyntheticTrace;

fn counts_in(listing: &Value) -> BTreeMap<&str, u64> {
    let rows = list(&listing["rows"]).iter();
    rows.map(|row| (row["name"].as_str().unwrap(), number(&row["count"]))).collect()
}

#[test]
fn counters_and_suffixes_share_a_row_in_every_table_and_in_stored_totals() {
    const STEPS: u64 = 10_000;
    let job = || Job::new(&format!("roctx_operators {STEPS}"));
    let rows = [("aten::mm", 2 * STEPS), ("layer 1", STEPS), ("layer 2", STEPS), ("step *", STEPS)];
    let answers = answers_with(&job().run().path("trace"), &[]);
    assert_eq!(counts_in(&answers["sections"]["ranges"]), rows.into());
    let tree = tree_of(&answers);
    assert!(tree.len() == 5 && tree["step */layer 2/aten::mm"]["calls"] == STEPS, "{tree:?}");

    let totals = answers_with(&job().env("ROCPROF_TOTALS_ONLY", 1).run().path("trace"), &[]);
    assert_eq!(counts_in(&totals["sections"]["ranges"]), rows.into());
}

#[test]
fn a_number_is_a_counter_only_if_its_names_are_enough_and_do_not_repeat() {
    let (mut trace, mut expected) = (SyntheticTrace::alone(), BTreeMap::new());
    let mut now = 0;
    for (stem, names, rounds, is_counter) in [
        ("solve ", 5, 1, true),
        ("phase ", 4, 1, false),
        ("layer ", 32, 2, false),
        ("ProfilerStep#", 2, 1, true),
        ("Runge-Kutta step ", 4, 3, false),
        ("batch ", 10, 3, true),
        ("particle ", 1025, 2, true),
        ("conv", 20, 1, false),
    ] {
        for index in 0..names * rounds {
            let name = format!("{stem}{}", index % names);
            trace.range(&name, [now, now + 5]);
            now += 10;
            *expected.entry(if is_counter { format!("{stem}*") } else { name }).or_insert(0) += 1;
        }
    }
    let stored = trace.stored();
    let answers = answers_with(stored.path(), &[]);
    let expected = expected.iter().map(|(name, &count)| (&**name, count)).collect();
    assert_eq!(counts_in(&answers["sections"]["ranges"]), expected);

    // A filter sees a record's own name, and does not make a label a counter. So does an export.
    let first_round = answers_with(stored.path(), &["--to", "405ns", "--name", "layer|solve 3"]);
    let rows = counts_in(&first_round["sections"]["ranges"]);
    assert_eq!((rows.len(), rows["solve *"], rows["layer 31"]), (33, 1, 1));
    Timeline::export(stored.path()).only("solve 3");
}
