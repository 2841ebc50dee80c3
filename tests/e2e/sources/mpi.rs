//! MPI's calls, under the real Open MPI and MPICH.

use crate::harness::*;
use crate::launch::script;
use std::collections::{BTreeMap, BTreeSet};

/// Turns each function that takes an MPI into a test for each ABI.
macro_rules! on_each_mpi {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::harness::MpiAbi;

            #[test]
            fn open_mpi() {
                super::$test(MpiAbi::OpenMpi);
            }

            #[test]
            fn mpich() {
                super::$test(MpiAbi::Mpich);
            }

            #[test]
            fn standard_abi() {
                super::$test(MpiAbi::Standard);
            }
        }
    )*};
}

on_each_mpi!(
    each_call_has_one_record_with_its_bytes_peer_and_communicator,
    a_polling_loop_has_few_records_that_count_all_its_calls,
    threads_that_call_at_once_get_their_own_requests_and_numbers,
    a_refused_call_gives_the_program_what_it_gives_untraced,
    another_pmpi_tool_sees_every_call_and_so_do_we,
);

/// Returns the MPI calls of each rank, in their order.
fn calls_by_rank(timeline: &Timeline) -> Vec<Vec<&Event>> {
    let mut by_process = BTreeMap::<u64, Vec<&Event>>::new();
    for call in timeline.of_kind("mpi") {
        by_process.entry(call.pid).or_default().push(call);
    }
    let mut ranks = Vec::from_iter(by_process.into_values());
    ranks.sort_by_key(|calls| {
        calls.iter().find(|call| call.number("size") != 0).map(|call| call.number("rank"))
    });
    ranks
}

