//! The kernels with which HIP copies and fills memory, and what each launch of one moves.
//!
//! The HIP call does not tell: one call can become several kernels, and a graph's replay has none.
//! So we read the kernel's arguments. Their layout has changed under the same names, and we take a
//! layout only if the arguments agree with each other in it. Otherwise it stays an ordinary kernel.

use crate::host_memory;
use crate::runtime::Runtime;
use rocprof_os::transparently;
use rocprof_record::HostMemory;

/// The variant of a kernel's record for a copy within the host. The other directions follow it.
const FIRST_COPY_VARIANT: u8 = 1;
const FILL_VARIANT: u8 = 5;
/// Up to HIP 6.0, a grid has one work-item for each unit, in workgroups of this size.
const OLD_WORKGROUP: u64 = 256;

#[derive(Clone, Copy)]
pub(crate) enum Blit {
    Copy,
    CopyRectangle,
    Fill,
    FillRectangle,
    FillUnaligned,
}

#[derive(Debug, PartialEq, Eq)]
struct Transfer {
    /// The source and the destination. A fill has neither.
    ends: Option<[u64; 2]>,
    bytes: u64,
}

fn low(word: u64) -> u64 {
    word & 0xffff_ffff
}

impl Blit {
    pub(crate) fn named(symbol: &[u8]) -> Option<Self> {
        match symbol.strip_prefix(b"__amd_rocclr_")? {
            b"copyBuffer" => Some(Self::Copy),
            b"copyBufferRect" | b"copyBufferRectAligned" => Some(Self::CopyRectangle),
            b"fillBufferAligned" => Some(Self::Fill),
            b"fillBufferAligned2D" => Some(Self::FillRectangle),
            b"fillBufferUnAligned" => Some(Self::FillUnaligned),
            _ => None,
        }
    }

    /// Returns the variant of the launch's record, and the argument with its bytes, or zeros.
    ///
    /// # Safety
    /// `arguments` is the address of the arguments of a launch of this kernel.
    #[inline(never)]
    pub(crate) unsafe fn describe(
        self,
        runtime: &'static Runtime,
        arguments: usize,
        grid: [u64; 3],
    ) -> (u8, u64) {
        // They may be in device memory, where each read is slow, so only those needed are read.
        // SAFETY: every layout is followed by 256 bytes of hidden arguments, which covers the
        // longest.
        let word = |index: usize| unsafe {
            std::ptr::with_exposed_provenance::<u64>(arguments).add(index).read_unaligned()
        };
        let Some(Transfer { ends, bytes }) = self.transfer(word, grid).filter(|it| it.bytes > 0)
        else {
            return (0, 0);
        };
        let is_on_gpu = |address: u64| {
            let owner = transparently(|| runtime.owner_of(address as usize)).flatten();
            owner.is_some_and(|agent| agent.is_gpu)
        };
        let Some(ends) = ends.map(|ends| ends.map(is_on_gpu)) else {
            return (FILL_VARIANT, HostMemory::default().with_bytes(bytes));
        };
        let variant = FIRST_COPY_VARIANT + 2 * u8::from(ends[0]) + u8::from(ends[1]);
        (variant, host_memory::of_copy(ends).with_bytes(bytes))
    }

