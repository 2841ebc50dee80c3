//! A program ends as it would have without us, whatever its threads and timers do at its exit.

use crate::harness::*;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

const STATUS: i32 = 5;

fn run_beside_untraced(how: &str) -> Run {
    // The program needs milliseconds. A crash that we held up would wait for far longer.
    let job = || Job::of(&["ending", how]).time_limit(Duration::from_secs(50));
    let (untraced, run) = (job().untraced().run_to_any_end(), job().run_to_any_end());
    assert_eq!((run.status, &run.stdout), (untraced.status, &untraced.stdout), "{}", run.stderr);
    run
}

#[test]
fn a_crash_in_an_exit_handler_or_in_a_thread_that_it_awaits_keeps_its_signal() {
    for how in ["crash_in_a_handler", "crash_in_a_thread", "crash_in_openmp"] {
        let run = run_beside_untraced(how);
        assert_eq!(run.status.signal(), Some(libc::SIGSEGV));
        assert_eq!(run.timeline().of_kind("marker").len(), 2);
    }
}

#[test]
fn the_trace_has_what_the_last_exit_handler_records_even_after_it_flushes_every_stream() {
    let run = run_beside_untraced("flush_in_a_handler");
    assert_eq!(run.timeline().of_kind("marker").len(), 3);
}

#[test]
fn output_to_a_closed_pipe_still_kills_the_program_but_after_its_summary() {
    let run = run_beside_untraced("closed_pipe");
    assert_eq!(run.status.signal(), Some(libc::SIGPIPE));
    assert_contains(&run.stderr, "0 dropped");
}

#[test]
fn no_timer_or_thread_of_the_program_acts_during_our_work_at_exit() {
    for how in ["timer", "timer_thread", "sleeper", "spinner"] {
        let directory = tempfile::tempdir().unwrap();
        let mut child = Command::new(built("ending"))
            .arg(how)
            .current_dir(&directory)
            .env("LD_PRELOAD", library())
            .env("ROCPROF_OUTPUT_FORMAT", "none")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // The program has filled its stderr, so our summary waits until that is read. The program's
        // own writes are of one byte.
        let is_printing = || {
            let call = std::fs::read_to_string(format!("/proc/{}/syscall", child.id())).unwrap();
            assert!(!call.starts_with("-1 0x0 "), "{how} has ended without a summary");
            call.starts_with("1 0x2 ") && call.split(' ').nth(3) != Some("0x1")
        };
        while !is_printing() {
            std::thread::sleep(Duration::from_millis(2));
        }
        child.stdin.as_mut().unwrap().write_all(b"now").unwrap();
        // This only gives a fault the time to show.
        std::thread::sleep(Duration::from_millis(100));
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &*output.stdout),
            (Some(STATUS), &b"the end\n"[..]),
            "{how}"
        );
        assert_contains(String::from_utf8_lossy(&output.stderr).trim_start(), "0 dropped");
    }
}
