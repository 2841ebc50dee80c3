//! Keeps an even sample of the times at which a process launched its kernels.

const MAX_SAMPLES: usize = 1024;

#[derive(Default)]
pub(super) struct LaunchTimes {
    launches: u64,
    /// A launch is sampled if its number has none of these bits.
    skipped_bits: u64,
    samples: Vec<u64>,
}

impl LaunchTimes {
    #[inline(always)]
    pub(super) fn add(&mut self, moment: u64) {
        if self.launches & self.skipped_bits == 0 {
            self.sample(moment);
        }
        self.launches += 1;
    }

    #[cold]
    fn sample(&mut self, moment: u64) {
        if self.samples.len() == MAX_SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.skipped_bits = 2 * self.skipped_bits + 1;
        }
        self.samples.push(moment);
    }

    /// Returns the moments by which half, three quarters and all of the kernels had been launched.
    pub(super) fn later_quartiles(mut self) -> Option<[u64; 3]> {
        self.samples.sort_unstable();
        let last = self.samples.len().checked_sub(1)?;
        Some([2, 3, 4].map(|quarters| self.samples[last * quarters / 4]))
    }
}
