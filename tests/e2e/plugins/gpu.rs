//! What clients receive from HSA, compared with what the simulated GPU really did.

use super::client_log::*;
use super::{lines, with_plugins};
use crate::harness::*;
use crate::on_each_rocm;

const GPU_KINDS: &str = "CODE_OBJECT KERNEL_DISPATCH MEMORY_COPY MEMORY_ALLOCATION";

on_each_rocm!(
    kernels_come_by_buffer_and_by_callback_as_they_ran,
    copies_come_by_buffer_and_by_callback_as_they_ran,
    calls_have_their_arguments_and_results_and_share_their_id_with_their_work,
    an_exception_ends_the_call_that_it_passes_through,
    a_late_client_gets_the_kernels_already_loaded,
    a_client_replaces_functions_in_each_table_and_they_are_still_traced,
    the_tracer_and_another_hsa_tool_work_beside_a_client,
);

fn kernels_come_by_buffer_and_by_callback_as_they_ran(rocm: u32) {
    let job = Job::new("hsa_dispatch 300 2").rocm(rocm).env("SIMGPU_DEVICES", 2);
    let (run, log) = run_logged(job, GPU_KINDS);
    let truth: Vec<Truth> = run.truth().into_iter().filter(Truth::is_programs_kernel).collect();
    let (names, gpus) = (log.kernels(), numbers(&log.agents("gpu"), "agent"));
    assert_eq!((truth.len(), names.len(), gpus.len(), run.messages()), (302, 8, 2, vec![]));

    for kernels in [log.records("KERNEL_DISPATCH"), log.calls("KERNEL_DISPATCH_COMPLETE", ONLY)] {
        assert_eq!(sorted(numbers(&kernels, "dispatch_id")), (1..=302).collect::<Vec<_>>());
        for (device, &agent) in (0..).zip(&gpus) {
            let mut found: Vec<&&Entry> =
                kernels.iter().filter(|line| line.number("agent") == agent).collect();
            found.sort_by_key(|line| line.number("start"));
            let ran: Vec<&Truth> = truth.iter().filter(|truth| truth.device == device).collect();
            assert_eq!(found.len(), ran.len());
            for (line, truth) in found.into_iter().zip(ran) {
                assert_same_times(line.times(), truth.times());
                assert_eq!(
                    names[&line.number("kernel_id")],
                    format!("{}.kd", truth.kernel.trim_end_matches(".kd"))
                );
                let fields = [
                    "grid_x",
                    "grid_z",
                    "workgroup_x",
                    "workgroup_y",
                    "private_segment_size",
                    "group_segment_size",
                    "size",
                ];
                let (grid, workgroup) = (truth.grid, truth.workgroup);
                let expected = [
                    grid[0],
                    grid[2],
                    workgroup[0],
                    workgroup[1],
                    truth.private_segment,
                    truth.group_segment,
                    72,
                ];
                assert_eq!(fields.map(|field| line.number(field)), expected);
            }
        }
    }
    for phase in [ENTER, EXIT] {
        let enqueued = log.calls("KERNEL_DISPATCH_ENQUEUE", phase);
        assert_eq!(
            sorted(numbers(&enqueued, "id")),
            sorted(numbers(&log.records("KERNEL_DISPATCH"), "id"))
        );
        assert_eq!(numbers(&enqueued, "on"), numbers(&enqueued, "thread"));
    }

    let objects = log.calls("CODE_OBJECT_LOAD", ENTER);
    assert_eq!(numbers(&objects, "agent"), gpus);
    for symbol in log.calls("CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER", ENTER) {
        let object = objects
            .iter()
            .find(|object| object.number("code_object_id") == symbol.number("code_object_id"))
            .unwrap();
        assert_contains(object.text("uri"), "kernels.hsaco");
        assert!(symbol.number("address") - object.number("load_base") < object.number("load_size"));
        assert_eq!(
            symbol.number("group_segment_size"),
            if symbol.text("name") == "reverse.kd" { 256 } else { 0 }
        );
        assert!(
            symbol.number("sgpr_count") >= 16
                && (4..=16).contains(&symbol.number("arch_vgpr_count"))
        );
    }
    // Each has kept the user data that it got when it was loaded.
    assert_eq!(numbers(&log.calls("CODE_OBJECT", EXIT), "user_data"), [7; 10]);
}

