//! The fast clock: the TSC where the kernel itself trusts it, and otherwise `CLOCK_BOOTTIME`.
//!
//! Records hold raw ticks. The drain and the readers convert them with anchors.

use rocprof_record::{Anchor, Nanos, Ticks};
use std::arch::x86_64::{_mm_lfence, _rdtsc};
use std::fs::File;
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static USE_TSC: AtomicBool = AtomicBool::new(false);

/// Chooses the TSC if it is the kernel's clock source.
pub(crate) fn choose() {
    let mut name = [0; 4];
    let source = File::open("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    let is_read = source.and_then(|mut source| source.read_exact(&mut name)).is_ok();
    USE_TSC.store(is_read && name == *b"tsc\n", Relaxed);
}

/// Returns the name of the clock in use, as a trace stores it.
pub fn name() -> &'static str {
    if is_tsc() { "tsc" } else { "boottime" }
}

#[inline(always)]
pub(crate) fn is_tsc() -> bool {
    USE_TSC.load(Relaxed)
}

#[inline(always)]
pub(crate) fn tsc() -> Ticks {
    // SAFETY: every x86-64 processor has the instruction.
    Ticks(unsafe { _rdtsc() })
}

/// Reads the fast clock.
#[inline(always)]
pub fn now() -> Ticks {
    if is_tsc() { tsc() } else { Ticks(boottime().0) }
}

/// Reads `CLOCK_BOOTTIME`, the clock of the times that clients and users see.
#[cold]
#[inline(never)]
pub fn boottime() -> Nanos {
    Nanos(read(libc::CLOCK_BOOTTIME))
}

/// Returns the nanoseconds since the Unix epoch.
pub fn realtime() -> u64 {
    read(libc::CLOCK_REALTIME)
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Reads the fast clock and `CLOCK_BOOTTIME` at the same moment.
///
/// It keeps the tightest of several tries, which is one that no interrupt disturbed.
pub fn anchor() -> Anchor {
    if !is_tsc() {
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
