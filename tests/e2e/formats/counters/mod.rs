//! Hardware counters in every output, from traces whose raw values are chosen.

mod faults;
mod metrics;
mod outputs;
mod passes;

use super::readers::{Exported, list, number, text};
use super::synthetic::SyntheticTrace;
use crate::answers::answers_with;
use crate::harness::*;
use rocprof_counters::{Column, Definitions, Dimension, Gpu, Group};
use rocprof_record::definition::{Agent, CounterGroup, Counts};
use rocprof_record::{TextId, TextRole};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;

/// By kernel's start, and by counter.
type Values = BTreeMap<(u64, String), f64>;

/// For an MI210, which has 8 shader engines and 32 channels of L2.
fn group(pass: u32, names: &str) -> Group {
    let no_rocm = |name: &str| (name == "ROCM_PATH").then(|| "/nonexistent".into());
    let definitions = Definitions::load("gfx90a", &no_rocm).unwrap();
    let columns = names.split(' ').map(Column::named).collect();
    Group { pass, ..Group::new(&Gpu::typical("gfx90a"), &definitions, columns).unwrap() }
}

/// Each sample is `load × (event + 1) + instance + 100 × engine`, or zero without a load.
fn raw(group: &Group, load: u64) -> Vec<u64> {
    let samples = group.counters.iter().flat_map(|counter| {
        counter.shape.places().map(|place| {
            let [instance, engine] = [Dimension::Instance, Dimension::ShaderEngine]
                .map(|dimension| u64::from(place[dimension as usize]));
            load * u64::from(counter.event + 1) + load.min(1) * (instance + 100 * engine)
        })
    });
    samples.collect()
}

/// What those samples come to, worked out by hand.
fn expected(name: &str, load: u64) -> Option<f64> {
    let of = |name| expected(name, load).unwrap();
    let (load, is_busy) = (load as f64, load.min(1) as f64);
    let over_engines = |each: f64| 8.0 * each + is_busy * 2800.0;
    let over_channels = |each: f64| 32.0 * each + is_busy * 496.0;
    let value = match name {
        "SQ_WAVES" => over_engines(5.0 * load),
        "SQ_INSTS_VALU" => over_engines(27.0 * load),
        "TA_TA_BUSY[11]" => over_engines(16.0 * load + is_busy * 11.0),
        "TCC_HIT_sum" => over_channels(18.0 * load),
        "TCC_MISS_sum" => over_channels(20.0 * load),
        "VALUInsts" => of("SQ_INSTS_VALU") / of("SQ_WAVES"),
        "L2CacheHit" => 100.0 * of("TCC_HIT_sum") / (of("TCC_HIT_sum") + of("TCC_MISS_sum")),
        "hits_per_wave" => of("TCC_HIT_sum") / of("SQ_WAVES"),
        _ => panic!("{name}"),
    };
    value.is_finite().then_some(value)
}

/// A process with two GPUs, which are the agents 1 and 2.
struct Counted {
    synthetic: SyntheticTrace,
    groups: Vec<(u64, Group)>,
}

impl Counted {
    fn new(mut synthetic: SyntheticTrace) -> Self {
        for index in 0..3 {
            let (name, product) = (TextId::NONE, TextId::NONE);
            let (handle, node, is_gpu) = (index, index, index > 0);
            synthetic.define(Agent {
                index,
                handle,
                is_gpu,
                node,
                name,
                product,
                compute_units: 104,
            });
        }
        Self { synthetic, groups: Vec::new() }
    }

    /// With one group, on the first GPU.
    fn of(pass: u32, names: &str) -> Self {
        let mut counted = Self::new(SyntheticTrace::alone());
        counted.add_group(1, group(pass, names));
        counted
    }

    /// Returns its ID.
    fn add_group(&mut self, agent: u64, group: Group) -> u64 {
        let id = self.groups.len() as u64 + 1;
        for (index, line) in (0..).zip(group.to_lines()) {
            let line = TextId(self.synthetic.text(line.as_bytes(), TextRole::Symbol));
            self.synthetic.define(CounterGroup { id, agent, index, line });
        }
        self.groups.push((agent, group));
        id
    }