fn copies_come_by_buffer_and_by_callback_as_they_ran(rocm: u32) {
    let (run, log) = run_logged(Job::new("hsa_copies").rocm(rocm), GPU_KINDS);
    let [cpu, gpu] = ["cpu", "gpu"].map(|of_type| log.agents(of_type)[0].number("agent"));
    let truth = run.truth();
    for copies in [log.records("MEMORY_COPY"), log.calls("MEMORY_COPY", EXIT)] {
        assert_eq!(copies.len(), 207);
        let only = |bytes| copies.iter().find(|copy| copy.number("bytes") == bytes).unwrap();
        let facts = |bytes| {
            (only(bytes).text("operation"), only(bytes).number("from"), only(bytes).number("to"))
        };
        assert_eq!(facts(1200), ("MEMORY_COPY_HOST_TO_DEVICE", cpu, gpu));
        assert_eq!(facts(1000), ("MEMORY_COPY_DEVICE_TO_HOST", gpu, cpu));
        assert_eq!(facts(3000), ("MEMORY_COPY_HOST_TO_HOST", cpu, cpu));
        assert_same_times(
            only(1200).times(),
            truth.iter().find(|truth| truth.bytes == 1200).unwrap().times(),
        );
    }
    // Not the one that the runtime refuses.
    assert_eq!(log.calls("MEMORY_COPY", ENTER).len(), 207);

    for allocations in [log.records("MEMORY_ALLOCATION"), log.calls("MEMORY_ALLOCATION", EXIT)] {
        assert_eq!(numbers(&allocations, "agent"), [cpu, gpu]);
        assert_eq!(numbers(&allocations, "allocation_size"), [1 << 16; 2]);
        assert!(
            allocations.iter().all(|line| line.number("address") != 0 && line.number("start") != 0)
        );
    }
}

#[test]
fn kernels_for_which_the_gpu_wrote_no_times_still_come_and_are_not_called_dropped() {
    let (_, log) = run_logged(Job::new("hsa_signal_habits untimed").rocm(6), GPU_KINDS);
    let kernels = log.records("KERNEL_DISPATCH");
    assert_eq!(kernels.len(), 2);
    for [start, end] in kernels.iter().map(|kernel| kernel.times()) {
        assert!(start != 0 && start == end, "{start} to {end}");
    }
}

fn calls_have_their_arguments_and_results_and_share_their_id_with_their_work(rocm: u32) {
    let kinds = format!("{GPU_KINDS} HSA_CORE_API HSA_AMD_EXT_API RUNTIME_INITIALIZATION");
    let (_, log) = run_logged(Job::new("hsa_dispatch 5").rocm(rocm), &kinds);
    for kind in ["HSA_CORE_API", "HSA_AMD_EXT_API"] {
        let (exits, records) = (log.calls(kind, EXIT), log.records(kind));
        assert_eq!(sorted(numbers(&log.calls(kind, ENTER), "id")), sorted(numbers(&exits, "id")));
        let named = |lines: &[&Entry]| {
            sorted(
                lines
                    .iter()
                    .map(|line| (line.number("id"), line.text("operation").to_owned()))
                    .collect(),
            )
        };
        assert_eq!(named(&exits), named(&records));
    }
    let lookups = log.calls("hsa_executable_get_symbol_by_name", ENTER);
    assert_eq!(
        texts(&lookups, "arg_symbol_name"),
        ["scale.kd", "offset.kd", "reverse.kd", "spill.kd"]
    );
    assert_eq!(
        numbers(&log.calls("hsa_queue_add_write_index_scacq_screl", EXIT), "result")[..5],
        [0, 1, 2, 3, 4]
    );

    // The runtime calls the program back from inside this one.
    let outer = log.calls("hsa_iterate_agents", ENTER)[0].number("id");
    assert_eq!(log.calls("hsa_agent_get_info", ENTER)[0].number("ancestor"), outer);
    let (allocate, allocation) =
        (log.calls("hsa_amd_memory_pool_allocate", EXIT)[0], log.records("MEMORY_ALLOCATION")[0]);
    assert_eq!(allocate.number("id"), allocation.number("id"));
    assert_eq!(allocate.text("arg_ptr"), format!("{:#x}", allocation.number("address")));
    let doorbells = numbers(&log.records("hsa_signal_store_screlease"), "id");
    assert!(numbers(&log.records("KERNEL_DISPATCH"), "id").iter().all(|id| doorbells.contains(id)));

    for runtimes in
        [log.records("RUNTIME_INITIALIZATION"), log.calls("RUNTIME_INITIALIZATION", ONLY)]
    {
        assert_eq!(texts(&runtimes, "operation"), ["RUNTIME_INITIALIZATION_HSA"]);
        assert!(runtimes[0].number("version") > 10_000);
    }
}

