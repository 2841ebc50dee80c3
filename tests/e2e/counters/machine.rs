//! Which GPU is which, and why its counters may read zero.

use super::*;
use crate::on_each_rocm;

on_each_rocm!(a_gpu_without_a_render_node_is_passed_over_as_the_runtime_does);

fn a_gpu_without_a_render_node_is_passed_over_as_the_runtime_does(rocm: u32) {
    let job = Job::new("hsa_dispatch 10").rocm(rocm);
    let run = job.env("SIMGPU_DEVICES", 2).env("SIMGPU_HIDDEN_DEVICE", 0).run();
    assert!(kernels_of(&run).iter().all(|kernel| kernel.device == 1));

    let (status, _, stderr) =
        tool(&[&"export", &run.path("trace"), &"-f", &"csv", &"-o", &run.path("out")]);
    assert!(status.success(), "{stderr}");
    let agents = text_of(run.path("out_agent_info.csv"));
    let rows: Vec<_> = agents.lines().map(cells).collect();
    let [header, _cpu, gpu] = &rows[..] else { panic!("{agents}") };
    let cell = |name: &str| &gpu[header.iter().position(|column| column == name).unwrap()];
    assert_eq!([cell("Drm_Render_Minor"), cell("Location_Id")], ["129", "4352"]);
}

#[test]
fn the_command_lists_the_gpus_that_the_runtime_shows() {
    for (hidden, visible, count) in [
        ("", "", 0),
        ("", "1,7,0", 1),
        ("", "gpu-5100000000000002,0", 2),
        ("", "GPU-51", 0),
        ("0", "1,2", 1),
    ] {
        let set = |job: Job| {
            let job = job.rocm(6).env("SIMGPU_DEVICES", 3).env("SIMGPU_HIDDEN_DEVICE", hidden);
            job.env("ROCR_VISIBLE_DEVICES", visible).run_to_any_end()
        };
        let ran = kernels_of(&set(Job::new("hsa_dispatch 30 3").untraced()));
        assert_eq!(
            ran.iter().map(|it| it.device).collect::<std::collections::BTreeSet<_>>().len(),
            count
        );
        let listed = set(launch("avail")).stdout;
        assert_eq!(
            listed.lines().skip(1).take_while(|line| line.contains(" gfx90a ")).count(),
            count,
            "{visible}"
        );
    }
}

#[test]
fn counters_that_may_stand_still_are_warned_of_before_and_after() {
    let definitions = tempfile::Builder::new().suffix(".xml").tempfile().unwrap();
    std::fs::write(&definitions, "<metric name=GRBM_COUNT block=GRBM event=0></metric>").unwrap();
    let on_gfx1100 = |level: &str| {
        let job = counting("hsa_dispatch 10", "GRBM_COUNT").env("SIMGPU_PERFORMANCE_LEVEL", level);
        let job = job.env("ROCP_METRICS", definitions.path().display());
        job.env("SIMGPU_TARGET_VERSION", 110_000).env("HSA_OVERRIDE_GFX_VERSION", "9.0.10").run()
    };
    let (advice, zero) =
        ("write profile_standard to /sys/class/drm/renderD128/", "GRBM_COUNT is 0");
    let run = on_gfx1100("auto");
    assert_contains(run.messages()[0], advice);
    [advice, zero].into_iter().for_each(|warning| assert_contains(&run.summary(), warning));

    for run in [on_gfx1100("profile_standard"), counting("hsa_dispatch 10", "GRBM_COUNT").run()] {
        let summary = run.summary();
        assert!(
            summary.contains("GRBM_COUNT") && !summary.contains("profile_standard"),
            "{summary}"
        );
    }
}
