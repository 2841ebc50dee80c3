//! Native stacks, compared with those that the program gets from glibc's `backtrace`.

use crate::harness::*;
use crate::on_each_rocm;
use rocprof_record::stack::{BinaryFile, Frame, Frames};
use rocprof_record::{Kind, TextId};
use rocprof_trace::{Error, Process, Texts, Trace};
use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;

fn job(rocm: u32, mode: &str) -> Job {
    Job::new(&format!("hip_stacks_{rocm} {} {mode}", built("").display())).rocm(rocm)
}

/// Holds what the program has printed before a call.
struct Expected {
    label: String,
    line: u64,
    /// The callers of the function that makes the call, innermost first.
    callers: Vec<String>,
}

fn expected(run: &Run) -> Vec<Expected> {
    let parse = |line: &str| {
        let mut words = line.split(' ').map(String::from);
        let (label, line) = (words.next().unwrap(), words.next().unwrap().parse().unwrap());
        Expected { label, line, callers: words.collect() }
    };
    run.stdout.lines().map(parse).collect()
}

/// Holds a record, with its stack.
#[derive(Debug)]
struct Stored {
    name: String,
    kind: Kind,
    id: u64,
    stack: u64,
    /// The number of a kernel that the program itself has launched.
    dispatch: Option<u64>,
    /// The frames, innermost first. HIP's own may come before the program's, and are left out.
    frames: Vec<String>,
    /// The function and line of the first of those frames, and then those that are inlined there.
    source: Vec<(String, u64)>,
    is_cut: bool,
}

/// Returns the records of the operations that have stacks.
fn stored(run: &Run) -> Vec<Stored> {
    let trace = Trace::open(&run.path("trace")).unwrap();
    trace.processes.iter().flat_map(|process| stored_by(process, &trace.texts)).collect()
}

fn stored_by(process: &Process, texts: &Texts) -> Vec<Stored> {
    let mut all = Vec::new();
    let file_name = |binary| {
        BinaryFile::parse(texts.get(binary).unwrap()).unwrap().path.rsplit('/').next().unwrap()
    };
    let outcome = process.for_each_event(|event| {
        let (operation, record) = (event.operation, &event.record);
        let Some(stack) = operation.stack().map(|field| field.value(record)) else { return Ok(()) };
        let text = if stack == 0 { "".into() } else { texts.find(TextId(stack)).unwrap() };
        let places = Frames::of(&text).map(|frame| match frame {
            Frame::Native { binary, offset } => (binary, offset),
            other => panic!("{other:?}"),
        });
        let places = places.skip_while(|&(binary, _)| file_name(binary).starts_with("libamdhip64"));
        let places = Vec::from_iter(places);
        let at_depth = |depth| {
            let &(binary, offset) = places.first()?;
            let source = texts.source_line(binary.0, offset, depth)?;
            Some((texts.get(source.function)?.to_owned(), source.line))
        };
        let dispatch = operation.field("dispatch_id").filter(|_| record.header().variant() == 0);
        all.push(Stored {
            name: operation.name.to_string(),
            kind: operation.kind,
            id: record.id().0,
            stack,
            dispatch: dispatch.map(|field| field.value(record)),
            frames: places.iter().map(|it| format!("{}+{:x}", file_name(it.0), it.1)).collect(),
            source: (1..).map_while(at_depth).collect(),
            is_cut: Frames::of(&text).is_cut(),
        });
        Ok::<(), Error>(())
    });
    outcome.unwrap();
    all
}

/// Returns the kernels that the program has launched, in that order.
fn kernels(run: &Run) -> Vec<Stored> {
    let mut kernels = stored(run);
    kernels.retain(|it| it.dispatch.is_some());
    kernels.sort_by_key(|it| it.dispatch);
    kernels
}

#[track_caller]
fn assert_whole(stored: &Stored, expected: &Expected) {
    assert_eq!(stored.frames.get(1..), Some(&*expected.callers), "{}", expected.label);
    assert_eq!(stored.source.last().map(|it| it.1), Some(expected.line), "{stored:?}");
    assert!(!stored.is_cut, "{stored:?}");
}

#[track_caller]
fn assert_all_whole(run: &Run, count: usize) {
    let (kernels, expected) = (kernels(run), expected(run));
    assert_eq!((kernels.len(), expected.len()), (count, count));
    kernels.iter().zip(&expected).for_each(|(kernel, expected)| assert_whole(kernel, expected));
}

on_each_rocm!(
    each_call_and_its_gpu_work_have_the_stack_of_the_caller,
    a_replayed_kernel_has_the_stack_of_its_capture
);

