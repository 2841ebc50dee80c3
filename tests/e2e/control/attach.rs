//! rocprofv3's flags for attaching, and plugins that can be attached.

use super::*;
use std::io::Write;
use std::process::Stdio;

fn rows_of(table: &Path) -> usize {
    std::fs::read_to_string(table).unwrap().lines().count() - 1
}

#[test]
fn attaching_for_a_time_writes_rocprofv3s_files() {
    let mut job = on_standby(service(6)).serve();
    job.ask("loop 1");
    let flags = "--attach-duration-msec 1000 --kernel-trace -f csv -d out -o it";
    job.tool(&format!("--attach {} {flags}", job.pid()));
    job.ask("halt");
    let [kernels @ (1..), 0] = kernel_counts(&last_capture(&job)) else { panic!("no kernels") };
    assert_eq!(rows_of(&job.path("out/it_kernel_trace.csv")), kernels);
    assert!(!job.path("out/it_hip_api_trace.csv").exists());
}

#[test]
fn attaching_without_a_time_ends_at_enter() {
    let mut job = on_standby(service(6)).serve();
    let mut command =
        job.command(&format!("--pid {} --kernel-trace -f csv -d out -o it", job.pid()));
    let messages = std::fs::File::create(job.path("messages")).unwrap();
    let mut attached = command.stdin(Stdio::piped()).stderr(messages).spawn().unwrap();
    wait_until(|| std::fs::read_to_string(job.path("messages")).unwrap().contains("press Enter"));
    job.ask("first 6");
    attached.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert!(attached.wait().unwrap().success());
    assert_eq!(rows_of(&job.path("out/it_kernel_trace.csv")), 6);
}

#[test]
fn a_process_that_was_not_prepared_is_refused_with_the_cure() {
    for job in [service(6).untraced(), service(6)].map(Job::serve) {
        let refusal = job.refusal(&format!("--attach {} --kernel-trace", job.pid()));
        assert_contains(&refusal, "start the program with: rocprof-rs --standby -- PROGRAM");
        job.finish();
    }
}

#[test]
fn a_plugin_is_attached_for_each_capture_and_gets_its_kernels() {
    let with_plugin =
        || service(6).env("ROCP_TOOL_LIBRARIES", built("libattaching_client.so").display());
    let printed = |job: Service| {
        let run = job.finish();
        Vec::from_iter(run.stdout.lines().filter(|it| !it.starts_with("done")).map(String::from))
    };
    let mut job = on_standby(with_plugin()).serve();
    for (round, count) in [(1, 5), (2, 7)] {
        job.ask("first 3");
        job.tool("start trace");
        job.ask("mark wake");
        wait_until(|| {
            std::fs::read_to_string(job.path("stdout")).unwrap().matches("attached").count()
                == round
        });
        job.ask(&format!("second {count}"));
        job.tool("stop trace");
    }
    job.ask("first 3");
    let expected = ["attached", "detached with 5 kernels", "attached", "detached with 7 kernels"];
    assert_eq!(printed(job), [&expected[..], &["finalized with 0 kernels"]].concat());

    let mut from_the_start = with_plugin().serve();
    from_the_start.ask("first 3");
    assert_eq!(printed(from_the_start), ["finalized with 3 kernels"]);
}