    /// Each is one part's record.
    fn parts(&self, dispatch: u64, group: u64, load: u64) -> Vec<Vec<u64>> {
        let raw = raw(&self.groups[group as usize - 1].1, load);
        Counts::parts(dispatch, group, &raw).map(|part| part.words().collect()).collect()
    }

    /// Dispatch N begins at N microseconds, and takes 100 ns.
    fn kernel(&mut self, dispatch: u64, name: &str, agent: u64) {
        self.synthetic.dispatch(name, [dispatch, agent], [1000 * dispatch, 1000 * dispatch + 100]);
    }

    fn dispatch(&mut self, dispatch: u64, name: &str, group: u64, load: u64) {
        self.synthetic.words(&self.parts(dispatch, group, load).concat());
        self.kernel(dispatch, name, self.groups[group as usize - 1].0);
    }
}

/// For each dispatch with its load, those of `names` that have a value.
fn values(dispatches: &[(u64, u64)], names: &str, by_zero: Option<f64>) -> Values {
    let of = |&(dispatch, load): &(u64, u64)| {
        let start = super::synthetic::SECOND + 1000 * dispatch;
        let value = move |name| expected(name, load).or(by_zero);
        names.split(' ').filter_map(move |name| Some(((start, name.to_owned()), value(name)?)))
    };
    dispatches.iter().flat_map(of).collect()
}

/// With whether it has zero for a division by zero.
const FORMATS: [(&str, bool); 8] = [
    ("pftrace", false),
    ("chrome", false),
    ("parquet", false),
    ("counters", false),
    ("csv", true),
    ("json", true),
    ("rocpd", true),
    ("rocprof", true),
];

/// From rows with a `start`, a `name` and a `value`. Those of one counter add up.
fn from_rows<'a>(rows: impl IntoIterator<Item = &'a Value>) -> Values {
    let mut values = Values::new();
    for row in rows {
        let key = (number(&row["start"]), text(&row["name"]).to_owned());
        *values.entry(key).or_default() += row["value"].as_f64().unwrap();
    }
    values
}

/// The columns between those two are the counters.
fn from_wide_table(
    exported: &Exported,
    table: &str,
    start: &str,
    [after, end]: [&str; 2],
) -> Values {
    let described =
        exported.duckdb(&format!("SELECT column_name AS name FROM (DESCRIBE FROM {table})"));
    let names = list(&described).iter().map(|column| text(&column["name"]));
    let counters = names.skip_while(|&name| name != after).skip(1).take_while(|&name| name != end);
    let select = |name| {
        format!(
            r#"SELECT {start} AS start, '{name}' AS name, "{name}"::DOUBLE AS value FROM {table}"#
        )
    };
    let all = counters.map(select).collect::<Vec<_>>().join(" UNION ALL ");
    from_rows(list(&exported.duckdb(&format!("FROM ({all}) WHERE value IS NOT NULL"))))
}

/// A track has a kernel's value from its start, and zero from its end.
fn from_tracks(samples: Vec<Value>, kernel_starts: Vec<u64>) -> Values {
    let (at_starts, at_ends): (Vec<_>, Vec<_>) =
        samples.iter().partition(|sample| kernel_starts.contains(&number(&sample["start"])));
    assert!(at_ends.len() == at_starts.len() && at_ends.iter().all(|end| end["value"] == 0.0));
    from_rows(at_starts)
}

fn from_json(process: &Value) -> Vec<Value> {
    let name = |id: &Value| {
        list(&process["counters"]).iter().find(|counter| counter["id"] == *id).unwrap()["name"]
            .clone()
    };
    let of_dispatch = |dispatch: &Value| -> Vec<Value> {
        let start = &dispatch["dispatch_data"]["start_timestamp"];
        let row = |it: &Value| json!({"start": start, "name": name(&it["counter_id"]), "value": it["value"]});
        list(&dispatch["records"]).iter().map(row).collect()
    };
    list(&process["callback_records"]["counter_collection"]).iter().flat_map(of_dispatch).collect()
}

