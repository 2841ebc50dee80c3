//! Which stretch of time some records cover.

/// Of the file, in one block.
const BLOCK_BYTES: u64 = 1 << 17;

/// The earliest start and the latest end.
#[derive(Clone, Copy)]
pub(crate) struct Extent([u64; 2]);

impl Extent {
    pub(crate) const NONE: Self = Self([u64::MAX, 0]);

    #[inline(always)]
    pub(crate) fn add(&mut self, start: u64, end: u64) {
        self.0 = [self.0[0].min(start), self.0[1].max(end)];
    }

    pub(crate) fn get(self) -> Option<[u64; 2]> {
        (self.0[0] <= self.0[1]).then_some(self.0)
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

    pub(crate) fn at(&self, chunk_offset: u64) -> Option<[u64; 2]> {
        self.0.get((chunk_offset / BLOCK_BYTES) as usize)?.get()
    }

    pub(crate) fn all(&self) -> Option<[u64; 2]> {
        let mut all = Extent::NONE;
        self.0.iter().for_each(|&Extent([start, end])| all.add(start, end));
        all.get()
    }
}
