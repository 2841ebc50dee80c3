//! `--metric`

use super::*;
use tempfile::TempDir;

const COUNTED: &str = "VALUInsts TCC_HIT_sum TCC_MISS_sum";

fn counted() -> TempDir {
    let mut counted = Counted::of(0, COUNTED);
    counted.dispatch(1, "scale", 1, 3);
    counted.dispatch(2, "scale", 1, 0);
    counted.synthetic.stored()
}

#[test]
fn a_metric_that_nobody_asked_for_comes_from_the_raw_values() {
    let trace = counted();
    let flags =
        ["--metric=l2cachehit", "--metric=SQ_WAVES", "--metric=hits_per_wave = TCC_HIT/SQ_WAVES"];
    let names = format!("{COUNTED} L2CacheHit SQ_WAVES hits_per_wave");
    for (format, by_zero) in [("counters", None), ("csv", Some(0.0))] {
        let exported = Exported::new(trace.path(), format, &flags);
        assert_values(&exported, &values(&[(1, 3), (2, 0)], &names, by_zero));
    }
    let answers =
        answers_with(trace.path(), &[&flags[..], &["--metric=twice=2*hits_per_wave"]].concat());
    assert_figure(&answers, "scale", "L2CacheHit", &[3, 0]);
    assert_eq!(figure(&answers, "scale", "twice")["mean"], 2.0 * 2224.0 / 2920.0);
}

#[test]
fn a_metric_may_be_defined_in_a_file_and_have_the_name_of_a_column() {
    let trace = counted();
    let file = trace.path().join("mine.xml");
    let xml =
        "<gfx90a>\n<metric name=hits_per_wave expr=sum(TCC_HIT,32)/SQ_WAVES></metric>\n</gfx90a>";
    std::fs::write(&file, xml).unwrap();
    let flags = ["--metric", "hits_per_wave", "-E", file.to_str().unwrap()];
    assert_figure(&answers_with(trace.path(), &flags), "scale", "hits_per_wave", &[3, 0]);

    let parquet = Exported::new(trace.path(), "parquet", &["--metric", "Bytes=64*TCC_MISS"]);
    let found =
        parquet.duckdb("SELECT max(bytes) AS own, max(Bytes_) AS metric FROM read_parquet('out')");
    assert_eq!(found, json!([{"own": null, "metric": 64.0 * 2416.0}]));
}

#[test]
fn a_metric_that_cannot_be_had_gets_an_error_that_says_why() {
    let trace = counted();
    let stored = "the trace has raw values of SQ_INSTS_VALU SQ_WAVES TCC_HIT TCC_MISS";
    for (flags, message) in [
        ("--metric=GPUBusy", &*format!("GPUBusy: GRBM_GUI_ACTIVE was not counted; {stored}")),
        ("--metric=SQ_WAVE", "the nearest are SQ_WAVES"),
        ("--metric=x=SQ_WAVES+", "expected a name at its end"),
        ("--metric=x=x+1", "it depends on itself"),
        ("--metric=VALUInsts=1", "VALUInsts is a column already"),
        ("--metric=a,b=1", "bad name"),
        ("--metric=x -E /nonexistent.yaml", "/nonexistent.yaml"),
    ] {
        for verb in ["summary", "export -o -", "report -o -"] {
            let words: Vec<&str> = verb.split(' ').chain(flags.split(' ')).collect();
            assert_contains(&error_of(trace.path(), &words), message);
        }
    }
    let without = repository().join("tests/samples/v1");
    assert_contains(&error_of(&without, &["summary", "--metric=GPUBusy"]), "has no counters");
}
