//! Appends the source lines of a process's code addresses to its closed trace file, so that the
//! trace no longer needs the program's files.

use super::{Error, Process};
use crate::Chunk;
use rocprof_record::definition::Text;
use rocprof_record::{FieldType, Op, Records, TextId, TextRole};
use rustc_hash::FxHashSet;
use std::fs::{File, OpenOptions};
use std::io;
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, OpenOptionsExt};

/// The first format version whose files may be added to. Older ones stay as their release left them.
const FIRST_VERSION: u32 = 3;
/// This bounds the memory for a program that generates code without end.
const MAX_ADDRESSES: usize = 1 << 18;

/// Holds a closed trace file that lacks its source lines, locked against others that would add them.
pub struct SourceLineWriter<'a> {
    process: &'a Process,
    file: File,
}

impl Process {
    /// Returns a writer, unless the trace needs no source lines, has them, or cannot take them.
    pub fn source_line_writer(&self) -> Option<SourceLineWriter<'_>> {
        let is_wanted = self.catalog.has_code() && !self.catalog.has_source_lines;
        let length =
            self.closed_length.filter(|_| is_wanted && self.metadata.version >= FIRST_VERSION)?;
        let file =
            OpenOptions::new().write(true).custom_flags(libc::O_NOFOLLOW).open(&self.path).ok()?;
        // On a file system that has no locks, two writers at once would write the same bytes.
        let is_taken = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        (!is_taken && file.metadata().ok()?.len() == length)
            .then_some(SourceLineWriter { process: self, file })
    }
}

impl SourceLineWriter<'_> {
    /// Returns the code addresses that the process's events and totals have, in rising order.
    pub fn addresses(&self) -> Result<Vec<u64>, Error> {
        let Process { catalog, metadata, .. } = self.process;
        let mut addresses = FxHashSet::default();
        let mut add = |op: Op, address: u64| {
            let site = metadata.operations.get(op).and_then(|operation| operation.site());
            if site.is_some_and(|site| site.r#type == FieldType::Code)
                && addresses.len() < MAX_ADDRESSES
            {
                addresses.insert(address);
            }
        };
        catalog.totals.iter().chain(&catalog.run_totals).for_each(|it| add(it.op, it.site));
        self.process.open_events().for_each(|event| add(event.record.op(), event.record.arg(0)));
        // A large trace has the totals of its whole run, so that the program need not wait for a pass.
        if catalog.run_totals.is_empty() && catalog.has_mappings() {
            self.process.for_each_event(|event| {
                add(event.record.op(), event.record.arg(0));
                Ok::<(), Error>(())
            })?;
        }
        let mut addresses = Vec::from_iter(addresses);
        addresses.sort_unstable();
        Ok(addresses)
    }

    /// Calls `visit` with the text of each of the process's stacks, those of open records first. A
    /// stack may come more than once.
    pub fn for_each_stack(&self, mut visit: impl FnMut(&str) -> ControlFlow<()>) -> io::Result<()> {
        if !self.process.catalog.has_stacks {
            return Ok(());
        }
        let mut open = self.process.open_events().filter_map(|event| {
            self.process.texts.find(TextId(event.operation.stack()?.value(&event.record)))
        });
        let mut flow = open.try_for_each(|stack| visit(&stack));
        let mut chunks = self.process.chunks()?;
        while flow.is_continue()
            && let Some(chunk) = chunks.next()?
        {
            if chunk.header.is_known() && chunk.header.definition_bytes > 0 {
                let records = Records(chunks.definitions(&chunk)?);
                let texts = records.filter_map(|record| Text::decode(&record));
                let stacks = texts.filter(|text| text.role == TextRole::Stack);
                flow = stacks.flat_map(|text| str::from_utf8(text.bytes)).try_for_each(&mut visit);
            }
        }
        Ok(())
    }

    /// Appends the definitions as one chunk. After a failure, the file is as it was.
    pub fn append(self, definitions: &[u64]) -> io::Result<()> {
        let (mut bytes, length) = (Vec::new(), self.file.metadata()?.len());
        Chunk::verbatim(definitions).append_to(&mut bytes, self.process.stored_events);
        // A write beyond the limit would end this process with `SIGXFSZ`.
        if length + bytes.len() as u64 > file_size_limit() {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.file.write_all_at(&bytes, length).inspect_err(|_| drop(self.file.set_len(length)))
    }
}

fn file_size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the structure is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
}
