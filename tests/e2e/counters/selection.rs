//! The ways to name counters and to define them, and what is wrong with each before the run.

use super::*;
use crate::launch::skipped;
use tempfile::TempDir;

/// `FILE` in the line is the file's path.
fn with_file(name: &str, content: &[u8], line: &str, variable: Option<&str>) -> Run {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join(name).display().to_string();
    std::fs::write(&file, content).unwrap();
    let job = launch(&line.replace("FILE", &file)).env("SIMGPU_LOG", "simgpu.log");
    variable.into_iter().fold(job, |job, name| job.env(name, &file)).run_to_any_end()
}

#[track_caller]
fn counted(run: &Run) -> String {
    assert!(run.status.success(), "{}", run.stderr);
    all_counted(run)[0].names()
}

#[track_caller]
fn refusal(run: Run) -> String {
    assert_eq!((run.status.code(), &*run.stdout, run.files(".")), (Some(2), "", Vec::new()));
    run.stderr
}

#[test]
fn every_form_of_file_reads_alike_as_people_save_it() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    let files: [(&str, Vec<u8>); 7] = [
        ("a.txt", "pmc: SQ_WAVES VALUInsts".into()),
        ("b.TXT", "\u{feff}# mine\r\n\r\n PMC :\tsq_waves,valuinsts, # two\r\n".into()),
        ("c.txt", utf16("\u{feff}pmc: SQ_WAVES VALUInsts\r\n")),
        ("d.json", "\u{feff}{\"Jobs\": [{\"PMC\": [\"sq_waves\", \"VALUInsts\"]}]}\r\n".into()),
        ("e.yml", "\u{feff}# mine\r\njobs:\r\n  - pmc:\r\n    - SQ_WAVES, VALUInsts\r\n".into()),
        ("f.xml", "<metric name=\"SQ_WAVES,VALUInsts\"></metric>\r\n".into()),
        (
            "g.cfg",
            "\u{feff}$A = sq_waves\r\nomnitrace_rocm_events\t= $A VALUInsts # two\r\n".into(),
        ),
    ];
    for (name, content) in files {
        let run = with_file(name, &content, "-i FILE -- @7 @hsa_dispatch 1", None);
        assert_eq!(counted(&run), "SQ_WAVES VALUInsts", "{name}");
    }
}

#[test]
fn a_file_that_asks_for_no_counter_gets_a_line() {
    for (name, content) in [("a.txt", "# none\n"), ("b.cfg", "OMNITRACE_ROCM_EVENT = SQ_WAVES\n")] {
        let run = with_file(name, content.as_bytes(), "-i FILE -- @roctx_lifetime", None);
        assert_contains(run.messages()[0], &format!("{name} asks for no counter"));
    }
}

#[test]
fn omnitraces_config_file_gives_its_text_files() {
    let content = format!("OMNITRACE_USE_ROCPROFILER = ON\nOMNITRACE_ROCM_EVENTS = {OMNITRACES}\n");
    let line = "-d out -o a -- @7 @hsa_dispatch 4";
    let run = with_file("my.cfg", content.as_bytes(), line, Some("OMNITRACE_CONFIG_FILE"));
    assert_eq!(counted(&run).split(' ').count(), 8);
    let files = exports_in(&run, "out");
    assert_eq!(files.iter().filter(|name| name.starts_with("a_rocprof-device-0-")).count(), 8);
    assert_contains(&text_of(run.path("out/a_rocprof-device-0-VALUInsts.txt")), " 27.000000 ");
}

#[test]
fn a_preloaded_library_writes_the_tables_without_being_asked() {
    let run = counting("hsa_dispatch 4", "SQ_WAVES").unset("ROCPROF_OUTPUT_FORMAT").run();
    let file = |end: &str| {
        let mut files = run.messages().into_iter().filter_map(|line| line.strip_prefix("wrote "));
        text_of(run.path(files.find(|file| file.ends_with(end)).expect(&run.stderr)))
    };
    assert_true(&read_table(&file("_counters.csv")), &run);
    assert_eq!(file("_counter_collection.csv").matches("\"SQ_WAVES\"").count(), 5);
}

const XML: &str = "<gfx90a>\n<metric name=SQ_WAVES block=SQ event=4 descr=\"\"></metric>\n\
    <metric name=\"Doubled\" expr=2*SQ_WAVES descr=\"Twice\"></metric>\n</gfx90a>\n";
const YAML: &str = "rocprofiler-sdk:\n  counters:\n  - name: Doubled\n    description: Twice\n    \
    definitions:\n    - architectures: [gfx90a]\n      expression: 2*reduce(SQ_WAVES,sum)\n";

#[test]
fn metrics_are_defined_in_either_of_amds_grammars() {
    let line = "--pmc Doubled -- @7 @hsa_dispatch 3";
    assert_eq!(counted(&with_file("m.xml", XML.as_bytes(), line, Some("ROCP_METRICS"))), "Doubled");
    assert_eq!(
        counted(&with_file("m.yaml", YAML.as_bytes(), &format!("-E FILE {line}"), None)),
        "Doubled"
    );
}

#[test]
fn the_definitions_of_the_rocm_outrank_the_built_in_ones() {
    let rocm = TempDir::new().unwrap();
    let directory = rocm.path().join("share/rocprofiler-sdk");
    std::fs::create_dir_all(&directory).unwrap();
    let own = "  - name: SQ_WAVES\n    description: Waves\n    definitions:\n    \
        - architectures: [gfx90a]\n      block: SQ\n      event: 4\n";
    std::fs::write(directory.join("counter_defs.yaml"), format!("{YAML}{own}")).unwrap();
    let job =
        counting("hsa_dispatch 3", "Doubled VALUInsts").env("ROCM_PATH", rocm.path().display());
    let run = job.run();
    assert_eq!(counted(&run), "Doubled");
    assert_contains(run.messages()[0], "VALUInsts");
}

