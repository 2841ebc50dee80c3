//! Memory and open files do not grow with the trace. `scripts/benchmark_reading.py` goes further.

use super::FORMATS;
use super::readers::{Exported, list, number};
use super::synthetic::{SECOND, SyntheticTrace};
use crate::harness::*;
use rocprof_record::definition::ThreadName;
use rocprof_record::{ContextSet, Header, Op, TextId, TextRole, Tid};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

/// Returns the peak of memory in MiB, and what was printed.
fn with_few_files(trace: &Path, arguments: &str) -> (u64, String) {
    let directory = tempfile::tempdir().unwrap();
    let line = format!(r#"ulimit -n 32; exec /usr/bin/time -f %M "$0" {arguments} "$1""#);
    let mut command = Command::new("sh");
    command.args(["-c", &line]).arg(executable()).arg(trace);
    let (status, stdout, stderr) = execute(command.current_dir(&directory));
    assert!(status.success(), "{arguments}: {stderr}");
    (stderr.lines().last().unwrap().parse::<u64>().unwrap() >> 10, stdout)
}

#[test]
fn a_thousand_ranks_need_only_a_few_open_files() {
    let trace = tempfile::tempdir().unwrap();
    for rank in 0..1000 {
        let mut synthetic = SyntheticTrace::new(&format!("node{}", rank / 8), rank, SECOND);
        synthetic.kernel("kernel", [0, 10]);
        synthetic.store(trace.path());
    }
    let (mebibytes, summary) = with_few_files(trace.path(), "summary");
    assert!(mebibytes < 256, "{mebibytes} MiB");
    assert_contains(&summary, "1,000 records");
    let (mebibytes, json) = with_few_files(trace.path(), "export -f chrome -o -");
    assert!(mebibytes < 256, "{mebibytes} MiB");
    assert_eq!(json.matches(r#""cat":"kernel""#).count(), 1000);
}

#[test]
fn ranks_that_different_cores_convert_keep_their_events_and_their_own_arrows() {
    const RANKS: u32 = 70;
    let (trace, mut expected) = (tempfile::tempdir().unwrap(), Vec::new());
    for rank in 0..RANKS {
        let mut synthetic = SyntheticTrace::new(&format!("node{rank}"), rank, SECOND);
        synthetic.kernel(format!("kernel {rank}"), [100, 200]);
        synthetic.range(format!("range {rank}"), [10, 300 + u64::from(rank)]);
        synthetic.store(trace.path());
        expected.extend(synthetic.rows);
    }
    super::assert_every_format_has(trace.path(), &[], &expected);
    let json = with_few_files(trace.path(), "export -f chrome -o -").1;
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    let starts = list(&json["traceEvents"]).iter().filter(|event| event["ph"] == "s");
    let flows = BTreeSet::from_iter(starts.map(|event| event["id"].to_string()));
    assert_eq!(flows.len(), RANKS as usize);
}

#[test]
fn threads_of_ranks_that_different_cores_convert_keep_their_ids_and_stay_apart() {
    const RANKS: u32 = 40;
    let trace = tempfile::tempdir().unwrap();
    for rank in 0..RANKS {
        let mut synthetic = SyntheticTrace::new(&format!("node{rank}"), rank, SECOND);
        let name = TextId(synthetic.text(b"worker", TextRole::Symbol));
        // The first thread has an ID of its own, and the trace does not name the last.
        let tids = [1000 + rank, 500, 600];
        for tid in &tids[..2] {
            synthetic.define(ThreadName { tid: Tid(*tid), name, given: true });
        }
        for tid in tids.map(u64::from) {
            let header = Header::new(Op::RANGE, ContextSet::ALL, 1).0;
            synthetic.words(&[header, tid, tid, 0, SECOND + 10, SECOND + 20, name.0]);
        }
        synthetic.store(trace.path());
    }
    let perfetto = Exported::new(trace.path(), "pftrace", &[]).perfetto();
    let tids = list(&perfetto["slices"]).iter().map(|slice| number(&slice["track"]["tid"]));
    let tids = BTreeSet::from_iter(tids);
    assert_eq!(tids.len(), 3 * RANKS as usize);
    assert!((1000..1000 + RANKS).chain([500, 600]).all(|tid| tids.contains(&tid.into())));
}

#[test]
fn texts_that_do_not_fit_in_memory_are_all_exported() {
    const TEXTS: u64 = 25_000;
    let (mut synthetic, padding) = (SyntheticTrace::alone(), "x".repeat(4000));
    let mut far_from_its_use = 0;
    for index in 0..TEXTS {
        synthetic.range(format!("{index} {padding}"), [10 * index + 1, 10 * index + 5]);
        if index == TEXTS / 2 {
            far_from_its_use = synthetic.text(b"the second half", TextRole::Message);
        }
        if index % 100 == 0 {
            synthetic.next_chunk();
        }
    }
    synthetic.event(Op::RANGE, 0, [5 * TEXTS, 10 * TEXTS], &[far_from_its_use]);
    let trace = synthetic.stored();

    // The texts alone are 95 MiB.
    for format in FORMATS {
        let (mebibytes, _) = with_few_files(trace.path(), &format!("export -f {format}"));
        assert!(mebibytes < 95, "{format}: {mebibytes} MiB");
    }
    let names = Exported::new(trace.path(), "parquet", &[]).duckdb(
        "SELECT count_if(name = (start_ns - 1000000000) // 10 || ' ' || repeat('x', 4000))::INT AS near,
            count_if(name = 'the second half')::INT AS far FROM read_parquet('out')",
    );
    assert_eq!(names, serde_json::json!([{"near": TEXTS, "far": 1}]));
    assert_contains(&summary_of(trace.path()), "the second half");
}
