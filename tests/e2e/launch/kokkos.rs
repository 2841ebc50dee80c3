//! `--kokkos-trace`, with the real Kokkos.

use super::*;

#[test]
fn kokkoss_loops_regions_sections_and_fences_become_ranges() {
    // Debian's Kokkos reads only the older of the two variables, which is set if the user had set it.
    let job = launch("--kokkos-trace -f none -- @kokkos_loops");
    let run = job.env("KOKKOS_PROFILE_LIBRARY", "other.so").run();
    assert_eq!(run.stdout, "45\n");
    assert_contains(run.messages()[0], "replaces KOKKOS_PROFILE_LIBRARY=other.so");
    let timeline = stored(&run);
    for name in ["for", "reduce", "scan"] {
        assert!(timeline.only("region").contains(timeline.only(name)), "{name}");
    }
    let ends = |name| timeline.named(name).iter().filter(|event| event.ph != "e").count();
    assert_eq!(["section", "fence", "event"].map(ends), [2, 1, 1]);
    assert!(!timeline.events.iter().any(Event::is_unfinished));
}

#[test]
fn the_flag_names_the_connector_and_renames_kernels_unless_told_otherwise() {
    let variables = |flags| launch(&format!("--kokkos-trace {flags} -- env")).run().stdout;
    let all = variables("--kernel-trace");
    let connector = built("prefix/lib/librocprof_rs_kokkos.so");
    assert_contains(&all, &format!("KOKKOS_TOOLS_LIBS={}\n", connector.display()));
    assert_contains(&all, "ROCPROF_KERNEL_RENAME=1\n");
    assert!(!all.contains("KOKKOS_PROFILE_LIBRARY"));
    assert_contains(&variables("--kernel-rename=no"), "ROCPROF_KERNEL_RENAME=0\n");
}

#[test]
fn the_connector_does_nothing_in_a_process_without_the_library() {
    let connector = built("prefix/lib/librocprof_rs_kokkos.so");
    let job =
        Job::new("kokkos_loops").untraced().env("KOKKOS_PROFILE_LIBRARY", connector.display());
    let run = job.run();
    assert_eq!((&*run.stdout, &*run.stderr, run.files(".")), ("45\n", "", Vec::new()));
}
