//! One event of the Chrome trace format, which legacy rocprof's timeline has too.

use crate::syntax::json::Micros;
use crate::walk::entry::Entry;
use rocprof_record::{Nanos, Shape};
use serde::Serialize;

/// The process and the thread that a viewer shows an event under.
#[derive(Clone, Copy)]
pub(crate) struct TrackId {
    pub(crate) pid: u64,
    pub(crate) tid: u64,
}

/// An event with arguments of the type `A`.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Event<'a, A = ()> {
    #[serde(rename = "ph")]
    phase: &'static str,
    #[serde(rename = "s", skip_serializing_if = "Option::is_none")]
    scope: Option<&'static str>,
    #[serde(rename = "dur", skip_serializing_if = "Option::is_none")]
    duration: Option<Micros>,
    #[serde(rename = "id", skip_serializing_if = "Option::is_none")]
    flow: Option<u64>,
    #[serde(rename = "bp", skip_serializing_if = "Option::is_none")]
    binding_point: Option<&'static str>,
    #[serde(rename = "cat", skip_serializing_if = "Option::is_none")]
    category: Option<&'static str>,
    name: &'a str,
    #[serde(rename = "ts", skip_serializing_if = "Option::is_none")]
    time: Option<Micros>,
    pid: u64,
    tid: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<A>,
}

impl<'a, A> Event<'a, A> {
    fn new(phase: &'static str, name: &'a str, track: TrackId, args: Option<A>) -> Self {
        let (scope, duration, flow, binding_point, category, time) = Default::default();
        let TrackId { pid, tid } = track;
        Self { phase, scope, duration, flow, binding_point, category, name, time, pid, tid, args }
    }

    /// Returns an event that describes a process or a thread.
    pub(crate) fn metadata(name: &'a str, track: TrackId, args: A) -> Self {
        Self::new("M", name, track, Some(args))
    }

    /// Returns the slice of an entry, or its instant if it has no duration.
    pub(crate) fn of(entry: &Entry, name: &'a str, track: TrackId, args: A) -> Self {
        let event = Self::new("X", name, track, Some(args)).at(entry.start);
        match entry.shape() {
            Shape::Instant => Self { phase: "i", scope: Some("t"), ..event },
            _ => Self { duration: Some(Micros(Nanos(entry.duration()))), ..event },
        }
    }

    /// Returns a sample of a counter.
    pub(crate) fn counter(name: &'a str, track: TrackId, args: A) -> Self {
        Self::new("C", name, track, Some(args)).in_category("counter")
    }

    pub(crate) fn at(self, time: Nanos) -> Self {
        Self { time: Some(Micros(time)), ..self }
    }

    pub(crate) fn in_category(self, category: &'static str) -> Self {
        Self { category: Some(category), ..self }
    }
}

impl<'a> Event<'a> {
    pub(crate) fn instant(name: &'a str, track: TrackId) -> Self {
        Self { scope: Some("t"), ..Self::new("i", name, track, None) }
    }

    pub(crate) fn flow_start(name: &'a str, track: TrackId, flow: u64) -> Self {
        Self { flow: Some(flow), ..Self::new("s", name, track, None) }
    }

    pub(crate) fn flow_step(name: &'a str, track: TrackId, flow: u64) -> Self {
        Self { phase: "t", ..Self::flow_start(name, track, flow) }
    }

    /// Returns the end of an arrow, at the slice that encloses its time.
    pub(crate) fn flow_end(name: &'a str, track: TrackId, flow: u64) -> Self {
        Self { phase: "f", binding_point: Some("e"), ..Self::flow_start(name, track, flow) }
    }
}
