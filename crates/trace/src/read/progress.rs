//! Finds how far a process has come in its communicators, from the end of its trace alone.

use super::{Error, Process};
use crate::{CommunicationProgress, ProgressTracker};
use rocprof_record::{Kind, Nanos, Record, Records};
use std::io;

impl Process {
    /// Returns the state after the last finished record, whatever part of the run the trace keeps.
    /// It reads only the events that follow the last stored state.
    pub fn communication_progress(&self) -> Result<CommunicationProgress, Error> {
        let communicators = &self.catalog.communicators;
        if communicators.is_empty() {
            return Ok(CommunicationProgress::default());
        }
        let mut tracker = ProgressTracker::default();
        tracker.progress = self.catalog.progress.clone();
        let has_rccl = communicators.values().any(|communicator| communicator.is_rccl);
        tracker.describe(&self.metadata.operations, has_rccl);
        self.add_last_events(&mut tracker).map_err(Error::io(&self.path))?;
        Ok(tracker.progress)
    }

    fn add_last_events(&self, tracker: &mut ProgressTracker) -> io::Result<()> {
        let kernel = self.metadata.operations.operations.iter().find(|it| it.kind == Kind::Kernel);
        let queue = kernel.and_then(|it| Some((it.op, [it.field("agent")?, it.field("queue")?])));
        let note_end = |progress: &mut CommunicationProgress, record: &Record| {
            if let Some((_, fields)) = queue.filter(|(op, _)| *op == record.op()) {
                let end = Nanos(record.end().saturating_add(self.catalog.clock_offset));
                progress.last_ends.insert(fields.map(|it| it.value(record)), end);
            }
        };
        let mut chunks = self.chunks()?;
        chunks.skip_to(self.progress_offset);
        while let Some(chunk) = chunks.next()? {
            if chunk.header.is_known() {
                tracker.add_packed_and(chunks.events(&chunk)?, note_end);
            }
        }
        for record in Records(&self.unwritten) {
            tracker.add(&record);
            note_end(&mut tracker.progress, &record);
        }
        Ok(())
    }
}
