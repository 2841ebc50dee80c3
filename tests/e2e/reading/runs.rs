//! Which traces are one run, and which run a command reads.

use crate::answers::answers_with;
use crate::formats::readers::list;
use crate::harness::*;
use crate::launch::{script, text_of};
use serde_json::Value;
use std::path::Path;

/// The two ways to trace a command.
const WAYS: [&str; 2] = ["env LD_PRELOAD=$(rocprof-rs path)", "rocprof-rs --"];

/// `./job VARIABLE RANKS COMMAND...` starts the command once for each rank, as a launcher would.
const JOB: &str = r#"printf '%s\n' '#!/bin/sh' 'v=$1 ranks=$2; shift 2' \
    'for r in $ranks; do env $v=$r "$@" & done; wait' >job; chmod +x job"#;
const STEP: &str = "env SLURM_JOB_ID=77 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_ID";
const TORCHRUN: &str =
    "env TORCHELASTIC_RUN_ID=none MASTER_ADDR=node0 WORLD_SIZE=4 LOCAL_WORLD_SIZE=2";

/// Runs a script in which `$TRACE` traces a command, and `$R NAME 0` records a range of that name.
pub fn tracing(way: &str, text: &str) -> Run {
    let text = format!("{JOB}\nTRACE=\"{way}\" STEP='{STEP}' TORCHRUN='{TORCHRUN}'\n{text}");
    let job = script(&text).with_mpi().env("R", "roctx_sleeps").env("ROCPROF_LOG", "off");
    job.env("ROCPROF_OUTPUT_PATH", "out").env("ROCPROF_OUTPUT_FORMAT", "none").run()
}

fn listed(directory: &Path) -> Vec<Value> {
    let (status, stdout, stderr) = tool(&[&"runs", &directory, &"--json"]);
    assert!(status.success(), "{stderr}");
    serde_json::from_str(&stdout).unwrap()
}

/// Returns the names of a summary's ranges, each as often as it ran.
fn ranges_of(answers: &Value) -> String {
    let repeated =
        |row: &Value| row["name"].as_str().unwrap().repeat(row["count"].as_u64().unwrap() as usize);
    let mut names: Vec<_> =
        list(&answers["sections"]["ranges"]["rows"]).iter().map(repeated).collect();
    names.sort();
    names.concat()
}

/// Returns the ranges of each run, in the order of the runs.
fn contents(directory: &Path) -> Vec<String> {
    let of_run =
        |number: usize| ranges_of(&answers_with(directory, &["--run", &number.to_string()]));
    (1..=listed(directory).len()).map(of_run).collect()
}

/// Checks the runs that each script leaves, under a preload and under the launcher.
#[track_caller]
fn assert_runs(cases: &[(&str, &[&str])]) {
    for (way, (text, expected)) in WAYS.iter().flat_map(|way| cases.iter().map(move |it| (way, it)))
    {
        let run = tracing(way, text);
        let mut found = contents(&run.path("out"));
        if text.contains("wait") {
            found.sort();
        }
        assert_eq!(found, *expected, "{way}: {text}");
    }
}

#[test]
fn each_command_is_a_run_with_all_its_children() {
    assert_runs(&[
        ("$TRACE $R a 0; $TRACE $R b 0; $TRACE $R a 0", &["a", "b", "a"]),
        ("$TRACE $R a 0; cp -r out copy; mv copy out", &["a"]),
        ("$TRACE $R a 50 & $TRACE $R b 50 & wait", &["a", "b"]),
        ("for i in 1 2; do $TRACE sh -c '$R a 0; cd /; $R b 0'; done", &["ab", "ab"]),
    ]);
}

#[test]
fn each_job_of_open_mpi_is_a_run_wherever_the_tracing_begins() {
    assert_runs(&[
        ("mpirun -n 2 $TRACE $R a 0; $TRACE mpirun -n 2 $R b 0", &["aa", "bb"]),
        ("mpirun -n 2 $TRACE $R a 0 & mpirun -n 2 $TRACE $R b 0 & wait", &["aa", "bb"]),
    ]);
}

