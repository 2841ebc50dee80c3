//! A program that was run again for more counters.

use super::*;
use crate::formats::synthetic::SECOND;
use tempfile::TempDir;

const BOTH: &str = "SQ_WAVES TCC_HIT_sum";
const COMBINED: &str = "--metric=hits_per_wave=TCC_HIT_sum/SQ_WAVES";

/// Each dispatch has its ID and its kernel. Its load is its ID, and 100 more for each rank.
fn store_pass(directory: &Path, [pass, rank]: [u32; 2], names: &str, dispatches: &[(u64, &str)]) {
    let mut counted =
        Counted::new(SyntheticTrace::new("host", rank, SECOND).later(u64::from(pass - 1) * SECOND));
    counted.add_group(1, group(pass, names));
    for &(dispatch, name) in dispatches {
        counted.dispatch(dispatch, name, 1, dispatch + 100 * u64::from(rank));
    }
    counted.synthetic.range("run", [0, 5000]);
    let directory = directory.join(format!("pass_{pass}"));
    std::fs::create_dir_all(&directory).unwrap();
    counted.synthetic.store(&directory);
}

/// The second pass stores its kernels in another order, and counts the first's counter again.
fn two_passes() -> TempDir {
    let trace = TempDir::new().unwrap();
    store_pass(trace.path(), [1, 0], "SQ_WAVES", &[(1, "scale"), (2, "reverse"), (3, "scale")]);
    store_pass(
        trace.path(),
        [2, 0],
        "TCC_HIT_sum SQ_WAVES",
        &[(3, "scale"), (1, "scale"), (2, "reverse")],
    );
    trace
}

#[test]
fn wide_tables_join_passes_by_dispatch() {
    let trace = two_passes();
    let all = values(&[(1, 1), (2, 2), (3, 3)], &format!("{BOTH} hits_per_wave"), None);
    for format in ["counters", "rocprof"] {
        let exported = Exported::new(trace.path(), format, &[COMBINED]);
        assert_values(&exported, &all);
        assert!(!exported.stderr.contains("warning"), "{}", exported.stderr);
    }
    let window = Exported::new(trace.path(), "counters", &["--from=1500ns", "--to=2500ns"]);
    assert_values(&window, &values(&[(2, 2)], BOTH, None));
    assert!(!window.stderr.contains("warning"), "{}", window.stderr);
    let files = Exported::new(trace.path(), "omnitrace", &[]);
    assert_eq!(files.stderr.lines().count(), 2);
    assert_contains(&files.read("-device-0-TCC_HIT_sum.txt"), " 3296.000000 |");
}

#[test]
fn the_summary_has_the_counters_of_all_passes_and_the_time_of_one() {
    let trace = two_passes();
    // A helper that each pass starts, and that counts nothing.
    for pass in ["pass_1", "pass_2"] {
        let mut helper = SyntheticTrace::alone();
        helper.range("helper", [0, 10]);
        helper.store(&trace.path().join(pass));
    }
    let answers = answers_with(trace.path(), &[COMBINED]);
    for name in ["SQ_WAVES", "TCC_HIT_sum", "hits_per_wave"] {
        assert_figure(&answers, "scale", name, &[1, 3]);
    }
    let sections = &answers["sections"];
    assert_eq!([&sections["kernels"]["total_ns"], &sections["ranges"]["total_ns"]], [300, 5010]);
    assert_eq!((&answers["elapsed_ns"], &answers["ranks"]), (&json!(5000), &Value::Null));
    assert_eq!(answers["counters"]["passes"], json!([1, 2]));
    let [warning] = &answers["warnings"].as_array().unwrap()[..] else { panic!("{answers:#}") };
    assert_contains(warning.as_str().unwrap(), "counting serialized the kernels");
    assert_contains(
        &summary_of(trace.path()),
        "passes: 2; the counters are of all, and the rest of pass 1",
    );
    assert!(tool(&[&"report", &trace.path(), &"-o", &"-"]).1.contains("TCC_HIT_sum"));
    assert_figure(&answers_with(trace.path(), &["--to=1500ns"]), "scale", "TCC_HIT_sum", &[1]);
    assert_figure(&answers_with(&trace.path().join("pass_2"), &[]), "scale", "SQ_WAVES", &[1, 3]);
}

