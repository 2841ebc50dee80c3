//! Code addresses, as function, file and line.

use super::*;
use crate::launch::{launch, script};
use std::path::PathBuf;
use std::process::Command;
use tempfile::TempDir;

/// Each operation, the comment on its line, and the function that has it.
const PLACES: [(&str, &str, &str); 6] = [
    ("omp_parallel", "the first region", "main"),
    ("omp_parallel", "the second region", "main"),
    ("omp_task (complete)", "the outer task", "spawn"),
    ("omp_task (complete)", "the inner task", "spawn"),
    ("omp_mutex_acquire (lock)", "the lock", "add_one"),
    ("omp_mutex_acquire (critical)", "the critical section", "main"),
];

fn source() -> PathBuf {
    repository().join("tests/programs/omp_places.c")
}

fn line_of(comment: &str) -> usize {
    let text = std::fs::read_to_string(source()).unwrap();
    1 + text.lines().position(|line| line.contains(comment)).unwrap()
}

/// A directory with a program called `app`.
struct Build(TempDir);

impl Build {
    fn new(script: &str) -> Self {
        let build = Self(TempDir::new().unwrap());
        build.shell(script);
        build
    }

    fn shell(&self, script: &str) {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.0).env("SOURCE", source());
        let (status, _, stderr) = execute(command.env("CC", "clang-19 -fopenmp"));
        assert!(status.success(), "{script}: {stderr}");
    }

    fn run(&self) -> Run {
        Job::of(&[self.0.path().join("app").to_str().unwrap()]).run()
    }
}

#[track_caller]
fn assert_lines(summary: &str) {
    for (operation, comment, function) in PLACES {
        let line = line_of(comment);
        assert_contains(summary, &format!("  {operation} at omp_places.c:{line} in {function}\n"));
    }
}

fn regions(summary: &str) -> Vec<&str> {
    let regions = counts(summary, "OpenMP regions");
    assert!(regions.len() == 2 && regions.iter().all(|region| region.1 == 1), "{summary}");
    regions.into_iter().map(|region| region.0).collect()
}

#[track_caller]
fn assert_offsets_only(summary: &str) {
    let is_offset =
        |name: &&str| name.starts_with("omp_parallel at app+0x") && !name.contains(" in ");
    assert!(regions(summary).iter().all(is_offset), "{summary}");
}

macro_rules! builds_with_lines {
    ($($test:ident: $script:literal;)*) => {$(
        #[test]
        fn $test() {
            let build = Build::new($script);
            assert_lines(&summary_with(&build.run(), &["--top", "30"]));
        }
    )*};
}

builds_with_lines! {
    lines_come_from_dwarf_5_in_an_optimized_pie: "$CC -O2 -gdwarf-5 $SOURCE -o app";
    lines_come_from_dwarf_4_at_a_fixed_address: "$CC -gdwarf-4 -no-pie $SOURCE -o app";
    lines_come_from_cpp_that_lld_linked: "$CC -O2 -g -fuse-ld=lld -x c++ $SOURCE -o app -lstdc++";
    lines_come_from_gcc: "gcc -O0 -g -fopenmp $SOURCE -o app";
    lines_come_from_cpp_that_gcc_optimized: "g++ -O2 -gdwarf-4 -gz -fopenmp -x c++ $SOURCE -o app";
    lines_come_from_gccs_split_dwarf: "gcc -O2 -g -gsplit-dwarf -fopenmp $SOURCE -o app";
    lines_come_from_line_tables_alone: "$CC -O2 -gline-tables-only $SOURCE -o app";
    lines_come_from_split_dwarf: "$CC -O2 -g -gsplit-dwarf -c $SOURCE -o a.o; $CC a.o -o app";
    lines_come_from_compressed_sections: "$CC -O2 -g -gz=zlib $SOURCE -o app";
    lines_come_from_a_program_without_a_build_id: "$CC -O2 -g -Wl,--build-id=none $SOURCE -o app";
    lines_come_from_a_shared_library:
        "$CC -O2 -g -shared -fPIC $SOURCE -o lib.so; $CC $PWD/lib.so -o app";
    lines_come_through_a_debug_link:
        "$CC -O2 -g $SOURCE -o app; objcopy --only-keep-debug --compress-debug-sections=zstd app app.debug
        objcopy --strip-all --add-gnu-debuglink=app.debug app";
}

#[test]
fn the_export_has_the_function_the_file_and_the_line_beside_the_offset() {
    let run = Job::new("omp_places").run();
    let timeline = run.timeline();
    for (operation, comment, function) in PLACES {
        let events = timeline.named(operation);
        let event = events.iter().find(|event| event.args["line"] == line_of(comment)).unwrap();
        assert_eq!(event.args["function"], function);
        assert_eq!(event.args["file"], source().to_str().unwrap());
        assert_contains(event.args["code"].as_str().unwrap(), "omp_places+0x");
    }
}

#[test]
fn code_that_gcc_outlined_has_the_users_function() {
    let build = Build::new("gcc -O2 -g -fopenmp -c $SOURCE -o a.o; $CC a.o -o app");
    let run = build.run();
    let timeline = run.timeline();
    let waits = timeline.named("omp_mutex_acquire (critical)");
    assert!(!waits.is_empty() && waits.iter().all(|wait| wait.args["function"] == "main"));
}

