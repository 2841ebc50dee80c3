//! Writes the file of a snapshot: the late records, and the definitions that they need.

use super::{Snapshot, SnapshotSource};
use crate::format::ChunkHeader;
use crate::read::{Chunks, LiveContents, StoredChunk};
use crate::{Chunk, ChunkDecoder, ChunkEncoder, Ending, Keep, Metadata, NewTraceFile, RunFacts};
use rocprof_record::definition::{Clocks, Collection, Counts, Ended, Text};
use rocprof_record::{Definition, Losses, Nanos, Record, Records, TextRole};
use rocprof_settings::Lineage;
use rustc_hash::FxHashSet;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

/// A text's ID is a hash, so nearly all are at least this large, and few other arguments are.
const LEAST_LIKELY_ID: u64 = 1 << 48;
const WRITE_BYTES: usize = 256 << 10;

/// Appends chunks to the new file.
struct Output {
    file: NewTraceFile,
    waiting: Vec<u8>,
    written: u64,
    events: u64,
}

impl Output {
    fn add(&mut self, chunk: &Chunk) -> io::Result<()> {
        if !chunk.is_empty() {
            chunk.append_to(&mut self.waiting, self.events);
            self.events += chunk.event_count();
        }
        if self.waiting.len() >= WRITE_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.file.with(|file| file.write_all_at(&self.waiting, self.written))?;
        self.written += self.waiting.len() as u64;
        self.waiting.clear();
        Ok(())
    }
}

/// Decides which records the snapshot has.
struct Choice<'a> {
    source: &'a SnapshotSource,
    /// The snapshot's first moment, unless it has the whole trace.
    first: Option<Clocks>,
    /// No chunk before this offset has an event that is kept.
    first_offset: u64,
    /// The arguments of the kept records that may be the IDs of texts.
    named: FxHashSet<u64>,
    /// The records that had been dropped before the first moment.
    earlier_losses: Losses,
}

