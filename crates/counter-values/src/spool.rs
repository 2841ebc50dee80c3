//! Keeps the raw values of a process's repeats on disk, to be found by their dispatch.
//!
//! Each pass stores its kernels as they end, so no two need have the same order.

use rocprof_record::TextId;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::FileExt;

/// The limit on the index file. It has a slot for every ID up to the highest, and is sparse if few
/// dispatches are counted.
const MAX_INDEX_BYTES: u64 = 1 << 42;
const WORD_BYTES: usize = size_of::<u64>();
const SLOT_BYTES: usize = 3 * WORD_BYTES;

/// The index's entry for one dispatch in one pass.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) kernel: TextId,
    /// The ID that the process has for the counter group, which is never zero.
    pub(crate) group: u64,
    offset: u64,
}

pub(crate) struct Spool {
    passes: usize,
    index: File,
    values: BufWriter<File>,
    length: u64,
    bytes: Vec<u8>,
}

impl Spool {
    pub(crate) fn new(passes: usize) -> io::Result<Self> {
        let (index, values) = (tempfile::tempfile()?, BufWriter::new(tempfile::tempfile()?));
        Ok(Self { passes, index, values, length: 0, bytes: Vec::new() })
    }

    fn place(&self, dispatch: u64, pass: usize) -> Option<u64> {
        let row = dispatch.checked_mul((self.passes * SLOT_BYTES) as u64)?;
        (row < MAX_INDEX_BYTES).then(|| row + (pass * SLOT_BYTES) as u64)
    }

    pub(crate) fn add(
        &mut self,
        (dispatch, pass): (u64, usize),
        kernel: TextId,
        group: u64,
        raw: &[u64],
    ) -> io::Result<()> {
        let Some(place) = self.place(dispatch, pass) else { return Ok(()) };
        let slot = [kernel.0, group, self.length].map(u64::to_le_bytes);
        self.index.write_all_at(slot.as_flattened(), place)?;
        self.length += size_of_val(raw) as u64;
        raw.iter().try_for_each(|value| self.values.write_all(&value.to_le_bytes()))
    }

    /// Makes the values readable. Call it after the last has been added.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.values.flush()
    }

    pub(crate) fn find(&self, dispatch: u64, pass: usize) -> io::Result<Option<Slot>> {
        let Some(place) = self.place(dispatch, pass) else { return Ok(None) };
        let mut words = [[0; WORD_BYTES]; 3];
        match self.index.read_exact_at(words.as_flattened_mut(), place) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            outcome => outcome?,
        }
        let [kernel, group, offset] = words.map(u64::from_le_bytes);
        Ok((group != 0).then_some(Slot { kernel: TextId(kernel), group, offset }))
    }

    /// Appends `count` of a slot's values to `raw`.
    pub(crate) fn read(&mut self, slot: Slot, count: usize, raw: &mut Vec<u64>) -> io::Result<()> {
        self.bytes.resize(count * WORD_BYTES, 0);
        self.values.get_ref().read_exact_at(&mut self.bytes, slot.offset)?;
        raw.extend(self.bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        Ok(())
    }
}
