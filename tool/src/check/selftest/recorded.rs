//! Reads a workload's trace, in the same way as every other subcommand reads one.

use super::log::{Identity, Times};
use rocprof_record::layout::gpu;
use rocprof_record::{CorrelationId, Kind, Op, TextId};
use rocprof_trace::{Error, Event, Trace};
use std::path::Path;

pub(super) struct RecordedWork {
    pub(super) identity: Identity,
    /// The times, or `None` if the work never ended.
    pub(super) times: Option<Times>,
    pub(super) id: CorrelationId,
    serial: u64,
}

#[derive(Default)]
pub(super) struct Recorded {
    /// The work in the order in which it ran. Any that has no times comes first.
    pub(super) work: Vec<RecordedWork>,
    pub(super) hip_calls: Vec<(String, CorrelationId)>,
    pub(super) dropped: u64,
}

impl Recorded {
    pub(super) fn read(directory: &Path) -> Result<Self, Error> {
        let mut recorded = Self::default();
        for process in &Trace::open(directory)?.processes {
            let node_of = |agent| process.catalog.agents.get(&agent).map_or(0, |agent| agent.node);
            let outcome = process.for_each_event(|event| {
                recorded.add(&event, node_of);
                Ok::<(), Error>(())
            })?;
            recorded.dropped += outcome.losses.total();
        }
        recorded.work.sort_by_key(|work| (work.times, work.serial));
        Ok(recorded)
    }

    fn add(&mut self, event: &Event, node_of: impl Fn(u64) -> u64) {
        let Event { record, operation, .. } = event;
        let field = |name| operation.field(name).map_or(0, |field| field.value(record));
        let identity = match operation.kind {
            Kind::Kernel => {
                let name = event.text(TextId(field("kernel"))).unwrap_or_default();
                let name = name.trim_end_matches(".kd").to_owned();
                Identity::Kernel { node: node_of(field("agent")), name, grid: field("grid_x") }
            }
            Kind::Copy => {
                let is_upload = record.op() == Op::COPY_HOST_TO_DEVICE;
                let node = node_of(field(if is_upload { "dst_agent" } else { "src_agent" }));
                Identity::Copy { node, is_upload, bytes: field("bytes") }
            }
            Kind::Hip => return self.hip_calls.push((operation.name.to_string(), record.id())),
            _ => return,
        };
        let times = (!event.is_unfinished()).then(|| event.times().map(|time| time.0));
        let (id, serial) = (record.id(), record.arg(gpu::SERIAL));
        self.work.push(RecordedWork { identity, times, id, serial });
    }
}
