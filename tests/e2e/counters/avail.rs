//! `rocprof-rs avail`

use super::*;

/// The rows of the table of counters, each as its words.
fn listed(run: &Run) -> Vec<Vec<&str>> {
    let rows = run.stdout.lines().skip_while(|line| !line.starts_with("COUNTER ")).skip(1);
    rows.map(|row| row.split_whitespace().collect()).collect()
}

#[test]
fn it_lists_the_gpus_and_the_counters_that_they_have() {
    let run = launch("avail").rocm(7).env("SIMGPU_DEVICES", 2).run();
    let gpus: Vec<_> = run.stdout.lines().skip(1).take_while(|line| !line.is_empty()).collect();
    assert!(gpus.len() == 2 && gpus[1].starts_with("1    gfx90a "), "{gpus:?}");
    let rows = listed(&run);
    assert!(rows.iter().any(|row| row[..4] == ["TCC_HIT", "TCC", "32", "Hits"]), "{rows:?}");
    assert!(rows.len() > 100 && !run.stdout.contains("cannot be counted"));
    assert_contains(&launch("avail").rocm(5).run().stdout, "Counting needs aqlprofile");
}

#[test]
fn categories_and_patterns_narrow_the_list_of_any_architecture() {
    let run = launch("avail --arch gfx942 -c derived -r ^valu -r ^L2CacheHit --formulas").run();
    let rows = listed(&run);
    assert!(rows.contains(&vec!["VALUInsts", "derived", "SQ_INSTS_VALU/SQ_WAVES"]), "{rows:?}");
    assert!(rows.iter().all(|row| row[0].starts_with("VALU") || row[0] == "L2CacheHit"));
    let run = launch("avail --arch gfx908 -c grbm,TCC").run();
    let mut blocks: Vec<&str> = listed(&run).iter().map(|row| row[1]).collect();
    blocks.dedup();
    assert_eq!(blocks, ["GRBM", "TCC"]);
}

#[test]
fn with_no_gpu_it_says_so_and_succeeds_under_each_tools_flag() {
    for line in ["avail", "-L", "--list-avail", "--list-basic", "--list-derived"] {
        assert_contains(&launch(line).run().stdout, "No AMD GPU is visible here");
    }
}

#[test]
fn list_avail_has_rocprofv3s_layout_alone_in_a_file_before_a_program_and_in_a_job() {
    let run = script(&format!(
        r#"on_gpu() {{ {} "$(which rocprof-rs)" "$@"; }}
           on_gpu -L >alone
           on_gpu -d out -o a --list-avail
           rocprof-rs --list-avail=yes --marker-trace -f none -- echo ran >before
           echo '{{"jobs": [{{"list_avail": true}}]}}' >in.json
           on_gpu -i in.json >job"#,
        words("@7").join(" ")
    ))
    .run();
    let [alone, file, before, job] =
        ["alone", "out/a_list_avail.txt", "before", "job"].map(|name| text_of(run.path(name)));
    assert!(alone.starts_with("GPU:0\nName:gfx90a\nCounter_Name        :\t"), "{alone:.200}");
    let entry = |name: &str| {
        let start = format!("Counter_Name        :\t{name}\n");
        alone.split_once(&start).unwrap().1.split("\n\n").next().unwrap()
    };
    assert_contains(entry("TCC_HIT"), "\nBlock               :\tTCC\nDimensions          :\t");
    assert_contains(entry("TCC_HIT"), "DIMENSION_INSTANCE[0:31]");
    assert_contains(entry("VALUInsts"), "\nExpression          :\tSQ_INSTS_VALU/SQ_WAVES\n");
    assert!(run.stdout.is_empty() && file == alone && job == alone);
    assert!(before.starts_with("No AMD GPU") && before.ends_with("\nran\n"), "{before}");
}

#[test]
fn a_bad_filter_gets_the_valid_ones() {
    for (flags, cause) in
        [("--arch gfx1", "gfx90a"), ("-a gfx90a -c SQQ", "SQ, TA"), ("-r (", "--regex")]
    {
        let run = launch(&format!("avail {flags}")).run_to_any_end();
        assert!(!run.status.success());
        assert_contains(&run.stderr, cause);
    }
}