#[test]
fn each_step_of_an_allocation_is_a_run_and_so_is_each_command_of_a_step() {
    assert_runs(&[
        (
            "$STEP=0 ./job SLURM_PROCID '0 1' $TRACE $R a 0 & $STEP=1 $TRACE ./job SLURM_PROCID '0 1' $R b 0 & wait",
            &["aa", "bb"],
        ),
        // One rank may end before another begins.
        (
            "for rank in 0 1; do for name in a b; do $STEP=0 SLURM_PROCID=$rank $TRACE $R $name 0; done; done",
            &["aa", "bb"],
        ),
        ("$STEP=0 ./job SLURM_PROCID '0 1' $TRACE sh -c '$R a 0; $R b 0'", &["aabb"]),
    ]);
}

#[test]
fn the_hosts_of_a_torchrun_job_are_one_run_although_each_job_has_the_same_variables() {
    let by_hand = "for name in a b; do for ranks in '0 1' '2 3'; do
        $TRACE $TORCHRUN MASTER_PORT=29500 ./job RANK \"$ranks\" $R $name 0; done; done";
    let under_srun = r#"for step in 0 1; do $STEP=$step ./job SLURM_PROCID '0 1' $TRACE $TORCHRUN \
        sh -c './job RANK "$((2 * SLURM_PROCID)) $((2 * SLURM_PROCID + 1))" $R a 0'; done"#;
    let together = "$TORCHRUN MASTER_PORT=1 ./job RANK '0 1 2 3' $TRACE $R a 0 &
        $TORCHRUN MASTER_PORT=2 ./job RANK '0 1 2 3' $TRACE $R b 0 & wait";
    assert_runs(&[
        (by_hand, &["aaaa", "bbbb"]),
        (under_srun, &["aaaa"; 2]),
        (together, &["aaaa", "bbbb"]),
    ]);

    let answers = answers_with(&tracing(WAYS[1], under_srun).path("out"), &[]);
    let ranks: Vec<_> = list(&answers["processes"]).iter().map(|it| it["rank"].clone()).collect();
    assert_eq!(ranks, [0, 1, 2, 3]);
    assert_eq!(list(&answers["warnings"]), [""; 0]);
}

#[test]
fn jobs_that_have_no_name_are_told_apart_by_their_ranks_sizes_and_programs() {
    let rank = "rank() { PMI_SIZE=$1 PMI_RANK=$2 $TRACE ${4-$R} $3 0; }; cp $(which $R) prepare";
    let sizes = format!("{rank}; rank 2 0 a; rank 2 1 a; rank 3 2 b; rank 3 0 b; rank 3 1 b");
    let programs = format!("{rank}; rank 2 0 a ./prepare; rank 2 1 b; rank 2 0 b");
    assert_runs(&[(&sizes, &["aa", "bbb"]), (&programs, &["a", "bb"])]);
}

#[test]
fn two_jobs_of_hydra_whose_ranks_start_in_turns_are_told_apart_by_their_proxies() {
    // Hydra's proxy gives each rank a socket, and has the address of its mpiexec as an argument.
    let proxy = r#"cat >proxy.py <<'END'
import os, socket, subprocess, sys
ours, theirs = socket.socketpair()
os.environ.update(PMI_FD=str(theirs.fileno()), PMI_RANK=sys.argv[3], PMI_SIZE="2")
subprocess.run(sys.argv[4:], pass_fds=[theirs.fileno()], check=True)
END
rank() { python3 -S proxy.py --control-port node0:$1 $2 $TRACE $R $3 0; }
rank 4001 0 a; rank 4002 0 b; rank 4002 1 b; rank 4001 1 a"#;
    assert_runs(&[(proxy, &["aa", "bb"])]);
}

