use crate::*;
use rocprof_counters::Rotation;

fn spelt(pairs: &[(&str, &str)]) -> Result<Option<String>, String> {
    Request::read(&variables(pairs))
        .map(|found| found.map(|request| Request::spell(&request.lists)))
}

fn of_file(text: &str, pairs: &[(&str, &str)]) -> Result<Option<String>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let path = file.path().to_str().unwrap();
    spelt(&[pairs, &[("OMNITRACE_CONFIG_FILE", path)]].concat())
        .map_err(|error| error.replace(path, "FILE"))
}

#[test]
fn each_tools_variable_gives_the_same_lists() {
    let expected = Ok(Some("pmc: A B[3]:device=1 SQ:4".to_owned()));
    for name in ["ROCPROF_COUNTERS", "OMNITRACE_ROCM_EVENTS", "ROCPROFSYS_ROCM_EVENTS"] {
        for list in
            ["A B[3]:device=1 SQ:4", "pmc: A,B[3]:DEVICE=1;\tSQ:4\r\n", "\"A, B[3]:device=1 SQ:4\""]
        {
            assert_eq!(spelt(&[(name, list)]), expected);
        }
    }
    assert_eq!(spelt(&[("ROCPROF_COUNTERS", "A"), ("ROCPROF_COUNTER_COLLECTION", "0")]), Ok(None));
    assert_eq!(spelt(&[("ROCPROF_COUNTERS", " pmc: ")]), Ok(None));
}

#[test]
fn a_config_file_has_variables_and_comments_and_yields_to_the_environment() {
    let text = "\u{feff}# GPU\r\n$more = B[0]:device=0\r\n\r\nOMNITRACE_TRACE=true\r\n\
                omnitrace_rocm_events\t= A $MORE $env:LAST # C\r\n";
    assert_eq!(of_file(text, &[("LAST", "D")]), Ok(Some("pmc: A B[0]:device=0 D".to_owned())));
    assert_eq!(of_file(text, &[("ROCPROFSYS_ROCM_EVENTS", "E")]), Ok(Some("pmc: E".to_owned())));
    assert_eq!(of_file(&format!("{text}OMNITRACE_USE_ROCPROFILER = OFF"), &[]), Ok(None));
}

#[test]
fn bad_text_gets_its_place_and_cause() {
    let error = |text| of_file(text, &[]).unwrap_err();
    assert_eq!(error("\nOMNITRACE_ROCM_EVENTS A:device=0"), "FILE:2: expected KEY = value");
    assert_eq!(
        error("\n\nROCPROF_COUNTERS = A[x]"),
        "FILE:3: bad counter \"A[x]\": expected a whole number at character 3, before \"x]\""
    );
    assert_eq!(
        error("ROCPROF_COUNTERS = A:device=-1"),
        "FILE:1: bad counter \"A:device=-1\": a device is a number, from 0"
    );
    assert_eq!(
        error(&format!("$a = xxxxxxxx\n{}", "$a = $a$a$a$a\n".repeat(40))),
        "FILE:10: over 1048576 bytes"
    );
    let pass = spelt(&[("ROCPROF_COUNTERS", "A"), ("ROCPROF_COUNTER_PASS", "0")]);
    assert_eq!(
        pass,
        Err("ROCPROF_COUNTER_PASS: bad value \"0\"; expected a number from 1".to_owned())
    );
}

#[test]
fn rocprofv3s_groups_rotate_by_device_and_ours_by_kernel() {
    let rotation = |name| {
        let pairs = [(name, "pmc: A\npmc: B"), ("ROCPROF_COUNTER_GROUPS_INTERVAL", "3")];
        Request::read(&variables(&pairs)).unwrap().unwrap().rotation
    };
    let three = 3.try_into().unwrap();
    assert_eq!(
        ["ROCPROF_COUNTER_GROUPS", "ROCPROF_COUNTERS"].map(rotation),
        [Rotation::ByDevice(three), Rotation::ByKernel(three)]
    );
}
