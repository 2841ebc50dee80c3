//! The partitioned data set, and the SQL that is shipped for it.

use super::readers::{Row, list, number, text};
use super::synthetic::{SECOND, SyntheticTrace};
use super::synthetic_job::*;
use super::{Exported, STREAMS};
use crate::answers::answers_with;
use crate::answers::cores::on_one_core;
use crate::harness::*;
use rocprof_record::stack::{Frame, StackWriter};
use rocprof_record::{KernelArgs, Op, StackId, TextId, TextRole};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

const JOB: SyntheticJob = SyntheticJob { ranks: 24, steps: 40, hangs: true };
const SHIPPED: &str = "prefix/share/rocprof-rs/sql";
const QUERIES: [&str; 7] = [
    "bandwidth",
    "clock_errors",
    "imbalance",
    "late_ranks",
    "slow_steps",
    "stuck_collectives",
    "top_kernels",
];

/// Holds a trace and the place for its data set, whose name is hard on engines.
struct Converted {
    directory: TempDir,
    trace: PathBuf,
}

impl Converted {
    fn of(trace: &Path) -> Self {
        let converted = Self { directory: TempDir::new().unwrap(), trace: trace.to_owned() };
        converted.export(&[]);
        converted
    }

    /// Converts [`JOB`], with all its hosts at once and each for itself.
    fn by_each_host() -> Self {
        let directory = TempDir::new().unwrap();
        let converted = Self { trace: directory.path().join("trace"), directory };
        JOB.store(&converted.trace);
        std::thread::scope(|scope| {
            for host in 0..JOB.ranks / RANKS_PER_HOST {
                let converted = &converted;
                scope.spawn(move || converted.export(&["--host", &format!("node{host}")]));
            }
        });
        converted
    }

    fn path(&self) -> PathBuf {
        self.directory.path().join("it's [a] data set")
    }

    #[track_caller]
    fn export(&self, flags: &[&str]) -> String {
        let mut command = Command::new(executable());
        command.args(["export", "--format", "dataset", "-o"]).arg(self.path()).arg(&self.trace);
        let (status, _, stderr) = execute(command.args(flags));
        assert!(status.success(), "{stderr}");
        stderr
    }

