//! The answers for ranks with chosen times, against arithmetic.

use super::planted::{READY, Rank, WORLD, job, skewed_job};
use super::*;
use rocprof_record::CommunicationOp::{AllGather, AllReduce, Receive, Send};
use rocprof_record::{CommunicationArgs, MpiFunction, Op};
use serde_json::json;
use tempfile::TempDir;

const MIB: u64 = 1 << 20;

/// In each of 10 steps, four ranks compute for 2 ms and reduce for 1 ms. Rank 2 loads for 5 ms first.
fn with_a_loading_rank(skew: fn(u32) -> u64) -> TempDir {
    skewed_job(4, READY + 80 * MS, skew, |rank| {
        for start in (0..10).map(|step| READY + step * 8 * MS) {
            let loaded = start + if rank.number == 2 { 5 * MS } else { 0 };
            rank.trace.range("load", [start, loaded]);
            rank.trace.range("compute", [loaded, loaded + 2 * MS]);
            rank.all_reduce(MIB, [loaded + 2 * MS, start + 8 * MS]);
        }
    })
}

#[test]
fn a_collective_splits_into_transfer_and_waiting_and_has_its_bus_bandwidth() {
    let answers = answers_with(with_a_loading_rank(|_| 0).path(), &[]);
    let communication = &answers["communication"];
    let times = ["time_ns", "transfer_ns", "waiting_ns", "unsplit_ns", "exposed_ns"];
    assert_eq!(times.map(|key| number(&communication[key]) / MS), [190, 40, 150, 0, 190]);
    let [row] = list(&communication["collectives"]["rows"]) else { panic!("{communication:#}") };
    assert_eq!(
        [&row["operation"], &row["count"], &row["max_bytes"]],
        [&json!("all_reduce"), &json!(10), &json!(MIB)]
    );
    assert_eq!(row["bus_bytes_per_second"].as_f64().unwrap().round(), 1.5 * MIB as f64 * 1000.0);

    assert_eq!(part(&answers, "start_up"), READY);
    assert_eq!(part(&answers, "communication"), 190 * MS / 4);
    assert_eq!(cause(&answers, "transfer"), 10 * MS);
    assert_eq!(cause(&answers, "waiting for other ranks"), 150 * MS / 4);
    assert_eq!(part(&answers, "serial"), 130 * MS / 4);
}

#[test]
fn the_late_rank_and_its_range_are_found_although_clocks_differ_by_50_ms() {
    // By their clocks, the late rank is the first to enter each collective.
    let skewed = with_a_loading_rank(|rank| if rank == 2 { 0 } else { 50 * MS });
    let answers = answers_with(skewed.path(), &[]);
    assert_eq!(number(&answers["ranks"]["start"]["max_ns"]), 50 * MS);
    let [late] = list(&answers["communication"]["late_ranks"]["rows"]) else {
        panic!("{answers:#}")
    };
    let figures = ["rank", "last_in", "lost_ns", "delay_ns"].map(|key| number(&late[key]));
    assert_eq!(figures, [2, 10, 150 * MS, 50 * MS]);
    assert_eq!(
        late["meanwhile"],
        json!([{"section": "ranges", "name": "load", "time_ns": 50 * MS}])
    );
    assert_eq!(
        finding(&answers, "late_rank")["text"],
        "Rank 2 (node2) is late by 50.00 ms, and the others lose 150.00 ms to it in all. It comes last \
         to 10 collectives. Meanwhile it spends 50.00 ms more in range load."
    );
    assert!(!topics(&answers).contains(&"ranks"));
    let exact = answers_with(with_a_loading_rank(|_| 0).path(), &[]);
    assert_eq!(answers["communication"], exact["communication"]);
    assert_contains(&summary_of(skewed.path()), "50.00 ms more in range load");
}

