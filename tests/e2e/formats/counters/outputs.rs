use super::*;
use tempfile::TempDir;

const NAMES: &str = "SQ_WAVES VALUInsts TCC_HIT_sum TA_TA_BUSY[11]";

/// Three dispatches on the first GPU, of which one has no wave; one that is not counted; and one on
/// the second GPU, which counts less.
fn on_two_gpus() -> TempDir {
    let mut counted = Counted::of(0, NAMES);
    let fewer = counted.add_group(2, group(0, "SQ_WAVES"));
    counted.dispatch(1, "scale", 1, 3);
    counted.dispatch(2, "scale", 1, 0);
    counted.kernel(3, "skipped", 1);
    counted.dispatch(4, "reverse", fewer, 5);
    counted.dispatch(5, "scale", 1, 1_000_000_007);
    counted.synthetic.range("step", [0, 9000]);
    counted.synthetic.stored()
}

#[test]
fn every_format_has_each_value_and_its_own_way_with_a_division_by_zero() {
    let trace = on_two_gpus();
    for (format, has_zero) in FORMATS {
        let mut all = values(&[(1, 3), (2, 0), (5, 1_000_000_007)], NAMES, has_zero.then_some(0.0));
        all.extend(values(&[(4, 5)], "SQ_WAVES", None));
        let exported = Exported::new(trace.path(), format, &[]);
        assert_values(&exported, &all);
        assert!(!exported.stderr.contains("warning"), "{}", exported.stderr);
    }
}

#[test]
fn a_timeline_has_a_track_for_each_gpu_and_counter_and_the_values_on_the_kernel() {
    let trace = on_two_gpus();
    let perfetto = Exported::new(trace.path(), "pftrace", &[]).perfetto();
    let tracks = list(&perfetto["tracks"]).iter().filter(|track| track["type"] == "counter");
    let mut names: Vec<String> =
        NAMES.split(' ').map(|name| format!("Agent [1] PMC {name}")).collect();
    names.push("Agent [2] PMC SQ_WAVES".into());
    assert_eq!(tracks.map(|track| text(&track["name"])).collect::<Vec<_>>(), names);
    let reverse = list(&perfetto["slices"]).iter().find(|slice| slice["name"] == "reverse");
    assert_eq!(reverse.unwrap()["args"]["SQ_WAVES"], 3000.0);
    let timeline = Timeline::export(trace.path());
    assert_eq!(timeline.only("reverse").args["counters"], json!({"SQ_WAVES": 3000.0}));
    assert!(!timeline.only("skipped").args.contains_key("counters"));
}

