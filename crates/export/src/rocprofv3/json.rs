//! `results.json`: an object for each process, with an array for each kind of record.
//!
//! A first pass gives the markers' texts and the statistics, and then each kind that has records
//! gets a pass. Reading costs little beside writing, and nothing has to be kept.

use super::agents::set_dimensions;
use super::names::{BufferKind, Numbering, SdkNumber, row_name};
use super::{Agents, code, counters};
use crate::syntax::json::{self, Array, Object, set_handle};
use crate::walk::entry::{Argument, Entry};
use crate::walk::plan::Fact;
use crate::walk::stats::{Moments, Stats};
use crate::{Error, Export};
use rocprof_counter_values::{ByZero, Join, Reading};
use rocprof_record::{Kind, Op};
use rocprof_trace::{Process, Texts};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// What we record nothing of, for the readers that expect it.
const OTHER_STRINGS: &str = concat!(
    r#""callback_records":[],"correlation_id":{"external":[]},"#,
    r#""pc_sample_instructions":[],"pc_sample_comments":[],"att_filenames":[],"#,
    r#""code_object_snapshot_filenames":[]"#
);
const EXPECTED_SECTIONS: [&str; 6] = [
    "rccl_api",
    "scratch_memory",
    "rocdecode_api",
    "rocjpeg_api",
    "pc_sample_host_trap",
    "pc_sample_stochastic",
];

/// IDs count from 1, so a wider gap between two is not to be filled.
const MAX_GAP: u64 = 1 << 20;

