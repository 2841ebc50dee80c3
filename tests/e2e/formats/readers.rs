//! Exports a trace, and reads it with Perfetto's bindings, `sqlite3`, DuckDB or `serde_json`.

use crate::harness::*;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Holds what every format has of an event.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub start: u64,
    pub end: u64,
    pub kind: String,
    /// Empty for copies and memory, which each tool has its own names for.
    pub name: String,
}

impl Row {
    pub fn new(kind: &str, name: &str, [start, end]: [u64; 2]) -> Self {
        let name = if matches!(kind, "copy" | "memory") { "" } else { name };
        // Only Perfetto's names have the place, and only rocprofv3's tables have no call of 0 ns.
        let name = if kind == "ompt" { without_place(name) } else { name };
        let end = end.max(start + u64::from(matches!(kind, "hip" | "hsa")));
        Self { start, end, kind: kind.to_owned(), name: name.to_owned() }
    }

    fn of(row: &Value) -> Self {
        let kind = match &*text(&row["kind"]).to_lowercase() {
            "memory_copy" => "copy".to_owned(),
            "openmp" => "ompt".to_owned(),
            other => other.split('_').next().unwrap().to_owned(),
        };
        Self::new(&kind, text(&row["name"]), [number(&row["start"]), number(&row["end"])])
    }
}

