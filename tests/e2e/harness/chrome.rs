//! Reads a trace through its export in Chrome's JSON format, which is how most tests look at one.

use serde::Deserialize;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::path::Path;

/// Holds one entry of the export. Its methods give times in nanoseconds.
#[derive(Debug, Deserialize)]
pub struct Event {
    pub ph: String,
    #[serde(default)]
    pub cat: String,
    pub name: String,
    #[serde(default)]
    ts: f64,
    #[serde(default)]
    dur: f64,
    pub pid: u64,
    pub tid: u64,
    pub id: Option<u64>,
    #[serde(default)]
    pub args: Map<String, Value>,
}

fn nanos(microseconds: f64) -> u64 {
    (microseconds * 1000.0).round() as u64
}

impl Event {
    pub fn start(&self) -> u64 {
        nanos(self.ts)
    }

    pub fn duration(&self) -> u64 {
        nanos(self.dur)
    }

    pub fn end(&self) -> u64 {
        self.start() + self.duration()
    }

    pub fn times(&self) -> [u64; 2] {
        [self.start(), self.end()]
    }

    pub fn launched(&self) -> u64 {
        nanos(self.args["launched"].as_f64().unwrap())
    }

    #[track_caller]
    pub fn number(&self, argument: &str) -> u64 {
        self.args
            .get(argument)
            .and_then(Value::as_u64)
            .unwrap_or_else(|| panic!("no {argument} in {self:?}"))
    }

    pub fn correlation_id(&self) -> u64 {
        self.number("correlation_id")
    }

    pub fn is_unfinished(&self) -> bool {
        self.args.contains_key("unfinished")
    }

    pub fn contains(&self, inner: &Self) -> bool {
        self.start() <= inner.start() && inner.end() <= self.end()
    }
}

#[derive(Deserialize)]
pub struct Timeline {
    #[serde(rename = "traceEvents")]
    pub events: Vec<Event>,
}

impl Timeline {
    /// Exports a stored trace and reads it. Kernel names stay mangled, as in the simulator's log.
    pub fn export(trace: &Path) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("trace.json");
        let (status, _, stderr) = super::tool(&[
            &"export",
            &trace,
            &"--format",
            &"chrome",
            &"--kernel-names=mangled",
            &"-o",
            &file,
        ]);
        assert!(status.success(), "{stderr}");
        Self::read(&file)
    }

    /// Reads an export, and sorts its events by start time, with outer ones before inner ones.
    pub fn read(file: &Path) -> Self {
        let mut timeline: Self =
            serde_json::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
        timeline.events.sort_by_key(|event| (event.start(), std::cmp::Reverse(event.end())));
        timeline
    }

    pub fn of_kind(&self, kind: &str) -> Vec<&Event> {
        self.events.iter().filter(|event| event.cat == kind).collect()
    }

    pub fn named(&self, name: &str) -> Vec<&Event> {
        self.events.iter().filter(|event| event.name == name).collect()
    }

    /// Returns an operation's events, whatever their variant.
    pub fn of_operation(&self, name: &str) -> Vec<&Event> {
        self.events.iter().filter(|event| event.name.split(' ').next() == Some(name)).collect()
    }

    #[track_caller]
    pub fn only(&self, name: &str) -> &Event {
        let found = self.named(name);
        assert_eq!(found.len(), 1, "{name}: {found:?}");
        found[0]
    }

    pub fn counts(&self, kind: &str) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for event in self.of_kind(kind) {
            *counts.entry(&*event.name).or_default() += 1;
        }
        counts
    }

    pub fn dropped(&self) -> u64 {
        self.named("process_facts").iter().map(|facts| facts.number("dropped")).sum()
    }

    /// Requires the slices of each track to nest, as a viewer needs them to.
    pub fn assert_nested(&self) {
        let mut open: BTreeMap<(u64, u64), Vec<&Event>> = BTreeMap::new();
        for event in self.events.iter().filter(|event| event.ph == "X") {
            let stack = open.entry((event.pid, event.tid)).or_default();
            stack.retain(|outer| outer.end() > event.start());
            assert!(
                stack.iter().all(|outer| outer.contains(event)),
                "{event:?} overlaps one of {stack:?}"
            );
            stack.push(event);
        }
    }
}
