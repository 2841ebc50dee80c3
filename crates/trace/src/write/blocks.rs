//! Provides the backlog's memory: a queue of bytes, in blocks that are allocated as they are
//! needed.

use super::LiveFile;
use super::shared_memory::Priority;
use crate::format::live;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Release};

/// Each block is twice as large as the last, so that a process with one record takes one page.
const FIRST_BLOCK_BYTES: usize = live::PAGE_BYTES as usize;
const LARGEST_BLOCK_BYTES: usize = 256 << 10;
/// A busy process needs about this much on storage that keeps up.
const USUAL_BYTES: usize = 1 << 20;

enum Block {
    /// A segment of the live file, whose header says which bytes it holds.
    Live(&'static [AtomicU64]),
    /// Private memory, of which only the capacity is used. It is lost if the process dies, and its
    /// events are then counted.
    Private(Vec<u8>),
}

impl Block {
    fn memory(&mut self) -> *mut [u8] {
        match self {
            Self::Live(segment) => {
                let body = &segment[live::HEADER_WORDS..];
                std::ptr::slice_from_raw_parts_mut(body.as_ptr().cast_mut().cast(), 8 * body.len())
            }
            Self::Private(bytes) => {
                std::ptr::slice_from_raw_parts_mut(bytes.as_mut_ptr(), bytes.capacity())
            }
        }
    }

    fn set_key(&self, key: u64) {
        if let Self::Live(segment) = self {
            segment[live::KEY].store(key, Release);
        }
    }
}

/// Holds a range of the stream of chunks. Offsets count from the stream's start.
pub(super) struct Blocks {
    live: Option<&'static LiveFile>,
    /// The blocks in use, each with the offsets that it covers, in order and with no gap.
    used: VecDeque<(Range<u64>, Block)>,
    /// Blocks of the live file are kept for reuse, since a file cannot give back its middle.
    free: Vec<Block>,
    live_bytes: usize,
    next_block_bytes: usize,
}

impl Blocks {
    pub(super) fn new(live: Option<&'static LiveFile>) -> Self {
        let (used, free) = Default::default();
        Self { live, used, free, live_bytes: 0, next_block_bytes: FIRST_BLOCK_BYTES }
    }

    /// Makes room for the offsets that come next. Returns false if there is no memory.
    pub(super) fn reserve(&mut self, offsets: Range<u64>) -> bool {
        let mut start = self.used.back().map_or(offsets.start, |(covered, _)| covered.end);
        while start < offsets.end {
            let Some(mut block) = self.free.pop().or_else(|| self.new_block()) else {
                return false;
            };
            let end = start + block.memory().len() as u64;
            block.set_key(start);
            self.used.push_back((start..end, block));
            start = end;
        }
        true
    }

    fn new_block(&mut self) -> Option<Block> {
        let bytes = self.next_block_bytes;
        self.next_block_bytes = LARGEST_BLOCK_BYTES.min(2 * bytes);
        let priority = match self.live_bytes {
            0 => Priority::High,
            1..USUAL_BYTES => Priority::Normal,
            _ => Priority::Low,
        };
        let add = |live: &LiveFile| live.add_block(bytes / 8 - live::HEADER_WORDS, priority).ok();
        if let Some(segment) = self.live.and_then(add) {
            self.live_bytes += bytes;
            return Some(Block::Live(segment));
        }
        let mut memory = Vec::new();
        memory.try_reserve_exact(bytes).ok().map(|()| Block::Private(memory))
    }

    /// Returns the memory of offsets that were reserved and have not been released.
    pub(super) fn pieces(&mut self, offsets: Range<u64>) -> impl Iterator<Item = *mut [u8]> {
        let first = self.used.partition_point(|(covered, _)| covered.end <= offsets.start);
        self.used.range_mut(first..).map_while(move |(covered, block)| {
            let (start, end) = (covered.start.max(offsets.start), covered.end.min(offsets.end));
            let address =
                block.memory().cast::<u8>().wrapping_add((start - covered.start) as usize);
            (start < end)
                .then(|| std::ptr::slice_from_raw_parts_mut(address, (end - start) as usize))
        })
    }

    /// Copies bytes to offsets that were reserved, and that nobody is reading yet.
    pub(super) fn write(&mut self, offset: u64, mut bytes: &[u8]) {
        for piece in self.pieces(offset..offset + bytes.len() as u64) {
            let (part, rest) = bytes.split_at(piece.len());
            // SAFETY: the piece is that long, and within a block of ours.
            unsafe { piece.cast::<u8>().copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            bytes = rest;
        }
    }

    /// Frees the blocks that hold nothing from `offset` on.
    pub(super) fn release_before(&mut self, offset: u64) {
        while let Some((_, block)) = self.used.pop_front_if(|(covered, _)| covered.end <= offset) {
            block.set_key(live::FREE_BLOCK);
            if let Block::Live(_) = block {
                self.free.push(block);
            }
        }
    }
}
