//! The fast clock: the TSC where the kernel itself trusts it, else `CLOCK_BOOTTIME`.

use rocprof_record::{Anchor, Nanos, Ticks};
use std::arch::x86_64::{_mm_lfence, _rdtsc};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static USE_TSC: AtomicBool = AtomicBool::new(false);

pub(crate) fn choose() {
    let source = std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    USE_TSC.store(source.is_ok_and(|name| name == b"tsc\n"), Relaxed);
}

pub fn name() -> &'static str {
    if USE_TSC.load(Relaxed) { "tsc" } else { "boottime" }
}

#[inline(always)]
pub fn now() -> Ticks {
    // SAFETY: every x86-64 processor has the instruction.
    Ticks(if USE_TSC.load(Relaxed) { unsafe { _rdtsc() } } else { boottime().0 })
}

#[cold]
#[inline(never)]
pub fn boottime() -> Nanos {
    Nanos(read(libc::CLOCK_BOOTTIME))
}

pub fn realtime() -> u64 {
    read(libc::CLOCK_REALTIME)
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Reads both clocks. The tightest of several tries is one that no interrupt disturbed.
pub fn anchor() -> Anchor {
    if !USE_TSC.load(Relaxed) {
        let nanos = boottime();
        return Anchor { ticks: Ticks(nanos.0), nanos };
    }
    let in_order = || {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { _mm_lfence() };
        now().0
    };
    let mut best = (u64::MAX, Anchor::default());
    for _ in 0..5 {
        let (before, nanos, after) = (in_order(), boottime(), in_order());
        let width = after.wrapping_sub(before);
        if width < best.0 {
            best = (width, Anchor { ticks: Ticks(before + width / 2), nanos });
        }
    }
    best.1
}