/// Returns the name of an OpenMP slice as the formats other than Perfetto's have it.
pub fn without_place(name: &str) -> &str {
    name.split_once(" at ").filter(|_| name.starts_with("omp_")).map_or(name, |(title, _)| title)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text"))
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

#[track_caller]
fn printed_json(command: &mut Command) -> Value {
    let (status, stdout, stderr) = execute(command);
    assert!(status.success() && stderr.is_empty(), "{command:?}\n{stderr}");
    // `sqlite3` prints nothing for no rows.
    serde_json::from_str(if stdout.is_empty() { "[]" } else { &stdout }).unwrap()
}

/// The files of one export, whose names begin with `out`.
pub struct Exported {
    directory: TempDir,
    pub format: &'static str,
    pub stderr: String,
}

impl Exported {
    #[track_caller]
    pub fn new(trace: &Path, format: &'static str, flags: &[&str]) -> Self {
        let directory = TempDir::new().unwrap();
        let mut command = Command::new(executable());
        command.arg("export").arg(trace).args(["--format", format, "-o", "out"]).args(flags);
        let (status, _, stderr) = execute(command.current_dir(&directory));
        assert!(status.success(), "{format}: {stderr}");
        Self { directory, format, stderr }
    }

    pub fn path(&self, suffix: &str) -> PathBuf {
        self.directory.path().join(format!("out{suffix}"))
    }

    /// Returns the text of one file, which must be UTF-8.
    #[track_caller]
    pub fn read(&self, suffix: &str) -> String {
        std::fs::read_to_string(self.path(suffix)).unwrap()
    }

    pub fn json(&self, suffix: &str) -> Value {
        serde_json::from_str(&self.read(suffix)).unwrap()
    }

    #[track_caller]
    pub fn python(&self, script: &str, argument: &str) -> Value {
        printed_json(reader(script).arg(argument).current_dir(&self.directory))
    }

    pub fn perfetto(&self) -> Value {
        self.python("pftrace.py", "out")
    }

    #[track_caller]
    pub fn duckdb(&self, query: &str) -> Value {
        self.python("query.py", query)
    }

    #[track_caller]
    pub fn sqlite(&self, query: &str) -> Value {
        let flags = ["-init", "/dev/null", "-batch", "-readonly", "-json"];
        let file = self.path(if self.format == "rocprof" { ".db" } else { "" });
        printed_json(Command::new("sqlite3").args(flags).arg(file).arg(query))
    }

    /// Returns the export's events, sorted.
    pub fn rows(&self) -> Vec<Row> {
        let of_all = |rows: &Value| list(rows).iter().map(Row::of).collect();
        let mut rows: Vec<Row> = match self.format {
            "pftrace" => of_all(&self.perfetto()["slices"]),
            "chrome" => {
                let events = Timeline::read(&self.path("")).events.into_iter();
                let slices = events.filter(|event| matches!(&*event.ph, "X" | "i"));
                slices.map(|event| Row::new(&event.cat, &event.name, event.times())).collect()
            }
            "json" => {
                list(&self.json("")["rocprofiler-sdk-tool"]).iter().flat_map(json_rows).collect()
            }
            "csv" => of_all(&self.duckdb(&self.query_of_csv_files())),
            "rocpd" => of_all(&self.sqlite(
                "SELECT category AS kind, name, start, end FROM kernels
                UNION ALL SELECT category, name, start, end FROM memory_copies
                UNION ALL SELECT category, type, start, end FROM memory_allocations
                UNION ALL SELECT category, coalesce(extdata ->> 'message', name), start, end
                    FROM regions_and_samples",
            )),
            "parquet" => of_all(&self.duckdb(
                r#"SELECT kind, name, start_ns AS start, end_ns AS "end" FROM read_parquet('out')"#,
            )),
            _ => list(&self.json(".json")["traceEvents"]).iter().filter_map(legacy_row).collect(),
        };
        rows.retain(|row| row.kind != "launch");
        rows.sort();
        rows
    }

    /// Returns a query that also takes off the apostrophe with which formulas are disarmed.
    fn query_of_csv_files(&self) -> String {
        let calls =
            ["hip_api", "hsa_api", "marker_api", "ompt"].map(|file| (file, "Domain", "Function"));
        let work = [
            ("kernel", "Kind", "Kernel_Name"),
            ("memory_copy", "Kind", "Direction"),
            ("memory_allocation", "Kind", "Operation"),
        ];
        let select =
            |(file, kind, name): (&str, &str, &str)| {
                self.path(&format!("_{file}_trace.csv")).exists().then(|| format!(
                r#" UNION ALL SELECT {kind}, regexp_replace("{name}", '^''([-=+@\t\r])', '\1'),
                Start_Timestamp, End_Timestamp FROM read_csv('out_{file}_trace.csv', header = true,
                delim = ',', quote = '"', escape = '"', new_line = '\n', allow_quoted_nulls = false,
                types = {{'{name}': 'VARCHAR'}})"#
            ))
            };
        let selects: String = calls.into_iter().chain(work).filter_map(select).collect();
        format!(r#"SELECT '' AS kind, '' AS name, 0 AS start, 0 AS "end" WHERE false{selects}"#)
    }
}

/// Reads a process's rows as readers of rocprofv3's JSON do, with numbers as indices into tables.
fn json_rows(process: &Value) -> Vec<Row> {
    let strings = &process["strings"];
    let pairs = list(&strings["marker_api"]).iter();
    let messages: std::collections::HashMap<u64, &Value> =
        pairs.map(|pair| (number(&pair["key"]), &pair["value"])).collect();
    let row = |record: &Value| {
        let kind = &strings["buffer_records"][number(&record["kind"]) as usize];
        let name = match text(&kind["kind"]) {
            "KERNEL_DISPATCH" => {
                let id = number(&record["dispatch_info"]["kernel_id"]);
                &process["kernel_symbols"][id as usize]["formatted_kernel_name"]
            }
            "MARKER_CORE_RANGE_API" => messages[&number(&record["correlation_id"]["internal"])],
            "OMPT" => &record["name"],
            _ => &kind["operations"][number(&record["operation"]) as usize],
        };
        let (start, end) = (&record["start_timestamp"], &record["end_timestamp"]);
        Row::of(
            &serde_json::json!({"kind": kind["kind"], "name": name, "start": start, "end": end}),
        )
    };
    process["buffer_records"].as_object().unwrap().values().flat_map(list).map(row).collect()
}

fn legacy_row(event: &Value) -> Option<Row> {
    let kinds = ["marker", "copy", "hip", "hsa", "ompt", "memory"];
    let kind = kinds.get(event["pid"].as_u64()? as usize % 1000).unwrap_or(&"kernel");
    let time = |key: &str| event["args"][key].as_str()?.parse().ok();
    Some(Row::new(kind, text(&event["name"]), [time("BeginNs")?, time("EndNs")?]))
}
