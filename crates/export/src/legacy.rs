//! Writes the files of legacy rocprof: `results.csv`, `results.json` and the statistics.

use crate::chrome::event::{Event, TrackId};
use crate::syntax::csv::Csv;
use crate::syntax::json::Document;
use crate::walk::dispatch::DispatchContext;
use crate::walk::entry::Entry;
use crate::walk::plan::KnownField;
use crate::walk::stats::Stats;
use crate::walk::tracks::Tracks;
use crate::{Create, Error, Export};
use rocprof_counter_values::{ByZero, Join};
use rocprof_record::{Api, Kind};
use rocprof_trace::{Process, Texts};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use serde_json::json;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;

/// The suffixes of the files' names. The first file is always written.
pub const SUFFIXES: [&str; 6] =
    [".csv", ".json", ".stats.csv", ".hip_stats.csv", ".hsa_stats.csv", ".copy_stats.csv"];

const DISPATCH_HEADER: &str = "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,\
    scr,arch_vgpr,accum_vgpr,sgpr,wave_size,sig,obj";
/// The last columns of `results.csv`, which follow those of the counters.
const TIMES_HEADER: &str = "DispatchNs,BeginNs,EndNs,CompleteNs,DurationNs";
const STATS_HEADER: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage";

/// The sections of the timeline. Each appears as a process whose ID is its index, and one for each
/// GPU follows.
const SECTIONS: [(Kind, &str); 6] = [
    (Kind::Marker, "Markers and Ranges"),
    (Kind::Copy, "COPY"),
    (Kind::Hip, "CPU HIP API"),
    (Kind::Hsa, "CPU HSA API"),
    (Kind::Ompt, "OpenMP"),
    (Kind::Memory, "Memory"),
];
/// The kinds for which legacy rocprof has no section get theirs from here on, past any GPU's.
const FIRST_NEWER_SECTION: u64 = 900;
/// The distance between the section numbers of one traced process and the next.
const SECTIONS_PER_PROCESS: u64 = 1000;

/// Returns the index of a kind's section. For kernels it is that of the first GPU.
fn section(kind: Kind) -> u64 {
    match SECTIONS.iter().position(|section| section.0 == kind) {
        Some(index) => index as u64,
        None if kind == Kind::Kernel => SECTIONS.len() as u64,
        None => FIRST_NEWER_SECTION + kind as u64,
    }
}

fn section_name(index: u64) -> String {
    if let Some(&(_, name)) = SECTIONS.get(index as usize) {
        return name.to_owned();
    }
    match Api::all().find(|api| section(api.kind()) == index) {
        Some(api) => api.info().heading.to_owned(),
        None => format!("GPU{}", index - SECTIONS.len() as u64),
    }
}

/// Returns an entry's name. A copy has legacy rocprof's, such as `CopyHostToDevice`.
fn name<'a>(entry: &Entry<'a>) -> Cow<'a, str> {
    let capitalized = |word: &str| -> String {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
    };
    match entry.kind() {
        Kind::Copy => entry.title().split('_').map(capitalized).collect::<String>().into(),
        _ => entry.name(),
    }
}

/// The arguments of a slice in the timeline.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Arguments<'a> {
    begin_ns: Quoted,
    end_ns: Quoted,
    duration_ns: Quoted,
    #[serde(rename = "pid")]
    pid: Quoted,
    #[serde(rename = "tid")]
    tid: Quoted,
    name: &'a str,
    #[serde(rename = "args")]
    fields: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel_name: Option<&'a str>,
}

/// A number that legacy rocprof writes as a string.
struct Quoted(u64);

impl Serialize for Quoted {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(itoa::Buffer::new().format(self.0))
    }
}

struct Files {
    dispatches: Csv,
    timeline: Document<File>,
    counters: usize,
    next_index: u64,
    last_flow: u64,
}

/// Holds the state for writing one process.
struct ProcessWriter<'a> {
    process: &'a Process,
    first_section: u64,
    context: DispatchContext<'a>,
    tracks: Tracks<'a>,
    /// The pairs of a section and a track that have a slice.
    used: BTreeSet<(u64, usize)>,
    dispatches_by_queue: FxHashMap<u64, u64>,
}

/// Writes all the files.
pub fn write(export: &mut Export, create: Create) -> Result<(), Error> {
    let counters = export.counters.clone();
    let names = counters.names.iter().map(String::as_str);
    let header = DISPATCH_HEADER.split(',').chain(names).chain(TIMES_HEADER.split(','));
    let mut files = Files {
        dispatches: Csv::with_columns(create(".csv")?, header)?,
        timeline: Document::new(create(".json")?),
        counters: counters.names.len(),
        next_index: 0,
        last_flow: 0,
    };
    files.timeline.member("otherData", json!({})).begin_array("traceEvents");
    let (trace, mut stats, mut first_section) = (export.trace, Stats::default(), 0);
    export.counting = Some((ByZero::Zero, Join::All));
    for process in counters.first_passes() {
        let mut part = ProcessWriter {
            process,
            first_section,
            context: DispatchContext::of(process, &trace.texts)?,
            tracks: Tracks::new(&process.catalog),
            used: BTreeSet::new(),
            dispatches_by_queue: FxHashMap::default(),
        };
        export.walk(process, |entry| {
            if stats_suffix(entry.kind()).is_some() {
                stats.add(entry, || name(entry).into_owned());
            }
            if entry.kind() == Kind::Kernel {
                part.write_dispatch(&mut files, entry)?;
            }
            Ok(part.write_slice(&mut files, entry)?)
        })?;
        part.write_names(&mut files.timeline, &trace.texts)?;
        if !part.used.is_empty() {
            first_section += SECTIONS_PER_PROCESS;
        }
    }
    files.dispatches.finish()?;
    files.timeline.finish()?;
    if !export.options.omits_statistics {
        write_stats(stats, &trace.texts, create)?;
    }
    Ok(())
}

