//! Markers that are misused harm neither the program nor the rest of its trace.

use super::*;

#[test]
fn odd_texts_and_unmatched_ends_leave_the_other_ranges_whole() {
    let run = Job::new("bad_markers").run();
    assert_eq!(run.stdout, "-1\n-1\n0\n");
    assert_eq!(run.stdout, Job::new("bad_markers").untraced().run().stdout);
    let (timeline, cut) = (run.timeline(), "x".repeat(4096) + "…");
    let whole = ["around", "kept", "handed over", "last"];
    let expected = [("", 6), ("\u{fffd}\u{fffd}", 3), (&cut, 3)];
    assert_eq!(
        timeline.counts("marker"),
        whole.map(|name| (name, 1)).into_iter().chain(expected).collect()
    );
    let [around, kept, handed_over, last] = whole.map(|name| timeline.only(name));
    assert!(around.contains(kept) && kept.contains(last) && handed_over.end() <= last.start());
    assert!(!timeline.of_kind("marker").iter().any(|event| event.is_unfinished()));
    assert_eq!(timeline.dropped(), 0);
}

/// The limit is on private memory, which leaves out the backlog in the live file. The process needs
/// 25 MiB with the heap's reserves, so one byte more for each text would exceed it.
#[test]
fn ten_million_texts_take_no_memory_of_their_own() {
    let run = with_private_memory(30, "many_names 10000000").run();
    assert_contains(&run.stderr, "10,000,000 records, 0 dropped");
    assert!(!run.stderr.contains("cannot get memory"), "{}", run.stderr);
}