fn an_exception_ends_the_call_that_it_passes_through(rocm: u32) {
    let (run, log) = run_logged(Job::new("hsa_throw").rocm(rocm), "HSA_CORE_API");
    assert_eq!(run.stdout, "caught 7\n");
    let id = numbers(&log.calls("hsa_iterate_agents", ENTER), "id");
    assert_eq!(id.len(), 1);
    assert_eq!(numbers(&log.calls("hsa_iterate_agents", EXIT), "id"), id);
    assert_eq!(numbers(&log.records("hsa_iterate_agents"), "id"), id);
    assert_eq!(numbers(&log.calls("hsa_system_get_info", ENTER), "ancestor"), [0]);
}

fn a_late_client_gets_the_kernels_already_loaded(rocm: u32) {
    let job = || {
        let job = Job::of(&["hsa_late_client", built("liblogging_client.so").to_str().unwrap()])
            .rocm(rocm);
        job.env("LOGGED_KINDS", "CODE_OBJECT KERNEL_DISPATCH RUNTIME_INITIALIZATION")
    };
    let beside_another_client =
        with_plugins(job(), &["libcount_client.so"]).env("COUNT_MODE", "idle");
    let opened_late = job().untraced().env("LD_LIBRARY_PATH", built("prefix/lib").display());
    let beside_the_tracer = job().env("ROCPROF_TRACE", "marker");
    for job in [beside_another_client, opened_late, beside_the_tracer] {
        // Before ROCm 6.2, the runtime does not say which GPU an older queue is on.
        let run = job.env("SIMGPU_DEVICES", 2).run();
        let log = ClientLog::of(&run);
        let names = log.kernels();
        assert_eq!(
            sorted(names.values().copied().collect()),
            ["offset.kd", "reverse.kd", "scale.kd", "spill.kd"]
        );
        let ran: Vec<&str> = numbers(&log.records("KERNEL_DISPATCH"), "kernel_id")
            .iter()
            .map(|id| names[id])
            .collect();
        // One ran on the queue that was made before the client came, and one on a later queue.
        assert_eq!(ran, ["scale.kd"; 2]);
        let mut starts = numbers(&log.records("KERNEL_DISPATCH"), "start");
        starts.sort();
        let truth: Vec<Truth> = run.truth().into_iter().filter(Truth::is_programs_kernel).collect();
        assert_same_times([starts[0], starts[1]], [truth[1].start, truth[2].start]);
        assert_eq!(
            (log.calls("CODE_OBJECT", EXIT).len(), log.records("RUNTIME_INITIALIZATION").len()),
            (5, 1)
        );
    }
}

fn a_client_replaces_functions_in_each_table_and_they_are_still_traced(rocm: u32) {
    let run = Job::new("client_tables").rocm(rocm).env("ROCPROF_TRACE", "hsa,marker").run();
    let [hsa, mark] = ["intercepted hsa_iterate_agents", "intercepted the mark"];
    let expected =
        ["table 1 instance 0", hsa, "table 8 instance 0", mark, "table 1 instance 1", hsa, mark];
    assert_eq!(lines(&run.stdout), expected);
    let timeline = run.timeline();
    assert_eq!(["hsa_iterate_agents", "the mark"].map(|name| timeline.named(name).len()), [2, 2]);
    // Merely linked, it is found all the same.
    assert_eq!(lines(&Job::new("client_tables").rocm(rocm).untraced().run().stdout), expected);
}

fn the_tracer_and_another_hsa_tool_work_beside_a_client(rocm: u32) {
    let job = Job::new("hsa_dispatch 100").rocm(rocm).env("ROCPROF_TRACE", "kernel");
    let (run, log) =
        run_logged(job.env("HSA_TOOLS_LIB", built("libpass_through.so").display()), GPU_KINDS);
    let traced: Vec<u64> =
        run.timeline().of_kind("kernel").iter().map(|event| event.correlation_id()).collect();
    assert_eq!(
        (traced.len(), sorted(traced)),
        (101, sorted(numbers(&log.records("KERNEL_DISPATCH"), "id")))
    );
    assert_contains(&run.stderr, "passed on 101 packets");
}