#[test]
fn a_bad_counter_is_named_with_its_place_before_the_program_starts() {
    for (content, causes) in [
        ("\npmc: SQ_WAVSE", ["in.txt:2: ", "SQ_WAVES"]),
        ("\npmc: TA_TA_BUSY[99]", ["in.txt:2: ", "99"]),
        ("pmc: TA_TA_BUSY[1", ["in.txt:1: ", "TA_TA_BUSY[1"]),
        ("pmc: SQ_WAVES:device=first", ["in.txt:1: ", "device"]),
        ("pmc: SQ_WAVES\nrange: 9:3", ["in.txt:2: ", "expected a range"]),
        ("pmc: SQ_WAVES\nGRBM_COUNT", ["in.txt:2: ", "begins with pmc:"]),
    ] {
        let stderr = refusal(with_file("in.txt", content.as_bytes(), "-i FILE -- echo ran", None));
        causes.iter().for_each(|cause| assert_contains(&stderr, cause));
    }
    let json = b"{\"jobs\": [\n{\"pmc\": [\n\"GPUBussy\"]}]}";
    assert_contains(
        &refusal(with_file("in.json", json, "-i FILE -- echo ran", None)),
        "in.json:3: ",
    );
}

#[test]
fn a_device_that_is_not_there_is_refused_before_the_program_starts() {
    let job = launch("--pmc SQ_WAVES:device=1 -- echo ran").rocm(7).unset("SIMGPU_LOG");
    assert_contains(&refusal(job.run_to_any_end()), "no such device; the number of GPUs is 1");
}

#[test]
fn a_counter_that_cannot_be_counted_is_skipped_with_one_line_among_others() {
    let bad = "SQ_WAVSE GRBM_COUNT:device=16384";
    // Here the launcher sees no GPU, and leaves the device to the library.
    let job = |flags: &str| {
        let line = format!("{flags} -f counters -- @7 @hsa_dispatch 1");
        launch(&line).env("SIMGPU_LOG", "simgpu.log")
    };
    let from_variable = job("--stats").env("OMNITRACE_ROCM_EVENTS", format!("{bad} SQ_WAVES"));
    for job in [job(&format!("--pmc SQ_WAVES {bad}")), from_variable] {
        let run = job.run();
        assert_eq!(counted(&run), "SQ_WAVES");
        for cause in ["unknown counter SQ_WAVSE", "no such device"] {
            let lines = run.messages().into_iter().filter(|line| line.contains(cause));
            assert_eq!(lines.count(), 1, "{}", run.stderr);
        }
    }

    let on_gpu = |flags| launch(&format!("{flags} --pmc SQ_WAVES {bad} -- echo ran")).rocm(7);
    let run = on_gpu("--echo --log-level env").run();
    assert_eq!(skipped(&run).len(), 2);
    assert_contains(&run.stderr, "ROCPROF_COUNTERS=pmc: SQ_WAVES\n");
    let strict = on_gpu("--strict").run_to_any_end();
    assert_eq!((strict.status.code(), &*strict.stdout), (Some(125), ""));
    assert_contains(&strict.stderr, "the program is not run");

    let run = launch("--marker-trace --pmc SQ_WAVSE -- @roctx_pauses a").run();
    assert_eq!((skipped(&run).len(), run.stderr.matches("SQ_WAVSE").count()), (1, 1));
    assert_eq!(Timeline::export(&run.path(".")).counts("marker"), [("a", 1)].into());
}

#[test]
fn an_accumulator_is_skipped_with_the_counter_that_it_was_to_add_up() {
    let run = launch("--pmc SQ_WAVES SQ_LEVEL_WAVSE SQ_ACCUM_PREV_HIRES -- env").run();
    assert_contains(skipped(&run)[1], "SQ_ACCUM_PREV_HIRES follows a counter that is not counted");
    assert_contains(&run.stdout, "ROCPROF_COUNTERS=pmc: SQ_WAVES\n");
}

#[test]
fn one_job_gets_a_directory_for_its_pmc_and_none_for_its_pmc_groups() {
    for (counters, directory) in
        [("pmc: [SQ_WAVES]", "out/pass_1"), ("pmc_groups: [[SQ_WAVES], [GRBM_COUNT]]", "out")]
    {
        let jobs = format!("jobs:\n- {counters}\n");
        let run = with_file("in.yaml", jobs.as_bytes(), "-i FILE -d out -- env", None);
        assert_contains(&run.stdout, &format!("ROCPROF_OUTPUT_PATH={directory}\n"));
    }
}

#[test]
fn a_cyclic_or_malformed_metric_is_named_with_its_file_and_line() {
    for (expression, cause) in
        [("2*Doubled", "itself"), ("2*(SQ_WAVES", ")"), ("2*SQ_WAVEZ", "SQ_WAVES")]
    {
        let content = XML.replace("2*SQ_WAVES", expression);
        let line = "--pmc Doubled -- echo ran";
        let stderr = refusal(with_file("m.xml", content.as_bytes(), line, Some("ROCP_METRICS")));
        assert_contains(&stderr, "m.xml:3: ");
        assert_contains(&stderr, cause);
    }
}

#[test]
fn a_preloaded_library_reports_a_bad_counter_and_counts_the_rest() {
    let run = counting("hsa_dispatch 3", "SQ_WAVSE GRBM_COUNT").run();
    assert_contains(run.messages()[0], "not counted: ROCPROF_COUNTERS: ");
    assert_contains(run.messages()[0], "SQ_WAVES");
    assert_eq!(counted(&run), "GRBM_COUNT");
}