#[test]
fn a_preloaded_session_has_a_run_for_each_command_and_a_preloaded_script_one_for_each_job() {
    let two_jobs =
        "$TRACE sh -c \"for step in 0 1; do $STEP=\\$step ./job SLURM_PROCID '0 1' $R a 0; done\"";
    for (text, expected) in [
        ("echo '$R a 0; $R b 0' | $TRACE env bash", ["a", "b"]),
        ("echo '$R a 0; $R b 0' >slurm_script; $TRACE env bash ./slurm_script", ["a", "b"]),
        (two_jobs, ["aa", "aa"]),
    ] {
        assert_eq!(contents(&tracing(WAYS[0], text).path("out")), expected, "{text}");
    }
    assert_eq!(contents(&tracing(WAYS[1], two_jobs).path("out")), ["aaaa"]);
}

#[test]
fn counter_passes_are_one_run_whether_the_launcher_or_the_user_repeats_the_program() {
    let counters = "SQ_WAVES,GRBM_COUNT";
    let program = crate::launch::words("@7 @hsa_dispatch 1").join(" ");
    let simulated = program.split_once(" 7 ").unwrap();
    let run = tracing(
        WAYS[0],
        &format!(
            "for i in 1 2; do rocprof-rs --pmc SQ_WAVES --pmc GRBM_COUNT -- {program}; done
             for pass in 1 2 1; do {} 7 ROCPROF_COUNTERS={counters} ROCPROF_COUNTER_PASS=$pass LD_PRELOAD=$(rocprof-rs path) {}; done",
            simulated.0, simulated.1
        ),
    );
    let processes: Vec<_> =
        listed(&run.path("out")).iter().map(|it| it["processes"].clone()).collect();
    assert_eq!(processes, [2, 2, 2, 1]);
}

#[test]
fn every_reader_takes_the_latest_run_says_so_and_takes_another_when_told() {
    let run = tracing(WAYS[0], "$TRACE $R Monday 0; $TRACE $R Tuesday 0");
    let out = run.path("out");
    let pids =
        ["1", "2"].map(|it| answers_with(&out, &["--run", it])["processes"][0]["pid"].clone());
    for reader in ["summary", "report -o -", "export -f chrome -o -", "status"] {
        let signs = match reader {
            "status" => pids.each_ref().map(|pid| format!("(pid {pid})")),
            _ => ["Monday", "Tuesday"].map(String::from),
        };
        for (flags, expected) in [
            ("out", [false, true]),
            ("", [false, true]),
            ("out --run 1", [true, false]),
            ("--run -2", [true, false]),
            ("out --run all", [true, true]),
        ] {
            let mut command = std::process::Command::new(executable());
            command.args(reader.split(' ')).args(flags.split_whitespace());
            let (_, stdout, stderr) = execute(command.current_dir(run.path(".")));
            assert_eq!(
                signs.each_ref().map(|it| stdout.contains(it)),
                expected,
                "{reader} {flags}"
            );
            assert_eq!(stderr.contains("reading the latest of 2 runs"), !flags.contains("--run"));
        }
    }
    for (choice, status, message) in
        [("3", 1, "has 2 runs"), ("-3", 1, "has 2 runs"), ("0", 2, "latest or all")]
    {
        let (found, _, stderr) = tool(&[&"summary", &out, &"--run", &choice]);
        assert!(found.code() == Some(status) && stderr.contains(message), "{stderr}");
    }
}

#[test]
fn the_list_has_each_runs_date_ranks_program_and_directory() {
    let run = tracing(
        WAYS[1],
        "export TZ=ABC-2; date -Iseconds >before; $TRACE $R a 0; date -Iseconds >after
         $STEP=0 ./job SLURM_PROCID '0 1' $TRACE $R b 0; rocprof-rs runs out --json >json; rocprof-rs runs out",
    );
    let runs: Value = serde_json::from_str(&text_of(run.path("json"))).unwrap();
    let date = runs[0]["date"].as_str().unwrap();
    assert!(
        text_of(run.path("before")).trim() <= date && date <= text_of(run.path("after")).trim()
    );
    let lines: Vec<Vec<&str>> =
        run.stdout.lines().map(|it| it.split_whitespace().collect()).collect();
    assert_eq!(lines[1][..7], ["1", &date[..10], &date[11..19], "ABC", "-", "1", "roctx_sleeps"]);
    assert_eq!(lines[2][4..], ["2", "2", "roctx_sleeps", "out/rocprof-slurm-77.0"]);
}