fn text_of(call: &Event, field: &str) -> String {
    let value = call.args.get(field).unwrap_or_else(|| panic!("no {field} in {call:?}"));
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn each_call_has_one_record_with_its_bytes_peer_and_communicator(mpi: MpiAbi) {
    let run = mpi_job(mpi, 2, "mpi_calls").run();
    let (timeline, mut ids) = (run.timeline(), BTreeMap::new());
    let ranks = calls_by_rank(&timeline);
    assert_eq!(ranks.len(), 2);
    for (rank, calls) in ranks.iter().enumerate() {
        let expected = std::fs::read_to_string(run.path(&format!("expected.{rank}"))).unwrap();
        let names = Vec::from_iter(expected.lines().map(|line| line.split(' ').next().unwrap()));
        assert_eq!(Vec::from_iter(calls.iter().map(|call| &*call.name)), names);
        for (call, line) in calls.iter().zip(expected.lines()) {
            for (field, value) in line.split(' ').filter_map(|pair| pair.split_once('=')) {
                let found = text_of(call, field);
                let wanted = match value.strip_prefix('@') {
                    Some(name) => ids.entry(name.to_owned()).or_insert_with(|| found.clone()),
                    None => value,
                };
                assert_eq!(found, wanted, "{field} of rank {rank}'s {line}: {call:?}");
            }
        }
    }
    assert_eq!(BTreeSet::from_iter(ids.values()).len(), ids.len(), "{ids:?}");
    assert_contains(&run.summary(), "attached: mpi: libmpi");
}

fn a_polling_loop_has_few_records_that_count_all_its_calls(mpi: MpiAbi) {
    let run = mpi_job(mpi, 1, "mpi_loops polls").run();
    let printed = Vec::from_iter(run.stdout.split_whitespace().map(|it| it.parse().unwrap()));
    let [calls, nanos]: [u64; 2] = printed.try_into().unwrap();
    let timeline = run.timeline();
    let polls = [timeline.of_operation("MPI_Test"), timeline.of_operation("MPI_Iprobe")].concat();
    assert_eq!(polls.iter().map(|poll| poll.number("polls")).sum::<u64>(), calls);
    assert!(polls.len() as u64 <= 7 + nanos / 200_000, "{} in {nanos} ns", polls.len());
    let time: u64 = polls.iter().map(|poll| poll.duration()).sum();
    assert!(time > calls && time <= nanos + nanos / 100, "{time} of {nanos} ns");
    let last = timeline.only("MPI_Test");
    assert_eq!(["operation", "tag", "bytes"].map(|field| last.number(field)), [2, 9, 4]);
    assert!(polls.iter().all(|poll| !poll.is_unfinished()));
    timeline.assert_nested();
}

fn threads_that_call_at_once_get_their_own_requests_and_numbers(mpi: MpiAbi) {
    let timeline = mpi_job(mpi, 1, "mpi_loops threads").run().timeline();
    for name in ["MPI_Send", "MPI_Irecv", "MPI_Wait"] {
        let calls = timeline.named(name);
        let numbers = BTreeSet::from_iter(calls.iter().map(|call| call.number("sequence")));
        assert!(numbers.into_iter().eq(1..=10_000), "{name}");
    }
    let waits = timeline.named("MPI_Wait");
    assert!(waits.iter().all(|wait| wait.number("bytes") == 4 * wait.number("tag")));
    assert_eq!(BTreeSet::from_iter(waits.iter().map(|it| (it.tid, it.number("tag")))).len(), 2);
}

fn a_refused_call_gives_the_program_what_it_gives_untraced(mpi: MpiAbi) {
    for mode in ["handles", "early", "late", "abort"] {
        let job = || mpi_job(mpi, 1, &format!("mpi_misuse {mode}"));
        let [plain, run] = [job().untraced(), job()].map(Job::run_to_any_end);
        assert_eq!((&run.stdout, run.status), (&plain.stdout, plain.status), "{}", run.stderr);
        assert_eq!(run.status.success(), mode == "handles", "{mode}: {}", run.stderr);
        let timeline = run.timeline();
        let calls = timeline.of_kind("mpi");
        if mode == "handles" {
            let failed = calls.iter().filter(|call| call.name.ends_with("(failed)")).count();
            assert_eq!(failed, run.stdout.matches(": refused").count(), "{}", run.stdout);
            assert!(failed >= 13, "{}", run.stdout);
        } else {
            let last = if mode == "abort" { "MPI_Abort" } else { "MPI_Bcast" };
            assert_eq!(calls.last().unwrap().name, last);
        }
    }
}

fn another_pmpi_tool_sees_every_call_and_so_do_we(mpi: MpiAbi) {
    let (tool, ours) = (mpi.path("libmpi_tool.so"), library().display().to_string());
    for preload in [format!("{tool}:{ours}"), format!("{ours}:{tool}")] {
        let line = format!("/usr/bin/env LD_PRELOAD={preload} {}", mpi.path("mpi_planted"));
        let run = mpi_job(mpi, 2, &line).run();
        assert_contains(&run.stdout, "the tool saw 20 calls");
        assert_eq!(run.timeline().named("MPI_Allreduce").len(), 20);
    }
}

/// Checks the trace of `mpi_fortran.F90`, or of the script that makes the same calls.
#[track_caller]
fn assert_exchange(run: &Run) {
    assert_eq!(run.stdout, "sum 3\n");
    let timeline = run.timeline();
    let ranks = calls_by_rank(&timeline);
    assert_eq!(ranks.len(), 2, "{}", run.stderr);
    for (other, calls) in [1, 0].into_iter().zip(ranks) {
        let line = |call: &&Event| {
            format!("{} {} {}", call.name, call.number("bytes"), text_of(call, "peer"))
        };
        assert!(calls[0].name.starts_with("MPI_Init"), "{calls:?}");
        let expected = [
            format!("MPI_Irecv 80 {other}"),
            format!("MPI_Send 24 {other}"),
            format!("MPI_Wait 24 {other}"),
            "MPI_Allreduce 4 -1".to_owned(),
            "MPI_Finalize 0 -1".to_owned(),
        ];
        assert_eq!(Vec::from_iter(calls[1..].iter().map(line)), expected);
    }
}

#[test]
fn each_fortran_binding_gives_the_records_of_c() {
    for mpi in [MpiAbi::OpenMpi, MpiAbi::Mpich] {
        for binding in [77, 90, 8] {
            println!("{mpi:?} {binding}");
            assert_exchange(&mpi_job(mpi, 2, &format!("mpi_fortran_{binding}")).run());
        }
    }
}

#[test]
fn mpi4py_gives_the_records_of_c() {
    let line = format!("/usr/bin/python3 -B {}/tests/mpi/mpi_python.py", repository().display());
    let launcher = std::fs::read_link(MpiAbi::Mpich.path("mpirun")).unwrap();
    let mpich = launcher.parent().unwrap().with_file_name("lib");
    for (mpi, libraries) in [(MpiAbi::OpenMpi, "".as_ref()), (MpiAbi::Mpich, mpich.as_path())] {
        let name = if mpi == MpiAbi::OpenMpi { "libmpi.so.40" } else { "libmpi.so.12" };
        let job = mpi_job(mpi, 2, &line).env("PYTHONPATH", built("mpi4py").display());
        assert_exchange(&job.env("MPI4PY_LIBMPI", libraries.join(name).display()).run());
    }
}

#[test]
fn the_time_in_a_collective_is_within_the_programs_own() {
    let run = mpi_job(MpiAbi::OpenMpi, 2, "mpi_planted slow=1").run();
    let timeline = run.timeline();
    let waits = &calls_by_rank(&timeline)[0];
    let waits = Vec::from_iter(waits.iter().filter(|call| call.name == "MPI_Allreduce"));
    let line = run.stdout.lines().find_map(|line| line.strip_prefix("rank 0 allreduce ")).unwrap();
    let own: u64 = line.split(' ').next().unwrap().parse().unwrap();
    let traced: u64 = waits.iter().map(|call| call.duration()).sum();
    assert!(traced <= own + own / 100 && traced > own / 2, "{traced} and {own}");
    assert!(waits.iter().map(|call| call.number("sequence")).eq(1..=10));
}

#[test]
fn a_killed_rank_leaves_the_call_in_which_it_waited_with_its_arguments() {
    for (fault, name) in [("cycle", "MPI_Recv"), ("polling", "MPI_Test (not ready)")] {
        let run = mpi_job(MpiAbi::OpenMpi, 2, &format!("mpi_planted {fault}")).run_to_any_end();
        let timeline = run.timeline();
        let open = timeline.of_kind("mpi").into_iter().filter(|call| call.is_unfinished());
        let facts = |call: &Event| {
            (call.name.clone(), ["rank", "peer", "tag"].map(|field| call.number(field)))
        };
        let expected = [[0, 1, 7], [1, 0, 7]].map(|numbers| (name.to_owned(), numbers));
        assert_eq!(BTreeSet::from_iter(open.map(facts)), expected.into());
    }
}

#[test]
fn calls_that_are_not_traced_still_count_in_the_sequence() {
    let job = mpi_job(MpiAbi::OpenMpi, 2, "mpi_calls").env("ROCPROF_INCLUDE", "MPI_Scan");
    let timeline = job.run().timeline();
    assert_eq!(timeline.counts("mpi"), [("MPI_Scan", 2)].into());
    for call in timeline.of_kind("mpi") {
        assert_eq!(["sequence", "datatype"].map(|it| text_of(call, it)), ["10", "MPI_INT"]);
    }
}

#[test]
fn the_rank_comes_from_mpi_where_no_variable_gives_it() {
    let (mpirun, program) = (MpiAbi::Mpich.path("mpirun"), MpiAbi::Mpich.path("mpi_planted"));
    let hide = "export HIDDEN_PMI_RANK=$PMI_RANK; unset PMI_RANK";
    let launch = "rocprof-rs --strict -f none -d";
    let inside = format!("{mpirun} -n 2 sh -c '{hide}; exec {launch} inside -- {program}'");
    let outside = format!("{launch} outside -- {mpirun} -n 2 sh -c '{hide}; exec {program}'");
    let run = script(&format!("{inside}; {inside}; {outside}")).with_mpi().run();
    assert!(!run.stderr.contains("there is no trace of"), "{}", run.stderr);
    for directory in ["inside", "outside"] {
        assert_contains(&summary_of(&run.path(directory)), "between 2 ranks");
        let (_, one, _) = tool(&[&"summary", &run.path(directory), &"--rank=1"]);
        assert_contains(&one, "mpi_planted (rank 1, pid");
    }
    let (_, all, _) = tool(&[&"summary", &run.path("inside"), &"--run=all"]);
    assert_contains(&all, "4 processes");
    assert_contains(&summary_of(&run.path("inside")), "2 processes");
}

#[test]
fn mpi_is_traced_whichever_other_runtime_is_initialized_before_it() {
    for runtime in ["gomp", "amdhip64"] {
        let run = mpi_job(MpiAbi::OpenMpi, 1, &format!("after_{runtime}")).run();
        let timeline = run.timeline();
        let numbers = timeline.named("MPI_Allreduce").into_iter().map(|it| it.number("sequence"));
        assert!(numbers.eq(1..=10), "{runtime}: {}", run.stderr);
    }
}

#[test]
fn an_unknown_mpi_is_left_alone_and_named() {
    let run = Job::new("unknown_mpi marked").run();
    assert_eq!((&*run.stdout, run.timeline().of_kind("mpi").len()), ("rank 65\n", 0));
    assert_contains(&run.summary(), "not seen: mpi: libunknown_mpi.so is not traced");

    // With no other record there is no summary, and the launcher says why.
    let run = script("rocprof-rs -- unknown_mpi").run();
    assert_contains(&run.stderr, "its ABI is not Open MPI's, MPICH's or the standard's");
    let run = script("rocprof-rs --trace mpi,marker -f none -- roctx_numbered 3").run();
    assert_contains(&run.stderr, "MPI: the program did not load an MPI library");
}

#[test]
fn a_program_without_mpi_or_rccl_hears_of_neither_and_finds_no_name_of_theirs() {
    let summary = Job::new("roctx_numbered 3").run().summary().to_lowercase();
    assert_contains(&summary, "not seen: hip");
    assert!([" mpi", "rccl"].iter().all(|name| !summary.contains(name)), "{summary}");
    let exports = output_of(std::process::Command::new("nm").arg("-D").arg(library()));
    assert!(exports.contains("roctxMarkA") && !exports.to_lowercase().contains("mpi_"));
}