    /// `word` reads the arguments as 64-bit words, so two of 32 bits share one.
    fn transfer(self, word: impl Fn(usize) -> u64, grid: [u64; 3]) -> Option<Transfer> {
        let fills_grid =
            |units: u64| units.checked_next_multiple_of(OLD_WORKGROUP) == Some(grid[0]);
        // Older fills have a pointer for each size of unit, from one byte up, of which one is set.
        let unit = |pointers: usize| (0..pointers).find(|&index| word(index) != 0);
        let fill = |bytes| Some(Transfer { ends: None, bytes });
        match self {
            Self::Copy => {
                let [from, to, third, fourth, fifth] = [0, 1, 2, 3, 4].map(&word);
                // From HIP 6.2: the bytes, the remainder with the unit, and the end of the whole
                // units.
                if fifth == to.wrapping_add(third).wrapping_sub(low(fourth)) {
                    return Some(Transfer { ends: Some([from, to]), bytes: third });
                }
                // Before: an offset for each end, a size and the remainder. HIP 6.1 then has the
                // end.
                let (ends, remainder) =
                    (Some([from.wrapping_add(third), to.wrapping_add(fourth)]), low(word(5)));
                if word(6) == to.wrapping_add(fourth).wrapping_add(fifth).wrapping_sub(remainder) {
                    return Some(Transfer { ends, bytes: fifth });
                }
                let bytes =
                    4 * fifth.checked_sub(1).filter(|_| fills_grid(fifth) && remainder < 4)?
                        + remainder;
                Some(Transfer { ends, bytes })
            }
            Self::CopyRectangle => {
                // Two pointers, and then three vectors of four words. The last has the size in
                // units, and the unit.
                let size = [12, 13, 14, 15].map(&word);
                let fits = size.iter().zip(grid).all(|(&size, grid)| size <= grid) && size[3] <= 16;
                fits.then(|| Transfer {
                    ends: Some([word(0), word(1)]),
                    bytes: size.into_iter().fold(1, u64::saturating_mul),
                })
            }
            Self::Fill => {
                // From HIP 6.2: the start, the pattern, its length with the unit, and the end.
                let [start, pattern, sizes, end] = [0, 1, 2, 3].map(&word);
                if start != 0 && pattern != 0 {
                    return fill(
                        end.checked_sub(start).filter(|_| (1..=16).contains(&(sizes >> 32)))?,
                    );
                }
                // Up to HIP 6.0: four pointers, the pattern, its length, an offset and the repeats.
                let shift = unit(5)?;
                if shift < 4 && word(4) != 0 {
                    let repeats = Some(word(7)).filter(|&repeats| fills_grid(repeats))?;
                    return fill(repeats.checked_mul(low(word(5)) << shift)?);
                }
                // HIP 6.1: five pointers, the pattern, its length, an offset and the end.
                fill(word(8).checked_sub(word(shift).checked_add(word(7) << shift)?)?)
            }
            Self::FillRectangle => {
                // Four pointers, the pattern, its length, an offset, the bytes of a row and the
                // rows.
                let [width, height] = [7, 8].map(&word);
                fill(width.checked_mul(height).filter(|_| height <= grid[1])?)
            }
            Self::FillUnaligned => {
                // The start comes first. The last bytes have a pointer, and the last of four
                // counts.
                let (start, tail, tail_bytes) = (word(0), word(13), word(15) >> 48);
                let is_in_order = [start, word(11), word(12), tail].is_sorted() && tail_bytes < 16;
                fill(tail.checked_add(tail_bytes)?.checked_sub(start).filter(|_| is_in_order)?)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM: u64 = 0x7f00_0000_0000;
    const TO: u64 = 0x7e00_0000_0000;
    const PATTERN: u64 = 0x7d00_0000_0000;

    fn transfer(blit: Blit, words: &[u64], grid: [u64; 3]) -> Option<(Option<[u64; 2]>, u64)> {
        let word = |index| words.get(index).copied().unwrap_or(0);
        blit.transfer(word, grid).map(|it| (it.ends, it.bytes))
    }

    /// The end-to-end tests have HIP 5.2, 6.3 and 7.2. These are the layouts that they lack.
    #[test]
    fn the_layouts_of_other_releases_give_their_bytes() {
        let copy_of_6_1 = [FROM, TO, 32, 64, 1003, 11 | 16 << 32, TO + 64 + 992];
        assert_eq!(
            transfer(Blit::Copy, &copy_of_6_1, [512, 1, 1]),
            Some((Some([FROM + 32, TO + 64]), 1003))
        );
        let fill_of_6_1 = [0, 0, 0, 0, TO, PATTERN, 1, 2, TO + 32 + 4096];
        assert_eq!(transfer(Blit::Fill, &fill_of_6_1, [256, 1, 1]), Some((None, 4096)));
        let mut unaligned = [0; 16];
        [unaligned[0], unaligned[11], unaligned[12], unaligned[13]] =
            [3, 8, 4096, 4104].map(|at| TO + at);
        unaligned[15] = 5 << 48;
        assert_eq!(transfer(Blit::FillUnaligned, &unaligned, [256, 1, 1]), Some((None, 4106)));
    }

    #[test]
    fn arguments_in_an_unknown_layout_give_nothing() {
        assert_eq!(transfer(Blit::Copy, &[FROM, TO, 7, 4096, 9000, 1], [256, 1, 1]), None);
        assert_eq!(transfer(Blit::Fill, &[TO, PATTERN, 4096, TO + 4096], [256, 1, 1]), None);
    }
}
