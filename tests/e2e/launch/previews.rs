//! The flags that show what a launch would do, or what it did.

use super::*;
use serde_json::{Value, json};

#[test]
fn echo_prints_the_command_of_each_job_and_runs_nothing() {
    let run = script(
        r#"rocprof-rs -s -d out --echo -- touch "it's" $'a\nb'
           echo 'jobs: [{echo: on}, {echo: yes, kernel_trace: on}]' >in.yaml
           rocprof-rs -i in.yaml -- touch x
           rocprof-rs --echo"#,
    )
    .run();
    let lines = [r"['touch', 'it\'s', 'a\nb']", "['touch', 'x']", "['touch', 'x']", "[]"];
    assert_eq!(run.stdout, lines.map(|line| format!("command: {line}\n")).concat());
    assert_eq!(names_in(&run, "."), ["in.yaml"]);
    assert_contains(&refusal("--echo --trace kernal -- true"), "valid kinds are");
}

fn metadata_in(file: PathBuf) -> Value {
    let json: Value = serde_json::from_str(&text_of(file)).unwrap();
    json["rocprofiler-sdk-tool"][0]["metadata"].clone()
}

#[test]
fn the_json_and_the_config_file_have_the_settings_and_the_arguments() {
    let flags = "--output-config -f json -d %tag% -o a --marker-trace --hsa-core-trace -T -S \
                 --summary-groups A|B C --kernel-iteration-range 1,3-4 -P 0:9:1";
    let run = launch(&format!("{flags} -- env A=1 @roctx_pauses one two")).run();
    let mut metadata = metadata_in(run.path("roctx_pauses/a_config.json"));
    // Only the config file lists the sets of counters.
    assert_eq!(metadata["config"].as_object_mut().unwrap().remove("counters"), Some(json!([])));
    assert_eq!(metadata, metadata_in(run.path("roctx_pauses/a_results.json")));
    assert_eq!(metadata["command"], json!(words("@roctx_pauses one two")));
    let expected = json!({
        "marker_api_trace": true, "hsa_core_api_trace": true, "hsa_amd_ext_api_trace": false,
        "kernel_trace": false, "json_output": true, "csv_output": false, "truncate": true,
        "output_path": "roctx_pauses", "raw_output_path": "%tag%", "output_file": "a",
        "summary": true, "summary_groups": ["A|B", "C"], "summary_unit": "nsec",
        "kernel_filter_range": [1, 3, 4], "counter_collection": false,
        "collection_periods": {"container": [{"delay": 0, "duration": 9_000_000_000u64, "repeat": 1}]},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&metadata["config"][key], value, "{key}");
    }
}

#[test]
fn a_preloaded_library_writes_the_config_file_even_with_no_format() {
    let job = Job::new("roctx_pauses one").env("ROCPROF_OUTPUT_CONFIG_FILE", 1);
    let run = job.env("ROCPROF_OUTPUT_FILE_NAME", "a").run();
    let metadata = metadata_in(run.path("trace/a_config.json"));
    assert_eq!(metadata["command"], json!(words("@roctx_pauses one")));
    let is_on = |key: &str| metadata["config"][key] == true;
    assert_eq!(["hip_runtime_api_trace", "hip_compiler_api_trace"].map(is_on), [true, false]);
}