fn read_values(exported: &Exported) -> Values {
    let sample = |start: u64, track: &str, value: &Value| json!({"start": start, "name": track.rsplit(' ').next(), "value": value});
    match exported.format {
        "pftrace" => {
            let trace = exported.perfetto();
            let kernels =
                list(&trace["slices"]).iter().filter(|slice| slice["kind"] == "kernel_dispatch");
            let samples =
                list(&trace["counters"]).iter().map(|it| (it, text(&it["track"]["name"])));
            let samples = samples.filter(|(_, track)| track.contains("] PMC "));
            let samples =
                samples.map(|(it, track)| sample(number(&it["start"]), track, &it["value"]));
            from_tracks(samples.collect(), kernels.map(|it| number(&it["start"])).collect())
        }
        "chrome" => {
            let timeline = Timeline::read(&exported.path(""));
            let samples = timeline.of_kind("counter").into_iter();
            let samples = samples.map(|it| sample(it.start(), &it.name, &it.args["value"]));
            from_tracks(
                samples.collect(),
                timeline.of_kind("kernel").iter().map(|it| it.start()).collect(),
            )
        }
        "parquet" => from_wide_table(exported, "read_parquet('out')", "start_ns", ["bytes", ""]),
        "counters" => from_wide_table(exported, "read_csv('out')", "start_ns", ["duration_ns", ""]),
        "rocprof" => {
            let table = "read_csv('out.csv', nullstr = 'None')";
            from_wide_table(exported, table, "BeginNs", ["obj", "DispatchNs"])
        }
        "csv" => from_rows(list(&exported.duckdb(
            "SELECT Start_Timestamp AS start, Counter_Name AS name, Counter_Value AS value
            FROM 'out_counter_collection.csv'",
        ))),
        "rocpd" => from_rows(list(
            &exported.sqlite("SELECT start, counter_name AS name, value FROM counters_collection"),
        )),
        _ => {
            let processes = &exported.json("")["rocprofiler-sdk-tool"];
            from_rows(&list(processes).iter().flat_map(from_json).collect::<Vec<_>>())
        }
    }
}

/// To the six decimals of rocprofv3's CSV.
#[track_caller]
fn assert_values(exported: &Exported, expected: &Values) {
    let (found, format) = (read_values(exported), exported.format);
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(expected.keys()), "{format}");
    for ((key, found), expected) in found.iter().zip(expected.values()) {
        assert!((found - expected).abs() < 1e-6, "{format}: {key:?} is {found}, not {expected}");
    }
}

/// One counter of one kernel, in the summary's JSON.
#[track_caller]
fn figure<'a>(answers: &'a Value, kernel: &str, counter: &str) -> &'a Value {
    let named = |rows: &'a Value, name: &str| {
        list(rows)
            .iter()
            .find(|row| row["name"] == name)
            .unwrap_or_else(|| panic!("{name} in {rows}"))
    };
    named(&named(&answers["counters"]["kernels"]["rows"], kernel)["counters"], counter)
}

/// Against those of the loads that give it a value.
#[track_caller]
fn assert_figure(answers: &Value, kernel: &str, counter: &str, loads: &[u64]) {
    let values: Vec<f64> = loads.iter().filter_map(|&load| expected(counter, load)).collect();
    let (found, total) = (figure(answers, kernel, counter), values.iter().sum::<f64>());
    let [min, max] = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap());
    assert_eq!(found["count"], values.len(), "{found}");
    for (key, truth) in
        [("total", total), ("mean", total / values.len() as f64), ("min", min), ("max", max)]
    {
        assert!(
            (found[key].as_f64().unwrap() - truth).abs() < 1e-9,
            "{found}: {key} is not {truth}"
        );
    }
}

#[track_caller]
fn error_of(trace: &Path, words: &[&str]) -> String {
    let mut command = std::process::Command::new(executable());
    let (status, stdout, stderr) = execute(command.args(words).arg(trace));
    assert!(status.code() == Some(1) && stdout.is_empty(), "{status}: {stdout}");
    stderr
}