fn stats_suffix(kind: Kind) -> Option<&'static str> {
    let kinds = [Kind::Kernel, Kind::Hip, Kind::Hsa, Kind::Copy];
    kinds.iter().position(|&known| known == kind).map(|index| SUFFIXES[2 + index])
}

fn write_stats(stats: Stats, texts: &Texts, create: Create) -> io::Result<()> {
    for (kind, table) in stats.tables() {
        let Some(suffix) = stats_suffix(kind) else { continue };
        let (mut csv, total) = (Csv::new(create(suffix)?, STATS_HEADER)?, table.total.totals.sum);
        for (name, row) in table.rows(texts) {
            csv.text(&name).numbers([
                row.totals.count,
                row.totals.sum,
                row.totals.sum / row.totals.count,
            ]);
            csv.bare(Some(format_args!("{:?}", row.percent_of(total)))).end_row()?;
        }
        csv.finish()?;
    }
    Ok(())
}

impl ProcessWriter<'_> {
    fn write_dispatch(&mut self, files: &mut Files, entry: &Entry) -> io::Result<()> {
        let (dispatch, queue) = (self.context.dispatch(entry), entry.get(KnownField::Queue));
        let (registers, pid) = (dispatch.registers, self.process.metadata.pid.into());
        let in_queue = self.dispatches_by_queue.entry(queue).or_default();
        let launched = entry.event.launched().unwrap_or(entry.start);

        let row = files.dispatches.numbers([files.next_index]).text(&entry.name());
        row.numbers([dispatch.gpu, queue, *in_queue, pid, entry.tid()]);
        row.numbers([dispatch.grid, dispatch.workgroup]);
        row.numbers(
            [KnownField::LdsBytes, KnownField::ScratchBytes]
                .map(|known_field| entry.get(known_field)),
        );
        row.numbers([registers.vector, registers.accumulation, registers.scalar]);
        row.bare(dispatch.agent.and_then(|agent| agent.property("wave_front_size"))).text("0x0");
        row.text(&format!("{:#x}", dispatch.kernel_object));
        for column in 0..files.counters {
            match entry.reading.and_then(|reading| reading.get(column)) {
                None => row.bare(Some("None")),
                total => row.bare(total),
            };
        }
        row.numbers([launched.0, entry.start.0, entry.end.0, entry.end.0, entry.duration()]);
        *in_queue += 1;
        files.next_index += 1;
        row.end_row()
    }

    fn write_slice(&mut self, files: &mut Files, entry: &Entry) -> io::Result<()> {
        let gpu = if entry.kind() == Kind::Kernel { self.context.dispatch(entry).gpu } else { 0 };
        let (own_section, track) = (section(entry.kind()) + gpu, self.tracks.place(entry));
        self.used.insert((own_section, track));
        let track = TrackId { pid: self.first_section + own_section, tid: self.tracks.tid(track) };
        let name = name(entry);
        let args = Arguments {
            begin_ns: Quoted(entry.start.0),
            end_ns: Quoted(entry.end.0),
            duration_ns: Quoted(entry.duration()),
            pid: Quoted(self.process.metadata.pid.into()),
            tid: Quoted(entry.tid()),
            name: &name,
            fields: entry.fields_as_text(),
            kernel_name: (entry.kind() == Kind::Kernel).then_some(&name),
        };
        files.timeline.push(Event::of(entry, &name, track, args))?;

        // The arrow starts from the call that is open at the launch.
        let is_traced = |kind: &Kind| self.process.metadata.kinds.contains(kind);
        let has_hip =
            self.used.range((section(Kind::Hip), 0)..(section(Kind::Hsa), 0)).next().is_some();
        let api = [Kind::Hip, Kind::Hsa].into_iter().skip(usize::from(!has_hip)).find(is_traced);
        let Some((launched, api)) = entry.event.launched().zip(api) else { return Ok(()) };
        files.last_flow += 1;
        let caller = TrackId { pid: self.first_section + section(api), tid: entry.tid() };
        let start = Event::flow_start("dep", caller, files.last_flow).at(launched);
        let end = Event::flow_step("dep", track, files.last_flow).at(entry.start);
        files.timeline.push(start.in_category("DataFlow"))?;
        files.timeline.push(end.in_category("DataFlow"))
    }

    fn write_names(&self, timeline: &mut Document<File>, texts: &Texts) -> io::Result<()> {
        let mut describe = |what: &str, section: u64, tid: u64, name: &str| {
            let track = TrackId { pid: self.first_section + section, tid };
            timeline.push(Event::metadata(what, track, json!({ "name": name })))
        };
        let mut last_section = None;
        for &(section, track) in &self.used {
            if last_section.replace(section) != Some(section) {
                let mut name = section_name(section);
                if self.first_section > 0 {
                    name = format!("{name}: {}", self.process.metadata);
                }
                describe("process_name", section, 0, &name)?;
            }
            if let Some(name) = self.tracks.all[track].name(&self.process.catalog, texts) {
                describe("thread_name", section, self.tracks.tid(track), &name)?;
            }
        }
        Ok(())
    }
}
