//! Stores and reads the totals of each step, for a process that keeps only totals.
//!
//! The trace file of such a process is written anew again and again, so these are in files of their
//! own, to which chunks are only added. When one is full, it replaces the one before it.

use crate::read::{Chunks, TraceBytes};
use crate::{Chunk, Error, Metadata, Process};
use rocprof_record::{Op, TextId};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

/// The extensions of the earlier file and of the latest.
pub(crate) const STEP_EXTENSIONS: [&str; 2] = ["rpoldsteps", "rpsteps"];

/// Describes one step of a program's main loop. Its moments are in `CLOCK_BOOTTIME`, and once it
/// has been read, on the clock that all processes share.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StepTotals {
    /// The name of the range that is the step, with `*` for its counter.
    pub name: TextId,
    pub number: u64,
    pub push: u64,
    pub pop: u64,
    /// The later of the push and the previous step's `end`.
    pub start: u64,
    /// The later of the pop and the end of the step's GPU work.
    pub end: u64,
    /// The sum of the kernels and copies that were launched during the step.
    pub gpu_nanos: u64,
    /// What took the most time in the step.
    pub sites: Vec<SiteTotal>,
}

/// Sums the records of one step that have the same operation, variant and site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteTotal {
    pub op: Op,
    pub variant: u8,
    pub site: u64,
    pub count: u32,
    pub nanos: u64,
}

impl StepTotals {
    /// The most sites of one step.
    pub const MAX_SITES: usize = 64;

    /// Returns the bytes of a chunk that has these steps.
    pub(crate) fn chunk_of(metadata: &Metadata, steps: &[Self]) -> Vec<u8> {
        let (mut words, mut bytes) = (vec![metadata.nonce], Vec::new());
        for Self { name, number, push, pop, start, end, gpu_nanos, sites } in steps {
            words.extend([sites.len() as u64, name.0, *number, *push, *pop, *start, *end]);
            words.push(*gpu_nanos);
            for &SiteTotal { op, variant, site, count, nanos } in sites {
                let first = u64::from(op.0) | u64::from(variant) << 16 | u64::from(count) << 32;
                words.extend([first, site, nanos]);
            }
        }
        Chunk::verbatim(&words).append_to(&mut bytes, 0);
        bytes
    }

    /// Reads the first step of `words` into this one, and returns the rest.
    fn read<'a>(&mut self, words: &'a [u64], clock_offset: u64) -> Option<&'a [u64]> {
        let (&[count, name, number, push, pop, start, end, gpu_nanos], rest) =
            words.split_first_chunk()?;
        let (sites, rest) = rest.split_at_checked(usize::try_from(count).ok()?.checked_mul(3)?)?;
        [self.push, self.pop, self.start, self.end] =
            [push, pop.max(push), start, end.max(start)].map(|it| it.saturating_add(clock_offset));
        (self.name, self.number, self.gpu_nanos) = (TextId(name), number, gpu_nanos);
        self.sites.clear();
        self.sites.extend(sites.as_chunks().0.iter().map(|&[first, site, nanos]| SiteTotal {
            op: Op(first as u16),
            variant: (first >> 16) as u8,
            site,
            count: (first >> 32) as u32,
            nanos,
        }));
        Some(rest)
    }
}

impl Process {
    /// Calls `visit` with each step whose totals the process has stored, in order.
    pub fn for_each_stored_step(&self, mut visit: impl FnMut(&StepTotals)) -> Result<(), Error> {
        for path in STEP_EXTENSIONS.map(|extension| self.path.with_extension(extension)) {
            match self.read_steps(&path, &mut visit) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                result => result.map_err(Error::io(&path))?,
            }
        }
        Ok(())
    }

    fn read_steps(&self, path: &Path, visit: &mut impl FnMut(&StepTotals)) -> io::Result<()> {
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let (file, mut step) = (File::open(path)?, StepTotals::default());
        let bytes = TraceBytes::in_file(0..file.metadata()?.len());
        let mut chunks = Chunks::new(file, bytes);
        while let Some(chunk) = chunks.next()? {
            let mut words = chunks.definitions(&chunk)?.strip_prefix(&[self.metadata.nonce]);
            while let Some(rest) = words.and_then(|words| step.read(words, self.clock_offset())) {
                visit(&step);
                words = Some(rest);
            }
        }
        Ok(())
    }
}