#[test]
fn paths_that_end_at_one_address_and_depth_are_told_apart_with_recursion_alloca_and_threads() {
    let run = job(6, "paths").run();
    let expected = expected(&run);
    assert_all_whole(&run, expected.len());
    let labels = BTreeSet::from_iter(expected.iter().map(|it| &*it.label));
    assert_eq!(labels.len(), 6, "{labels:?}");
    // One path has one ID, wherever its frames lie.
    let ids = BTreeSet::from_iter(kernels(&run).iter().map(|it| it.stack));
    assert_eq!(ids.len(), BTreeSet::from_iter(expected.iter().map(|it| &it.callers)).len());
}

fn each_call_and_its_gpu_work_have_the_stack_of_the_caller(rocm: u32) {
    for direct in [1, 0] {
        let run = job(rocm, "calls").env("AMD_DIRECT_DISPATCH", direct).run();
        let (stored, mut kinds) = (stored(&run), BTreeSet::new());
        for expected in expected(&run) {
            let call = stored.iter().find(|it| it.name == expected.label).unwrap();
            for record in stored.iter().filter(|it| it.id == call.id) {
                assert_whole(record, &expected);
                kinds.insert(record.kind.name());
            }
        }
        assert_eq!(Vec::from_iter(kinds), ["copy", "hip", "kernel", "memory"], "{direct}");
    }
}

#[test]
fn gpu_work_has_its_stack_when_no_call_is_traced() {
    let run = job(7, "calls").env("ROCPROF_TRACE", "kernel,copy,memory").run();
    let stored = stored(&run);
    for (label, name) in [
        ("hipMalloc", "memory_allocate"),
        ("hipMemcpy", "copy_host_to_device"),
        ("hipModuleLaunchKernel", "kernel_dispatch"),
    ] {
        let expected = expected(&run).into_iter().find(|it| it.label == label).unwrap();
        let has_it = |it: &Stored| it.name == name && it.frames.ends_with(&expected.callers);
        assert!(stored.iter().any(has_it), "{label}: {stored:#?}");
    }
}

#[test]
fn a_kernel_that_is_launched_without_hip_has_its_stack() {
    let kernels = kernels(&Job::new("hsa_dispatch").rocm(6).run());
    assert!(!kernels.is_empty());
    for kernel in kernels {
        assert!(kernel.frames.iter().any(|it| it.starts_with("hsa_dispatch+")), "{kernel:?}");
        assert!(!kernel.is_cut && !kernel.frames.iter().any(|it| it.contains("rocprof")));
    }
}

fn a_replayed_kernel_has_the_stack_of_its_capture(rocm: u32) {
    for direct in [1, 0] {
        let run = job(rocm, "graph").env("AMD_DIRECT_DISPATCH", direct).run();
        let (kernels, expected) = (kernels(&run), expected(&run));
        // With no profiler too, HIP 5.2 runs a module's kernel at once instead of capturing it.
        assert_eq!((kernels.len(), expected.len()), (if rocm == 5 { 4 } else { 12 }, 4));
        for (kernel, expected) in kernels.iter().zip(expected.iter().cycle()) {
            assert_whole(kernel, expected);
        }
    }
}

#[test]
fn an_updated_graph_has_the_stacks_of_its_new_capture() {
    assert_all_whole(&job(7, "updated").run(), 4);
}

#[test]
fn a_flight_recorder_keeps_the_stacks_of_a_graph_that_was_captured_long_ago() {
    let job = job(6, "graph").env("MANY_STACKS_BEFORE_REPLAY", 1).env("ROCPROF_KEEP_LAST", "1M");
    let run = job.run();
    let (kernels, expected) = (kernels(&run), expected(&run));
    assert_eq!(kernels.len(), 12);
    for (kernel, expected) in kernels.iter().zip(expected.iter().cycle()) {
        assert_eq!(kernel.frames[1..], expected.callers);
    }
}

#[test]
fn a_library_that_takes_the_place_of_an_unloaded_one_has_its_own_frames() {
    let run = job(6, "unloaded").run();
    assert_all_whole(&run, 18);
    assert_contains(&run.stderr, "at the same address");
}

#[test]
fn a_deep_or_foreign_stack_is_at_worst_shorter_and_says_so() {
    let run = job(6, "foreign").run();
    let (kernels, expected) = (kernels(&run), expected(&run));
    assert_eq!((kernels.len(), expected.len()), (15, 15));
    for (kernel, expected) in kernels.iter().zip(&expected) {
        let at_least = match &*expected.label {
            "deep" => 500,
            "signal" => expected.callers.len(),
            "generated" => 1,
            // The caller, and the code of glibc's that has started it.
            _ => 2,
        };
        let callers = &kernel.frames[1..];
        assert!(callers.len() >= at_least, "{}: {kernel:?}", expected.label);
        // We give the instruction that a signal has interrupted as if a call ended one byte later.
        let differing = callers.iter().zip(&expected.callers).filter(|(one, other)| one != other);
        assert!(differing.count() <= usize::from(expected.label.starts_with("signal")));
        assert!(callers.len() <= expected.callers.len(), "{}: {kernel:?}", expected.label);
        assert!(callers.len() == expected.callers.len() || kernel.is_cut, "{kernel:?}");
    }
}

