//! Counts that are in several chunks, incomplete, or many.

use super::*;
use std::process::Command;

const MANY: &str = "TA_TA_BUSY[11] SQ_WAVES";

/// Those come after 2,240 other values.
fn with_three_parts() -> Counted {
    let mut group = group(0, MANY);
    let filler = self::group(0, "TD_TD_BUSY_sum").counters.remove(0);
    group.counters.splice(0..0, vec![filler; 20]);
    let mut counted = Counted::new(SyntheticTrace::alone());
    counted.add_group(1, group);
    assert_eq!(counted.parts(1, 1, 1).len(), 3);
    counted
}

#[test]
fn a_dispatchs_parts_may_end_up_in_any_chunks_of_its_ring() {
    let mut counted = with_three_parts();
    for dispatch in 1..=8 {
        // Each bit says whether a chunk ends after that part. Another ring's then comes between.
        for (index, part) in counted.parts(dispatch, 1, dispatch).iter().enumerate() {
            counted.synthetic.words(part);
            if dispatch >> index & 1 == 1 {
                counted.synthetic.next_chunk_of(2);
                counted.dispatch(100 * dispatch + index as u64, "other", 1, 9);
                counted.synthetic.next_chunk();
            }
        }
        counted.kernel(dispatch, "scale", 1);
    }
    let exported = Exported::new(counted.synthetic.stored().path(), "counters", &["--name=scale"]);
    assert_values(&exported, &values(&Vec::from_iter((1..=8).map(|id| (id, id))), MANY, None));
}

#[test]
fn counts_that_lack_a_part_or_their_group_are_reported_and_never_shown() {
    let mut counted = with_three_parts();
    for (dispatch, missing) in (1..).zip(0..4) {
        let mut parts = counted.parts(dispatch, 1, 5);
        parts.drain(missing..3.min(missing + 1));
        counted.synthetic.words(&parts.concat());
        counted.kernel(dispatch, "scale", 1);
    }
    // One has no values at all, and one a group of which a line is lost.
    let line =
        TextId(counted.synthetic.text(group(0, MANY).to_lines()[0].as_bytes(), TextRole::Symbol));
    counted.synthetic.define(CounterGroup { id: 2, agent: 1, index: 0, line });
    for (dispatch, group, raw) in [(5, 1, &[][..]), (6, 2, &[7; 16])] {
        counted
            .synthetic
            .words(&Vec::from_iter(Counts::parts(dispatch, group, raw).flat_map(|it| it.words())));
        counted.kernel(dispatch, "scale", 1);
    }
    let trace = counted.synthetic.stored();
    let answers = answers_with(trace.path(), &[]);
    assert_figure(&answers, "scale", "SQ_WAVES", &[5]);
    let mut warnings = vec![answers["warnings"].to_string()];
    for format in ["counters", "csv", "json"] {
        let exported = Exported::new(trace.path(), format, &[]);
        assert_values(&exported, &values(&[(4, 5)], MANY, None));
        warnings.push(exported.stderr);
    }
    for warnings in warnings {
        assert_contains(&warnings, "5 of 6 counted dispatches lack some values, and show none");
        assert_contains(&warnings, "has counters that cannot be read");
    }
}

#[test]
fn memory_does_not_grow_with_the_dispatches_of_any_pass() {
    let peak_kib = |dispatches: u64| {
        let trace = tempfile::tempdir().unwrap();
        for (pass, names) in (1..).zip(["SQ_WAVES TCC_MISS_sum", "TCC_HIT_sum"]) {
            let mut counted = Counted::of(pass, names);
            let raw = raw(&counted.groups[0].1, 1);
            for dispatch in 1..=dispatches {
                let parts = Counts::parts(dispatch, 1, &raw).flat_map(|part| part.words());
                counted.synthetic.words(&Vec::from_iter(parts));
                counted.kernel(dispatch, "scale", 1);
                if dispatch % 200 == 0 {
                    counted.synthetic.next_chunk();
                }
            }
            counted.synthetic.store(trace.path());
        }
        let mut command = Command::new("/usr/bin/time");
        // On several cores, the output of a later pass may wait in memory, up to a limit of its own.
        // SAFETY: the call has no arguments.
        let core = unsafe { libc::sched_getcpu() }.to_string();
        command.args(["-f", "%M", "taskset", "--cpu-list", &core]).arg(executable());
        command.args(["export", "-f", "chrome", "-o", "-", "--metric=L2CacheHit"]);
        let (status, json, peak) = execute(command.arg(trace.path()));
        assert!(status.success(), "{peak}");
        assert_eq!(json.matches(r#""L2CacheHit":"#).count() as u64, dispatches);
        peak.trim().parse::<u64>().unwrap()
    };
    // The raw values of the second are 20 MiB.
    let (few, many) = (peak_kib(1000), peak_kib(36_000));
    assert!(many < few + 3072, "{few} KiB, then {many}");
}
