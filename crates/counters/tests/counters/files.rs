use crate::*;
use rocprof_counters::Definitions;
use std::fs;

const HARDWARE: &str = "<gfx9>\n  <metric name=\"SQ_WAVES\" block=SQ event=4 descr=\"Waves\"></metric>\n</gfx9>\n\
    <gfx90a base=\"gfx9\">\n  <metric name=HIT block=TCC event=17/>\n</gfx90a>\n";
pub const METRICS: &str = r#"#include "hardware.xml"
<gfx9_expr>
  <metric name=Hits expr=sum(HIT,16) descr="a > b # c"></metric>
  <metric name=Own expr=1></metric>
</gfx9_expr>
<gfx90a_expr base="gfx9_expr"><metric name=Own expr=2></metric></gfx90a_expr>
<gfx90a base="gfx90a_expr"></gfx90a>
<gfx908><metric name=Own expr=3></metric></gfx908>
<global>
  # The ratio of the totals.
  <metric
    name="PerWave"
    expr=HIT/SQ_WAVES/CU_NUM
  ></metric>
  <metric name=Own expr=4></metric>
  <metric name=Level expr=SQ_LEVEL_WAVES*0+SQ_ACCUM_PREV_HIRES></metric>
</global>
"#;

fn xml_plan(counters: &str, text: impl AsRef<[u8]>) -> PassPlan {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("hardware.xml"), HARDWARE).unwrap();
    let file = directory.path().join("metrics.xml");
    fs::write(&file, text).unwrap();
    let mut plan = plan(counters, &["gfx90a"], &[("ROCP_METRICS", file.to_str().unwrap())]);
    let prefix = format!("{}/", directory.path().display());
    plan.errors.iter_mut().for_each(|error| *error = error.replace(&prefix, ""));
    plan
}

#[test]
fn metrics_xml_inherits_includes_and_takes_totals_however_it_is_saved() {
    let wide: Vec<u8> =
        format!("\u{feff}{METRICS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", METRICS.replace('\n', "\r\n").replace("  ", "\t"));
    for text in [METRICS.as_bytes(), windows.as_bytes(), &wide] {
        let group = only_group(xml_plan("Hits own PerWave Level", text));
        let sample =
            |counter: &HardwareCounter, _| counter.event as u64 + 100 * counter.accumulation as u64;
        let expected = [16.0 * 17.0, 2.0, 32.0 * 17.0 / 32.0 / 104.0, 8.0 * 205.0];
        assert_eq!(totals(&group, &raw(&group, sample), ByZero::Empty), expected.map(Some));
        assert_eq!(group.definition_of(&group.columns[0]).unwrap().description, "a > b # c");
    }
}

#[test]
fn a_damaged_metrics_xml_gets_its_line_and_cause() {
    for (text, error) in [
        (
            "<global>\n<metric name=A expr=1+></metric></global>",
            "--pmc: metrics.xml:2: A: expected a name at its end",
        ),
        ("<global>\n\n<metric name=A expr=1 + 2>", "metrics.xml:3: expected an attribute, or >"),
        ("<global>\n<metric name=A expr=1>\n</global>", "metrics.xml:2: <metric> is never closed"),
        (
            "\n<metric name=A block=SQ event=x/>",
            "metrics.xml:2: A needs an expression, or a block and an event's number",
        ),
        ("<metric name=A descr=\"open/>", "metrics.xml:1: what begins here has no closing \""),
        (
            "#include \"metrics.xml\"",
            "metrics.xml:1: more than 16 includes; does a file include itself?",
        ),
    ] {
        assert_eq!(xml_plan("A", text).errors, [error]);
    }
}

