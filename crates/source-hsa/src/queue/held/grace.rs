//! Waits until no other thread can be inside a function that our hooks have just replaced.
//!
//! A thread that had already read the old pointer would take its slot from the real write index.
//! If we held that queue by then, two producers would get one slot. The function is a few
//! instructions long and never blocks, so a thread is past it once it has blocked or has run.

use rocprof_core::current_tid;
use rocprof_os::wait_until;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(2);
/// This is ample for the function, and for the kernel's own work in scheduling the thread.
const ENOUGH_CPU_NANOS: u64 = 200_000;

/// Returns false if some thread has neither blocked nor run in time, or if we cannot tell.
pub(in crate::queue) fn wait_for_other_threads() -> bool {
    let Ok(tasks) = std::fs::read_dir("/proc/self/task") else { return false };
    let tids = tasks.filter_map(|task| task.ok()?.file_name().to_str()?.parse::<u32>().ok());
    let others = tids.filter(|&tid| tid != current_tid().0);
    let mut waiting: Vec<_> = others.filter_map(|tid| Some((tid, cpu_nanos(tid)?))).collect();
    wait_until(TIMEOUT, || {
        waiting.retain(|&(tid, before)| {
            is_runnable_or_stopped(tid)
                && cpu_nanos(tid).is_some_and(|now| now < before + ENOUGH_CPU_NANOS)
        });
        waiting.is_empty()
    })
}

fn is_runnable_or_stopped(tid: u32) -> bool {
    let stat = std::fs::read(format!("/proc/self/task/{tid}/stat")).unwrap_or_default();
    // The state follows the thread's name, which is in parentheses and may have some itself.
    let state = stat.iter().rposition(|&byte| byte == b')').and_then(|end| stat.get(end + 2));
    matches!(state, Some(b'R' | b'T' | b't'))
}

/// Returns `None` if the thread has gone.
fn cpu_nanos(tid: u32) -> Option<u64> {
    // Linux names a thread's CPU clock by the complement of its ID, above three bits for the kind.
    const THREAD_SCHEDULER_CLOCK: i32 = 6;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    let status =
        unsafe { libc::clock_gettime(!(tid as i32) << 3 | THREAD_SCHEDULER_CLOCK, &mut time) };
    (status == 0).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
