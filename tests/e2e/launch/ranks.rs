//! Many ranks: under Open MPI, and with Slurm's variables.

use super::*;

fn mpirun(text: &str) -> Run {
    let run = script(text).with_mpi().run();
    assert_eq!(run.stdout, "sum 3\n");
    run
}

fn only_trace_directory(run: &Run, directory: &str) -> PathBuf {
    let is_ours = |name: &String| name.starts_with("rocprof-");
    let names: Vec<_> = names_in(run, directory).into_iter().filter(is_ours).collect();
    assert_eq!(names.len(), 1, "{names:?}");
    run.path(directory).join(&names[0])
}

/// Runs `line` as each of a step's three tasks, in turn: a rank may begin after another has ended.
fn srun(line: &str) -> String {
    let step = "SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3";
    format!("for i in 0 1 2; do (export {step} SLURM_PROCID=$i HOST=node$i; {line}); done")
}

#[test]
fn with_a_fixed_name_each_rank_has_its_own_files_and_one_prints_the_summary() {
    let run = mpirun("mpirun -n 3 rocprof-rs --marker-trace -f chrome -d out -o run -- mpi_ranges");
    let files = ["run", "run_rank1", "run_rank2"]
        .map(|name| run.path(&format!("out/{name}_results.chrome.json")));
    for (rank, file) in files.iter().enumerate() {
        assert_eq!(markers(&Timeline::read(file)), [format!("rank {rank}")]);
    }
    let job = only_trace_directory(&run, "out");
    assert_eq!(markers(&Timeline::export(&job)), ["rank 0", "rank 1", "rank 2"]);
    assert_contains(&summary_of(&job), "imbalance between 3 ranks");
    assert_eq!(run.stderr.matches(" dropped").count(), 1, "{}", run.stderr);
    assert_contains(
        &run.stderr,
        &format!("for all ranks, run: rocprof-rs summary {}", job.display()),
    );
}

#[test]
fn only_the_selected_ranks_are_traced_and_the_lowest_prints_the_summary() {
    let run = mpirun(
        "mpirun -n 3 rocprof-rs --strict --profile-mpi-ranks 1-2,9 -f chrome -o %rank%of%size% -- mpi_ranges",
    );
    let exports: Vec<_> =
        names_in(&run, ".").into_iter().filter(|name| name.ends_with("json")).collect();
    assert_eq!(exports, ["1of3_results.chrome.json", "2of3_results.chrome.json"]);
    assert_eq!(markers(&Timeline::export(&only_trace_directory(&run, "."))), ["rank 1", "rank 2"]);
    assert_contains(&run.stderr, "(rank 1, pid");
}

#[test]
fn the_launcher_may_stand_outside_mpirun() {
    let run = mpirun(
        "rocprof-rs --profile-mpi-ranks 0,2 -f chrome -d out -o %tag%.%rank% -- mpirun -n 3 mpi_ranges",
    );
    assert_eq!(
        exports_in(&run, "out"),
        ["mpi_ranges.0_results.chrome.json", "mpi_ranges.2_results.chrome.json"]
    );
}

#[test]
fn under_a_bare_preload_the_selected_ranks_share_a_directory() {
    let run = mpirun(&format!(
        "mpirun -n 3 -x ROCPROF_MPI_RANKS=1- -x LD_PRELOAD={} mpi_ranges",
        library().display()
    ));
    assert_eq!(markers(&Timeline::export(&only_trace_directory(&run, "."))), ["rank 1", "rank 2"]);
    assert_contains(&run.stderr, "(rank 1, pid");
}

#[test]
fn equal_pids_on_different_hosts_do_not_clash() {
    let launch = format!("rocprof-rs --preload {} -f chrome", built("libother_host.so").display());
    let line = format!(
        "{launch} -d hosts -- launch_ticks {{}}; {launch} -d pids -o %pid% -- launch_ticks {{}}"
    );
    let run = script(&srun(&line.replace("{}", "$((10 * i + 10))"))).run();
    let ticks = |file: PathBuf| Timeline::read(&file).named("tick").len();
    let by_host = [0, 1, 2]
        .map(|rank| ticks(run.path(&format!("hosts/node{rank}/4242_results.chrome.json"))));
    let by_pid = ["", "-2", "-3"]
        .map(|number| ticks(run.path(&format!("pids/4242{number}_results.chrome.json"))));
    assert_eq!([by_host, by_pid], [[1, 2, 3]; 2]);
    assert_contains(&summary_of(&run.path("hosts/rocprof-slurm-77.0")), "3 processes");
}

#[test]
fn the_launches_of_one_step_stay_apart_and_a_name_that_has_the_rank_is_kept() {
    let line = "rocprof-rs -f none -- roctx_slow; rocprof-rs --roctx-trace -o job_$SLURM_PROCID.csv launch_ticks";
    let run = script(&srun(line)).run();
    let counts =
        |name| Timeline::export(&run.path(name)).counts("marker").into_values().collect::<Vec<_>>();
    assert_eq!(
        [counts("rocprof-slurm-77.0"), counts("rocprof-slurm-77.0-2")],
        [vec![3], vec![3, 3]]
    );
    (0..3)
        .for_each(|rank| assert_contains(&text_of(run.path(&format!("job_{rank}.json"))), "first"));
}