#[test]
fn a_corrupt_stack_causes_no_fault_and_leaves_later_stacks_right() {
    let run = job(6, "corrupt").run();
    let (kernels, expected) = (kernels(&run), expected(&run));
    assert_eq!(kernels.len(), 2 * 2001);
    for (kernels, expected) in kernels.chunks(2001).zip(&expected) {
        let (restored, scrambled) = kernels.split_last().unwrap();
        assert_eq!(restored.frames[1..], expected.callers);
        assert!(scrambled.iter().all(|it| it.source[0].0 == "scramble"));
        assert!(scrambled.iter().any(|it| it.frames.len() > 2));
    }
}

#[test]
fn a_call_that_never_returns_has_its_stack() {
    let run = job(6, "crash").run_to_any_end();
    assert_eq!(run.status.signal(), Some(libc::SIGSEGV));
    let call = stored(&run).into_iter().find(|it| it.name == "hipMemcpy").unwrap();
    assert_eq!(call.frames[1..], expected(&run)[0].callers);
}

#[test]
fn an_mpi_collective_has_one_stack_on_all_ranks() {
    let mut calls = stored(&mpi_job(MpiAbi::Mpich, 2, "mpi_planted").run());
    calls.retain(|it| it.name == "MPI_Allreduce");
    assert_eq!(calls.len(), 20);
    let source = std::fs::read_to_string(repository().join("tests/mpi/mpi_planted.c")).unwrap();
    for call in &calls {
        let (function, line) = call.source.last().unwrap();
        assert_contains(source.lines().nth(*line as usize - 1).unwrap(), "MPI_Allreduce(");
        assert_eq!((&**function, call.stack), ("main", calls[0].stack));
    }
}

#[test]
fn a_rank_that_hangs_in_a_receive_or_a_polling_loop_has_a_stack() {
    for (fault, name) in [("cycle", "MPI_Recv"), ("polling", "MPI_Test")] {
        let run = mpi_job(MpiAbi::Mpich, 2, &format!("mpi_planted {fault}")).run_to_any_end();
        let calls = Vec::from_iter(stored(&run).into_iter().filter(|it| it.name == name));
        let is_in_program = |it: &Stored| it.frames[0].starts_with("mpi_planted+");
        assert!(calls.len() >= 2 && calls.iter().all(is_in_program), "{calls:?}");
    }
}

#[test]
fn names_and_inlined_frames_outlast_the_program_file() {
    let directory = tempfile::TempDir::new().unwrap();
    let program = directory.path().join("app");
    output_of(std::process::Command::new("cp").arg(built("hip_stacks_6")).arg(&program));
    let line = format!("{} {} calls", program.display(), built("").display());
    let run = Job::new(&line).rocm(6).run();
    drop(directory);
    let functions = Vec::from_iter(kernels(&run).remove(0).source.into_iter().map(|it| it.0));
    assert_eq!(functions, ["calls", "inlined"]);
}

#[test]
fn with_the_setting_off_no_record_has_a_stack() {
    let program = format!("{} {} calls", built("hip_stacks_6").display(), built("").display());
    let launched = Job::new(&format!("prefix/bin/rocprof-rs --stacks=off -- {program}"));
    for job in [Job::new(&program).env("ROCPROF_STACKS", 0), launched.untraced()] {
        let stored = stored(&job.rocm(6).run());
        assert!(stored.len() > 10 && stored.iter().all(|it| it.stack == 0), "{stored:?}");
    }
}

#[test]
fn memory_is_bounded_with_a_million_distinct_stacks() {
    // Their texts alone come to 250 MB.
    let run = job(6, "million").env("ROCPROF_KEEP_LAST", "2M").run();
    let grown_kibibytes: u64 = run.stdout.trim().parse().unwrap();
    assert!(grown_kibibytes < 48 << 10, "{grown_kibibytes}");
    let mut calls = stored(&run);
    calls.retain(|it| it.name == "hipFree");
    assert!(calls.len() > 1000 && calls.iter().all(|it| it.frames.len() > 21 && !it.is_cut));
    assert_eq!(BTreeSet::from_iter(calls.iter().map(|it| it.stack)).len(), calls.len());
}
