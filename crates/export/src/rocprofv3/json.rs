//! Writes `results.json`: an object for each process, with an array for each kind of record.
//!
//! A first pass gives the markers' texts and the statistics, and then each kind that has records
//! gets a pass. Reading costs little beside writing, and no record has to be kept in memory.

use super::names::{Numbering, SdkNumber, row_name};
use super::records::{CountedDispatch, Record};
use super::{Agents, code, counters, metadata};
use crate::syntax::json::Document;
use crate::walk::stats::{Moments, Stats};
use crate::{Error, Export, ExportOptions};
use rocprof_counter_values::{ByZero, Join};
use rocprof_record::{Kind, Op};
use rocprof_trace::{Durations, Process, Texts, Trace};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Readers expect these arrays in `strings`, although no trace has anything for them.
const EXPECTED_STRINGS: [&str; 5] = [
    "callback_records",
    "pc_sample_instructions",
    "pc_sample_comments",
    "att_filenames",
    "code_object_snapshot_filenames",
];
/// Readers expect these arrays in `buffer_records`. One that is no kind's stays empty.
const EXPECTED_SECTIONS: [&str; 5] =
    ["rccl_api", "rocdecode_api", "rocjpeg_api", "pc_sample_host_trap", "pc_sample_stochastic"];

/// IDs count from 1, so a wider gap between two is damage, and is not filled.
const MAX_GAP: u64 = 1 << 20;

/// The most new names of kernels that are remembered, after which one may be listed twice.
const MAX_KNOWN_NAMES: usize = 1 << 18;

/// One item of a map, which rocprofv3 writes as an array.
#[derive(Serialize)]
struct Pair<K, V> {
    key: K,
    value: V,
}

/// The statistics of one name, or of a whole kind.
#[derive(Serialize)]
struct Statistics {
    count: u64,
    sum: u64,
    sqr: f64,
    min: u64,
    max: u64,
    mean: f64,
    stddev: f64,
    variance: f64,
}

impl From<Moments> for Statistics {
    fn from(moments: Moments) -> Self {
        let Moments { totals: Durations { count, sum, max, .. }, min, .. } = moments;
        let variance = moments.variance();
        let (sqr, mean) = (moments.squares as f64, moments.mean());
        Self { count, sum, sqr, min, max, mean, stddev: variance.sqrt(), variance }
    }
}

/// Writes the whole trace to `output`.
pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let mut out = Document::new(output);
    out.begin_array("rocprofiler-sdk-tool");
    export.expect_visits(2);
    export.follows_rocprofv3 = true;
    for process in busy_first(export.trace) {
        write_process(export, out.begin_item(), process)?;
        out.end();
    }
    Ok(out.finish()?)
}

/// Writes the file of `--output-config`, which has only each process's `metadata`.
pub fn write_config(
    trace: &Trace,
    options: &ExportOptions,
    output: &mut dyn Write,
) -> io::Result<()> {
    let mut out = Document::new(output);
    out.begin_array("rocprofiler-sdk-tool");
    for process in busy_first(trace) {
        out.push(json!({ "metadata": metadata::describe(process, options) }))?;
    }
    out.finish()
}

/// Readers take the first process for the program, and a shell that started it has nothing to show.
fn busy_first(trace: &Trace) -> Vec<&Process> {
    let mut processes = Vec::from_iter(&trace.processes);
    processes.sort_by_key(|process| process.finished_events() == 0);
    processes
}

