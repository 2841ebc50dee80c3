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

#[test]
fn ten_million_texts_take_no_more_memory_than_a_few() {
    let peak_kib = |count: u32| {
        let (program, count) = (built("many_names"), count.to_string());
        let run =
            Job::of(&["/usr/bin/time", "-f", "peak %M", program.to_str().unwrap(), &count]).run();
        assert!(
            !run.stderr.contains("dropped") || run.stderr.contains(" 0 dropped"),
            "{}",
            run.stderr
        );
        let stored = run.files("trace")[0].metadata().unwrap().len();
        assert!(stored > 4 * count.parse::<u64>().unwrap(), "only {stored} bytes");
        run.stderr.rsplit_once("peak ").unwrap().1.trim().parse::<u64>().unwrap()
    };
    let (few, many) = (peak_kib(100_000), peak_kib(10_000_000));
    assert!(many < few + 1024, "{few} KiB, then {many}");
}
