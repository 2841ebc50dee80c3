//! Gives the size and the name of each of RCCL's datatypes.

use rocprof_record::TextId;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The names, in the order of `ncclDataType_t`.
const NAMES: &str =
    "int8 uint8 int32 uint32 int64 uint64 float16 float32 float64 bfloat16 float8e4m3 float8e5m2";
const BYTES: [u8; 12] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1];

static IDS: [AtomicU64; BYTES.len()] = [const { AtomicU64::new(0) }; _];

pub(crate) fn names() -> impl Iterator<Item = &'static [u8]> {
    NAMES.split(' ').map(str::as_bytes)
}

/// Computes the IDs of the names. Call it before [`of`].
pub(crate) fn prepare() {
    IDS.iter().zip(names()).for_each(|(id, name)| id.store(TextId::of(name).0, Relaxed));
}

/// Returns a datatype's size in bytes and its name, which are zero for one that we do not know.
#[inline(always)]
pub(crate) fn of(datatype: u32) -> (u64, TextId) {
    match BYTES.get(datatype as usize) {
        Some(&bytes) => (bytes.into(), TextId(IDS[datatype as usize].load(Relaxed))),
        None => (0, TextId::NONE),
    }
}