impl Choice<'_> {
    fn is_early(&self, chunk: &StoredChunk) -> bool {
        chunk.offset <= self.first_offset
    }

    fn is_kept(&self, event: &Record) -> bool {
        let is_on_gpu = event.op().runs_on_gpu();
        let since = self.first.map_or(0, |it| if is_on_gpu { it.boottime.0 } else { it.ticks.0 });
        event.end() >= since || event.end() == 0
    }

    fn live(&self) -> Option<&LiveContents> {
        self.source.files.live.as_ref().filter(|_| !self.source.is_closed)
    }

    /// Returns the runs of records that are only in the live file's rings.
    fn unwritten(&self) -> impl Iterator<Item = (u32, &[u64])> {
        let stored = |ring| self.source.ring_positions.get(&ring).copied().unwrap_or(0);
        self.live().into_iter().flat_map(move |live| live.unwritten(stored))
    }

    fn next_chunk(chunks: &mut Chunks) -> io::Result<Option<StoredChunk>> {
        loop {
            match chunks.next()?.filter(|chunk| chunk.is_whole) {
                Some(chunk) if !chunk.header.is_known() => {}
                next => return Ok(next),
            }
        }
    }

    /// Finds the texts that kept records may name, since a long run may have far more than those.
    fn find_named(&mut self) -> io::Result<()> {
        let (mut named, mut decoder) = (FxHashSet::default(), ChunkDecoder::default());
        let mut note = |record: &Record| {
            let names_nothing = Text::decode(record).is_some()
                || Counts::decode(record).is_some()
                || matches!(Definition::decode(record), Some(Definition::Clocks(_)));
            if !names_nothing {
                let ticks =
                    record.op().runs_on_gpu().then_some(rocprof_record::layout::gpu::LAUNCHED);
                let args = record.args().iter().enumerate().filter(|arg| Some(arg.0) != ticks);
                named.extend(
                    args.map(|arg| *arg.1).filter(|&it| it >= LEAST_LIKELY_ID && it % 2 == 1),
                );
            }
        };
        let mut chunks = self.source.chunks()?;
        while let Some(chunk) = Self::next_chunk(&mut chunks)? {
            Records(chunks.definitions(&chunk)?).for_each(|record| note(&record));
            if !self.is_early(&chunk) {
                decoder.for_each(chunks.events(&chunk)?, &mut note);
            }
        }
        let open = self.live().map(|live| &live.open[..]);
        let in_live_file = self.unwritten().map(|(_, run)| run).chain(open);
        in_live_file.flat_map(Records).for_each(|record| note(&record));
        self.named = named;
        Ok(())
    }

    /// Appends a plain record as the snapshot is to have it, if it is to have it at all.
    fn copy(&mut self, record: &Record, is_early: bool, words: &mut Vec<u64>) {
        use Definition as D;
        let since = self.first.map_or(Nanos(0), |first| first.boottime);
        let is_kept = match (Text::decode(record), Definition::decode(record)) {
            (Some(Text { id, role, .. }), _) => {
                let is_needed = id.0 < LEAST_LIKELY_ID || self.named.contains(&id.0);
                !is_early || role == TextRole::Symbol || is_needed
            }
            (_, Some(D::Clocks(clocks))) => clocks.boottime > since,
            (_, Some(D::Pause(pause))) => pause.end >= since || pause.end == Nanos(0),
            (_, Some(D::Losses(losses))) if is_early => {
                self.earlier_losses = losses;
                false
            }
            (_, Some(D::Losses(losses))) => return self.losses_since(losses).append_to(words),
            (_, Some(D::Collection(collection))) if self.first.is_some() => {
                return D::from(Collection { since: Nanos(0), ..collection }).append_to(words);
            }
            // These sum up, or vouch for, the whole run.
            (_, Some(D::Total(_) | D::RunTotal(_) | D::Waited(_) | D::Coverage(_))) => false,
            (_, Some(D::LatestCommunication(_))) => false,
            _ => !is_early || Counts::decode(record).is_none(),
        };
        if is_kept {
            record.append_to(words);
        }
    }

    fn losses_since(&self, losses: Losses) -> Definition {
        Definition::Losses(losses.combine(self.earlier_losses, u64::saturating_sub))
    }

    fn write(&mut self, progress: &[u64], output: &mut Output) -> io::Result<()> {
        let (mut words, mut events) = (Vec::new(), Vec::new());
        self.first.inspect(|&first| Definition::from(first).append_to(&mut words));
        output.add(&Chunk::verbatim(&words))?;

        let metadata = self.source.metadata();
        let (mut decoder, mut encoder) =
            (ChunkDecoder::default(), ChunkEncoder::new(metadata.contexts()));
        let mut chunks = self.source.chunks()?;
        while let Some(chunk) = Self::next_chunk(&mut chunks)? {
            let is_early = self.is_early(&chunk);
            words.clear();
            for record in Records(chunks.definitions(&chunk)?) {
                self.copy(&record, is_early, &mut words);
            }
            events.clear();
            if !is_early {
                decoder.for_each(chunks.events(&chunk)?, |event| {
                    if self.is_kept(event) {
                        event.append_to(&mut events);
                    }
                });
            }
            let (packed, _) = encoder.encode(chunk.header.ring, &events, 0);
            let header = ChunkHeader { events: packed.header.events, ..chunk.header };
            output.add(&Chunk::new(header, packed.packed_events(), &words))?;
        }

        let is_own = |record: &Record| metadata.owns(record);
        for (ring, run) in self.unwritten() {
            output
                .add(&encoder.encode(ring, crate::retain_records(run, &mut events, is_own), 0).0)?;
        }
        words = progress.to_vec();
        if let Some(live) = self.live() {
            Records(&live.open).filter(is_own).for_each(|record| record.append_to(&mut words));
            self.losses_since(live.losses).append_to(&mut words);
            Definition::from(live.ended()).append_to(&mut words);
        } else if !self.source.is_closed {
            let is_dead = self.source.is_running == Some(false);
            let how = if is_dead { Ending::Unobserved } else { Ending::NotYet }.to_word();
            let ended = Ended { how, is_partial: true, ..LiveContents::default().ended() };
            Definition::from(ended).append_to(&mut words);
        }
        output.add(&Chunk::verbatim(&words))?;
        output.flush()
    }
}

pub(super) fn save(source: &SnapshotSource, snapshot: Snapshot) -> io::Result<PathBuf> {
    let (first, first_offset) = source.cut(snapshot).unzip();
    let (named, earlier_losses) = Default::default();
    let first_offset = first_offset.unwrap_or(0);
    let mut choice = Choice { source, first, first_offset, named, earlier_losses };
    if first.is_some() {
        choice.find_named()?;
    }

    let original = source.metadata().clone();
    let lineage: Lineage = original.run.lineage.parse().unwrap_or_default();
    let metadata = Metadata {
        run: RunFacts {
            lineage: lineage.of_part(snapshot.number).to_string(),
            began: Some(first.map_or(original.began(), |first| first.realtime)),
            ..original.run.clone()
        },
        snapshot_since: Some(first.map_or(0, |first| first.boottime.0)),
        live_file: None,
        keeps: Keep::All,
        earlier_events: 0,
        stream_offset: 0,
        ..original
    };
    let file = NewTraceFile::claim(snapshot.directory, &metadata)?;
    let mut output = Output { file, waiting: metadata.encode(), written: 0, events: 0 };
    choice.write(snapshot.progress, &mut output).inspect_err(|_| output.file.file.remove())?;
    Ok(output.file.path())
}
