//! Converts the processes of a trace on all cores.
//!
//! A worker thread encodes a batch of processes, and the calling thread writes the batches in their
//! order. Where a batch ends depends only on the trace, so the number of cores changes no byte.

use super::{EVENTS_PER_REPORT, Export, ExportOptions};
use crate::Error;
use parking_lot::Mutex;
use rocprof_parallel::Stopped;
use rocprof_symbols::Symbols;
use rocprof_trace::Process;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;

/// A batch ends with this many processes, however few events they have.
const PROCESSES_PER_BATCH: usize = 32;
/// The events at which a batch of [`Export::write_on_all_cores`] ends.
const EVENTS_PER_BATCH: u64 = 1 << 15;
/// The most blocks of [`Export::write_on_all_cores`] that wait to be written, of all its batches
/// together and on any number of cores. That is 256 MiB.
const WAITING_BLOCKS: usize = (256 << 20) / crate::FLUSH_BYTES;

/// Hands a piece of a batch's output to the thread that writes.
pub(crate) type Emit<'a, Piece> = &'a mut dyn FnMut(Piece) -> io::Result<()>;

/// Splits processes into batches, each of which ends with the process that takes it to `events`.
pub(crate) fn batches<'a>(
    processes: impl IntoIterator<Item = &'a Process>,
    events: u64,
) -> Vec<Range<usize>> {
    let (mut batches, mut in_last) = (Vec::<Range<usize>>::new(), 0u64);
    for (index, process) in processes.into_iter().enumerate() {
        match batches.last_mut() {
            Some(last) if in_last < events && last.len() < PROCESSES_PER_BATCH => last.end += 1,
            _ => {
                batches.push(index..index + 1);
                in_last = 0;
            }
        }
        in_last = in_last.saturating_add(process.finished_events());
    }
    batches
}

enum Message<Piece> {
    Piece(Piece),
    /// Ends a batch, with its warnings.
    End(Result<Vec<String>, Error>),
}

/// Makes a piece of each write.
struct Blocks<'a>(Emit<'a, Vec<u8>>);

impl Write for Blocks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0)(bytes.to_vec()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Export<'_, '_> {
    /// Calls `convert` for each batch, on any core and with an export of that core's own. `write`
    /// gets the pieces in order, on this thread. At most `waiting` pieces of a batch wait for it.
    pub(crate) fn on_all_cores<Batch: Sync, Piece: Send>(
        &mut self,
        batches: &[Batch],
        waiting: usize,
        convert: impl Fn(&mut Export, &Batch, Emit<Piece>) -> Result<(), Error> + Sync,
        mut write: impl FnMut(Piece) -> io::Result<()>,
    ) -> Result<(), Error> {
        if let [only] = batches {
            return convert(self, only, &mut write);
        }
        let Self {
            trace, counting, follows_rocprofv3, resolves_stacks, name_of_field, total, ..
        } = *self;
        let ExportOptions { groups_by_queue, numbers_agents_by_type, .. } = self.options;
        let (counters, new_resolver) = (&self.counters, self.symbols.others());
        let (progress, idle) = (Mutex::new((&mut self.done, &mut *self.report)), Mutex::default());
        let advance = |events: u64| {
            let (done, report) = &mut *progress.lock();
            **done += events;
            report((**done as f64 / total as f64).min(1.0));
        };
        let read = |_, batch: &Batch, emit: rocprof_parallel::Emit<Message<Piece>>| {
            let resolver: Option<Symbols> = Vec::pop(&mut idle.lock());
            let mut symbols = resolver.unwrap_or_else(&new_resolver);
            let mut export = Export {
                options: ExportOptions {
                    groups_by_queue,
                    numbers_agents_by_type,
                    ..ExportOptions::default()
                },
                trace,
                symbols: &mut symbols,
                counters: counters.clone(),
                counting,
                follows_rocprofv3,
                resolves_stacks,
                name_of_field,
                report: &mut |_| advance(EVENTS_PER_REPORT),
                done: 0,
                total,
                warnings: Vec::new(),
            };
            let converted = convert(&mut export, batch, &mut |piece| {
                // Nobody sees this error, since an earlier one has ended the export.
                emit(Message::Piece(piece)).map_err(|Stopped| io::ErrorKind::BrokenPipe.into())
            });
            let Export { done, warnings, .. } = export;
            advance(done % EVENTS_PER_REPORT);
            idle.lock().push(symbols);
            Message::End(converted.map(|()| warnings))
        };
        rocprof_parallel::stream_in_order(batches, waiting, read, |message| match message {
            Message::Piece(piece) => Ok(write(piece)?),
            Message::End(warnings) => warnings.map(|warnings| self.warnings.extend(warnings)),
        })?;
        let of_symbols: BTreeSet<_> = idle.lock().iter().flat_map(Symbols::warnings).collect();
        self.warnings.extend(of_symbols);
        Ok(())
    }

    /// Calls `convert` on any core for each batch of the trace's processes, which it gets by their
    /// indices. It should write in blocks of [`crate::FLUSH_BYTES`].
    pub(crate) fn write_on_all_cores(
        &mut self,
        output: &mut dyn Write,
        convert: impl Fn(&mut Export, Range<usize>, &mut dyn Write) -> Result<(), Error> + Sync,
    ) -> Result<(), Error> {
        match &batches(&self.trace.processes, EVENTS_PER_BATCH)[..] {
            [only] => convert(self, only.clone(), output),
            batches => self.on_all_cores(
                batches,
                WAITING_BLOCKS.div_ceil(rocprof_parallel::items_at_once()),
                |export, batch, emit| convert(export, batch.clone(), &mut Blocks(emit)),
                |block| output.write_all(&block),
            ),
        }
    }
}