fn write_process(
    export: &mut Export,
    out: &mut Document<impl Write>,
    process: &Process,
) -> Result<(), Error> {
    let texts = &*export.trace.texts;
    let host = export.options.host.clone();
    let agents = Agents::of(&process.catalog, texts).or_of_host(&host, process);
    let mut described = metadata::describe(process, &export.options);
    // rocprofv3 lists the sets of counters only in the config file, and AMD's reader of the
    // results fails on a list of lists.
    if let Some(config) = described["config"].as_object_mut() {
        config.remove("counters");
    }
    out.member("metadata", described);
    out.member("agents", Value::from_iter(agents.all().into_iter().map(|agent| agent.to_json())));

    let all_counters = export.counters.clone();
    let counted = all_counters.column_infos(process);
    out.begin_array("counters");
    for info in &counted {
        out.push(counters::describe(info, &agents))?;
    }
    out.end();

    out.begin_object("strings");
    for key in EXPECTED_STRINGS {
        out.begin_array(key).end();
    }
    out.member("counters", json!({ "dimension_ids": counters::describe_dimensions(&counted) }));
    out.begin_array("marker_api");
    let (mut stats, mut numbering) = (Stats::default(), Numbering::of_sdk());
    let mut numbers = FxHashMap::<Op, (Kind, SdkNumber)>::default();
    let mut has_new_names = false;
    let outcome = export.pass(process, None, |entry| {
        has_new_names |= entry.new_name.is_some();
        stats.add(entry, || row_name(entry).into_owned());
        let number = || (entry.kind(), numbering.number(&entry.plan.sdk));
        numbers.entry(entry.event.operation.op).or_insert_with(number);
        if entry.kind() == Kind::Marker {
            out.push(Pair { key: entry.id(), value: entry.name() })?;
        }
        Ok(())
    })?;
    export.collect_warnings(process, &outcome);
    out.end().member("buffer_records", &numbering.0);
    out.begin_object("correlation_id").begin_array("external");
    if has_new_names {
        write_new_names(export, out, process)?;
    }
    out.end().end().end();

    write_code(export, out, process, &agents)?;
    write_summary(out, stats, texts)?;

    out.begin_object("callback_records").begin_array("counter_collection");
    if !counted.is_empty() {
        export.counting = Some((ByZero::Zero, Join::Combined));
        export.pass(process, Some(Kind::Kernel), |entry| {
            let Some(reading) = entry.reading else { return Ok(()) };
            Ok(out.push(CountedDispatch::of(entry, reading, &agents))?)
        })?;
        export.counting = None;
    }
    out.end().end();

    out.begin_object("buffer_records");
    let mut sections = BTreeMap::from(EXPECTED_SECTIONS.map(|key| (key.to_owned(), None)));
    let has_records = |kind| numbers.values().any(|number| Some(number.0) == kind);
    // rocprofv3 traces neither MPI nor PyTorch, so only a program that uses them gets those arrays.
    let is_listed =
        |&kind: &Kind| !matches!(kind, Kind::Mpi | Kind::Torch) || has_records(Some(kind));
    let kinds = Kind::ALL.into_iter().filter(is_listed);
    sections.extend(kinds.map(|kind| (kind.info().sdk_domain.to_lowercase(), Some(kind))));
    for (section, kind) in sections {
        out.begin_array(&section);
        if has_records(kind) {
            export.pass(process, kind, |entry| {
                let number = numbers.get(&entry.event.operation.op).map(|number| number.1);
                Ok(out.push(Record::of(
                    entry,
                    number.unwrap_or_default(),
                    &agents,
                    &process.catalog,
                ))?)
            })?;
        }
        out.end();
    }
    out.end();
    Ok(())
}

/// Writes the names that `--kernel-rename` gave, each with the external ID of its kernels.
fn write_new_names(
    export: &mut Export,
    out: &mut Document<impl Write>,
    process: &Process,
) -> Result<(), Error> {
    let mut known = FxHashSet::default();
    export.pass(process, Some(Kind::Kernel), |entry| {
        if known.len() == MAX_KNOWN_NAMES {
            known.clear();
        }
        if entry.new_name.is_some_and(|name| known.insert(name)) {
            out.push(Pair { key: entry.external_id(), value: entry.name() })?;
        }
        Ok(())
    })?;
    Ok(())
}

/// Writes a process's code objects, kernel symbols and host functions.
fn write_code(
    export: &mut Export,
    out: &mut Document<impl Write>,
    process: &Process,
    agents: &Agents,
) -> Result<(), Error> {
    let texts = &*export.trace.texts;
    let mut objects = Vec::from_iter(&process.catalog.code_objects);
    objects.sort_by_key(|object| object.id);
    let objects = objects.into_iter().map(|it| (it.id, code::describe_object(it, agents, texts)));
    write_by_id(out, "code_objects", objects)?;

    let (kernels, symbols) = (process.kernels()?, &mut *export.symbols);
    let describe = |(&id, kernel)| (id, code::describe_kernel(kernel, symbols, texts));
    write_by_id(out, "kernel_symbols", kernels.iter().map(describe))?;

    let registered = kernels.values().map(|it| &it.symbol).filter(|it| it.host_function != 0);
    let describe = |(id, symbol)| (id, code::describe_host_function(id, symbol, symbols, texts));
    Ok(write_by_id(out, "host_functions", (1..).zip(registered).map(describe))?)
}

/// Returns a value of the same shape, in which every number is zero and every string is empty.
fn blank_like(value: &Value) -> Value {
    match value {
        Value::Object(members) => members.iter().map(|(key, it)| (key, blank_like(it))).collect(),
        Value::String(_) => "".into(),
        _ => 0.into(),
    }
}

/// Writes an array that readers index by ID, with a blank item at each ID that no item has.
fn write_by_id(
    out: &mut Document<impl Write>,
    key: &str,
    items: impl Iterator<Item = (u64, Value)>,
) -> io::Result<()> {
    out.begin_array(key);
    let mut next = 0;
    for (id, item) in items {
        let Some(gap) = id.checked_sub(next) else { continue };
        for _ in (0..gap).take_while(|_| gap <= MAX_GAP) {
            out.push(blank_like(&item))?;
        }
        out.push(item)?;
        next = id.saturating_add(1);
    }
    out.end();
    Ok(())
}

fn write_summary(out: &mut Document<impl Write>, stats: Stats, texts: &Texts) -> io::Result<()> {
    out.begin_array("summary");
    for (kind, table) in stats.tables() {
        out.begin_item().member("domain", kind.info().sdk_domain).begin_object("stats");
        let total = json!(Statistics::from(table.total));
        for (key, value) in total.as_object().into_iter().flatten() {
            out.member(key, value);
        }
        out.begin_array("operations");
        for (key, row) in table.rows(texts) {
            out.push(Pair { key, value: Statistics::from(row) })?;
        }
        out.end().end().end();
    }
    out.end();
    Ok(())
}
