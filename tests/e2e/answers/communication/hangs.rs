//! What `status` says of killed jobs whose ranks are at chosen places.

use super::planted::{READY, Rank, WORLD, job, skewed_job};
use super::*;
use crate::formats::synthetic::SECOND;
use rocprof_record::CommunicationArgs;
use rocprof_record::CommunicationOp::{self, *};
use rocprof_record::MpiFunction::{self, *};

/// When the ranks make their last calls, and when they are killed.
const STUCK: u64 = READY + 20 * MS;
const KILLED: u64 = STUCK + 3 * SECOND;

/// Returns the status of a job whose ranks finish 20 collectives, and then do `last`.
fn status_after(size: u32, last: impl Fn(&mut Rank)) -> String {
    let skew = |rank| u64::from(rank % 2) * 50 * MS;
    let trace = skewed_job(size, KILLED, skew, |rank| {
        (0..20).for_each(|step| rank.all_reduce(8, [step, step + 1].map(|at| READY + at * MS)));
        last(rank);
    });
    status_of(trace.path())
}

fn enter_collective(
    rank: &mut Rank,
    function: MpiFunction,
    operation: CommunicationOp,
    bytes: u64,
) {
    let args = rank.collective(WORLD, operation, bytes);
    rank.enter(function, args, STUCK);
}

fn enter_receive(rank: &mut Rank, peer: u32) {
    rank.enter(MPI_Recv, rank.message(Receive, peer, 8), STUCK);
}

#[test]
fn the_rank_that_never_entered_a_collective_is_named_among_hundreds_with_where_it_is() {
    let status = status_after(200, |rank| match rank.number {
        77 => rank.enter_range("write \u{1b}[2Jcheckpoint", STUCK),
        _ => enter_collective(rank, MPI_Allreduce, AllReduce, 8),
    });
    let expected = "\
cause: rank 77 never entered MPI_Allreduce (collective 21 of MPI_COMM_WORLD), in which ranks 0-76,78-199 have waited 3.00 s
  rank 77: died of signal 9 in range write \\u{1b}[2Jcheckpoint
where the ranks are:
  rank 77: died of signal 9 in range write \\u{1b}[2Jcheckpoint
  ranks 0-76,78-199: died of signal 9 in MPI_Allreduce; waiting for collective 21 of MPI_COMM_WORLD
";
    assert!(status.starts_with(expected), "{status}");
    assert_eq!(status.matches(") died of signal 9: ").count(), 2, "{status}");
    assert!(status.ends_with("and 198 more that have not exited; see --top\n"), "{status}");
}

#[test]
fn a_rank_that_has_exited_is_the_cause_in_the_summary_too() {
    let trace = job(3, KILLED, |rank| {
        if rank.number != 1 {
            enter_collective(rank, MPI_Barrier, Barrier, 0);
        }
    });
    let expected = "cause: rank 1 never entered MPI_Barrier (collective 1 of MPI_COMM_WORLD), in which \
                    ranks 0,2 have waited 3.00 s\n  rank 1: exited\n";
    assert_contains(&status_of(trace.path()), expected);
    assert_contains(&summary_of(trace.path()), expected);
}

#[test]
fn different_operations_and_sizes_are_named_with_the_odd_rank_first() {
    let status = status_after(4, |rank| match rank.number {
        3 => enter_collective(rank, MPI_Barrier, Barrier, 0),
        _ => enter_collective(rank, MPI_Allreduce, AllReduce, 8),
    });
    let expected = "cause: ranks called different operations for collective 21 of MPI_COMM_WORLD\n  \
                    rank 3: MPI_Barrier\n  ranks 0-2: MPI_Allreduce of 8 bytes\nwhere";
    assert!(status.starts_with(expected), "{status}");

    // The odd rank finishes its call, and waits in the next.
    let status = status_after(4, |rank| {
        if rank.number == 1 {
            rank.all_reduce(16, [STUCK; 2]);
        }
        enter_collective(rank, MPI_Allreduce, AllReduce, 8);
    });
    let expected = "cause: ranks gave different sizes for collective 21 of MPI_COMM_WORLD\n  \
                    rank 1: MPI_Allreduce of 16 bytes\n  ranks 0,2-3: MPI_Allreduce of 8 bytes\nwhere";
    assert!(status.starts_with(expected), "{status}");
}

#[test]
fn sizes_that_may_differ_are_no_mismatch() {
    let status = status_after(2, |rank| {
        let args = rank.collective(WORLD, AllGather, 8 << rank.number);
        rank.enter(MPI_Allgatherv, CommunicationArgs { sizes_vary: true, ..args }, STUCK);
    });
    let expected = "every rank has entered MPI_Allgatherv (collective 21 of MPI_COMM_WORLD), and \
                    ranks 0-1 have waited 3.00 s in it";
    assert_eq!(causes_in(&status), [expected]);
}

#[test]
fn a_cycle_of_waits_is_told_apart_from_the_ranks_that_wait_for_it() {
    let status = status_after(5, |rank| match rank.number {
        number @ 1..=3 => enter_receive(rank, number % 3 + 1),
        _ => enter_receive(rank, 2),
    });
    assert_eq!(causes_in(&status), ["a cycle of waits among ranks 1-3"]);
    let step = "rank 3 has waited 3.00 s for rank 1, in MPI_Recv (a message from rank 1 with tag 5 in \
                MPI_COMM_WORLD)";
    assert_contains(&status, step);
}

#[test]
fn a_cycle_can_lead_through_a_collective() {
    let status = status_after(3, |rank| match rank.number {
        0 => enter_receive(rank, 2),
        _ => enter_collective(rank, MPI_Barrier, Barrier, 0),
    });
    assert_eq!(causes_in(&status)[0], "a cycle of waits among ranks 0,2");
}

#[test]
fn waits_are_followed_into_other_communicators_to_the_rank_that_waits_for_nobody() {
    let status = status_after(4, |rank| match rank.number {
        0 | 1 => enter_collective(rank, MPI_Barrier, Barrier, 0),
        2 => {
            rank.join(9, "pair", 0, 2);
            let args = rank.collective(9, AllReduce, 8);
            rank.enter(MPI_Allreduce, args, STUCK);
        }
        _ => {
            rank.join(9, "pair", 1, 2);
            rank.enter_range("read input", STUCK);
        }
    });
    let [root, effect] = causes_in(&status)[..] else { panic!("{status}") };
    assert!(
        root.starts_with("rank 3 never entered MPI_Allreduce (collective 1 of pair)"),
        "{status}"
    );
    assert!(effect.starts_with("ranks 2-3 never entered MPI_Barrier"), "{status}");
}

#[test]
fn a_message_that_was_never_sent_names_its_sender() {
    let status = status_after(3, |rank| match rank.number {
        0 => enter_receive(rank, 1),
        1 => enter_receive(rank, 2),
        _ => rank.enter_range("solve", STUCK),
    });
    let expected =
        "rank 2 never sent the message in MPI_COMM_WORLD for which rank 1 has waited 3.00 s";
    assert_eq!(causes_in(&status), [expected]);
}

#[test]
fn a_healthy_job_that_is_killed_has_groups_and_no_cause() {
    let trace = job(3, STUCK + MS, |rank| match rank.number {
        0 => rank.enter_range("solve", STUCK),
        _ => enter_collective(rank, MPI_Allreduce, AllReduce, 8),
    });
    let status = status_of(trace.path());
    assert!(
        status.starts_with(
            "where the ranks are:\n  rank 0: died of signal 9 in range solve\n  ranks 1-2: "
        ),
        "{status}"
    );
}
