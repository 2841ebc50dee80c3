//! The places in the code that create tasks, by numbers short enough for a task's word.

use crate::abi::Code;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(super) const BITS: u32 = 12;
const MAX_PROBES: usize = 64;

/// The first entry stays zero, for "unknown".
static SITES: [AtomicU64; 1 << BITS] = [const { AtomicU64::new(0) }; 1 << BITS];

#[inline(always)]
fn home_of(code: Code) -> usize {
    (code.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BITS)) as usize
}

#[inline(always)]
pub(super) fn at_home(code: Code) -> Option<u64> {
    (SITES[home_of(code)].load(Relaxed) == code).then_some(home_of(code) as u64)
}

#[cold]
pub(super) fn find(code: Code) -> u64 {
    let home = home_of(code);
    let claims = |&index: &usize| {
        let known = SITES[index].load(Relaxed);
        known == code
            || known == 0 && SITES[index].compare_exchange(0, code, Relaxed, Relaxed).is_ok()
    };
    let mut indices =
        (home..home + MAX_PROBES).map(|index| index % SITES.len()).filter(|&index| index != 0);
    indices.find(claims).unwrap_or(0) as u64
}

/// Only the low [`BITS`] of `site` count.
#[inline(always)]
pub(super) fn code_of(site: u64) -> Code {
    SITES[site as usize % SITES.len()].load(Relaxed)
}
