//! The time of a range that is open while its process runs, or when that is killed.

use super::*;
use rocprof_trace::{Fate, Trace};
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

const OPEN_NANOS: u64 = 500_000_000;
/// Allows for the conversion between the clocks.
const TOLERANCE_NANOS: u64 = 200_000;

fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Holds a run of `roctx_stuck`, which is killed when this is dropped.
struct Stuck {
    directory: TempDir,
    /// The program, or its launcher.
    child: Child,
    pid: i32,
    /// The program's own clock, before and after its push.
    push: [u64; 2],
}

impl Stuck {
    fn start(has_launcher: bool) -> Self {
        let (directory, program) = (TempDir::new().unwrap(), built("roctx_stuck"));
        let mut command = Command::new(if has_launcher { executable() } else { program.clone() });
        if has_launcher {
            command.args(["-d", "trace", "--"]).arg(program);
        } else {
            command.env("LD_PRELOAD", library()).env("ROCPROF_OUTPUT_PATH", "trace");
        }
        let child = command.current_dir(&directory).stderr(Stdio::null()).spawn().unwrap();
        let pushed = directory.path().join("pushed");
        wait_until(|| pushed.exists());
        let text = std::fs::read_to_string(pushed).unwrap();
        let numbers: Vec<u64> = text.split(' ').map(|word| word.parse().unwrap()).collect();
        Self { directory, child, pid: numbers[0] as i32, push: [numbers[1], numbers[2]] }
    }

    fn trace(&self) -> std::path::PathBuf {
        self.directory.path().join("trace")
    }

    /// Waits until the live file shows that the range has been open for [`OPEN_NANOS`], and returns
    /// that heartbeat.
    fn wait_for_heartbeat(&self) -> u64 {
        let process = &Trace::open(&self.trace()).unwrap().processes[0];
        let live =
            process.path.with_file_name("").join(process.metadata.live_file.as_ref().unwrap());
        let heartbeat = || {
            let mut words = [[0; 8]; 32];
            let mut file = std::fs::File::open(&live).unwrap();
            std::io::Read::read_exact(&mut file, words.as_flattened_mut()).unwrap();
            let word = |index: u64| u64::from_le_bytes(words[16 + index as usize]);
            word(11 + word(9) % 2 * 2)
        };
        wait_until(|| heartbeat() >= self.push[1] + OPEN_NANOS);
        heartbeat()
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the process is the test's own, and has not been waited for.
        unsafe { libc::kill(self.pid, signal) };
    }

    fn kill(&mut self) {
        self.signal(libc::SIGKILL);
        self.child.wait().unwrap();
    }

    /// Requires the summary and an export to end the range between those moments.
    #[track_caller]
    fn assert_open_until(&self, earliest: u64, latest: impl Fn() -> u64) {
        let answers = answers_with(&self.trace(), &[]);
        let in_summary = number(&tree_of(&answers)["stuck here"]["inclusive_ns"]);
        let in_export = Timeline::export(&self.trace()).only("stuck here").duration();
        let bounds =
            earliest - self.push[1] - TOLERANCE_NANOS..latest() - self.push[0] + TOLERANCE_NANOS;
        for found in [in_summary, in_export] {
            assert!(bounds.contains(&found), "{found} is not in {bounds:?}");
        }
    }
}

impl Drop for Stuck {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.kill();
        }
    }
}

#[test]
fn under_the_launcher_an_open_range_lasts_until_the_kill() {
    let mut stuck = Stuck::start(true);
    let (heartbeat, killed) = (stuck.wait_for_heartbeat(), now());
    stuck.kill();
    let ended = now();
    let in_time = Trace::open(&stuck.trace()).unwrap().processes[0].last_seen().0 > killed;
    // A launcher that the scheduler has kept waiting rightly trusts only the heartbeat.
    assert!(in_time || ended - heartbeat > 250_000_000);
    stuck.assert_open_until(if in_time { killed } else { heartbeat }, || ended);
}

#[test]
fn with_no_launcher_an_open_range_lasts_until_the_last_heartbeat_and_not_until_it_is_read() {
    let mut stuck = Stuck::start(false);
    let heartbeat = stuck.wait_for_heartbeat();
    stuck.kill();
    let ended = now();
    // `status` reads the live file, and the summary folds it.
    let status = tool(&[&"status", &stuck.trace()]).1;
    stuck.assert_open_until(heartbeat, || ended);
    assert_eq!(status, tool(&[&"status", &stuck.trace()]).1);

    let line = status.lines().find(|line| line.ends_with(" before  range stuck here")).unwrap();
    let [time, unit, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { panic!() };
    let nanos = time.parse::<f64>().unwrap() * if unit == "s" { 1e9 } else { 1e6 };
    assert!(nanos >= (OPEN_NANOS - TOLERANCE_NANOS) as f64, "{status}");
}

#[test]
fn the_open_range_of_a_running_process_lasts_until_it_is_read() {
    let stuck = Stuck::start(false);
    stuck.wait_for_heartbeat();
    stuck.signal(libc::SIGSTOP);
    stuck.assert_open_until(now(), now);
}

#[test]
fn an_open_range_lasts_until_the_last_heartbeat_if_the_launcher_is_killed_too() {
    let mut stuck = Stuck::start(true);
    let heartbeat = stuck.wait_for_heartbeat();
    // SAFETY: the launcher is the test's own child. Stopped, it cannot see the program's end.
    unsafe { libc::kill(stuck.child.id() as i32, libc::SIGSTOP) };
    stuck.signal(libc::SIGKILL);
    stuck.child.kill().and_then(|()| stuck.child.wait()).unwrap();
    wait_until(|| Trace::open(&stuck.trace()).unwrap().processes[0].fate == Fate::Died);
    let ended = now();
    stuck.assert_open_until(heartbeat, || ended);
}

#[test]
fn an_idle_process_wakes_at_most_a_hundred_times_a_second() {
    let stuck = Stuck::start(false);
    let sleeps = || {
        let threads = std::fs::read_dir(format!("/proc/{}/task", stuck.pid)).unwrap();
        let counts = threads.map(|thread| {
            let status = std::fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
            let mut lines = status.lines();
            let count = lines.find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            count.unwrap().trim().parse::<u64>().unwrap()
        });
        counts.sum::<u64>()
    };
    let (start, before) = (now(), sleeps());
    stuck.wait_for_heartbeat();
    let (woken, nanos) = (sleeps() - before, now() - start);
    // The drain and the writer may still have been slowing down after the first event.
    assert!(woken <= 50 + nanos / 10_000_000, "{woken} times in {nanos} ns");
}
