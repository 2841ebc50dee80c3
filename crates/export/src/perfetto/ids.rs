//! Gives each process the IDs that must be unique in the whole file, before any is written. So the
//! processes can be encoded on any core.

use crate::walk::ids::Ids;
use rocprof_record::Tid;
use rocprof_trace::Process;
use rustc_hash::FxHashMap;

/// Holds the pid of each process, and the IDs of the threads that its trace names.
pub(super) struct FileIds {
    taken: Ids,
    pids: Vec<u64>,
    tids: FxHashMap<(usize, Tid), u64>,
}

impl FileIds {
    pub(super) fn of(processes: &[Process]) -> Self {
        let (mut taken, mut tids) = (Ids::default(), FxHashMap::default());
        // The processes claim their IDs first, so that none loses its own to a thread of another.
        let pids = processes.iter().map(|it| taken.claim(it.metadata.pid.into())).collect();
        for (index, process) in processes.iter().enumerate() {
            let files = std::iter::once(process).chain(process.sample_files());
            let threads = files.flat_map(|file| file.catalog.threads.keys());
            for &tid in threads.filter(|tid| tid.0 != process.metadata.pid) {
                tids.entry((index, tid)).or_insert_with(|| taken.claim(tid.0.into()));
            }
        }
        Self { taken, pids, tids }
    }

    pub(super) fn of_process(&self, index: usize) -> ProcessIds<'_> {
        ProcessIds { file: self, index, uuids: 0, invented_tids: 0 }
    }
}

/// Gives out the IDs of one process.
pub(super) struct ProcessIds<'a> {
    file: &'a FileIds,
    index: usize,
    uuids: u64,
    invented_tids: u64,
}

impl ProcessIds<'_> {
    pub(super) fn pid(&self) -> u64 {
        self.file.pids[self.index]
    }

    /// Returns the process's nth number, from 0. The processes take numbers in turn, which keeps
    /// them small and so short in the file.
    fn number(&self, nth: u64) -> u64 {
        nth * self.file.pids.len() as u64 + self.index as u64
    }

    pub(super) fn next_uuid(&mut self) -> u64 {
        self.uuids += 1;
        1 + self.number(self.uuids - 1)
    }

    /// Returns the ID of a thread other than the main one. Call it once for each thread.
    pub(super) fn claim_tid(&mut self, tid: Tid) -> u64 {
        let FileIds { taken, tids, .. } = self.file;
        match tids.get(&(self.index, tid)) {
            Some(&known) => known,
            // Only one process can safely take IDs that the others may want too.
            None if self.index == 0 && taken.is_free(tid.0.into()) => tid.0.into(),
            None => {
                self.invented_tids += 1;
                taken.next_invented() + self.number(self.invented_tids - 1)
            }
        }
    }
}
