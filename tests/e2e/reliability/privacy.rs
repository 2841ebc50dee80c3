//! Whose files are touched, who can read ours, and what they hold.

use super::accounting::LiveFiles;
use crate::harness::*;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

/// Returns a shell expression for the path of a process's files, without their extension.
fn stem(program: &str) -> String {
    format!("trace/{program}-$(uname -n | tr -d '\\n' | tr -c A-Za-z0-9 _)-$$")
}

/// Runs `before` in the process that then becomes the program, and so has its pid.
fn after(before: &str, line: &str) -> Job {
    let text = format!("{before}; exec {}", built(line).display());
    Job::of(&["/bin/sh", "-c", &text]).env("ROCPROF_OUTPUT_FORMAT", "chrome")
}

fn as_root(words: &[&str], path: &Path) {
    // SAFETY: the call has no arguments and cannot fail.
    let mut command = Command::new(if unsafe { libc::geteuid() } == 0 { "env" } else { "sudo" });
    let (status, _, stderr) = execute(command.args(words).arg(path));
    assert!(status.success(), "{stderr}");
}

#[test]
fn no_file_is_written_through_a_link_or_over_another() {
    let stem = stem("roctx_loop");
    let cases = [("rptrace", 0), ("rplive", 0), ("json", 0), ("rpnext", 1)];
    for (extension, warnings) in cases {
        for plant in ["ln -s ../victim", "ln -s ../missing", "ln victim"] {
            let before = format!("mkdir trace; echo safe > victim; {plant} {stem}.{extension}");
            let job = match extension {
                "rpnext" => after(&before, "roctx_loop 150000").env("ROCPROF_KEEP_LAST", "1M"),
                _ => after(&before, "roctx_loop 10"),
            };
            let run = job.env("ROCPROF_LOG", "off").run();
            assert_eq!(std::fs::read_to_string(run.path("victim")).unwrap(), "safe\n");
            assert!(!run.path("missing").exists());
            assert_eq!(run.messages().len(), warnings, "{before}: {}", run.stderr);
            assert_contains(&run.summary(), "solver step");
            // It had to take another name.
            let is_second =
                |file: &std::path::PathBuf| file.to_str().unwrap().ends_with("-2.rptrace");
            assert_eq!(run.files("trace").iter().any(is_second), extension == "rptrace");
        }
    }
}

#[test]
fn the_launcher_sets_a_link_aside_before_it_exports() {
    let [command, program] = ["prefix/bin/rocprof-rs", "roctx_loop"].map(built);
    let text = r#"mkdir out; echo safe > victim; ln -s ../victim out/run_results.pftrace
        "$0" --marker-trace -f pftrace -d out -o run -- "$1" 10"#;
    let words = ["/bin/sh", "-c", text, command.to_str().unwrap(), program.to_str().unwrap()];
    let run = Job::of(&words).untraced().unset("ROCPROF_OUTPUT_FORMAT").run();
    assert_eq!(std::fs::read_to_string(run.path("victim")).unwrap(), "safe\n");
    assert!(run.path("out/run_results.pftrace").symlink_metadata().unwrap().is_file());
}

#[test]
fn another_users_link_in_a_shared_directory_is_not_followed() {
    let shared = tempfile::tempdir().unwrap();
    let [link, target] = ["link", "target"].map(|name| shared.path().join(name));
    std::fs::create_dir(&target).unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();
    std::fs::set_permissions(&shared, PermissionsExt::from_mode(0o1777)).unwrap();
    let files_after_a_run = || {
        let run = Job::new("roctx_loop 10").env("ROCPROF_OUTPUT_PATH", link.display()).run();
        (target.read_dir().unwrap().count(), run.stderr.contains("cannot write a trace"))
    };
    assert_eq!(files_after_a_run(), (1, false));
    as_root(&["chown", "-h", "nobody"], &link);
    assert_eq!(files_after_a_run(), (1, true));
}

#[test]
fn files_follow_the_umask() {
    for (umask, mode) in [("077", 0o600), ("002", 0o664)] {
        for program in ["roctx_loop 10", "sudden_death kill"] {
            let run = after(&format!("umask {umask}"), program).run_to_any_end();
            let mode_of = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
            assert_eq!(mode_of(&run.path("trace")) & 0o666, mode);
            let files = run.files("trace");
            assert!(
                !files.is_empty() && files.iter().all(|file| mode_of(file) == mode),
                "{files:?}"
            );
        }
    }
}

#[test]
fn a_live_file_in_shared_memory_is_for_its_owner_alone_and_serves_as_well() {
    let before = format!("umask 0; mkdir trace; touch {}.rplive", stem("sudden_death"));
    let run = after(&before, "sudden_death kill").run_to_any_end();
    let live_files = LiveFiles(run.path("trace"));
    let [file] = &live_files.in_shared_memory()[..] else { panic!("{:?}", run.files("trace")) };
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(run.timeline().named("step").len(), 2500);
    assert!(!run.summary().contains("missing"));
}

#[test]
fn of_the_environment_and_the_command_line_only_the_rank_is_stored() {
    let has = |bytes: &[u8], text: &str| bytes.windows(text.len()).any(|it| it == text.as_bytes());
    for job in [
        Job::new("torture_deaths after_a_long_run 1hunter2"),
        Job::new("torture_hsa exit_in_flight 1hunter2").rocm(6),
    ] {
        let job =
            job.env("API_TOKEN", "hunter2").env("PMI_RANK", 31337).env("ROCPROF_TRACE", "all");
        let run = job.run_to_any_end();
        let files = run.files("trace").into_iter().map(|file| std::fs::read(file).unwrap());
        let bytes: Vec<u8> = files.flatten().collect();
        assert!(
            has(&bytes, "\"rank\":31337") && !has(&bytes, "hunter2") && !has(&bytes, "API_TOKEN")
        );
    }
}

#[test]
fn in_a_setgid_process_the_library_does_nothing() {
    // Not in the temporary directory, which may be mounted `nosuid`.
    let directory = tempfile::tempdir_in(built("")).unwrap();
    let program = directory.path().join("privileged");
    // By another process, so that no child of ours inherits it while it is open for writing.
    assert!(execute(Command::new("cp").arg(built("torture_forks")).arg(&program)).0.success());
    let run = || {
        let job = Job::of(&[program.to_str().unwrap(), "child", "1"]).untraced();
        let job = job.env("ROCP_TOOL_LIBRARIES", built("libcount_client.so").display());
        job.env("ROCPROF_TRACE", "all,mistake").run()
    };
    let ordinary = run();
    assert!(ordinary.path("trace").exists() && ordinary.stderr.contains("count_client"));

    as_root(&["chgrp", "nogroup"], &program);
    as_root(&["chmod", "g+s"], &program);
    let privileged = run();
    assert_eq!((&privileged.stdout, &*privileged.stderr), (&ordinary.stdout, ""));
    assert_eq!(privileged.files("."), [privileged.path("./counts")]);
}
