//! Writes `results.json`, a Chrome trace in which each section is a process.

use super::sections::{Row, section, section_name};
use crate::chrome::event::{Event, TrackId};
use crate::syntax::json::Document;
use crate::walk::tracks::Tracks;
use rocprof_record::Kind;
use rocprof_trace::{Process, Texts};
use serde::{Serialize, Serializer};
use serde_json::json;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;

/// The distance between the section numbers of one traced process and the next.
const SECTIONS_PER_PROCESS: u64 = 1000;

/// The arguments of a slice.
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
    fields: &'a str,
    /// Legacy rocprof leaves it empty too, except in a mode for its own tests.
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel_name: Option<&'a str>,
    #[serde(rename = "dev-id", skip_serializing_if = "Option::is_none")]
    gpu: Option<Quoted>,
    #[serde(rename = "queue-id", skip_serializing_if = "Option::is_none")]
    queue: Option<Quoted>,
    #[serde(rename = "stream-id", skip_serializing_if = "Option::is_none")]
    stream: Option<Quoted>,
}

impl<'a> Arguments<'a> {
    fn of(&Row { entry, name, arguments, pid, place, .. }: &Row<'a>) -> Self {
        Self {
            begin_ns: Quoted(entry.start.0),
            end_ns: Quoted(entry.end.0),
            duration_ns: Quoted(entry.duration()),
            pid: Quoted(pid),
            tid: Quoted(entry.tid()),
            name,
            fields: arguments,
            data: (entry.kind() != Kind::Marker).then_some(""),
            kernel_name: (entry.kind() == Kind::Kernel).then_some(name),
            gpu: place.map(|place| Quoted(place.gpu)),
            queue: place.map(|place| Quoted(place.queue)),
            stream: place.map(|place| Quoted(place.stream)),
        }
    }
}

/// A number that legacy rocprof writes as a string.
struct Quoted(u64);

impl Serialize for Quoted {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(itoa::Buffer::new().format(self.0))
    }
}

pub(super) struct Timeline {
    events: Document<File>,
    last_flow: u64,
    /// What is added to the section numbers of the process that is being written.
    first_section: u64,
}

impl Timeline {
    pub(super) fn new(file: File) -> io::Result<Self> {
        let mut events = Document::new(file);
        events.member("otherData", json!({})).begin_array("traceEvents");
        // Legacy rocprof begins with an empty event, and scripts skip the first for that reason.
        events.push(json!({}))?;
        Ok(Self { events, last_flow: 0, first_section: 0 })
    }

    pub(super) fn begin_process<'a>(&'a mut self, process: &'a Process) -> Sections<'a> {
        let (tracks, used) = (Tracks::new(&process.catalog), BTreeSet::new());
        Sections { timeline: self, process, tracks, used }
    }

    pub(super) fn finish(self) -> io::Result<()> {
        self.events.finish()
    }
}

/// Writes the sections of one process.
pub(super) struct Sections<'a> {
    timeline: &'a mut Timeline,
    process: &'a Process,
    tracks: Tracks<'a>,
    /// The pairs of a section and a track that have a slice.
    used: BTreeSet<(u64, usize)>,
}

impl Sections<'_> {
    pub(super) fn add(&mut self, row: &Row) -> io::Result<()> {
        let Timeline { events, last_flow, first_section } = self.timeline;
        let (entry, track) = (row.entry, self.tracks.place(row.entry));
        self.used.insert((row.section, track));
        let track = TrackId { pid: *first_section + row.section, tid: self.tracks.tid(track) };
        events.push(Event::of(entry, row.name, track, Arguments::of(row)))?;

        // The arrow starts from the call that is open at the launch.
        let Some(launched) = entry.event.launched() else { return Ok(()) };
        let is_traced = |kind: &Kind| self.process.metadata.kinds.contains(kind);
        let has_hip =
            self.used.range((section(Kind::Hip), 0)..(section(Kind::Hsa), 0)).next().is_some();
        let mut apis = [Kind::Hip, Kind::Hsa].into_iter().skip(usize::from(!has_hip));
        let Some(api) = apis.find(is_traced) else { return Ok(()) };
        *last_flow += 1;
        let caller = TrackId { pid: *first_section + section(api), tid: entry.tid() };
        let start = Event::flow_start("dep", caller, *last_flow).at(launched);
        let end = Event::flow_step("dep", track, *last_flow).at(entry.start);
        events.push(start.in_category("DataFlow"))?;
        events.push(end.in_category("DataFlow"))
    }

    /// Names the sections and their tracks.
    pub(super) fn finish(self, texts: &Texts) -> io::Result<()> {
        let Timeline { events, first_section, .. } = self.timeline;
        let mut describe = |what: &str, section: u64, tid: u64, name: &str| {
            let track = TrackId { pid: *first_section + section, tid };
            events.push(Event::metadata(what, track, json!({ "name": name })))
        };
        let mut last_section = None;
        for &(section, track) in &self.used {
            if last_section.replace(section) != Some(section) {
                let mut name = section_name(section);
                if *first_section > 0 {
                    name = format!("{name}: {}", self.process.metadata);
                }
                describe("process_name", section, 0, &name)?;
            }
            if let Some(name) = self.tracks.all[track].name(&self.process.catalog, texts) {
                describe("thread_name", section, self.tracks.tid(track), &name)?;
            }
        }
        if !self.used.is_empty() {
            *first_section += SECTIONS_PER_PROCESS;
        }
        Ok(())
    }
}