pub fn write(export: &mut Export, output: &mut dyn Write) -> Result<(), Error> {
    let (mut array, numbering) =
        (Array::new(output, r#"{"rocprofiler-sdk-tool":["#), Numbering::of_sdk());
    export.expect_visits(2);
    // Readers take the first for the program, and a shell that started it has nothing to show.
    let (busy, idle): (Vec<&Process>, _) =
        export.trace.processes.iter().partition(|process| process.finished_events() > 0);
    for (index, process) in busy.into_iter().chain(idle).enumerate() {
        array.then(if index == 0 { "" } else { "," });
        write_process(export, &mut array, process, numbering.clone())?;
    }
    Ok(array.finish("]}\n")?)
}

fn metadata(object: &mut Object, process: &Process) {
    let (metadata, timeline) = (&process.metadata, &process.catalog.timeline);
    let [first, last] =
        [timeline.first(), timeline.last()].map(|anchor| anchor.unwrap_or_default().nanos.0);
    object.nest("node", |node| _ = node.set("hostname", &*metadata.host));
    object.set("pid", u64::from(metadata.pid)).set("init_time", first).set("fini_time", last);
    object.set("command", std::slice::from_ref(&metadata.program)).nest("config", |_| ());
    metadata.rank.into_iter().for_each(|rank| _ = object.set("rank", u64::from(rank)));
}

fn write_process(
    export: &mut Export,
    array: &mut Array<impl Write>,
    process: &Process,
    mut numbering: Numbering,
) -> Result<(), Error> {
    let texts = &*export.trace.texts;
    let agents = Agents::of(&process.catalog, texts);
    let metadata = json::object(|object| metadata(object, process));
    array.then(&format!(r#"{{"metadata":{metadata},"agents":["#));
    agents.all().into_iter().try_for_each(|agent| array.push(|object| agent.describe(object)))?;

    array.then(r#"],"counters":["#);
    let all_counters = export.counters.clone();
    let counted = all_counters.about(process);
    for about in &counted {
        array.push(|object| counters::describe(object, about, &agents))?;
    }
    let dimensions = json::object(|object| {
        object.list("dimension_ids", |list| counters::list_dimensions(list, &counted));
    });
    array.then(&format!(r#"],"strings":{{{OTHER_STRINGS},"counters":{dimensions},"marker_api":["#));
    let (mut stats, mut numbers) =
        (Stats::default(), FxHashMap::<Op, (Kind, SdkNumber)>::default());
    let outcome = export.pass(process, None, |entry| {
        stats.add(entry, || row_name(entry).into_owned());
        let number = || (entry.kind(), numbering.number(&entry.plan.sdk));
        numbers.entry(entry.event.operation.op).or_insert_with(number);
        if entry.kind() == Kind::Marker {
            array.push(|pair| _ = pair.set("key", entry.id()).set("value", &*entry.name()))?;
        }
        Ok(())
    })?;
    export.conclude(process, &outcome);
    array.then(r#"],"buffer_records":["#);
    for BufferKind { kind, operations } in &numbering.0 {
        array.push(|object| _ = object.set("kind", *kind).set("operations", &operations[..]))?;
    }

    array.then(r#"]},"code_objects":["#);
    let mut objects: Vec<_> =
        process.catalog.code_objects.iter().map(|code| (code.id, code)).collect();
    objects.sort_by_key(|(id, _)| *id);
    write_by_id(array, objects, "code_object_id", |object, code| {
        code::describe_object(object, code, &agents, texts)
    })?;
    array.then(r#"],"kernel_symbols":["#);
    write_by_id(array, process.kernels()?, "kernel_id", |object, kernel| {
        code::describe_kernel(object, &kernel, export.symbols, texts)
    })?;
    array.then(r#"],"host_functions":[],"summary":["#);
    write_summary(array, stats, texts)?;

    array.then(r#"],"callback_records":{"counter_collection":["#);
    if !counted.is_empty() {
        export.counting = Some((ByZero::Zero, Join::Combined));
        export.pass(process, Some(Kind::Kernel), |entry| {
            let Some(reading) = entry.reading else { return Ok(()) };
            Ok(array.push(|object| describe_counted(object, entry, reading, &agents))?)
        })?;
        export.counting = None;
    }
    array.then(r#"]},"buffer_records":{"#);
    let mut sections = BTreeMap::from(EXPECTED_SECTIONS.map(|key| (key.to_owned(), None)));
    sections.extend(Kind::ALL.map(|kind| (kind.info().sdk_domain.to_lowercase(), Some(kind))));
    for (index, (section, kind)) in sections.into_iter().enumerate() {
        array.then(&format!(r#"{}"{section}":["#, if index == 0 { "" } else { "]," }));
        if let Some(kind) = kind.filter(|&kind| numbers.values().any(|number| number.0 == kind)) {
            export.pass(process, Some(kind), |entry| {
                let number = numbers
                    .get(&entry.event.operation.op)
                    .map_or_else(SdkNumber::default, |number| number.1);
                Ok(array.push(|object| describe_record(object, entry, number, &agents))?)
            })?;
        }
    }
    array.then("]}}");
    Ok(())
}

/// Readers use an ID as an index, so blanks fill the places of the IDs that nothing has.
fn write_by_id<T>(
    array: &mut Array<impl Write>,
    items: impl IntoIterator<Item = (u64, T)>,
    key: &'static str,
    mut describe: impl FnMut(&mut Object, T),
) -> io::Result<()> {
    let mut next = 0;
    for (id, item) in items {
        let Some(gap) = id.checked_sub(next) else { continue };
        for _ in (0..gap).take_while(|_| gap <= MAX_GAP) {
            array.push(|blank| {
                let names = [
                    "kernel_name",
                    "formatted_kernel_name",
                    "demangled_kernel_name",
                    "truncated_kernel_name",
                ];
                let texts: &[&str] = if key == "kernel_id" { &names } else { &["uri"] };
                texts.iter().for_each(|name| blank.field(name, ""));
                blank.set(key, 0u64);
            })?;
        }
        array.push(|object| describe(object, item))?;
        next = id.saturating_add(1);
    }
    Ok(())
}

fn describe_moments(object: &mut Object, moments: Moments) {
    object.set("count", moments.count).set("sum", moments.sum).set("sqr", moments.squares as f64);
    object.set("min", moments.min).set("max", moments.max).set("mean", moments.mean());
    object.set("stddev", moments.variance().sqrt()).set("variance", moments.variance());
}

fn write_summary(array: &mut Array<impl Write>, stats: Stats, texts: &Texts) -> io::Result<()> {
    for (index, (kind, table)) in stats.tables().enumerate() {
        let total = json::object(|object| describe_moments(object, table.total));
        let (separator, domain) = (if index == 0 { "" } else { "," }, kind.info().sdk_domain);
        let unclosed = total.trim_end_matches('}');
        array.then(&format!(
            r#"{separator}{{"domain":"{domain}","stats":{unclosed},"operations":["#
        ));
        for (name, row) in table.rows(texts) {
            array.push(|pair| {
                pair.set("key", &*name).nest("value", |value| describe_moments(value, row));
            })?;
        }
        array.then("]}}");
    }
    Ok(())
}

fn describe_timing(object: &mut Object, entry: &Entry) {
    object.nest("correlation_id", |id| {
        id.set("internal", entry.id()).set("external", 0u64).set("ancestor", entry.ancestor());
    });
    object.set("start_timestamp", entry.start.0).set("end_timestamp", entry.end.0);
    if entry.event.is_unfinished() {
        object.set("unfinished", true);
    }
}

fn describe_dispatch(info: &mut Object, entry: &Entry, agents: &Agents) {
    let get = |fact| entry.get(fact);
    set_handle(info, "agent_id", agents.get(get(Fact::Agent)).map_or(0, |agent| agent.handle()));
    set_handle(info, "queue_id", get(Fact::Queue));
    info.set("kernel_id", get(Fact::KernelId)).set("dispatch_id", get(Fact::DispatchId));
    info.set("private_segment_size", get(Fact::ScratchBytes));
    info.set("group_segment_size", get(Fact::LdsBytes));
    info.nest("workgroup_size", |size| set_dimensions(size, Fact::WORKGROUP.map(get)));
    info.nest("grid_size", |size| set_dimensions(size, Fact::GRID.map(get)));
}

fn describe_counted(object: &mut Object, entry: &Entry, reading: &Reading, agents: &Agents) {
    object.set("thread_id", entry.tid()).nest("dispatch_data", |data| {
        describe_timing(data, entry);
        data.nest("dispatch_info", |info| describe_dispatch(info, entry, agents));
    });
    object.list("records", |list| counters::list_records(list, reading));
    set_handle(object, "stream_id", entry.get(Fact::Stream));
}

fn describe_record(
    object: &mut Object,
    entry: &Entry,
    SdkNumber { kind, operation }: SdkNumber,
    agents: &Agents,
) {
    let get = |fact| entry.get(fact);
    let agent = |fact| {
        entry
            .find_unless_free(fact)
            .and_then(|index| agents.get(index))
            .map_or(0, |agent| agent.handle())
    };
    object.set("kind", kind).set("operation", operation).set("thread_id", entry.tid());
    describe_timing(object, entry);
    match entry.kind() {
        Kind::Ompt => return describe_arguments(object.set("name", entry.title()), entry),
        Kind::Kernel => object.nest("dispatch_info", |info| describe_dispatch(info, entry, agents)),
        Kind::Copy => {
            set_handle(object, "dst_agent_id", agent(Fact::DstAgent));
            set_handle(object, "src_agent_id", agent(Fact::SrcAgent));
            object.set("bytes", get(Fact::Bytes))
        }
        Kind::Memory => {
            set_handle(object, "agent_id", agent(Fact::Agent));
            object.set("address", &*format!("{:#018x}", get(Fact::Address)));
            object.set("allocation_size", entry.find_unless_free(Fact::Bytes).unwrap_or(0))
        }
        kind if kind.has_call_arguments() => return describe_arguments(object, entry),
        _ => return,
    };
    set_handle(object, "stream_id", get(Fact::Stream));
}

fn describe_arguments(object: &mut Object, entry: &Entry) {
    let (mut result, mut text) = (None, String::with_capacity(32));
    object.list("args", |list| {
        entry.for_each_field(|key, value| match (key.name, value) {
            ("result", Argument::Unsigned(value) | Argument::Hex(value)) => result = Some(value),
            ("result", Argument::Signed(value)) => result = Some(value as u64),
            (name, value) => list.push(|argument| {
                text.clear();
                value.append_to(&mut text);
                argument.set("type", value.c_type()).set("name", name).set("value", &*text);
            }),
        })
    });
    if let Some(result) = result {
        object.nest("retval", |retval| _ = retval.set("uint64_t_retval", result));
    }
}
