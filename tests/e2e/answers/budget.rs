//! The time budget of real runs, against the simulator's log and the programs' clock readings.

use super::*;

/// How far our time of one piece of GPU work can be from the simulator's.
const TOLERANCE: u64 = 1000;

/// Returns the parts of the budget, and requires that they and their causes add up.
#[track_caller]
fn parts(answers: &Value) -> &[Value] {
    let total = |all: &Value| list(all).iter().map(|it| number(&it["time_ns"])).sum::<u64>();
    let budget = &answers["budget"];
    assert_eq!(budget["wall_ns"], total(&budget["parts"]), "{budget:#}");
    for part in list(&budget["parts"]).iter().filter(|part| !list(&part["causes"]).is_empty()) {
        assert_eq!(part["time_ns"], total(&part["causes"]), "{budget:#}");
    }
    list(&budget["parts"])
}

#[track_caller]
pub(super) fn part(answers: &Value, name: &str) -> u64 {
    let found = parts(answers).iter().find(|part| part["part"] == name);
    found.map_or(0, |part| number(&part["time_ns"]))
}

/// Returns the time of the causes that have that kind or that name.
#[track_caller]
pub(super) fn cause(answers: &Value, key: &str) -> u64 {
    let all = parts(answers).iter().flat_map(|part| list(&part["causes"]));
    let found = all.filter(|cause| cause["kind"] == key || cause["name"] == key);
    found.map(|cause| number(&cause["time_ns"])).sum()
}

#[track_caller]
pub(super) fn finding<'a>(answers: &'a Value, topic: &str) -> &'a Value {
    let found = list(&answers["findings"]).iter().find(|finding| finding["topic"] == topic);
    found
        .unwrap_or_else(|| panic!("no {topic}: {:#}\n{:#}", answers["findings"], answers["budget"]))
}

pub(super) fn printed_length(run: &Run, name: &str) -> u64 {
    printed_times(&run.stdout, name).iter().map(|[start, end]| end - start).sum()
}

/// Returns when the simulator began and ended the kernels of each of `hsa_pauses`' four bursts.
fn bursts(run: &Run) -> Vec<[u64; 2]> {
    let mut kernels = run.truth();
    kernels.retain(Truth::is_programs_kernel);
    let extent = |burst: &[Truth]| [burst[0].start, burst.iter().map(|it| it.end).max().unwrap()];
    kernels.chunk_by(|one, next| one.grid == next.grid).map(extent).collect()
}

#[test]
fn idle_time_is_summed_by_what_the_host_was_in() {
    let run = Job::new("hsa_pauses none").rocm(6).run();
    let (answers, bursts) = (answers_of(&run), bursts(&run));
    let [busy, idle] = ["gpu_busy", "gpu_idle"].map(|name| part(&answers, name));
    let gpu = &answers["gpus"][0];
    assert_eq!([&gpu["busy_ns"], &gpu["idle_ns"]], [busy, idle]);
    assert_within(2 * TOLERANCE, &(busy + idle).into(), bursts[3][1] - bursts[0][0]);
    for (name, gaps) in [("skipped", 0..2), ("untraced", 0..3)] {
        let most: u64 = gaps.map(|gap| bursts[gap + 1][0] - bursts[gap][1]).sum();
        let bounds = printed_length(&run, name) - TOLERANCE..=most;
        assert!(bounds.contains(&cause(&answers, name)), "{name}: {bounds:?} {answers:#}");
    }
    assert!(cause(&answers, "skipped") + cause(&answers, "untraced") <= number(&gpu["starved_ns"]));
    assert_eq!(finding(&answers, "gpu_idle")["saving_ns"], idle);
    assert_eq!(part(&answers, "not_collected"), 0);
    let [budget, findings] = ["wall time of ", "  * "].map(|text| run.stderr.find(text).unwrap());
    assert!(budget < findings && !run.stderr.contains("gaps"), "{}", run.stderr);
}