#[test]
fn a_debug_file_is_found_by_its_build_id_and_a_stale_link_is_not_followed() {
    let build = Build::new(
        "$CC -O2 -g -Wl,--build-id=0xabcdef01 $SOURCE -o app; mkdir -p debug/.build-id/ab
        objcopy --only-keep-debug app debug/.build-id/ab/cdef01.debug
        cp app app.debug; objcopy --strip-all --add-gnu-debuglink=app.debug app
        $CC -O2 -g $SOURCE -o app.debug",
    );
    let (run, directory) = (build.run(), build.0.path().join("debug"));
    assert_offsets_only(&run.summary());
    assert_lines(&summary_with(&run, &["--top", "30", "--debug-dir", directory.to_str().unwrap()]));
}

#[test]
fn a_symbol_table_gives_the_function_and_keeps_its_regions_apart() {
    let build = Build::new("$CC -O2 $SOURCE -o app");
    let summary = build.run().summary();
    let has_function = |name: &&str| name.contains(" at app+0x") && name.ends_with(" in main");
    assert!(regions(&summary).iter().all(has_function), "{summary}");
}

const REBUILD: &str = "(echo; cat $SOURCE) >moved.c; $CC -O2 -g $FLAG moved.c -o app";

#[test]
fn a_trace_keeps_its_names_through_a_rebuild_and_a_move() {
    for flag in ["FLAG=-Wl,--build-id", "FLAG=-Wl,--build-id=none"] {
        let build = Build::new(&format!("{flag}; $CC -O2 -g $FLAG $SOURCE -o app"));
        let app = build.0.path().join("app").display().to_string();
        let runs = [
            build.run(),
            // This rank prints and exports nothing.
            Job::of(&[&app]).env("PMI_RANK", 1).run(),
            Job::of(&[&app]).env("ROCPROF_TOTALS_ONLY", 1).env("ROCPROF_LOG", "off").run(),
            launch(&format!("-d trace -f none -- {app}")).env("PMI_RANK", 1).run(),
        ];
        build.shell(&format!("{flag}; {REBUILD}"));
        for run in &runs {
            let summary = summary_with(run, &["--top", "30"]);
            assert_lines(&summary);
            assert!(!summary.contains("no source lines"), "{summary}");
        }
        build.shell("rm app");
        let regions = runs[0].timeline();
        assert_eq!(regions.named("omp_parallel")[0].args["line"], line_of("the first region"));
    }
}

/// Returns a build of a program that goes on after `main` with that C statement.
fn ending_with(statement: &str) -> Build {
    Build::new(&format!(
        "echo '#include <signal.h>\n#include <unistd.h>
         __attribute__((destructor)) static void end(void) {{ {statement}; }}' >end.c
         $CC -O2 -g -Wl,--build-id $SOURCE end.c -o app; cp app saved"
    ))
}

#[test]
fn a_program_that_is_replaced_while_it_runs_keeps_its_names() {
    let build = ending_with(r#"unlink("app")"#);
    let app = build.0.path().join("saved");
    for way in ["LD_PRELOAD=$(rocprof-rs path)", "rocprof-rs --"] {
        let text =
            format!("cp {} app; ROCPROF_OUTPUT_PATH=trace {way} ./app; ! ls app", app.display());
        assert_lines(&summary_with(&script(&text).run(), &["--top", "30"]));
    }
}

#[test]
fn a_killed_process_gets_its_names_from_the_launcher_the_first_reader_or_a_saved_copy() {
    let build = ending_with("raise(SIGKILL)");
    let app = build.0.path().join("app").display().to_string();
    let [read, unread] = [(); 2].map(|()| Job::of(&[&app]).run_to_any_end());
    let launched = launch(&format!("-d trace -f none -- {app}")).run_to_any_end();
    read.summary();
    build.shell(&format!("mkdir -p kept/v1; mv saved kept/v1; {REBUILD}; cp app kept"));
    for run in [&read, &launched] {
        assert_lines(&summary_with(run, &["--top", "30"]));
    }

    assert_offsets_only(&unread.summary());
    assert_contains(&unread.summary(), "/app: it has changed since the run");
    let (_, json, warning) =
        tool(&[&"export", &unread.path("trace"), &"-f", &"chrome", &"-o", &"-"]);
    assert!(warning.contains("has changed") && !json.contains("moved.c"), "{warning}");
    build.shell("rm app");
    assert_contains(&unread.summary(), "/app: No such file");
    let kept = build.0.path().join("kept").display().to_string();
    assert_lines(&summary_with(&unread, &["--top", "30", "--debug-dir", &kept]));
}

#[test]
fn a_trace_that_is_too_large_to_read_at_exit_keeps_its_names_too() {
    let build = Build::new(&format!("cp {} app", built("omp_events").display()));
    let app = build.0.path().join("app").display().to_string();
    let run = Job::of(&[&app, "parallel", "600000", "1"]).env("ROCPROF_LOG", "off").run();
    build.shell("rm app");
    let summary = summary_with(&run, &["--name", "omp_parallel"]);
    assert_contains(&summary, "  omp_parallel at omp_events.c:");
}

#[test]
fn fortran_procedures_have_the_names_that_their_author_wrote() {
    let source = repository().join("tests/programs/omp_modules.f90").display().to_string();
    for (flags, expected) in
        [("-g", ["heat", "relax", "solver::sweep"]), ("", ["MAIN", "relax_", "solver::sweep"])]
    {
        let build = Build::new(&format!(
            "gfortran {flags} -fopenmp -c {source} -o a.o; $CC a.o -o app -lgfortran -lm"
        ));
        let summary = build.run().summary();
        let regions = counts(&summary, "OpenMP regions");
        let mut functions =
            Vec::from_iter(regions.iter().map(|it| it.0.rsplit(" in ").next().unwrap()));
        functions.sort();
        assert_eq!(functions, expected, "{summary}");
    }
}
