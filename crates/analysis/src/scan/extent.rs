//! Tracks the stretch of time that some records cover.

/// The bytes of the file that one block covers.
const BLOCK_BYTES: u64 = 1 << 17;

/// The earliest start and the latest end of some records.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) start: u64,
    pub(crate) end: u64,
}

impl Extent {
    pub(crate) const NONE: Self = Self { start: u64::MAX, end: 0 };

    #[inline(always)]
    pub(crate) fn add(&mut self, start: u64, end: u64) {
        *self = Self { start: self.start.min(start), end: self.end.max(end) };
    }

    /// Returns the extent, unless no record has been added.
    pub(crate) fn get(self) -> Option<Self> {
        (self.start <= self.end).then_some(self)
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.start < other.end && other.start < self.end
    }
}

/// The extent of each block of a trace file, so that a later pass can go to the moments it wants.
#[derive(Default)]
pub(crate) struct Blocks(Vec<Extent>);

impl Blocks {
    #[inline(always)]
    pub(crate) fn add(&mut self, chunk_offset: u64, start: u64, end: u64) {
        let index = (chunk_offset / BLOCK_BYTES) as usize;
        if index >= self.0.len() {
            self.0.resize(index + 1, Extent::NONE);
        }
        self.0[index].add(start, end);
    }

    pub(crate) fn at(&self, chunk_offset: u64) -> Option<Extent> {
        self.0.get((chunk_offset / BLOCK_BYTES) as usize)?.get()
    }

    pub(crate) fn all(&self) -> Option<Extent> {
        let mut all = Extent::NONE;
        for &Extent { start, end } in self.0.iter() {
            all.add(start, end);
        }
        all.get()
    }
}
