//! Allocations, their peak, what is never freed, and pageable copies, against arithmetic.

use super::*;
use crate::on_each_rocm;

const MIB: u64 = 1 << 20;

fn planted(mode: &str, rocm: u32) -> (Run, Value) {
    let run = Job::new(&format!("hip_memory_{rocm} {mode}")).rocm(rocm).run();
    let answers = answers_of(&run);
    (run, answers)
}

fn gpu(answers: &Value) -> &Value {
    list(&answers["memory"]["agents"]).iter().find(|agent| agent["name"] == "GPU 0").unwrap()
}

fn memory_that_grows_is_found_with_its_range(rocm: u32) {
    let (run, answers) = planted("leak", rocm);
    let ranges = &answers["memory"]["ranges"];
    let [grow, scratch] = ["grow", "scratch"].map(|name| row(ranges, name));
    assert_eq!([&grow["unfreed_allocations"], &grow["unfreed_bytes"]], [20, 20 * 64 * MIB]);
    assert_eq!([&scratch["allocated_bytes"], &scratch["unfreed_bytes"]], [20 * 32 * MIB, 0]);

    // HIP has some memory of its own, which it never frees.
    let unfreed: u64 = list(&ranges["rows"]).iter().map(|row| number(&row["unfreed_bytes"])).sum();
    assert_eq!(gpu(&answers)["unfreed_bytes"], unfreed);
    assert_eq!(gpu(&answers)["peak_bytes"], unfreed + 32 * MIB);
    assert!(topics(&answers).contains(&"memory_growth"), "{answers:#}");
    assert_contains(&run.summary(), "1.34 GB from 20 allocations in grow is never freed");
}

fn pageable_copies_are_told_from_pinned_ones(rocm: u32) {
    for (mode, found, absent) in [
        ("pageable", "pageable", "pinned"),
        ("pinned", "pinned", "pageable"),
        ("registered", "pinned", "pageable"),
    ] {
        let (run, answers) = planted(mode, rocm);
        let copies = &answers["memory"][format!("{found}_copies")];
        // On a busy machine, the copies may be too small a part of the run for a finding.
        for finding in list(&answers["findings"]).iter().filter(|it| it["topic"] == "copies") {
            assert_eq!(finding.to_string().contains("hipHostRegister"), mode == "pageable");
        }
        // HIP may make the small copy on the CPU, with no record.
        let bytes = number(&copies["bytes"]);
        assert!([0, 20 * 1024].contains(&(bytes - 20 * 8 * MIB)), "{mode}: {copies}");
        assert!(
            answers["memory"][format!("{absent}_copies")].is_null(),
            "{mode}: {}",
            answers["memory"]
        );
        assert_eq!(
            run.summary().contains("  pageable memory\n"),
            mode == "pageable",
            "{}",
            run.summary()
        );
    }
}

on_each_rocm!(memory_that_grows_is_found_with_its_range, pageable_copies_are_told_from_pinned_ones);

#[test]
fn memory_that_is_allocated_once_and_kept_gets_no_finding() {
    let (_, answers) = planted("steady", 6);
    assert_eq!(row(&answers["memory"]["ranges"], "grow")["unfreed_bytes"], 20 * 64 * MIB);
    assert!(!topics(&answers).contains(&"memory_growth"), "{answers:#}");
}

#[test]
fn a_free_that_was_not_recorded_is_not_taken_for_a_leak() {
    let (_, answers) = planted("paused", 6);
    let scratch = row(&answers["memory"]["ranges"], "scratch");
    assert_eq!(scratch["allocated_bytes"], 20 * 32 * MIB);
    assert!(scratch["unfreed_bytes"].is_null() && gpu(&answers)["peak_bytes"].is_null());
    assert!(!topics(&answers).contains(&"memory_growth"), "{answers:#}");
}
