//! Several processes on one clock, and the filters.

use super::assert_every_format_has;
use super::readers::{Exported, Row, list};
use super::synthetic::{SECOND, SyntheticTrace};
use crate::harness::*;
use serde_json::json;
use tempfile::TempDir;

const LONGEST_UPTIME: u64 = 5000 * SECOND;

/// Three ranks with one pid, which begin together. In second N, rank N has a range and a kernel.
fn on_three_hosts() -> TempDir {
    let directory = TempDir::new().unwrap();
    let hosts = [("c", 60 * SECOND), ("b", LONGEST_UPTIME), ("a", SECOND)];
    for (rank, (host, uptime)) in (0..).zip(hosts) {
        let (mut synthetic, start) =
            (SyntheticTrace::new(host, rank, uptime), u64::from(rank) * SECOND);
        synthetic.range(format!("step {rank}"), [start, start + 900]);
        synthetic.kernel("_ZN4mesh5scaleEPf", [start + 100, start + 200]);
        synthetic.store(directory.path());
    }
    directory
}

fn range(rank: u64) -> Row {
    let start = LONGEST_UPTIME + rank * SECOND;
    Row::new("marker", &format!("step {rank}"), [start, start + 900])
}

fn kernel(rank: u64) -> Row {
    let start = LONGEST_UPTIME + rank * SECOND;
    Row::new("kernel", "mesh::scale(float*)", [start + 100, start + 200])
}

#[test]
fn hosts_that_booted_at_different_times_are_on_one_clock() {
    let rows = [[0, 1, 2].map(range), [0, 1, 2].map(kernel)].concat();
    assert_every_format_has(on_three_hosts().path(), &[], &rows);
}

#[test]
fn ranks_that_have_one_pid_stay_apart() {
    let trace = on_three_hosts();
    let export = |format| Exported::new(trace.path(), format, &[]);
    let perfetto = export("pftrace").perfetto();
    let processes: Vec<_> =
        list(&perfetto["tracks"]).iter().filter(|track| track["type"] == "process").collect();
    let ranges = list(&perfetto["slices"]).iter().filter(|slice| slice["kind"] == "marker_api");
    for (rank, range) in ranges.enumerate() {
        let owners = processes.iter().filter(|process| process["pid"] == range["track"]["pid"]);
        assert_eq!(
            owners.map(|process| &process["name"]).collect::<Vec<_>>(),
            [&json!(format!("app rank {rank}"))]
        );
    }

    let expected =
        json!([{"rank": 0, "host": "c"}, {"rank": 1, "host": "b"}, {"rank": 2, "host": "a"}]);
    let in_csv =
        "SELECT Rank AS rank, Host AS host FROM 'out_kernel_trace.csv' ORDER BY Start_Timestamp";
    assert_eq!(export("csv").duckdb(in_csv), expected);
    let in_parquet =
        "SELECT rank, host FROM read_parquet('out') WHERE kind = 'kernel' ORDER BY start_ns";
    assert_eq!(export("parquet").duckdb(in_parquet), expected);
    let in_rocpd = "SELECT process.extdata ->> 'rank' AS rank, hostname AS host FROM kernels
        JOIN processes USING (guid) JOIN rocpd_info_process process USING (guid) ORDER BY kernels.start";
    assert_eq!(export("rocpd").sqlite(in_rocpd), expected);
}

#[test]
fn filters_keep_what_they_say_and_move_nothing() {
    let trace = on_three_hosts();
    let cases: [(&str, &[Row]); 9] = [
        ("--rank 0,2", &[range(0), kernel(0), range(2), kernel(2)]),
        ("--rank 1-9 --kind kernel", &[kernel(1), kernel(2)]),
        ("--from 0.5 --to 1500ms", &[range(1), kernel(1)]),
        ("--from 300ns --to 1.00000005s", &[range(0), range(1)]),
        ("--name step.[01]", &[range(0), range(1)]),
        ("--name ^scale$ --name 2 --rank 2", &[range(2), kernel(2)]),
        ("--name mesh::scale --to 1ms", &[kernel(0)]),
        ("--exclude-name _ZN4mesh|0|1", &[range(2)]),
        ("--kind hip,ompt", &[]),
    ];
    for (flags, expected) in cases {
        let flags: Vec<&str> = flags.split(' ').collect();
        assert_eq!(Exported::new(trace.path(), "chrome", &flags).rows(), expected, "{flags:?}");
    }
    assert_every_format_has(trace.path(), &["--rank=2", "--kind=kernel"], &[kernel(2)]);
    assert_every_format_has(trace.path(), &["--name=nothing"], &[]);
}

#[test]
fn a_bad_filter_gets_an_error_that_names_it() {
    let trace = on_three_hosts();
    let cases = [
        ("--rank=3", "no process of the trace has one of those ranks"),
        ("--rank=2-1", "a rising range"),
        ("--kind=kernal", "possible values: hsa, hip, rccl, mpi, kernel"),
        ("--from=-1", "a number from 0 up"),
        ("--to=3parsecs", "one of ns, us, ms"),
        ("--from=2h", "--from is after --to"),
        ("--name=(", "--name"),
    ];
    for (flag, message) in cases {
        let limit = if flag.starts_with("--to") { "--from=0" } else { "--to=1h" };
        let (status, stdout, stderr) =
            tool(&[&"export", &trace.path(), &"-o", &"-", &flag, &limit]);
        assert!(!status.success() && stdout.is_empty());
        assert_contains(&stderr, message);
    }
}
