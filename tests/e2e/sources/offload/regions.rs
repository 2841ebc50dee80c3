//! What the tracer records of devices, target regions, data operations and launches.

use super::*;
use crate::on_each_rocm;
use std::collections::BTreeSet;

on_each_rocm!(
    gpu_work_is_under_its_submit_or_transfer,
    an_hsa_call_lies_between_a_construct_and_its_gpu_work,
    a_device_is_initialized_loaded_unloaded_and_finalized,
);

fn gpu_work_is_under_its_submit_or_transfer(rocm: u32) {
    assert_connected(&on_two_gpus("omp_offload", rocm).run(), false);
}

fn an_hsa_call_lies_between_a_construct_and_its_gpu_work(rocm: u32) {
    assert_connected(&on_two_gpus("omp_offload", rocm).env("ROCPROF_TRACE", "all").run(), true);
}

fn history(timeline: &Timeline, device: u64) -> Vec<&Event> {
    let mut events = timeline.of_kind("ompt");
    events.retain(|event| event.name.starts_with("omp_device") && event.number("device") == device);
    events
}

fn steps<'a>(history: &[&'a Event]) -> Vec<&'a str> {
    history.iter().map(|event| event.name.trim_start_matches("omp_device_")).collect()
}

fn a_device_is_initialized_loaded_unloaded_and_finalized(rocm: u32) {
    let timeline = on_two_gpus("omp_target", rocm).env("ROCPROF_TRACE", "all").run().timeline();
    let destroyed = timeline.named("hsa_executable_destroy");
    assert_eq!(destroyed.len(), 2);
    for (device, destroyed) in (0..).zip(destroyed) {
        let history = history(&timeline, device);
        assert_eq!(steps(&history), ["initialize", "load", "unload", "finalize"]);
        assert_eq!(history[0].args["type"], "gfx90a");
        assert!(history[1].number("bytes") > 0);
        for field in ["bytes", "address"] {
            assert_eq!(history[1].args[field], history[2].args[field]);
        }
        assert!(history[2].start() <= destroyed.start());
    }
}

/// The comment on the record's line of `omp_offload.c`, once its file and function are checked.
fn comment(event: &Event) -> String {
    let path = repository().join("tests/programs/omp_offload.c");
    assert_eq!(event.args.get("file").and_then(|file| file.as_str()), path.to_str(), "{event:?}");
    let source = std::fs::read_to_string(path).unwrap();
    let mut upwards = source.lines().take(event.number("line") as usize).collect::<Vec<_>>();
    upwards.reverse();
    let heading = upwards.iter().find(|line| line.starts_with("static")).unwrap();
    assert_contains(heading, &format!(" {}(", event.args["function"].as_str().unwrap()));
    upwards[0].split_once("/* ").expect(upwards[0]).1.trim_end_matches(" */").to_owned()
}