#[test]
fn with_no_directory_the_latest_run_is_found_beside_a_data_set_and_a_loop_of_links() {
    let run = tracing(
        WAYS[1],
        "rocprof-rs summary 2>nothing || true
         mkdir data; ln -s .. data/up; (cd data; seq 10100 | xargs touch)
         rocprof-rs -d z -- $R a 0; rocprof-rs -d runs/today -- $R b 0; touch z z/* z/*/*
         rocprof-rs summary --json",
    );
    assert_contains(&text_of(run.path("nothing")), "found no trace under the working directory");
    assert_eq!(ranges_of(&serde_json::from_str(&run.stdout).unwrap()), "b");
    assert_contains(&run.stderr, "too large to search in full");
    assert_contains(&run.stderr, "2 runs in the working directory: runs/today/rocprof-");
}

#[test]
fn traces_of_released_versions_are_a_run_for_each_directory_that_their_release_named() {
    let samples = repository().join("tests/samples");
    let run = tracing(
        WAYS[1],
        &format!(
            "mkdir out; cp -r {0}/v1 out/rocprof-9-1; cp -r {0}/v2-counters out/rocprof-slurm-7.0
             cp -r {0}/v2 out/mine; $TRACE $R a 0",
            samples.display()
        ),
    );
    let runs = listed(&run.path("out"));
    for (directory, processes) in [("rocprof-9-1", 3), ("rocprof-slurm-7.0", 2), ("mine", 4)] {
        let is_there = |run: &&Value| run["directory"].as_str().unwrap().ends_with(directory);
        let found = runs.iter().find(is_there).unwrap();
        assert_eq!(found["processes"], processes);
        assert!(found["date"].as_str().unwrap().starts_with("2026-12-2"), "{found}");
    }
    assert_eq!(runs.len(), 4);
}

#[test]
fn a_rank_that_left_no_trace_gets_a_warning_unless_it_was_not_to_be_traced() {
    let warns = |way, text: &str, flags: &[&str]| {
        let run = tracing(way, &format!("export PMI_SIZE=6; {text}"));
        let warnings = answers_with(&run.path("out"), flags)["warnings"].to_string();
        let (_, _, stderr) = tool(&[&"status", &run.path("out")]);
        let missing =
            |text: &str| Some(text.split_once("no trace of ")?.1.split_once(':')?.0.to_owned());
        assert_eq!(missing(&warnings), missing(&stderr));
        missing(&warnings)
    };
    for way in WAYS {
        let some = "./job PMI_RANK '0 2 3' $TRACE $R a 0";
        assert_eq!(warns(way, some, &[]).unwrap(), "ranks 1,4-5");
        assert_eq!(warns(way, &format!("ROCPROF_MPI_RANKS=1-3 {some}"), &[]).unwrap(), "rank 1");
        assert_eq!(warns(way, &format!("ROCPROF_MPI_RANKS=0,3 {some}"), &["--rank=3"]), None);
    }
    // Only a launcher that stands outside the ranks sees them all.
    let at_exit =
        |text| tracing(WAYS[1], &format!("export PMI_SIZE=2 ROCPROF_LOG=warn; {text}")).stderr;
    assert_contains(&at_exit("$TRACE ./job PMI_RANK 0 $R a 0"), "no trace of rank 1:");
    assert!(!at_exit("./job PMI_RANK 0 $TRACE $R a 0").contains("no trace of"));
}