#[test]
fn collectives_that_some_rank_lacks_blame_nobody() {
    let answers = answers_with(with_a_loading_rank(|_| 0).path(), &["--rank", "0-2"]);
    let communication = &answers["communication"];
    assert_eq!(["time_ns", "unsplit_ns"].map(|key| number(&communication[key])), [130 * MS; 2]);
    assert_eq!(communication["late_ranks"]["of"], 0);
    assert!(communication["collectives"]["rows"][0]["bus_bytes_per_second"].is_null());
}

#[test]
fn ranks_that_take_turns_at_being_late_get_no_single_blame() {
    let trace = job(16, READY + 160 * MS, |rank| {
        for step in 0..16 {
            let start = READY + step * 10 * MS;
            let work = if u64::from(rank.number) == step { 9 * MS } else { MS };
            rank.all_reduce(8, [start + work, start + 10 * MS]);
        }
    });
    let answers = answers_with(trace.path(), &[]);
    assert_eq!(topics(&answers), ["communication"]);
    let advice = finding(&answers, "communication")["advice"].as_str().unwrap();
    assert_contains(advice, "Different ranks are late at different times");
}

#[test]
fn rccl_counts_where_no_kernel_overlaps_it_and_a_slow_kernel_explains_the_late_rank() {
    // Two collectives share each kernel of RCCL's, and another kernel overlaps its last 1 ms.
    let trace = job(2, READY + 100 * MS, |rank| {
        rank.add_gpu();
        for start in (0..10).map(|step| READY + step * 10 * MS) {
            let computed = start + if rank.number == 1 { 6 * MS } else { 2 * MS };
            rank.kernel("backward", [start, computed]);
            rank.rccl(&[(AllReduce, 3 * MIB), (AllGather, MIB)], [computed, start + 10 * MS]);
            rank.kernel("prefetch", [start + 9 * MS, start + 10 * MS]);
        }
    });
    let answers = answers_with(trace.path(), &[]);
    let communication = &answers["communication"];
    let times = ["time_ns", "transfer_ns", "waiting_ns", "exposed_ns"];
    assert_eq!(times.map(|key| number(&communication[key]) / MS), [120, 80, 40, 100]);
    assert_eq!([part(&answers, "communication"), part(&answers, "gpu_busy")], [50 * MS; 2]);
    let bandwidth = |row: &Value| row["bus_bytes_per_second"].as_f64().unwrap().round() as u64;
    let rows = list(&communication["collectives"]["rows"]);
    assert_eq!(Vec::from_iter(rows.iter().map(bandwidth)), [1000 * MIB; 2]);
    let text = finding(&answers, "late_rank")["text"].as_str().unwrap();
    assert!(text.starts_with("Rank 1 (node1) is late by 40.00 ms"), "{text}");
    assert!(text.ends_with("40.00 ms more in kernel backward."), "{text}");
}

#[test]
fn mpi_counts_only_while_it_keeps_the_gpu_waiting() {
    // Each call takes 4 ms, and a kernel runs during the first 3 of them.
    let trace = job(2, READY + 43 * MS, |rank| {
        rank.add_gpu();
        for start in (0..10).map(|step| READY + step * 4 * MS) {
            rank.kernel("solve", [start, start + 3 * MS]);
            rank.all_reduce(8, [start, start + 4 * MS]);
        }
        rank.kernel("solve", [READY + 40 * MS, READY + 43 * MS]);
    });
    let answers = answers_with(trace.path(), &[]);
    let times = ["time_ns", "exposed_ns"].map(|key| number(&answers["communication"][key]));
    assert_eq!(times, [80 * MS, 20 * MS]);
    assert_eq!(cause(&answers, "transfer"), 10 * MS);
    assert_eq!([part(&answers, "gpu_busy"), part(&answers, "gpu_idle")], [33 * MS, 0]);
}

