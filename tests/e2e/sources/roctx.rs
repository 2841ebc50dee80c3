//! ROCTx.

use crate::harness::*;

#[test]
fn ranges_marks_names_and_pauses_are_recorded() {
    let run = Job::new("roctx_api").run();
    assert_eq!(run.stdout, "0 1 1 1 1 0 -1 errno kept\n");
    assert_eq!(run.stdout, Job::new("roctx_api").untraced().run().stdout);
    let timeline = run.timeline();
    let once = [
        "first",
        "from the helper",
        "inner",
        "outer",
        "second",
        "text 0",
        "text 1",
        "text 2",
        "timed",
    ];
    let expected =
        once.map(|name| (name, 1)).into_iter().chain([("enough to fill the ring", 100_000)]);
    assert_eq!(timeline.counts("marker"), expected.collect());
    timeline.assert_nested();

    let [outer, inner, mark] = ["outer", "inner", "text 1"].map(|name| timeline.only(name));
    assert_eq!((&*outer.ph, &*mark.ph, outer.tid), ("X", "i", outer.pid));
    assert!(outer.contains(inner) && inner.contains(mark));
    assert_eq!(
        [inner, mark].map(|event| event.number("ancestor_id")),
        [outer, inner].map(Event::correlation_id)
    );

    // It was stopped on another thread.
    let (second, helper) = (timeline.only("second"), timeline.only("from the helper"));
    assert!(second.contains(helper) && second.number("thread") == second.pid);
    let names = timeline.named("thread_name");
    assert_eq!(
        names.iter().find(|name| name.tid == helper.tid).unwrap().args["name"],
        "helper \"one\""
    );
    assert_contains(&run.stderr, "roctxRangePop was called with no range open");

    // The program's readings enclose the mark however it is scheduled. The microsecond is the error
    // that we allow in converting from the TSC; `library::clock` allows none without the TSC.
    let ([before, after], time) =
        (printed_times(&run.stderr, "timed")[0], timeline.only("timed").start());
    assert!(
        (before - 1000..after + 1000).contains(&time),
        "{time} is not CLOCK_BOOTTIME, {before} to {after}"
    );
}

#[test]
fn markers_work_from_the_first_constructor_to_the_last_destructor() {
    let timeline = Job::new("roctx_lifetime").run().timeline();
    let range = timeline.only("whole life");
    assert!(!range.is_unfinished() && range.contains(timeline.only("last destructor")));
}

#[test]
fn odd_text_is_kept_cut_or_replaced() {
    let names = |variant| -> Vec<String> {
        let timeline = Job::of(&["odd_strings", variant]).run().timeline();
        timeline.of_kind("marker").iter().map(|event| event.name.clone()).collect()
    };
    assert_eq!(names("null"), [""; 150]);
    assert_eq!(names("huge")[0], format!("A{}…", "x".repeat(4095)));
    let bytes: Vec<u8> = [b'A'].into_iter().chain((1..255).rev()).collect();
    assert_eq!(names("bytes")[0], String::from_utf8_lossy(&bytes));
}

#[test]
fn a_forked_child_keeps_the_open_ranges_in_a_trace_of_its_own() {
    let run = Job::new("roctx_habits fork").run();
    let files = run.files("trace");
    assert_eq!(files.len(), 2);
    // Each file alone.
    let timelines: Vec<_> = files.iter().map(|file| Timeline::export(file)).collect();
    let [one, other] = [0, 1].map(|index| timelines[index].only("open at the fork"));
    assert!(one.pid != other.pid && one.correlation_id() == other.correlation_id());
    assert_eq!(
        run.timeline().counts("marker"),
        [("after", 1), ("before", 1), ("open at the fork", 2)].into()
    );
}
