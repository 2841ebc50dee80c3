//! Kernels' shapes, occupancy, graphs and rates, against the simulator's log and arithmetic.

use super::*;
use serde_json::json;

#[track_caller]
fn assert_near(found: &Value, truth: f64) {
    let error = (found.as_f64().unwrap() / truth - 1.0).abs();
    assert!(error < 1e-3, "{found} is not {truth}");
}

fn nanos_of(run: &Run, is_wanted: impl Fn(&Truth) -> bool) -> u64 {
    let kernels = run.truth().into_iter().filter(Truth::is_programs_kernel);
    kernels.filter(is_wanted).map(|kernel| kernel.end - kernel.start).sum()
}

#[test]
fn a_kernel_has_its_share_its_shape_and_the_occupancy_that_they_allow() {
    let run = Job::new("hip_memory_6 shapes").rocm(6).run();
    let answers = answers_of(&run);
    let kernel = |name| row(&answers["kernel_resources"], name);
    let occupancy = |name| {
        let occupancy = &kernel(name)["occupancy"];
        json!([occupancy["share"], occupancy["limited_by"]])
    };
    let plain = kernel("plain");
    assert_eq!([&plain["grid"], &plain["workgroup"]], [&json!([4096, 128, 1]), &json!([64, 4, 1])]);
    assert_eq!([&plain["varies"], &kernel("with_lds")["varies"]], [true, false]);
    assert_eq!(
        [&kernel("with_lds")["lds_bytes"], &kernel("with_registers")["vgprs"]],
        [20_000, 128]
    );

    // The GPU has 104 compute units, each with 32 wave slots, 64 KiB of LDS and four times 512 VGPRs.
    assert_eq!(occupancy("plain"), json!([1.0, null]));
    assert_eq!(occupancy("with_lds"), json!([3.0 * 4.0 / 32.0, "LDS"]));
    assert_eq!(occupancy("with_registers"), json!([4.0 * 4.0 / 32.0, "VGPRs"]));
    assert_eq!(occupancy("small_grid"), json!([26.0 * 4.0 / (104.0 * 32.0), "grid"]));

    let with_lds = nanos_of(&run, |kernel| kernel.kernel == "with_lds");
    let all = nanos_of(&run, |kernel| !kernel.kernel.starts_with("__amd_rocclr"));
    assert_within(
        2,
        &json!(
            (1000.0 * row(&answers["sections"]["kernels"], "with_lds")["share"].as_f64().unwrap())
                as u64
        ),
        1000 * with_lds / all,
    );
    assert_contains(&run.summary(), "37.5%");
}

#[test]
fn each_graph_has_its_launches_and_the_time_of_its_kernels() {
    let run = Job::new("hip_habits_6 graphs 5 3").rocm(6).run();
    let answers = answers_of(&run);
    let graphs = list(&answers["graphs"]["rows"]);
    assert_eq!(graphs.len(), 2);
    // The height of a kernel's grid is the number of its graph.
    for (number, nodes) in [(1, 5), (2, 9)] {
        let graph = graphs.iter().find(|graph| graph["graph"] == number).unwrap();
        assert_eq!([&graph["launches"], &graph["kernels"]], [3, 3 * nodes]);
        let truth =
            nanos_of(&run, |kernel| kernel.grid[1] == number && kernel.kernel.contains("step"));
        assert_within(3 * nodes * 100, &graph["kernels_ns"], truth);
    }
    assert_contains(&run.summary(), "graph 2");
}

/// Runs the kernels of `hip_memory shapes` once for each pass of the roofline's counters.
pub(super) fn counted_for_a_roofline() -> Run {
    let line = "--pmc roofline -d trace -f none -- @7 @hip_memory_7 shapes";
    crate::launch::launch(line).run_shared("roofline")
}

#[test]
fn counters_give_rates_beside_the_peaks_and_a_metric_can_use_the_duration() {
    let run = counted_for_a_roofline();
    let answers = answers_with(&run.path("trace"), &["--metric", "PerNs=WRITE_SIZE/DURATION_NS"]);
    let (counters, waves) = (&answers["counters"], 2048.0 * 4.0);
    let kernel = row(&counters["kernels"], "with_lds");
    let seconds = number(&kernel["total_ns"]) as f64 / 1e9;

    // tests/simgpu/README.md gives each counter's value from the number of its event.
    let of_sq = |event: u32| f64::from(event + 1) * waves;
    let of_tcc = |event: u32| 32.0 * of_sq(event) + 31.0 * 16.0;
    let (read, written) =
        (32.0 * (2.0 * of_tcc(38) - of_tcc(39)), 32.0 * (of_tcc(26) + of_tcc(27)));
    let vector = |add| 64.0 * (of_sq(add) + of_sq(add + 1) + 2.0 * of_sq(add + 2) + of_sq(add + 3));
    let matrix = |event| 512.0 * of_sq(event);
    let by_peak = [
        (128.0, vector(35) + vector(31)),
        (256.0, vector(27) + matrix(50) + matrix(51)),
        (1024.0, matrix(48) + matrix(49)),
    ];
    let flops: f64 = by_peak.iter().map(|(_, flops)| flops).sum();
    let least_seconds: f64 =
        by_peak.iter().map(|(per_cycle, flops)| flops / (per_cycle * 104.0 * 1.7e9)).sum();

    let rates = &kernel["rates"];
    assert_near(&rates["bytes_per_second"], (read + written) / seconds);
    assert_near(&rates["flops_per_second"], flops / seconds);
    assert_near(&rates["flops_per_byte"], flops / (read + written));
    assert_near(&rates["peak_bytes_per_second"], 1.6384e12);
    assert_near(&rates["peak_flops_per_second"], flops / least_seconds);
    let metric =
        list(&kernel["counters"]).iter().find(|counter| counter["name"] == "PerNs").unwrap();
    assert_within(
        1,
        &json!((written / 1024.0 / metric["mean"].as_f64().unwrap() / 100.0) as u64),
        number(&kernel["total_ns"]) / 100,
    );
    assert_contains(&summary_of(&run.path("trace")), "FETCH_SIZE (KiB)");
}
