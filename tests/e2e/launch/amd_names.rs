//! The command under the names `rocprofv3` and `rocprof`.

use super::*;

/// Returns a job that runs a script, with the directory of AMD's names on the path.
fn with_amds_names(text: &str) -> Job {
    script(&format!(r#"PATH=$(rocprof-rs path --prefix)/libexec/rocprof-rs/bin:$PATH; {text}"#))
}

#[test]
fn the_names_are_on_no_path_until_one_is_added() {
    assert!(
        !script("command -v rocprofv3 || command -v rocprof").run_to_any_end().status.success()
    );
}

#[test]
fn rocprof_reads_every_line_as_legacy_rocprofs() {
    let run =
        with_amds_names("rocprof --roctx-trace -o a.csv roctx_slow; rocprof -o b.csv -- true");
    assert_contains(&text_of(run.run().path("a.json")), "sleeping");
    let dispatch = words("@6 @hsa_dispatch 3").join(" ");
    let run = with_amds_names(&format!("rocprof {dispatch}")).run();
    assert_eq!(text_of(run.path("results.csv")).lines().count(), 1 + 4);
    assert!(!run.path("results.stats.csv").exists());
    let run = with_amds_names(&format!("rocprof --stats {dispatch}")).run();
    assert_contains(&text_of(run.path("results.stats.csv")), "reverse");
    let run = with_amds_names("rocprof summary").run_to_any_end();
    assert_eq!(run.status.code(), Some(127), "{}", run.stderr);
}

#[test]
fn rocprof_splits_a_command_in_quotes_of_its_own_and_expands_nothing() {
    let printed = |line: &str| with_amds_names(line).run().stdout;
    assert_eq!(printed(r#"rocprof '"printf [%s] a '\''b c'\'' $HOME"'"#), "[a][b c][$HOME]");
    assert_eq!(printed("rocprof printf [%s] 'a b' --version -h"), "[a b][--version][-h]");
    assert_eq!(printed("rocprof --cmd-qts off 'printf [%s]' 'a b'"), "[a][b]");
    let run = with_amds_names(r#"rocprof "\"echo 'a\"""#).run_to_any_end();
    assert_eq!(run.status.code(), Some(2));
    assert_contains(&run.stderr, "a quote that is not closed");
}

#[test]
fn rocprofv3_reads_only_its_own_lines() {
    let run = with_amds_names("rocprofv3 --marker-trace -f csv -o a -- roctx_slow --version").run();
    assert_contains(&text_of(run.path("a_marker_api_trace.csv")), "sleeping");
    for line in ["--stats touch ran", "--roctx-trace -- touch ran", "summary ran"] {
        let run = with_amds_names(&format!("rocprofv3 {line}")).run_to_any_end();
        assert_eq!((run.status.code(), run.files(".")), (Some(2), Vec::new()), "{line}");
        assert_contains(&run.stderr, "its program goes after --");
    }
}

#[test]
fn each_prints_its_version_as_scripts_parse_it() {
    let run = with_amds_names(
        "mkdir .info; echo 7.2.4-93 >.info/version; export ROCM_PATH=$PWD
        rocprofv3 --version | sed -n 's/^ *\\(version\\|rocm_version\\): //p'
        rocprof --version | grep -i ' version: '
        PKG_CONFIG_PATH=$(rocprof-rs path --prefix)/lib/pkgconfig pkg-config --modversion rocprofiler-sdk",
    )
    .run();
    let lines: Vec<&str> = run.stdout.lines().collect();
    assert_eq!(
        lines,
        [lines[4], "7.2.4", "ROCm version: 7.2.4", "ROCProfiler version: 2.0", lines[4]]
    );
}
