//! Numbers the code addresses that create tasks, so that one fits in a task's `ompt_data_t` beside
//! its ID.

use crate::abi::Code;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) const BITS: u32 = 12;
const MAX_PROBES: usize = 64;

/// The addresses, by number. The first entry stays zero, for "unknown".
static SITES: [AtomicU64; 1 << BITS] = [const { AtomicU64::new(0) }; 1 << BITS];

#[inline(always)]
fn bucket_of(code: Code) -> usize {
    (code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BITS)) as usize
}

/// Returns an address's number if the address is in its own bucket.
#[inline(always)]
pub(super) fn find_at_once(code: Code) -> Option<u64> {
    (SITES[bucket_of(code)].load(Relaxed) == code).then_some(bucket_of(code) as u64)
}

/// Returns an address's number, and gives it one if need be. It returns zero if the table is too
/// full.
#[cold]
pub(super) fn find(code: Code) -> u64 {
    let bucket = bucket_of(code);
    let claims = |&index: &usize| {
        let known = SITES[index].load(Relaxed);
        known == code
            || known == 0 && SITES[index].compare_exchange(0, code, Relaxed, Relaxed).is_ok()
    };
    let mut indices =
        (bucket..bucket + MAX_PROBES).map(|index| index % SITES.len()).filter(|&index| index != 0);
    indices.find(claims).unwrap_or(0) as u64
}

/// Returns the address of a site. Only the low [`BITS`] of `site` count.
#[inline(always)]
pub(super) fn code_of(site: u64) -> Code {
    SITES[site as usize % SITES.len()].load(Relaxed)
}