/// Checks each record's line, kind, device and bytes.
fn assert_all_described(program: &str, timeline: &Timeline, devices: u64) {
    let mut events = timeline.of_kind("ompt");
    events.retain(|event| event.name.starts_with("omp_target"));
    let mut found: Vec<_> = (events.iter())
        .map(|event| {
            let kind = event.name.split(['(', ')']).nth(1).unwrap_or("submit");
            let bytes = event.args.get("bytes").map_or(0, |bytes| bytes.as_u64().unwrap());
            (event.number("device"), comment(event), kind, bytes)
        })
        .collect();

    let (x, y, raw) = (1 << 18, 1 << 17, 3 << 12);
    let (to, from) = ("transfer_to_device", "transfer_from_device");
    let mut lines: Vec<(&str, Vec<(&str, u64)>)> = vec![
        ("enter", vec![("enter_data", 0), ("alloc", x), (to, x)]),
        ("launch", vec![("target", 0), ("alloc", y), ("submit", 0), (from, y), ("delete", y)]),
        ("update", vec![("update", 0), (from, x)]),
        ("exit", vec![("exit_data", 0), ("delete", x)]),
        ("enter later", vec![("enter_data_nowait", 0), ("alloc", x), (to, x)]),
        ("launch later", vec![("target_nowait", 0), ("submit", 0)]),
        ("exit later", vec![("exit_data_nowait", 0), (from, x), ("delete", x)]),
        ("alloc", vec![("alloc", raw)]),
        ("alloc on peer", vec![("alloc", raw / 3)]),
        ("copy in", vec![(to, raw)]),
        ("copy across", vec![(from, raw / 3)]),
        ("associate", vec![("associate", raw)]),
        ("disassociate", vec![("disassociate", raw)]),
        ("free", vec![("delete", raw)]),
        ("free on peer", vec![("delete", raw / 3)]),
    ];
    lines.push(("unranged", [("target_nowait", 0), ("submit", 0)].repeat(16)));
    let mut expected = Vec::new();
    for device in 0..devices {
        for (line, records) in &lines {
            expected.extend(
                records.iter().map(|&(kind, bytes)| (device, line.to_string(), kind, bytes)),
            );
            // A host device reaches its peer through a buffer.
            if program.ends_with("host") && *line == "copy across" {
                expected.push((device, line.to_string(), to, raw / 3));
            }
        }
    }
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn each_record_has_its_line_its_device_and_its_bytes() {
    let timeline = on_two_gpus("omp_offload", 6).run().timeline();
    assert_all_described("omp_offload", &timeline, 2);
    let addresses = |name, end: &str| -> BTreeSet<_> {
        timeline.named(name).iter().map(|event| event.args[end].to_string()).collect()
    };
    assert_eq!(
        addresses("omp_target_data_op (alloc)", "dst"),
        addresses("omp_target_data_op (delete)", "src")
    );
}

#[test]
fn the_summary_names_an_optimized_region_by_its_directive() {
    let summary = on_two_gpus("omp_offload_lld", 6).run().summary();
    assert_contains(&summary, "  omp_target (target_nowait) at omp_offload.c:46 in in_no_range\n");
    assert!(!summary.contains("omp_offload_lld+0x"), "{summary}");
}

#[test]
fn a_region_without_a_device_clause_has_the_default_device() {
    let run = on_two_gpus("omp_late_settings", 6).env("OMP_DEFAULT_DEVICE", 1).run();
    let truth = run.truth();
    let kernels = truth.iter().filter(|work| work.is_programs_kernel());
    assert!(kernels.map(|kernel| kernel.device).eq([1]));
    for operation in ["omp_target (target)", "omp_target_submit"] {
        assert_eq!(run.timeline().only(operation).number("device"), 1);
    }
}

#[test]
fn offload_to_the_host_is_traced_and_unloads_nothing() {
    let run = Job::new("omp_offload_host").run();
    assert_eq!(run.stdout, "4 devices\n");
    let timeline = run.timeline();
    timeline.assert_nested();
    assert_all_described("omp_offload_host", &timeline, 4);
    assert_eq!(steps(&history(&timeline, 3)), ["initialize", "load", "finalize"]);
}

#[test]
fn a_nowait_region_names_its_task_and_has_the_range_in_which_it_was_met() {
    let timeline = on_two_gpus("omp_offload", 6).run().timeline();
    let ancestry = Ancestry::of(&timeline);
    let mut regions = timeline.of_operation("omp_target");
    assert_eq!(regions.len(), REGIONS);
    regions.retain(|region| region.name.contains("nowait"));
    assert_eq!(regions.iter().filter(|region| range_of(region).is_some()).count(), 2 * 3);
    for region in regions {
        let creation = ancestry.0[&region.number("task")];
        assert_eq!(creation.name, "omp_task_create");
        assert_ne!(creation.tid, region.tid);
        assert_eq!(ancestry.parent(region).unwrap().number("task"), creation.correlation_id());
        let range = ancestry.parent(creation).filter(|parent| parent.cat == "marker");
        let range_id = region.args.get("range_id").and_then(|id| id.as_u64());
        assert_eq!(range.map(Event::correlation_id), range_id);
    }
}

#[test]
fn the_target_operations_need_no_other_to_be_traced() {
    let job = || on_two_gpus("omp_offload", 6);
    assert_connected(&job().env("ROCPROF_INCLUDE", "omp_target*").run(), false);

    let timeline = job().env("ROCPROF_INCLUDE", "omp_target_submit").run().timeline();
    let submits = timeline.of_kind("ompt");
    assert_eq!(submits.iter().filter(|submit| submit.number("device") == 1).count(), SUBMITS / 2);
    let lines: BTreeSet<_> = submits.iter().map(|submit| comment(submit)).collect();
    assert_eq!((submits.len(), lines.len()), (SUBMITS, 3));
}

#[test]
fn a_task_and_its_children_have_the_range_in_which_it_was_created() {
    let timeline = Job::new("omp_task_ranges").run().timeline();
    let regions = timeline.named("omp_parallel");
    assert!(regions[1..].iter().all(|region| region.tid != region.pid));
    let ranges: Vec<_> = regions.into_iter().filter_map(range_of).collect();
    assert_eq!(ranges, ["team", "task", "task", "team"]);
}