#[test]
fn scratch_memory_is_reported_where_the_runtime_reports_it() {
    for rocm in [6, 7] {
        // Above this limit, the runtime marks an allocation as one for a single use.
        let job = Job::new("hsa_dispatch 8").rocm(rocm).env("HSA_SCRATCH_SINGLE_LIMIT", 1);
        let (_, log) = run_logged(job, "SCRATCH_MEMORY KERNEL_DISPATCH");
        let (kernel, given) =
            (log.records("KERNEL_DISPATCH")[0], log.records("SCRATCH_MEMORY_ALLOC")[0]);
        assert!(given.number("allocation_size") > 0);
        let [began, ended] = [ENTER, EXIT].map(|phase| log.calls("SCRATCH_MEMORY_ALLOC", phase)[0]);
        assert_eq!([began, ended, given].map(|line| line.number("flags")), [0, 1, 1]);
        for line in [given, began, ended] {
            assert_eq!(
                ["agent", "queue"].map(|field| line.number(field)),
                ["agent", "queue"].map(|field| kernel.number(field))
            );
        }
    }
    let (run, log) = run_logged(Job::new("hsa_dispatch 8").rocm(5), "SCRATCH_MEMORY");
    assert!(log.records("SCRATCH_MEMORY").is_empty());
    assert_contains(run.messages()[0], "only from ROCm 6.1");
}

#[test]
fn agents_are_described_before_any_runtime_starts() {
    let job =
        Job::new("roctx_numbered 1").rocm(6).env("SIMGPU_DEVICES", 2).env("HIP_VISIBLE_DEVICES", 1);
    let (_, log) = run_logged(job, "");
    let gpus = log.agents("gpu");
    assert_eq!(
        (texts(&gpus, "name"), numbers(&gpus, "wave_front_size")),
        (vec!["gfx90a"; 2], vec![64; 2])
    );
    assert_eq!([numbers(&gpus, "logical_node_type_id"), numbers(&gpus, "in_hip")], [[0, 1]; 2]);
    assert_contains(gpus[0].text("product"), "AMD Instinct");
    assert!(gpus[0].number("cu_count") > 0 && gpus[0].number("memory") > 1 << 30);
    assert_eq!(log.agents("cpu").len(), 1);
    // With no driver there are none.
    assert!(run_logged(Job::new("roctx_numbered 1"), "").1.agents("AGENT").is_empty());
}

#[test]
fn openmp_offload_shares_its_ids_with_the_work_on_the_gpu() {
    let job = Job::new("omp_target").rocm(6).env("SIMGPU_DEVICES", 2);
    let (_, log) = run_logged(job, "OMPT KERNEL_DISPATCH MEMORY_COPY");
    let submits = log.records("omp_target_submit_emi");
    assert_eq!(sorted(numbers(&submits, "device")), [0, 0, 1, 1]);
    assert_eq!(
        sorted(numbers(&submits, "id")),
        sorted(numbers(&log.records("KERNEL_DISPATCH"), "id"))
    );
    let regions = numbers(&log.records("omp_target_emi"), "id");
    assert!(submits.iter().all(|submit| regions.contains(&submit.number("ancestor"))));
    let moves = log.records("omp_target_data_op_emi");
    let is_moved = |copy: &&Entry| {
        moves.iter().any(|line| {
            ["id", "bytes"].iter().all(|field| line.number(field) == copy.number(field))
        })
    };
    assert_eq!(log.records("MEMORY_COPY").into_iter().filter(is_moved).count(), 4);
    assert_eq!(log.calls("omp_device_initialize", ONLY).len(), 2);
}

#[test]
fn a_kernel_that_never_ends_delays_the_exit_only_briefly_and_is_counted() {
    let run = with_plugins(Job::new("hsa_in_flight exit").rocm(6), &["libcount_client.so"]).run();
    assert_contains(&run.stderr, "\"final\":true");
    assert!(
        run.stderr.contains("were dropped") || !run.stderr.contains("\"dropped\":0,"),
        "{}",
        run.stderr
    );
}

#[test]
fn the_rust_example_times_each_kernel() {
    let run = with_plugins(Job::new("hsa_timing").rocm(6), &["libkernel_times.so"]).run();
    let kernels: Vec<Truth> = run.truth().into_iter().filter(Truth::is_programs_kernel).collect();
    let summary = format!("scale: {} launches, ", kernels.len());
    let [range, times] = lines(&run.stderr)[..] else { panic!("{}", run.stderr) };
    assert_eq!(range, r#"roctxThreadRangeA [("message", "first")]"#);
    let nanos: u64 = times.strip_prefix(&summary).unwrap().trim_end_matches(" ns").parse().unwrap();
    let truth: u64 = kernels.iter().map(|kernel| kernel.end - kernel.start).sum();
    assert!(nanos.abs_diff(truth) < truth / 100, "{nanos} is not {truth}");
}
