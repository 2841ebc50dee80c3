//! `rocprof-rs status`, and the summary's account of a process that died.

use super::accounting::{ProgramCounts, Stored};
use crate::harness::*;
use rocprof_trace::Fate;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// `$0` is the command, and `$1` the program.
fn script(program: &str, text: &str) -> Job {
    let [command, program] = ["prefix/bin/rocprof-rs", program].map(built);
    Job::of(&["/bin/sh", "-c", text, command.to_str().unwrap(), program.to_str().unwrap()])
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{text}")).1
    });
}

#[test]
fn a_hung_job_shows_what_it_waits_for_alive_and_dead() {
    let text = r#"
        "$1" hang 0 >/dev/null &
        until "$0" status trace 2>/dev/null | grep -A1 waiter | grep -q 'ago  hsa_signal_wait'; do sleep 0.02; done
        until grep -q ^State.*sleeping /proc/$!/status; do sleep 0.02; done
        "$0" status trace --top 100
        grep -h ^State /proc/$!/task/*/status > states
        kill -KILL $!; wait"#;
    let job = script("torture_hsa", text).rocm(6).env("SIMGPU_WORKGROUP_NS", 10000);
    let run = job.env("ROCPROF_TRACE", "all").run();
    let directory = run.path(".");
    let stuck = Stored::read(&directory, &ProgramCounts::read(&directory)).unwrap().open_kernels;
    let in_flight = format!(": {stuck} kernels in flight\n");
    let account = [
        "range working\n",
        "range step\\n41\n",
        "last finished: mark about to wait\n",
        "(waiter)\n",
        "hsa_signal_wait_scacquire\n",
        "started and not stopped\n",
        "range epoch 3\n",
        "GPU 0 queue ",
        &in_flight,
        ": scale at hsa_common.h:",
        " in submit, from range working\n",
    ];
    assert_in_order(&run.stdout, &[&[") is still running: ", "s ago  "][..], &account].concat());
    let states = std::fs::read_to_string(run.path("states")).unwrap();
    assert!(states.contains("sleeping") && !states.contains("stop"), "{states}");

    let died = [&[") died, or called exec", " at "][..], &account].concat();
    assert_in_order(&tool(&[&"status", &run.path("trace")]).1, &died);
    assert_in_order(&run.summary(), &died);
    assert_contains(&tool(&[&"status", &run.path("trace"), &"--top", &"1"]).1, " more\n");
}

#[test]
fn each_way_of_ending_is_told_from_the_others() {
    let status = |run: Run| tool(&[&"status", &run.path("trace")]).1;
    assert_eq!(
        status(Job::new("torture_forks child 1").run()).matches(") has exited: ").count(),
        1
    );
    assert_eq!(status(Job::new("fork_exec").run()), "11 processes have exited\n");
    let unclosed = status(Job::new("torture_faults full_disk_later 0").run());
    assert_contains(&unclosed, "has exited, and could not close its trace");

    // The pid lives on, and asks after its former self.
    let text = "import ctypes, os, sys; ctypes.CDLL(None).roctxRangePushA(b'before'); \
                os.execl(sys.argv[1], 'rocprof-rs', 'status', 'trace')";
    let command = executable();
    let run = Job::of(&["/usr/bin/python3", "-c", text, command.to_str().unwrap()]).run();
    assert_in_order(&run.stdout, &["died, or called exec", "range before\n"]);

    let elsewhere = tool(&[&"status", &repository().join("tests/samples/v1")]).1;
    assert_in_order(&elsewhere, &["or is still running on ", "2 threads (", "range marking\n"]);
}

#[test]
fn a_death_with_rings_outside_the_live_file_says_that_records_are_missing() {
    let run = script("sudden_death", r#"ulimit -f 60; "$1" kill & wait"#).run();
    assert_contains(
        &run.summary(),
        "its live file could not grow, so its last records are missing",
    );
}

#[test]
fn a_busy_process_can_be_read_at_any_moment() {
    for (name, value) in [("ROCPROF_MAX_SIZE", "4G"), ("ROCPROF_KEEP_LAST", "1M")] {
        let directory = tempfile::tempdir().unwrap();
        let mut command = Command::new(built("torture_deaths"));
        command.args(["until_killed", "0"]).current_dir(&directory).stdout(Stdio::null());
        command.env("ROCPROF_TRACE", "marker").env("ROCPROF_OUTPUT_PATH", "trace");
        let mut child = KillOnDrop(command.env(name, value).spawn().unwrap());
        let (mut readings, mut finished) = (0, 0);
        while readings < 10 || finished < 40_000 {
            assert_eq!(child.0.try_wait().unwrap(), None);
            let mut counts = ProgramCounts::read(directory.path());
            if counts.workers.iter().filter(|worker| worker.finished > 0).count() < 2 {
                std::thread::sleep(Duration::from_millis(1));
                continue;
            }
            // They go on while we read.
            counts.workers.iter_mut().for_each(|worker| worker.begun = u32::MAX.into());
            let stored = Stored::read(directory.path(), &counts).unwrap();
            assert_eq!((&stored.fates[..], stored.working), (&[Fate::Running][..], 2));
            (readings, finished) = (readings + 1, *counts.produced().start());
            assert!(stored.accounted() >= finished && stored.dropped == 0);
        }
    }
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
