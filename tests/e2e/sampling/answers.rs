//! What the summary says about threads, functions and an idle GPU.

use super::*;
use crate::launch::script;

/// Checks a run of `sampled threads`.
fn check_threads(run: &Run) -> Value {
    let answers = answers_of(run);
    assert_ran(&answers, "long_work", 300);
    assert_ran(&answers, "short_work", 120);
    assert_eq!(run.stdout.lines().count(), 3);
    for line in run.stdout.lines() {
        let [name, cpu, wall] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let [cpu, wall] = [cpu, wall].map(|time| time.parse::<u64>().unwrap());
        let threads = list(&answers["samples"]["threads"]["rows"]);
        let thread = threads.iter().find(|thread| thread["name"] == name).unwrap();
        let [running, preempted, blocked] =
            ["running_ns", "preempted_ns", "blocked_ns"].map(|key| number(&thread[key]));
        assert!(running + preempted + blocked >= wall, "{thread} lacks some of {wall}");
        if name == "sleeper" {
            assert!(blocked >= 600 * MILLISECOND && running < blocked / 10, "{thread}");
            assert_near(time_in(&thread["functions"], "wait_for_input"), blocked);
        } else {
            assert_near(running, cpu);
            // Each shares its core with the other for as long as the shorter one runs.
            assert!(preempted >= 60 * MILLISECOND && blocked < preempted, "{thread}");
        }
    }
    answers
}

#[test]
fn a_program_with_no_traced_runtime_gets_its_threads_states_and_functions() {
    let run = sampled("@sampled threads").run();
    let answers = check_threads(&run);
    assert_eq!(answers["warnings"], serde_json::json!([]));
    for part in
        ["running", "preempted", "blocked", "CPU time by function", "at 637 Hz", "long_work"]
    {
        assert_contains(&run.stderr, part);
    }
    assert!(!run.stderr.contains("nothing was recorded"), "{}", run.stderr);
}

#[test]
fn a_user_with_no_privilege_and_no_lockable_memory_gets_the_same() {
    // That rate asks for larger rings than every user may have.
    let run = script(
        r#"cp $(which rocprof-rs sampled) "$LIBRARY" . && chmod 777 . && ulimit -l 0
           [ $UID != 0 ] || as_user="setpriv --reuid=65534 --regid=65534 --clear-groups"
           $as_user ./rocprof-rs --sample=254 -d trace -f none -- ./sampled threads"#,
    );
    let answers = check_threads(&run.env("LIBRARY", library().display()).run());
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    assert_eq!(answers["samples"]["has_kernel_time"], level.trim().parse::<i32>().unwrap() < 2);
}

#[test]
fn idle_gpu_time_is_explained_by_the_function_that_the_host_was_in() {
    let run = sampled("@6 SIMGPU_LOG=simgpu.log @hsa_sampled").run();
    let (answers, mut truth) = (answers_of(&run), run.truth());
    truth.retain(|work| work.is_programs_kernel());
    let [computing, sleeping] = [0, 1].map(|index| truth[index + 1].start - truth[index].end);
    let starved = &answers["samples"]["starved"]["rows"];
    assert_near(time_in(starved, "prepare_batch"), 300 * MILLISECOND);
    assert_near(time_in(starved, "wait_for_input"), 400 * MILLISECOND);
    assert_near(number(&answers["samples"]["starved_ns"]), computing + sleeping);
    // This function runs while the GPU is busy.
    let in_all = time_in(&answers["samples"]["functions"]["rows"], "work_meanwhile");
    assert!(time_in(starved, "work_meanwhile") < in_all / 4, "{starved:#}");

    let mut gaps = list(&answers["gaps"]).to_vec();
    gaps.sort_by_key(|gap| number(&gap["start_ns"]));
    assert!(time_in(&gaps[0]["sampled"], "prepare_batch") > 0, "{gaps:#?}");
    let longest = &gaps[1]["sampled"][0];
    assert_eq!([&longest["state"], &longest["caller"]], ["blocked", "wait_for_input"]);

    let findings = list(&answers["findings"]);
    let finding = findings.iter().find(|finding| finding["topic"] == "gpu_idle").unwrap();
    assert_contains(finding["text"].as_str().unwrap(), "The samples show the launching thread");
    assert_contains(&run.stderr, "running in prepare_batch");
}

#[test]
fn time_in_a_pause_or_outside_the_window_is_left_out() {
    let run = sampled("@sampled paused").run();
    let answers = answers_of(&run);
    assert_ran(&answers, "short_work", 120);
    assert_eq!(time_in(&answers["samples"]["functions"]["rows"], "long_work"), 0);
    assert!(number(&answers["samples"]["running_ns"]) < 250 * MILLISECOND, "{answers:#}");

    let late = answers_with(&run.path("trace"), &["--from", "1000s"]);
    assert_eq!([&late["samples"]["count"], &late["samples"]["running_ns"]], [0, 0]);
}
