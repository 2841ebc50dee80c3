//! Collects one process's samples and the definitions that they need, and writes them to its files.
//!
//! A file takes half of the size cap. When the next one is full too, the first is removed. So each
//! file has all the definitions that it needs.

use crate::clock;
use crate::unwind::Frames;
use rocprof_record::definition::{Clocks, End, Text, ThreadName};
use rocprof_record::stack::{Frame, StackWriter};
use rocprof_record::{Definition, Nanos, StackId, TextId, TextRole, Ticks, Tid};
use rocprof_trace::{Metadata, SampleEntry, SampleFile, SampledStack};
use rustc_hash::FxHashSet;
use std::io;
use std::path::Path;

/// At this many texts, we forget which ones the file has. It then gets some of them again.
const MAX_KNOWN_TEXTS: usize = 1 << 18;
const MAX_PENDING_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) entries: Vec<SampleEntry>,
    definitions: Vec<u64>,
    known: FxHashSet<TextId>,
    writer: StackWriter,
    file: Option<SampleFile>,
    previous: Option<SampleFile>,
    earlier_files: u64,
    /// The number of entries that a failed write has cost since the last good one.
    unstored: u64,
}

/// Says where and how a process's files are made.
pub(crate) struct Destination<'a> {
    pub(crate) directory: &'a Path,
    pub(crate) metadata: &'a mut Metadata,
    pub(crate) max_bytes: u64,
}

fn define(text: Text, known: &mut FxHashSet<TextId>, definitions: &mut Vec<u64>) -> TextId {
    if known.len() >= MAX_KNOWN_TEXTS {
        known.clear();
    }
    if known.insert(text.id) {
        definitions.extend(text.words());
    }
    text.id
}

/// Returns how much may wait in memory, and so by how much one write can enlarge a file.
fn pending_limit(max_bytes: u64) -> u64 {
    (max_bytes / 8).min(MAX_PENDING_BYTES)
}

impl Output {
    /// Defines the stack of a thread of the process `pid`.
    pub(crate) fn define_stack(&mut self, pid: u32, frames: &Frames) -> SampledStack {
        let Self { writer, known, definitions, .. } = self;
        let (innermost, callers) = frames.places.split_at(frames.places.len().min(1));
        let parts = [(innermost, false), (callers, !frames.is_complete)];
        let [innermost, callers] = parts.map(|(places, is_cut)| {
            writer.clear();
            for (file, offset) in places {
                let contents = file.contents(pid);
                if !known.contains(&contents.id) {
                    let text = Text::new(contents.description.as_bytes(), TextRole::Symbol);
                    define(text, known, definitions);
                }
                writer.push(Frame::Native { binary: contents.id, offset: *offset });
            }
            if is_cut {
                writer.mark_cut();
            }
            match writer.is_empty() {
                true => StackId::NONE,
                false => StackId(define(writer.text(), known, definitions).0),
            }
        });
        SampledStack { innermost, callers }
    }

    pub(crate) fn name_thread(&mut self, tid: u32, name: &[u8]) {
        let name =
            define(Text::new(name, TextRole::Symbol), &mut self.known, &mut self.definitions);
        Definition::from(ThreadName { tid: Tid(tid), name, given: false })
            .append_to(&mut self.definitions);
    }

    /// Adds a reading of the clocks. A sample file's ticks are nanoseconds.
    pub(crate) fn note_time(&mut self, now: u64) {
        let clocks =
            Clocks { ticks: Ticks(now), boottime: Nanos(now), realtime: clock::realtime_at(now) };
        Definition::from(clocks).append_to(&mut self.definitions);
    }

    /// Returns whether so much waits that it should be written now.
    pub(crate) fn is_full(&self, max_bytes: u64) -> bool {
        let bytes = size_of_val(&*self.entries) + size_of_val(&*self.definitions);
        bytes as u64 >= pending_limit(max_bytes)
    }

    /// Forgets what waits.
    pub(crate) fn discard(&mut self) {
        self.known.clear();
        self.definitions.clear();
        self.entries.clear();
    }

    /// Writes what waits. It closes the file if that is full, or if `is_last`. Returns whether the
    /// next write goes to the same file, so that the definitions so far still hold.
    pub(crate) fn write(&mut self, to: Destination, now: u64, is_last: bool) -> io::Result<bool> {
        let own_entries = self.entries.len() as u64;
        self.entries.extend((self.unstored > 0).then_some(SampleEntry::Lost(self.unstored)));
        let result = self.append(to, now, is_last);
        self.unstored = if result.is_ok() { 0 } else { self.unstored + own_entries };
        self.entries.clear();
        self.definitions.clear();
        if !matches!(result, Ok(true)) {
            self.known.clear();
        }
        result
    }

    fn append(&mut self, to: Destination, now: u64, is_last: bool) -> io::Result<bool> {
        self.note_time(now);
        let file = match &mut self.file {
            Some(file) => file,
            empty => {
                to.metadata.sampling.get_or_insert_default().earlier_files = self.earlier_files;
                // A reader takes two files with one nonce for copies.
                to.metadata.nonce = Metadata::nonce_of(clock::realtime_at(now), to.metadata.pid);
                empty.insert(SampleFile::create(to.directory, to.metadata)?)
            }
        };
        file.append(&self.definitions, &self.entries)?;
        let is_full = file.bytes() + pending_limit(to.max_bytes) >= to.max_bytes / 2;
        if is_full || is_last {
            let mut end = Vec::new();
            Definition::from(End { ticks: Ticks(now) }).append_to(&mut end);
            file.append(&end, &[])?;
        }
        if is_full && !is_last {
            self.earlier_files += 1;
            if let Some(oldest) = std::mem::replace(&mut self.previous, self.file.take()) {
                oldest.remove();
            }
        }
        Ok(!is_full)
    }
}
