//! Joins sample files to their processes, and reads the samples of the time that was recorded.

use super::{Error, Process};
use crate::format::ChunkHeader;
use crate::{Sample, SampleEntry, Sampling, StateSpan};
use rocprof_record::Tid;
use std::collections::BTreeMap;
use std::io::ErrorKind;

/// Moves each sample file into the process that it is of. For a process that has no trace, the
/// last of its sample files stands. The processes must share their clock.
pub(super) fn attach(processes: &mut Vec<Process>) {
    if processes.iter().all(|process| process.metadata.sampling.is_none()) {
        return;
    }
    let key = |process: &Process, moment: u64| {
        (process.metadata.host.clone(), process.metadata.pid, moment)
    };
    // A pid has other files after each `exec`, and when another process gets it.
    let mut unclaimed = BTreeMap::<_, Vec<Process>>::new();
    for mut file in processes.extract_if(.., |process| process.metadata.sampling.is_some()) {
        // A sample file has no live file to miss.
        file.missing_tail = None;
        let since = file.metadata.sampling.unwrap_or_default().since_ns;
        let since = since.saturating_add(file.catalog.clock_offset);
        unclaimed.entry(key(&file, since)).or_default().push(file);
    }
    for files in unclaimed.values_mut() {
        files.sort_by_key(|file| file.metadata.sampling.map(|it| it.earlier_files));
    }
    for process in processes.iter_mut() {
        let began = process.catalog.timeline.first().map_or(u64::MAX, |first| first.nanos.0);
        let has_ended = |file: &Process| file.catalog.end.is_some() && file.last_seen().0 < began;
        let latest = unclaimed.range(key(process, 0)..=key(process, began)).next_back();
        if let Some((own, _)) = latest.filter(|(_, files)| !files.iter().all(has_ended)) {
            process.samples = unclaimed.remove(&own.clone()).unwrap_or_default();
        }
    }
    for mut samples in unclaimed.into_values() {
        let Some(mut last) = samples.pop() else { continue };
        last.samples = samples;
        processes.push(last);
    }
    processes.sort_by_key(|process| process.metadata.rank);
}

/// Calls `visit` with each part of an entry that is in one of the `kept` stretches.
fn clip<E>(
    entry: SampleEntry,
    kept: &[[u64; 2]],
    offset: u64,
    visit: &mut impl FnMut(SampleEntry) -> Result<(), E>,
) -> Result<(), E> {
    let [first, last] = match entry {
        SampleEntry::Sample(Sample { start, end, .. })
        | SampleEntry::Span(StateSpan { start, end, .. }) => {
            [start, end].map(|moment| moment.saturating_add(offset))
        }
        SampleEntry::Lost(_) => return visit(entry),
    };
    let later = &kept[kept.partition_point(|stretch| stretch[1] <= first)..];
    for &[from, to] in later.iter().take_while(|stretch| stretch[0] < last) {
        let (start, end) = (first.max(from), last.min(to));
        let part = |nanos: u64| match last - first {
            0 => nanos,
            length => (u128::from(nanos) * u128::from(end - start) / u128::from(length)) as u64,
        };
        visit(match entry {
            SampleEntry::Sample(sample) => {
                SampleEntry::Sample(Sample { start, end, weight: part(sample.weight), ..sample })
            }
            SampleEntry::Span(StateSpan { tid, running, preempted, .. }) => {
                let (running, preempted) = (part(running), part(preempted));
                SampleEntry::Span(StateSpan { tid, start, end, running, preempted })
            }
            SampleEntry::Lost(_) => entry,
        })?;
    }
    Ok(())
}

impl Process {
    /// Returns the process's sample files, oldest first. If it has no trace, it is the last itself.
    pub fn sample_files(&self) -> impl Iterator<Item = &Self> {
        self.samples.iter().chain(self.metadata.sampling.map(|_| self))
    }

    /// Describes the oldest sample file. Returns `None` if there is none, or if a selection by kind
    /// or name leaves the samples out.
    pub fn sampling(&self) -> Option<Sampling> {
        self.sample_files().next()?.metadata.sampling.filter(|_| self.keeps_samples())
    }

    /// Returns the name of a sampled thread. One that the program gave outranks the kernel's.
    pub fn sampled_thread_name(&self, tid: Tid) -> Option<&str> {
        let given = self.catalog.threads.get(&tid).filter(|name| name.given);
        let latest = || self.sample_files().filter_map(|it| it.catalog.threads.get(&tid)).last();
        self.texts.get(given.or_else(latest)?.name)
    }

    /// Returns the stretches that are in the selected window and in no pause, in order.
    fn recorded_stretches(&self) -> Vec<[u64; 2]> {
        let [mut from, to] = self.window().map_or([0, u64::MAX], |window| window.map(|it| it.0));
        let mut stretches = Vec::new();
        for [start, end] in self.pauses().map(|pause| pause.map(|it| it.0)).chain([[to; 2]]) {
            stretches.extend((from < start.min(to)).then_some([from, start.min(to)]));
            from = from.max(end);
        }
        stretches
    }

    /// Calls `visit` for each entry of the sample files, with times on the clock of
    /// [`Event::times`](crate::Event::times). An entry is cut to the selected window, and where
    /// collection was paused. Returns false if a file is damaged, so that entries are missing.
    pub fn for_each_sample<E: From<Error>>(
        &self,
        mut visit: impl FnMut(SampleEntry) -> Result<(), E>,
    ) -> Result<bool, E> {
        let (kept, mut is_whole) = (self.recorded_stretches(), true);
        for file in self.sample_files().filter(|_| self.keeps_samples()) {
            let failed = Error::io(&file.path);
            let mut chunks = match file.chunks() {
                // A launcher that still runs removes a process's oldest file at the size cap.
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                result => result.map_err(&failed)?,
            };
            while let Some(chunk) = chunks.next().map_err(&failed)? {
                if chunk.header.r#type != ChunkHeader::SAMPLES {
                    continue;
                }
                let entries = SampleEntry::unpack(chunks.events(&chunk).map_err(&failed)?);
                is_whole &= entries.is_some() || !chunk.is_whole;
                for entry in entries.into_iter().flatten() {
                    clip(entry, &kept, file.catalog.clock_offset, &mut visit)?;
                }
            }
            let is_unclosed = file.catalog.end.is_none();
            is_whole &= !chunks.saw_damage && !file.has_damaged_definitions;
            is_whole &= is_unclosed || file.closed_length.is_some();
        }
        Ok(is_whole)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_cut_at_a_pause_and_keeps_its_shares() {
        let span = |start, end, running| {
            SampleEntry::Span(StateSpan { tid: Tid(1), start, end, running, preempted: 0 })
        };
        let mut parts = Vec::new();
        let mut keep = |part| {
            parts.push(part);
            Ok::<(), ()>(())
        };
        clip(span(0, 100, 50), &[[0, 5], [10, 30], [70, 200]], 10, &mut keep).unwrap();
        assert_eq!(parts, [span(10, 30, 10), span(70, 110, 20)]);
    }
}
