//! How clients are found, and how they find us.

use super::{lines, with_plugins};
use crate::harness::*;

fn path(name: &str) -> String {
    built(name).display().to_string()
}

#[test]
fn clients_start_and_end_once_each_in_the_order_of_their_priority() {
    let job = Job::new("client_discovery force force mark null").untraced();
    let run = with_plugins(job, &["libnamed_a.so", "libnamed_b.so", "libnamed_a.so"]).run();
    let started =
        ["forced", "a 1", "b 2", "executable", "linked 4"].map(|name| format!("initialize {name}"));
    let ended =
        ["forced", "a 1", "b 1", "executable", "linked 1"].map(|name| format!("finalize {name}"));
    assert_eq!(
        (lines(&run.stdout), &*run.stderr),
        (started.iter().chain(&ended).map(|line| &**line).collect(), "")
    );
}

#[test]
fn a_client_may_come_late_from_a_constructor_or_a_library_that_is_closed_again() {
    let steps = [
        "client_discovery",
        "mark",
        &path("libnamed_forced.so"),
        "mark",
        &path("libnamed_a.so"),
        "mark",
        "force",
    ];
    let run = Job::of(&steps).untraced().run();
    let started = ["executable", "linked 1", "forced 2", "a 3", "forced"]
        .map(|name| format!("initialize {name}"));
    let ended = ["forced", "a 1", "forced 2", "executable", "linked 3"]
        .map(|name| format!("finalize {name}"));
    assert_eq!(lines(&run.stdout), [started, ended].concat());
}

/// rocmProfileData starts from a constructor, and flushes from a destructor.
#[test]
fn a_client_that_starts_before_main_ends_after_its_destructor_even_if_others_come_later() {
    let job = Job::new("client_discovery mark force").env("LD_PRELOAD", path("libexit_order.so"));
    let run = job.run();
    let at_exit: Vec<_> =
        lines(&run.stdout).into_iter().filter(|line| !line.starts_with("initialize")).collect();
    assert_eq!(
        at_exit,
        [
            "records, active",
            "finalize forced",
            "destructor, active",
            "handler, stopped",
            "finalizer, stopped",
            "finalize executable",
            "finalize linked 1"
        ]
    );
}

#[test]
fn a_client_that_starts_later_gets_its_records_before_its_exit_handlers_and_ends_after_them() {
    let run = with_plugins(Job::new("roctx_slow"), &["libexit_order.so"]).run();
    let steps = ["records, active", "handler, active", "finalizer, stopped", "destructor, stopped"];
    assert_eq!((lines(&run.stdout), &*run.stderr), (steps.to_vec(), ""));
}

#[test]
fn a_client_that_declines_is_never_called_again() {
    for tracer in ["none", "marker"] {
        let job = with_plugins(Job::new("roctx_slow"), &["libdeclining_client.so"]);
        assert_eq!(job.env("ROCPROF_TRACE", tracer).run().stdout, "declined\n");
    }
}

/// Tracy erases each kernel that is unloaded from a static map.
#[test]
fn code_objects_left_at_exit_are_unloaded_before_a_clients_exit_handlers_or_not_at_all() {
    let job = || Job::new("hsa_in_flight exit").rocm(6);
    let listed = with_plugins(job(), &["libexit_order.so"]).run();
    assert_contains(&listed.stdout, "unload, active\nhandler, active\nfinalizer, stopped\n");
    let preloaded = job().env("LD_PRELOAD", path("libexit_order.so")).run();
    assert_contains(
        &preloaded.stdout,
        "destructor, active\nhandler, stopped\nfinalizer, stopped\n",
    );
}

#[test]
fn preloading_only_roctx_starts_no_tracer() {
    let job =
        || Job::new("roctx_slow").env("LD_PRELOAD", path("prefix/lib/librocprofiler-sdk-roctx.so"));
    assert!(!job().run().path("trace").exists());
    job().env("ROCPROF_TRACE", "marker").run().timeline().only("sleeping");
}

#[test]
fn a_plugin_that_does_not_load_gets_one_line_and_the_rest_runs() {
    let (text, other) =
        (repository().join("README.md").display().to_string(), path("libbare_roctx.so"));
    let list = format!("/no/such plugin.so::{text}:{other}:{}", path("libnamed_a.so"));
    let run = Job::new("client_discovery mark null").env("ROCP_TOOL_LIBRARIES", list).run();
    assert_contains(&run.stdout, "finalize a 1");
    let expected = [
        ("/no/such plugin.so", "No such file"),
        (&*text, "invalid ELF header"),
        (&*other, "no rocprofiler_configure"),
    ];
    assert_eq!(lines(&run.stderr).len(), expected.len(), "{}", run.stderr);
    for (message, (path, reason)) in run.messages().into_iter().zip(expected) {
        assert_contains(message, path);
        assert_contains(message, reason);
    }
}

/// Each name is asked whether the runtime has started, and then starts it.
#[test]
fn every_name_leads_to_one_instance_even_past_a_search_path_to_another_sdk() {
    let [bare, versioned] = ["librocprofiler-sdk.so", "librocprofiler-sdk.so.1"];
    let job = |program: &str, first: &str, second: &str| {
        Job::of(&[program, first, second]).env("ROCPROF_TRACE", "none")
    };
    assert_contains(&job("by_name", bare, versioned).untraced().run().stdout, "decoy");

    let by_path: fn(Job) -> Job = |job| job.untraced().env("LD_LIBRARY_PATH", path("prefix/lib"));
    let preloaded: fn(Job) -> Job = |job| job;
    let preloaded_as_sdk: fn(Job) -> Job =
        |job| job.env("LD_PRELOAD", path("prefix/lib/librocprofiler-sdk.so.1"));
    for way in [by_path, preloaded, preloaded_as_sdk] {
        for [first, second] in [[bare, versioned], [versioned, bare]] {
            assert_eq!(
                way(job("by_name", first, second)).run().stdout,
                format!("{first} 0\n{second} 1\n")
            );
        }
        assert_eq!(
            way(job("by_name_linked", bare, bare)).run().stdout,
            format!("linked 0\n{bare} 1\n{bare} 1\n")
        );
    }
    for way in [by_path, preloaded_as_sdk] {
        assert_contains(
            &way(job("by_name_linked", versioned, bare)).run().stdout,
            &format!("{versioned} 1\n"),
        );
    }
}

/// Programs that were linked with `-lrocprof_rs` need `librocprof_rs.so`, and may have no path to it.
#[test]
fn the_preload_satisfies_a_program_that_needs_the_library_by_its_own_name() {
    let directory = tempfile::tempdir().unwrap();
    let (program, source) =
        (directory.path().join("program"), repository().join("tests/programs/roctx_slow.c"));
    let mut compile = std::process::Command::new("gcc");
    compile.arg(source).arg("-o").arg(&program).args([
        "-I",
        &path("prefix/include"),
        "-L",
        &path("prefix/lib"),
    ]);
    assert!(execute(compile.arg("-lrocprof_rs")).0.success());
    Job::of(&[program.to_str().unwrap()]).run().timeline().only("sleeping");
}
