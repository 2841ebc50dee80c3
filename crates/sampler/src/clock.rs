//! Reads the clocks. All of this crate's times are nanoseconds of `CLOCK_BOOTTIME`.

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the structure is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(crate) fn now() -> u64 {
    read(libc::CLOCK_BOOTTIME)
}

/// Converts a recent moment to `CLOCK_REALTIME`.
pub(crate) fn realtime_at(moment: u64) -> u64 {
    let age = now().saturating_sub(moment);
    read(libc::CLOCK_REALTIME).saturating_sub(age)
}

/// Returns how far our time namespace is ahead of the kernel's clock, which perf events use.
pub(crate) fn namespace_offset() -> i64 {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("boottime")).unwrap_or_default();
    let numbers = line.split_whitespace().filter_map(|number| number.parse::<i64>().ok());
    numbers.zip([1_000_000_000, 1]).map(|(number, unit)| number * unit).sum()
}
