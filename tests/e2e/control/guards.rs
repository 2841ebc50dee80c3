//! Damaged control files, stale directories, other users, and commands that race.

use super::*;
use rocprof_control::{Memory, RunningJob, Scope};
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

/// Returns the file through which the command reaches a process.
fn control_memory(pid: u32) -> File {
    let is_ours = |path: &PathBuf| format!("{:?}", path.read_link()).contains("rocprof-rs-control");
    let path = entries(Path::new(&format!("/proc/{pid}/fd")), "").into_iter().find(is_ours);
    File::options().read(true).write(true).open(path.unwrap()).unwrap()
}

/// Returns the file that tells a job's later processes of its capture.
fn standing_request(job: &Service) -> Option<PathBuf> {
    let mention = format!("[{},", job.pid());
    entries(Path::new("/dev/shm"), "rocprof-rs-").into_iter().find(|path| {
        path.extension().is_some_and(|it| it == "rprequest")
            && std::fs::read_to_string(path).is_ok_and(|text| text.contains(&mention))
    })
}

fn garbage(seed: u64, bytes: usize) -> Vec<u8> {
    let word = |index: u64| xxhash_rust::xxh3::xxh3_64_with_seed(&index.to_le_bytes(), seed);
    (0..).flat_map(|index| word(index).to_le_bytes()).take(bytes).collect()
}

#[test]
fn garbage_in_the_control_memory_does_no_harm() {
    for (seed, has_capture) in [(1, false), (2, true), (3, true)] {
        let mut job = on_standby(service(6)).serve();
        job.ask("loop 0");
        if has_capture {
            job.tool("start trace");
        }
        let memory = control_memory(job.pid());
        assert!(memory.set_len(0).is_err());
        for filling in [garbage(seed, size_of::<Memory>()), vec![0xff; size_of::<Memory>()]] {
            memory.write_all_at(&filling, 0).unwrap();
            job.ask("sleep 50; mark alive; fork");
        }
        assert_contains(&job.refusal(&format!("stop --pid {}", job.pid())), "damaged");
        job.ask("halt; first 10; copy; graph 2");
        assert!(job.finish().messages().iter().all(|line| line.ends_with(" 0 dropped")));
    }
}

#[test]
fn a_damaged_request_for_later_processes_is_ignored() {
    let mut job = on_standby(service(6)).serve();
    for content in [Some(garbage(1, 4096)), Some(Vec::new()), None] {
        job.tool("start trace");
        let file = standing_request(&job).unwrap();
        content
            .map_or_else(|| std::fs::remove_file(&file), |it| std::fs::write(&file, it))
            .unwrap();
        job.ask("first 1; shell $SERVICE 'second 1'");
        job.tool("stop trace");
        assert_eq!(kernel_counts(&last_capture(&job)), [1, 0]);
        let _ = std::fs::remove_file(file);
    }
    job.tool("start trace");
    let (file, run) = (standing_request(&job).unwrap(), job.finish());
    assert!(!file.exists(), "{}", run.stderr);
}

#[test]
fn only_the_jobs_user_can_reach_it_or_read_its_captures() {
    let mut job = on_standby(service(6)).serve();
    job.tool("start trace");
    job.ask("first 1");
    wait_until(|| !captures(&job).is_empty());
    let files = [standing_request(&job).unwrap(), captures(&job).remove(0)];
    let modes = files.map(|path| path.metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
    assert_eq!(control_memory(job.pid()).metadata().unwrap().mode() & 0o777, 0o600);
    job.tool("stop trace");
    job.tool("snapshot trace -o saved");
    assert_eq!(job.path("saved").metadata().unwrap().mode() & 0o077, 0);
}

#[test]
fn a_stale_directory_and_a_pid_of_something_else_get_a_clear_answer() {
    let mut job = on_standby(service(6)).serve();
    assert_contains(&job.refusal("start absent"), "which does not exist");
    assert_contains(&job.refusal(&format!("start other --pid {}", job.pid())), "is of another job");
    let unprepared = job.refusal(&format!("start --pid {}", std::process::id()));
    assert_contains(&unprepared, "start the program with: rocprof-rs --standby");
    job.tool("start trace");
    job.ask("first 1");
    job.signal(libc::SIGKILL);
    job.wait();
    for verb in ["start", "stop"] {
        assert_contains(&job.refusal(&format!("{verb} trace")), "no process answered");
        assert_contains(
            &job.refusal(&format!("{verb} --pid {}", job.pid())),
            "there is no process",
        );
    }
    // The dead job's request is not for the next job in that directory.
    let directory = job.path("trace");
    on_standby(Job::new("hip_service_6 copy").rocm(6))
        .env("ROCPROF_OUTPUT_PATH", directory.display())
        .run();
    assert!(Timeline::export(&directory).named("hipMemcpy").is_empty());
}

#[test]
fn of_commands_at_once_one_starts_the_capture_and_the_others_say_so() {
    let mut job = on_standby(service(6)).serve();
    job.ask("loop 1");
    for round in 1..=5 {
        let at_once = |verb: &str| {
            let run = || execute(&mut job.command(&format!("{verb} trace")));
            std::thread::scope(|scope| {
                [(); 3].map(|()| scope.spawn(run)).map(|it| it.join().unwrap())
            })
        };
        let starts = at_once("start");
        let refused = starts.iter().filter(|it| it.2.contains("has a capture already")).count();
        assert_eq!((starts.iter().filter(|it| it.0.success()).count(), refused), (1, 2));
        wait_until(|| captures(&job).len() == round);
        let stops = at_once("stop");
        assert!(stops.iter().all(|it| it.0.success()), "{stops:?}");
        assert_eq!(stops.iter().filter(|it| it.1.contains("the capture has")).count(), 1);
    }
}

#[test]
fn a_request_names_only_a_number_for_its_directory() {
    let mut job = on_standby(service(6)).serve();
    let capture = rocprof_control::Capture { id: u64::MAX, ..Default::default() };
    RunningJob::find(Scope::Process(job.pid(), None)).unwrap().start(capture, None).unwrap();
    job.ask("first 1");
    job.tool("stop trace");
    assert_eq!(entries(&job.path("trace"), ""), [job.path("trace/capture-18446744073.709551")]);
    let long = format!("start trace --range {}", "x".repeat(10_000));
    assert_contains(&job.refusal(&long), "too long");
    assert_contains(&job.refusal("start trace --kernel-include-regex ("), "--kernel-include-regex");
    assert_contains(&job.refusal("start trace --preload libm.so.6"), "--preload");
}