#[test]
fn paused_time_is_not_collected_and_starves_no_gpu() {
    for job in [
        Job::new("hsa_pauses all"),
        Job::new("hsa_pauses thread"),
        Job::new("hsa_pauses none").env("ROCPROF_RANGE", "chosen"),
    ] {
        let run = job.rocm(6).run();
        let (answers, bursts) = (answers_of(&run), bursts(&run));
        let unseen = printed_times(&run.stdout, "skipped")[0][1] - bursts[1][0];
        assert!(cause(&answers, "paused") + TOLERANCE >= unseen, "{answers:#}");
        let gpu = &answers["gpus"][0];
        let bounds = unseen - TOLERANCE..=bursts[2][0] - bursts[0][1] + 2 * TOLERANCE;
        assert!(bounds.contains(&number(&gpu["not_collected_ns"])), "{bounds:?} {gpu:#}");
        assert_eq!(gpu["idle_ns"], part(&answers, "gpu_idle"));
        let is_short = |gap: &Value| number(&gap["length_ns"]) <= number(&gpu["idle_ns"]);
        assert!(list(&answers["gaps"]).iter().all(is_short), "{answers:#}");
    }
}

#[test]
fn the_time_outside_periods_and_selected_regions_is_not_collected() {
    let selected = Job::new("hsa_pauses all").rocm(6).env("ROCPROF_SELECTED_REGIONS", 1).run();
    let (answers, bursts) = (answers_of(&selected), bursts(&selected));
    assert!(cause(&answers, "paused") + TOLERANCE >= bursts[2][0] - bursts[0][0], "{answers:#}");

    // Collection is on for 20 ms of every 40, so a range's time has some of each.
    let job = Job::of(&[&["roctx_sleeps"][..], &["step", "3"].repeat(100)].concat());
    let answers = answers_of(&job.env("ROCPROF_COLLECTION_PERIOD", "20000000:20000000:0").run());
    assert!(cause(&answers, "paused") > 0 && part(&answers, "serial") > 0, "{answers:#}");
}

#[test]
fn a_kernel_filter_or_counters_leave_no_conclusion_about_idle_time() {
    let job = || Job::new("hsa_pauses none").rocm(7);
    let filtered = answers_of(&job().env("ROCPROF_KERNEL_FILTER_RANGE", "1,16").run());
    let counted = answers_of(&job().env("ROCPROF_COUNTERS", "SQ_WAVES").run());
    for answers in [&filtered, &counted] {
        let gpu = &answers["gpus"][0];
        assert!(gpu["knows_idle_time"] == false && gpu["starved_ns"] == 0, "{answers:#}");
        assert!(part(answers, "gpu_idle") == 0 && list(&answers["gaps"]).is_empty());
        assert!(
            part(answers, "not_collected") >= number(&gpu["not_collected_ns"]).max(300_000_000)
        );
        assert!(!topics(answers).contains(&"gpu_idle") && !topics(answers).contains(&"copies"));
    }
    let serialized = [&filtered, &counted].map(|it| &it["overhead"]["serialized_kernels"]);
    assert_eq!(serialized, [false, true]);
    assert_contains(&counted["warnings"].to_string(), "counting serialized the kernels");
}

#[test]
fn a_mostly_serial_program_is_told_so_from_its_start_to_its_exit() {
    for mode in ["serial", "tail"] {
        let run = Job::of(&["omp_phases", mode]).run();
        let answers = answers_of(&run);
        let length = |name| printed_length(&run, name);
        let [start_up, parallel, serial] =
            ["start_up", "openmp_parallel", "serial"].map(|name| part(&answers, name));
        assert!((length("inside")..=length("around")).contains(&parallel), "{answers:#}");
        assert!(start_up >= length("input") && serial >= length("outside"), "{answers:#}");
        let (found, outside) =
            (finding(&answers, "serial"), start_up.saturating_sub(100_000_000) + serial);
        assert!(found["share"].as_f64().unwrap() > 0.899 && *found == answers["findings"][0]);
        assert_eq!(found["saving_ns"], outside - outside / 3);
        assert_contains(&run.stderr, found["advice"].as_str().unwrap());
    }
}

#[test]
fn a_trace_that_lacks_records_counts_their_time_as_not_collected() {
    let totals = Job::new("omp_phases tail").env("ROCPROF_TOTALS_ONLY", 1).run();
    let answers = answers_of(&totals);
    assert_eq!(answers["budget"]["wall_ns"], part(&answers, "not_collected"));
    assert!(topics(&answers).is_empty() && totals.stderr.contains("elapsed: "));

    let last = answers_of(&Job::new("roctx_loop 400000").env("ROCPROF_KEEP_LAST", "1M").run());
    assert!(cause(&last, "its records were not kept") > 0, "{last:#}");

    let old = answers_with(&repository().join("tests/samples/v1"), &[]);
    assert!(part(&old, "gpu_busy") > 0 && part(&old, "openmp_parallel") > 0, "{old:#}");
}