#[test]
fn a_bad_metric_gets_its_line_and_cause() {
    let error = |metrics: &[(&str, &str)]| {
        let errors = plan_with("A", metrics).errors.join("\n");
        errors.strip_prefix("--pmc: ROCPROF_EXTRA_COUNTERS_CONTENTS:").expect(&errors).to_owned()
    };
    let cycle = [("A", "B+1"), ("B", "2*C"), ("C", "SQ_WAVES/B")];
    assert_eq!(error(&cycle), "11: B: it depends on itself: B -> C -> B");
    let deep = format!("{}1{}", "(".repeat(40), ")".repeat(40));
    for (expression, cause) in [
        ("SQ_WAVES*(2", "expected ')' at its end"),
        ("2 SQ_WAVES", "expected an operator at character 3, before \"SQ_WAVES\""),
        (
            "reduce(SQ_WAVES,mean)",
            "expected sum, avr, min or max at character 17, before \"mean)\"",
        ),
        ("SQ_WAVES+TCC_HIT", "it combines 8 values with 32; reduce one side first"),
        ("accumulate(TCC_HIT,HIGH_RES)", "only SQ accumulates, and TCC_HIT is of TCC"),
        (
            "select(SQ_WAVES,[DIMENSION_SHADER_ENGINE=[8]])",
            "it selects an index that DIMENSION_SHADER_ENGINE lacks",
        ),
        ("TCC_HIT[32]", "TCC_HIT has no instance 32: the last is TCC_HIT[31]"),
        (&deep, "it nests more than 32 deep"),
    ] {
        assert_eq!(error(&[("A", expression)]), format!("7: A: {cause}"));
    }
    assert!(
        error(&[("A", "SQ_WAVS")])
            .starts_with("7: A: unknown counter SQ_WAVS on gfx90a; the nearest are SQ_WAVES,")
    );
}

#[test]
fn a_rocms_own_definitions_replace_the_built_in_ones() {
    const OF_ROCM_6: &str = "WAVES:\n  architectures:\n    gfx908/gfx90a:\n      block: SQ\n      event: 4\n  description: >\n    Two\n    lines\n";
    let rocm = tempfile::tempdir().unwrap();
    let names = |architecture| {
        let found = Definitions::load(
            architecture,
            &variables(&[("ROCM_PATH", rocm.path().to_str().unwrap())]),
        );
        found
            .unwrap()
            .iter()
            .map(|one| format!("{} {}", one.name, one.description))
            .collect::<Vec<_>>()
    };
    let put = |file: &str, text: &str| {
        fs::create_dir_all(rocm.path().join(file).parent().unwrap()).unwrap();
        fs::write(rocm.path().join(file), text).unwrap();
    };
    put("lib/rocprofiler/metrics.xml", HARDWARE);
    assert_eq!(names("gfx90a"), ["HIT ", "SQ_WAVES Waves"]);
    put("share/rocprofiler-sdk/counter_defs.yaml", OF_ROCM_6);
    assert_eq!(names("gfx90a"), ["WAVES Two lines"]);
    assert!(names("gfx942").iter().any(|name| name.starts_with("GPUBusy")));
    assert_eq!(names("gfx1100"), [""; 0]);
    put("share/rocprofiler-sdk/config.yaml", &OF_ROCM_6.replace("WAVES", "NEWEST"));
    assert_eq!(names("gfx90a"), ["NEWEST Two lines"]);
}

#[test]
fn a_metric_may_be_named_for_an_instance() {
    let select = "select(TCC_HIT,[DIMENSION_INSTANCE=[1]])";
    for (expression, factor) in [(select, 1.0), ("2*TCC_HIT[1]", 2.0)] {
        let defined = [("TCC_HIT[1]", &*format!("{expression:?}"))];
        let group = only_group(plan_with("tcc_hit[1] TCC_HIT[2]", &defined));
        let stored = Group::from_lines(group.to_lines().iter().map(String::as_str)).unwrap();
        assert_eq!(stored.columns[0].name, "TCC_HIT[1]");
        let values = totals(&stored, &raw(&stored, |_, _| 5), ByZero::Empty);
        assert_eq!(values, [Some(5.0 * factor), Some(5.0)]);
    }
}