#[test]
fn each_rank_is_joined_with_its_own_passes() {
    let trace = TempDir::new().unwrap();
    for rank in 0..3 {
        for (pass, names) in (1..).zip(["SQ_WAVES", "TCC_MISS_sum", "TCC_HIT_sum"]) {
            // The metric does not need the pass that one rank lacks this dispatch in.
            let dispatches: &[_] = if [pass, rank] == [2, 1] { &[] } else { &[(1, "scale")] };
            store_pass(trace.path(), [pass, rank], names, dispatches);
        }
    }
    let rows = Exported::new(trace.path(), "counters", &[COMBINED])
        .duckdb("SELECT rank, TCC_MISS_sum::DOUBLE AS misses, hits_per_wave FROM read_csv('out')");
    let row = |rank: u64| {
        let [misses, ratio] =
            ["TCC_MISS_sum", "hits_per_wave"].map(|name| expected(name, 1 + 100 * rank));
        json!({"rank": rank, "misses": misses.filter(|_| rank != 1), "hits_per_wave": ratio})
    };
    assert_eq!(rows, json!([0, 1, 2].map(row)));
    let answers = answers_with(trace.path(), &[]);
    assert_eq!([&answers["ranks"]["count"], &answers["sections"]["kernels"]["count"]], [3, 3]);
    assert_figure(&answers, "scale", "TCC_HIT_sum", &[1, 101, 201]);
    let files = Exported::new(trace.path(), "omnitrace", &[]);
    assert_contains(&files.read("-device-0-SQ_WAVES-2.txt"), " 10840.000000 |");
}

#[test]
fn dispatches_that_differ_between_passes_are_not_joined_and_get_a_warning() {
    let trace = TempDir::new().unwrap();
    store_pass(trace.path(), [1, 0], "SQ_WAVES", &[(1, "scale"), (2, "reverse"), (3, "scale")]);
    let swapped = [(1, "scale"), (2, "scale"), (3, "reverse"), (u64::from(u32::MAX) / 10, "extra")];
    store_pass(trace.path(), [2, 0], "TCC_HIT_sum", &swapped);
    let exported = Exported::new(trace.path(), "counters", &[]);
    let mut all = values(&[(1, 1)], BOTH, None);
    all.extend(values(&[(2, 2), (3, 3)], "SQ_WAVES", None));
    assert_values(&exported, &all);

    // A kernel's figures need no match.
    let answers = answers_with(trace.path(), &[]);
    assert_figure(&answers, "scale", "TCC_HIT_sum", &[1, 2]);
    for warnings in [&exported.stderr, &answers["warnings"].to_string()] {
        assert_contains(
            warnings,
            "2 of the 4 dispatches of pass 2 (from ID 2) are of another kernel",
        );
        assert_contains(warnings, "1 of the 4 dispatches of pass 2 are missing from pass 1");
    }
}

#[test]
fn other_formats_keep_each_pass_as_it_ran_and_give_the_first_a_metric_of_both() {
    let trace = TempDir::new().unwrap();
    for (pass, names) in [(1, "SQ_WAVES"), (2, "TCC_HIT_sum")] {
        store_pass(trace.path(), [pass, 0], names, &[(1, "scale"), (2, "reverse"), (3, "scale")]);
    }
    let rows = Exported::new(trace.path(), "rocpd", &[COMBINED]).sqlite(
        "SELECT start / 1000000000 AS pass, counter_name AS name, count(*) AS dispatches
        FROM counters_collection GROUP BY pass, name",
    );
    let wanted = [(1, "SQ_WAVES"), (1, "hits_per_wave"), (2, "TCC_HIT_sum")];
    assert_eq!(
        rows,
        json!(wanted.map(|(pass, name)| json!({"pass": pass, "name": name, "dispatches": 3})))
    );
}