    /// Runs the installed script with a shell command, and returns the result of each query.
    #[track_caller]
    fn run_with(&self, program: &str, queries: &[&str]) -> Vec<Value> {
        let line = format!(r#". "$0/scripts/environment" && {program}"#);
        let mut command = Command::new("sh");
        command.args(["-c", &line]).arg(repository()).arg(built(SHIPPED).join("run.py"));
        command.args(["--json", "--top", "0"]).arg(self.path()).args(queries);
        let done = command.current_dir(&self.directory).output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
        let printed = String::from_utf8(done.stdout).unwrap();
        let results = printed.lines().filter(|line| line.starts_with('['));
        results.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Runs shipped queries by their names, and others by their text.
    #[track_caller]
    fn duckdb<const N: usize>(&self, queries: [&str; N]) -> [Value; N] {
        let mut files = (0..).map(|index| format!("{index}.sql"));
        let names = queries.map(|query| match files.next().filter(|_| query.contains(' ')) {
            Some(file) => {
                std::fs::write(self.directory.path().join(&file), query).unwrap();
                file
            }
            None => query.to_owned(),
        });
        let names = names.each_ref().map(|name| &**name);
        self.run_with(r#"exec "$PYTHON_TOOLS/bin/python" "$@""#, &names).try_into().unwrap()
    }
}

/// Returns the content of each file under a directory, hidden ones included.
fn files_under(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = rocprof_trace::files_under(directory, |_| true).unwrap().into_iter();
    paths
        .map(|path| (path.strip_prefix(directory).unwrap().into(), std::fs::read(path).unwrap()))
        .collect()
}

/// Returns some members of each row.
fn columns(rows: &Value, names: &[&str]) -> Vec<Vec<Value>> {
    let member = |row: &Value, name: &str| row.get(name).unwrap_or_else(|| panic!("{row}")).clone();
    list(rows).iter().map(|row| names.iter().map(|name| member(row, name)).collect()).collect()
}

#[track_caller]
fn assert_same_rows(ours: &Value, theirs: &Value, names: &[&str]) {
    let [ours, theirs] = [ours, theirs].map(|rows| {
        let mut rows = columns(rows, names);
        rows.sort_by_key(|row| format!("{row:?}"));
        rows
    });
    assert!(!ours.is_empty());
    assert_eq!(ours, theirs, "{names:?}");
}

#[test]
fn hosts_that_convert_their_own_ranks_write_the_files_of_one_conversion_on_one_core() {
    let converted = Converted::by_each_host();
    let (files, whole) = (files_under(&converted.path()), converted.directory.path().join("whole"));
    on_one_core(&[&"export", &converted.trace, &"--format", &"dataset", &"-o", &whole]);
    assert!(files == files_under(&whole));
    assert!(files.contains_key(Path::new("collectives/host=node2/part-0.parquet")));

    // A host that converts again replaces its own files, and no other host's.
    let stale = converted.path().join("kernels/host=node1/part-7.parquet");
    std::fs::write(&stale, "of an earlier, longer trace").unwrap();
    let stderr = converted.export(&["--host", "node1"]);
    assert!(!stderr.contains("no trace of rank"), "{stderr}");
    assert!(files == files_under(&converted.path()));

    let arguments = ["export", "--format", "dataset", "--host", "node1,node", "-o", "unused"];
    let mut command = Command::new(executable());
    command.args(arguments).arg(&converted.trace).current_dir(&converted.directory);
    let (status, _, stderr) = execute(&mut command);
    assert!(!status.success() && !converted.directory.path().join("unused").exists());
    assert_contains(&stderr, "the run has no trace of the host node");

    // A host of the job that was not traced has nothing to do.
    assert_contains(&converted.export(&["--this-host"]), "nothing to export");
    assert!(files == files_under(&converted.path()));
}

#[test]
fn a_whole_run_is_not_mixed_with_the_hosts_of_an_earlier_export() {
    let [first, second] = ["a", "b"].map(|host| SyntheticTrace::new(host, 0, SECOND).stored());
    let converted = Converted::of(first.path());
    let (files, path) = (files_under(&converted.path()), converted.path());
    let (status, _, stderr) = tool(&[&"export", &second.path(), &"-f", &"dataset", &"-o", &path]);
    assert!(!status.success() && files == files_under(&path));
    assert_contains(&stderr, "has host=a from another export");
}

#[test]
fn the_shipped_queries_find_what_was_planted() {
    let converted = Converted::by_each_host();
    let [bandwidth, clocks, imbalance, late, steps, stuck, kernels] = converted.duckdb(QUERIES);
    let installed = built(SHIPPED).read_dir().unwrap().map(|file| file.unwrap().path());
    assert_eq!(installed.filter(|path| path.extension().unwrap() == "sql").count(), QUERIES.len());

    let late_ranks = columns(&late, &["rank", "host", "last_in"]);
    let expected = json!([[ONCE_LATE_RANK, "node1", 1], [LATE_RANK, "node0", JOB.steps - 1]]);
    assert_eq!(json!(late_ranks), expected);
    // The others' own delays are under 5 µs.
    let all_others = (JOB.steps - 1) * u64::from(JOB.ranks - 1);
    assert!((DELAY - 5000..=DELAY).contains(&(number(&late[1]["lost_ns"]) / all_others)));

    for (bytes, nanos) in TRANSFERS {
        let row = list(&bandwidth).iter().find(|row| row["max_bytes"] == bytes).unwrap();
        let expected = bytes as f64 * 2.0 * 23.0 / 24.0 / nanos as f64 * 1e9;
        assert!((row["bus_bytes_per_second"].as_f64().unwrap() / expected - 1.0).abs() < 1e-9);
    }
    let errors = [2, 1, 0].map(|host| json!([format!("node{host}"), clock_error(host)]));
    assert_eq!(json!(columns(&clocks, &["host", "ahead_ns"])), json!(errors));
    assert_eq!(
        json!(columns(&imbalance, &["name", "max_rank"])[..2]),
        json!([["write checkpoint", MISSING_RANK], ["embed", ONCE_LATE_RANK]])
    );
    let steps = columns(&steps, &["step", "late_rank"]);
    assert_eq!(json!(steps[..2]), json!([[SLOW_STEP, ONCE_LATE_RANK], [1, LATE_RANK]]));
    let stuck = columns(&stuck, &["rank", "communicator_name", "sequence", "waiting_ranks"]);
    assert_eq!(
        json!(stuck),
        json!([[MISSING_RANK, "MPI_COMM_WORLD", JOB.steps + 1, JOB.ranks - 1]])
    );
    assert_eq!(kernels[0]["name"], "ncclDevKernel_Generic");
}

#[test]
fn the_shipped_queries_agree_with_the_summary() {
    let converted = Converted::by_each_host();
    let answers = answers_with(&converted.trace, &["--top", "1000"]);
    let [bandwidth, _, imbalance, late, steps, _, kernels] = converted.duckdb(QUERIES);
    let times = ["name", "count", "total_ns", "max_ns"];
    assert_same_rows(&answers["sections"]["kernels"]["rows"], &kernels, &times);
    let spread = ["name", "min_ns", "mean_ns", "max_ns", "max_rank"];
    assert_same_rows(&answers["ranks"]["imbalances"]["rows"], &imbalance, &spread);
    let by_number = |rows: &Value, key| -> BTreeMap<u64, u64> {
        list(rows).iter().map(|row| (number(&row[key]), number(&row["time_ns"]))).collect()
    };
    assert_eq!(by_number(&answers["steps"]["each"]["rows"], "number"), by_number(&steps, "step"));

    let communication = &answers["communication"];
    let sizes = ["library", "operation", "ranks", "min_bytes", "max_bytes"];
    let times = ["count", "shortest_ns", "waiting_ns"];
    let mut collectives = list(&communication["collectives"]["rows"]).to_vec();
    collectives.retain(|row| row["is_complete"] == true);
    assert_same_rows(&json!(collectives), &bandwidth, &[&sizes[..], &times].concat());
    let of_summary =
        columns(&communication["late_ranks"]["rows"], &["rank", "last_in", "collectives_ns"]);
    assert_eq!(of_summary, columns(&late, &["rank", "last_in", "lost_ns"]));
}

#[test]
fn the_small_tables_sum_up_the_events() {
    let converted = Converted::by_each_host();
    let [of_events, totals, of_steps, by_second, activity, unsorted] = converted.duckdb([
        "SELECT rank, name, count(*) AS count, sum(duration_ns) AS ns FROM kernels GROUP BY ALL",
        "SELECT rank, name, count, total_ns AS ns FROM totals WHERE kind = 'kernel'",
        "SELECT rank, name, sum(count) AS count, sum(total_ns) AS ns FROM step_totals
        WHERE kind = 'kernel' GROUP BY ALL",
        "SELECT k.rank, unix_time, sum(least(k.end_ns + clock_offset_ns, (unix_time + 1) * 1000000000)
            - greatest(k.start_ns + clock_offset_ns, unix_time * 1000000000)) AS kernels_ns
        FROM kernels k JOIN processes USING (process), generate_series(
            (k.start_ns + clock_offset_ns) // 1000000000,
            (k.end_ns + clock_offset_ns) // 1000000000) AS seconds(unix_time)
        GROUP BY ALL",
        "SELECT rank, unix_time, kernels_ns FROM activity WHERE kernels_ns > 0",
        "SELECT count_if(place < earlier) AS count FROM (
            SELECT (rank, start_ns) AS place, lag((rank, start_ns)) OVER () AS earlier FROM (
                SELECT rank, start_ns FROM collectives WHERE host = 'node1'))",
    ]);
    assert_same_rows(&of_events, &totals, &["rank", "name", "count", "ns"]);
    assert_same_rows(&of_events, &of_steps, &["rank", "name", "count", "ns"]);
    assert_same_rows(&by_second, &activity, &["rank", "unix_time", "kernels_ns"]);
    assert!(list(&activity).len() > JOB.ranks as usize, "some work must cross a second");
    assert_eq!(unsorted[0]["count"], 0);
}

#[test]
fn the_tables_have_every_event_of_a_hip_program_and_the_manual_has_every_column() {
    let trace = STREAMS.path("trace");
    let converted = Converted::of(&trace);
    converted.export(&["--this-host"]);
    let tables = converted.path().read_dir().unwrap().map(|it| it.unwrap().file_name());
    let tables = Vec::from_iter(tables.map(|name| name.into_string().unwrap()));
    let [events, all_columns] = converted.duckdb([
        "SELECT CASE WHEN by_kernel THEN 'kernel' ELSE 'copy' END AS kind, name, start_ns, end_ns FROM copies
        UNION ALL SELECT 'kernel', name, start_ns, end_ns FROM kernels
        UNION ALL SELECT 'marker', name, start_ns, end_ns FROM ranges
        UNION ALL SELECT 'memory', name, start_ns, end_ns FROM allocations
        UNION ALL SELECT kind, name, start_ns, end_ns FROM calls",
        &format!(
            "SELECT table_name, column_name FROM information_schema.columns -- {}",
            tables.join(" ")
        ),
    ]);
    let row = |row: &Value| {
        let times = ["start_ns", "end_ns"].map(|key| number(&row[key]));
        Row::new(text(&row["kind"]), text(&row["name"]), times)
    };
    let mut rows = Vec::from_iter(list(&events).iter().map(row));
    rows.sort();
    let expected = Exported::new(&trace, "chrome", &[]).rows();
    assert_eq!(rows.len(), expected.len());
    for (row, expected) in rows.iter().zip(&expected) {
        // A kernel of HIP's that copies is named for what it does.
        let is_by_kernel = expected.name.starts_with("__amd_rocclr_");
        let name = if is_by_kernel { row.name.clone() } else { expected.name.clone() };
        assert_eq!(*row, Row { name, ..expected.clone() });
    }

    let manual = std::fs::read_to_string(repository().join("docs/large-jobs.md")).unwrap();
    assert!(list(&all_columns).len() > 5 * tables.len());
    for column in list(&all_columns) {
        let [table, name] = ["table_name", "column_name"].map(|key| text(&column[key]));
        let table = if table == "messages" { "collectives" } else { table };
        let is_of_table = |line: &&str| line.starts_with(&format!("| `{table}`"));
        let line = manual.lines().find(is_of_table).unwrap_or_else(|| panic!("{table}"));
        let is_common = ["host", "rank", "process"].contains(&name);
        assert!(is_common || line.contains(&format!("`{name}`")), "{table} lacks {name}");
    }
}

#[test]
fn names_of_hosts_and_ranges_stay_text_and_a_large_host_gets_several_parts() {
    let (trace, host, name) = (TempDir::new().unwrap(), "../a b/c=d%41", "'; DROP\n\u{1b}[2J é");
    for rank in 0..40 {
        let mut synthetic = SyntheticTrace::new(host, rank, SECOND);
        // The first rank has more rows than a row group.
        let ranges = if rank == 0 { 70_000 } else { 1 };
        (0..ranges).for_each(|index| synthetic.range(name, [10 * index + 1, 10 * index + 5]));
        synthetic.store(trace.path());
    }
    let converted = Converted::of(trace.path());
    let [found] =
        converted.duckdb(["SELECT host, name, count(*) AS count FROM ranges GROUP BY ALL"]);
    assert_eq!(found, json!([{"host": host, "name": name, "count": 70_039}]));
    let files = files_under(&converted.path());
    let parts = |table: &str| files.keys().filter(|path| path.starts_with(table)).count();
    assert_eq!([parts("ranges"), parts("kernels")], [2, 1]);
}

#[test]
fn a_kernel_has_its_stack_and_its_operator_in_each_process() {
    let trace = TempDir::new().unwrap();
    for rank in 0..2 {
        let (mut synthetic, mut writer) =
            (SyntheticTrace::new("007", rank, SECOND), StackWriter::default());
        writer.push(Frame::Operator { name: "aten::addmm", is_backward: false });
        writer.push(Frame::Operator { name: "aten::linear", is_backward: false });
        writer.push(Frame::Python { function: "forward", file: "/net.py", line: 7 });
        let stack = StackId(synthetic.text(writer.text().bytes, TextRole::Stack));
        let kernel = TextId(synthetic.symbol(b"gemm").0);
        for (dispatch_id, stack) in [(1, stack), (2, stack), (3, StackId::NONE)] {
            let args = KernelArgs { kernel, dispatch_id, stack, ..Default::default() };
            synthetic.event(
                Op::KERNEL,
                0,
                [100 * dispatch_id, 100 * dispatch_id + 10],
                &args.pack(),
            );
        }
        synthetic.store(trace.path());
    }
    let [frames, operators] = Converted::of(trace.path()).duckdb([
        "SELECT kind, function, file, line, own, sum(duration_ns) AS ns
        FROM kernels JOIN stacks USING (process, stack) GROUP BY ALL ORDER BY min(depth)",
        "SELECT host, operator, count(*) AS count FROM kernels GROUP BY ALL ORDER BY count",
    ]);
    let expected = json!([
        ["operator", "aten::addmm", null, null, false, 40],
        ["operator", "aten::linear", null, null, false, 40],
        ["python", "forward", "/net.py", 7, true, 40],
    ]);
    assert_eq!(
        json!(columns(&frames, &["kind", "function", "file", "line", "own", "ns"])),
        expected
    );
    let expected = json!([["007", null, 2], ["007", "aten::addmm", 4]]);
    assert_eq!(json!(columns(&operators, &["host", "operator", "count"])), expected);
}

#[test]
fn the_rank_of_a_real_job_that_never_entered_a_collective_is_found() {
    let run = mpi_job(MpiAbi::OpenMpi, 3, "mpi_planted missing=1").run_to_any_end();
    let [stuck, collectives] = Converted::of(&run.path("trace")).duckdb([
        "stuck_collectives",
        "SELECT rank, count(*) AS count, sum(bytes) AS bytes FROM collectives
        WHERE name = 'MPI_Allreduce' AND timed GROUP BY rank ORDER BY rank",
    ]);
    let stuck = columns(&stuck, &["rank", "operation", "waiting_ranks"]);
    assert_eq!(json!(stuck), json!([[1, "all_reduce", 2]]));
    let expected = [0, 1, 2].map(|rank| json!({"rank": rank, "count": 5, "bytes": 5 * 8192}));
    assert_eq!(collectives, json!(expected));
}

#[test]
fn the_samples_and_the_states_of_threads_are_those_of_the_summary() {
    let run = crate::launch::launch("--sample=500 -d trace -f none -- @sampled threads").run();
    let [running, threads, callers] = Converted::of(&run.path("trace")).duckdb([
        "SELECT count(*) AS count FROM samples WHERE state = 'running'",
        "SELECT tid AS thread, sum(running_ns) AS running_ns, sum(preempted_ns) AS preempted_ns,
            sum(blocked_ns) AS blocked_ns FROM thread_states GROUP BY tid",
        "SELECT count(*) AS count FROM samples s JOIN stacks f ON f.process = s.process
        WHERE f.stack = s.callers AND s.function = 'long_work' AND f.depth = 0 AND f.line > 0",
    ]);
    let samples = &answers_with(&run.path("trace"), &["--top", "100"])["samples"];
    assert_eq!(running[0]["count"], samples["count"]);
    let times = ["thread", "running_ns", "preempted_ns", "blocked_ns"];
    assert_same_rows(&samples["threads"]["rows"], &threads, &times);
    assert!(number(&callers[0]["count"]) > 0);
}

#[test]
fn a_trace_of_only_totals_has_them_in_the_data_set() {
    let run = Job::new("hip_habits_6 streams 5").rocm(6).env("ROCPROF_TOTALS_ONLY", "1").run();
    let [kernels] = Converted::of(&run.path("trace")).duckdb(["top_kernels"]);
    let listed =
        &answers_with(&run.path("trace"), &["--top", "1000"])["sections"]["kernels"]["rows"];
    assert_same_rows(listed, &kernels, &["name", "count", "total_ns", "max_ns"]);
}

#[test]
#[ignore = "it fetches PySpark and Java, 600 MB"]
fn two_spark_workers_give_the_answers_of_duckdb() {
    let converted = Converted::by_each_host();
    let submit = r#"exec timeout -s KILL 1500 "$0/tests/readers/spark-submit" "$@" --spark"#;
    let results = converted.run_with(submit, &QUERIES);
    assert_eq!(results.len(), QUERIES.len());
    for ((name, ours), theirs) in QUERIES.iter().zip(results).zip(converted.duckdb(QUERIES)) {
        assert_eq!(list(&ours).len(), list(&theirs).len(), "{name}");
        for (ours, theirs) in list(&ours).iter().zip(list(&theirs)) {
            for (key, value) in theirs.as_object().unwrap() {
                // The engines add floating-point numbers in different orders.
                let ratio = ours[key].as_f64().zip(value.as_f64()).map(|(one, other)| one / other);
                let is_close = value.is_f64() && ratio.is_some_and(|it| (it - 1.0).abs() < 1e-9);
                assert!(is_close || ours[key] == *value, "{name}: {ours} is not {theirs}");
            }
        }
    }
    let logs = rocprof_trace::files_under(&converted.directory.path().join("events"), |_| true);
    let log: String = logs.unwrap().iter().flat_map(std::fs::read_to_string).collect();
    for worker in [0, 1] {
        let is_its_task = |line: &&str| {
            line.contains("SparkListenerTaskEnd")
                && line.contains(&format!(r#""Executor ID":"{worker}""#))
        };
        assert!(log.lines().any(|line| is_its_task(&line)), "worker {worker} has run no task");
    }
}