#[test]
fn a_wait_between_parallel_regions_is_not_serial_code_however_many_there_are() {
    const STEPS: u64 = 20_000;
    let region =
        |rank: &mut Rank, site, times| rank.trace.event(Op::OMP_PARALLEL, 0, times, &[site]);
    let trace = job(1, READY + STEPS * 1000, |rank| {
        for start in (0..STEPS).map(|step| READY + step * 1000) {
            region(rank, 0x1000, [start, start + 100]);
            rank.all_reduce(8, [start + 150, start + 500]);
            // A call inside a region leaves the other threads working.
            rank.all_reduce(8, [start + 600, start + 650]);
            region(rank, 0x2000, [start + 550, start + 700]);
        }
    });
    let answers = answers_with(trace.path(), &[]);
    let assert_near = |found: u64, of_step: u64| {
        assert!(found.abs_diff(of_step * STEPS) < 2 * STEPS, "{of_step}: {:#}", answers["budget"]);
    };
    assert_near(part(&answers, "communication"), 350);
    assert_near(part(&answers, "openmp_parallel"), 250);
    assert_near(cause(&answers, "omp_parallel at 0x1000"), 300);
    assert_near(cause(&answers, "omp_parallel at 0x2000"), 100);
}

#[test]
fn a_delay_that_travels_along_messages_is_blamed_on_the_rank_that_works_longest() {
    // Each rank passes a message on when it has its own, so only rank 2 waits for rank 1 itself.
    let trace = job(4, READY + 100 * MS, |rank| {
        let (next, previous) = ((rank.number + 1) % 4, (rank.number + 3) % 4);
        for start in (0..10).map(|step| READY + step * 10 * MS) {
            let worked = start + if rank.number == 1 { 8 * MS } else { 2 * MS };
            rank.trace.range("neighbour list", [start, worked]);
            let receive =
                CommunicationArgs { nonblocking: true, ..rank.message(Receive, previous, MIB) };
            rank.call(MpiFunction::MPI_Irecv, receive, [worked; 2]);
            let wait = CommunicationArgs { completes: true, ..receive };
            rank.call(MpiFunction::MPI_Wait, wait, [worked, start + 9 * MS]);
            let send = rank.message(Send, next, MIB);
            rank.call(MpiFunction::MPI_Send, send, [start + 9 * MS, start + 10 * MS]);
        }
    });
    let answers = answers_with(trace.path(), &[]);
    let communication = &answers["communication"];
    assert_eq!(
        ["transfer_ns", "waiting_ns"].map(|key| number(&communication[key])),
        [80 * MS, 180 * MS]
    );
    let [late] = list(&communication["late_ranks"]["rows"]) else { panic!("{communication:#}") };
    assert_eq!(
        ["rank", "lost_ns", "delay_ns"].map(|key| number(&late[key])),
        [1, 180 * MS, 60 * MS]
    );
    assert_eq!(late["meanwhile"][0]["name"], "neighbour list");
}

#[test]
fn a_late_rank_of_a_smaller_communicator_has_its_number_in_the_job() {
    let trace = job(4, READY + 10 * MS, |rank| {
        let half = WORLD + 10 + u64::from(rank.number / 2);
        rank.join(half, "half", rank.number % 2, 2);
        let (args, work) =
            (rank.collective(half, AllReduce, 8), if rank.number == 3 { 9 } else { 1 });
        rank.call(MpiFunction::MPI_Allreduce, args, [READY + work * MS, READY + 10 * MS]);
    });
    let late = &answers_with(trace.path(), &[])["communication"]["late_ranks"]["rows"][0];
    assert_eq!(["rank", "lost_ns"].map(|key| number(&late[key])), [3, 8 * MS]);
}

#[test]
fn the_heat_map_shows_the_late_rank_as_a_pale_row() {
    let seen = super::super::report::seen_in(with_a_loading_rank(|_| 0).path(), &[]);
    let rows = list(&seen["heat_map"]);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row["name"])),
        ["rank 0", "rank 1", "rank 2", "rank 3"]
    );
    for (row, communicating) in rows.iter().zip([60.0, 60.0, 10.0, 60.0]) {
        let shade = row["shade"].as_f64().unwrap();
        assert!((shade - (0.06 + 0.94 * communicating / 90.0)).abs() < 0.03, "{row}");
    }
}