#[test]
fn rocprofv3s_files_have_its_columns_its_digits_and_its_descriptions() {
    let trace = on_two_gpus();
    let csv = Exported::new(trace.path(), "csv", &[]).read("_counter_collection.csv");
    let lines: Vec<&str> = csv.lines().collect();
    assert_eq!(
        lines[0].replace('"', ""),
        "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Id,\
        Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,\
        SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp"
    );
    assert_eq!(
        lines[1],
        r#"1,1,"Agent 1",1,7,7,1536,1,"scale",128,0,0,0,0,0,"SQ_WAVES",2920.000000,1000001000,1000001100"#
    );
    assert_contains(lines[6], r#","VALUInsts",0.00000000e+00,"#);

    let described = Exported::new(trace.path(), "rocpd", &[]).sqlite(
        "SELECT agent_abs_index AS agent, name, block, is_derived, expression FROM pmc_info
        WHERE name IN ('SQ_WAVES', 'VALUInsts') ORDER BY agent, name",
    );
    let waves = |agent| json!({"agent": agent, "name": "SQ_WAVES", "block": "SQ", "is_derived": 0, "expression": ""});
    let ratio = json!({
        "agent": 1, "name": "VALUInsts", "block": "", "is_derived": 1,
        "expression": "SQ_INSTS_VALU/SQ_WAVES",
    });
    assert_eq!(described, json!([waves(1), ratio, waves(2)]));

    // Each sample has a record, in the order of the counter's instances.
    let json = &Exported::new(trace.path(), "json", &[]).json("")["rocprofiler-sdk-tool"][0];
    let (counter, first) =
        (&json["counters"][0], &json["callback_records"]["counter_collection"][0]);
    let engine = json!({"dimension_name": "DIMENSION_SHADER_ENGINE", "index": 7});
    assert_eq!(
        (&counter["name"], &counter["instances"][7]["dimensions"][0]),
        (&json!("SQ_WAVES"), &engine)
    );
    assert_eq!(first["records"][7], json!({"counter_id": counter["id"], "value": 715.0}));
    assert_eq!(first["dispatch_data"]["dispatch_info"]["agent_id"], counter["agent_id"]);
}

#[test]
fn legacy_tables_have_only_the_counted_dispatches_under_their_numbers_in_the_run() {
    let legacy = Exported::new(on_two_gpus().path(), "rocprof", &[]);
    let columns = r#"SELECT "Index" AS i, KernelName AS name, SQ_WAVES > 0 AS has_waves FROM"#;
    let row =
        |it: &Value| json!([it["i"], it["name"], it["has_waves"] == true || it["has_waves"] == 1]);
    let expected =
        json!([[0, "scale", true], [1, "scale", false], [3, "reverse", true], [4, "scale", true]]);
    for rows in
        [legacy.duckdb(&format!("{columns} 'out.csv'")), legacy.sqlite(&format!("{columns} KERN"))]
    {
        assert_eq!(list(&rows).iter().map(row).collect::<Value>(), expected);
    }
    assert!(!legacy.read(".stats.csv").contains("skipped"));
}

#[test]
fn omnitrace_gets_a_table_for_each_gpu_and_counter() {
    let (trace, directory) = (on_two_gpus(), TempDir::new().unwrap());
    assert!(
        tool(&[&"export", &trace.path(), &"-f", &"omnitrace", &"-o", &directory.path()])
            .0
            .success()
    );
    let names = directory.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    let wanted = ["0-SQ_WAVES", "0-TA_TA_BUSY_11", "0-TCC_HIT_sum", "0-VALUInsts", "1-SQ_WAVES"];
    assert_eq!(names, wanted.map(|name| format!("rocprof-device-{name}.txt")));

    let table = std::fs::read_to_string(directory.path().join(&names[1])).unwrap();
    let lines: Vec<&str> = table.lines().collect();
    assert!(lines.len() == 7 && lines.iter().all(|line| line.len() == lines[0].len()), "{table}");
    let cells = |line: &str| -> Vec<String> {
        line[2..line.len() - 2].split(" | ").map(|cell| cell.trim().to_owned()).collect()
    };
    assert_eq!(
        cells(lines[3]).join(","),
        "LABEL,COUNT,DEPTH,METRIC,UNITS,SUM,MEAN,MIN,MAX,VAR,STDDEV,% SELF"
    );
    let row = cells(lines[5]);
    assert_eq!(row[..4], ["|01>>> scale", "3", "0", "TA_TA_BUSY[11]"]);
    let all = [3, 0, 1_000_000_007].map(|load| expected("TA_TA_BUSY[11]", load).unwrap());
    let sum = all.iter().sum::<f64>();
    let variance = all.iter().map(|value| (value - sum / 3.0).powi(2)).sum::<f64>() / 2.0;
    for (cell, truth) in
        row[5..].iter().zip([sum, sum / 3.0, 0.0, all[2], variance, variance.sqrt()])
    {
        assert!(
            (cell.parse::<f64>().unwrap() - truth).abs() <= truth * 1e-12,
            "{cell} is not {truth}"
        );
    }
}

#[test]
fn the_summary_has_each_kernels_figures_without_the_dispatches_that_have_no_value() {
    let trace = on_two_gpus();
    let answers = answers_with(trace.path(), &[]);
    NAMES
        .split(' ')
        .for_each(|name| assert_figure(&answers, "scale", name, &[3, 0, 1_000_000_007]));
    assert_figure(&answers, "reverse", "SQ_WAVES", &[5]);
    assert_eq!(answers["counters"]["kernels"]["of"], 2);
    assert_eq!(answers["counters"]["columns"][0]["description"], "Waves launched");

    let summary = summary_of(trace.path());
    assert_contains(&summary, "3          -          -          -  scale\n");
    assert_contains(&summary, "3   13.333 G          0   40.000 G    SQ_WAVES (waves)\n");
    assert_contains(
        &summary,
        "2      3.290      1.181      5.400    VALUInsts (instructions per wave)\n",
    );
    let page = tool(&[&"report", &trace.path(), &"-o", &"-"]).1;
    assert!(page.contains("TA_TA_BUSY[11]") && page.contains(">13.333 G<"));

    let idle = answers_with(trace.path(), &["--from", "1500ns", "--to", "2500ns"]);
    let nothing = json!({"name": "VALUInsts", "count": 0, "total": null, "mean": null, "min": null, "max": null});
    assert_eq!(*figure(&idle, "scale", "VALUInsts"), nothing);
}

#[test]
fn groups_that_take_turns_each_have_their_own_dispatches() {
    let mut counted = Counted::of(0, "SQ_WAVES");
    counted.add_group(1, group(0, "TCC_HIT_sum"));
    (1..=5).for_each(|dispatch| counted.dispatch(dispatch, "scale", 2 - dispatch % 2, dispatch));
    let trace = counted.synthetic.stored();
    let mut all = values(&[(1, 1), (3, 3), (5, 5)], "SQ_WAVES", None);
    all.extend(values(&[(2, 2), (4, 4)], "TCC_HIT_sum", None));
    for format in ["counters", "rocprof"] {
        assert_values(&Exported::new(trace.path(), format, &[]), &all);
    }
    let answers = answers_with(trace.path(), &[]);
    assert_figure(&answers, "scale", "SQ_WAVES", &[1, 3, 5]);
    assert_figure(&answers, "scale", "TCC_HIT_sum", &[2, 4]);
    let error = error_of(trace.path(), &["summary", "--metric", "x=TCC_HIT_sum/SQ_WAVES"]);
    assert_contains(&error, "x: no dispatch has all its counters, as their groups took turns");
}

#[test]
fn a_format_of_counters_alone_refuses_a_trace_that_has_none() {
    let (trace, directory) = (repository().join("tests/samples/v1"), TempDir::new().unwrap());
    for format in ["counters", "omnitrace"] {
        let words = ["export", "-f", format, "-o", directory.path().to_str().unwrap()];
        assert_contains(&error_of(&trace, &words), "the trace has no hardware counters");
    }
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    assert_eq!(answers_with(&trace, &[])["counters"], Value::Null);
}
