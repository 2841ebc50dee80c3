//! An input file means what its writer meant, or gets an error with its name and line.

use super::*;
use crate::formats::readers::Exported;
use std::collections::BTreeSet;
use tempfile::TempDir;

/// `FILE` in the line is the file's path, and stands for it in what the run prints.
fn with_file(name: &str, content: &str, line: &str) -> Run {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join(name).display().to_string();
    std::fs::write(&file, content).unwrap();
    let limited = format!("ulimit -v {}; exec rocprof-rs", 256 << 10);
    let line = words(&line.replace("FILE", &file)).join(" ");
    let mut run = script(&format!("{limited} {line}")).env("HOME", "home").run_to_any_end();
    run.stderr = run.stderr.replace(&file, "FILE");
    run
}

/// Returns the variables of each run, with a blank line after each.
#[track_caller]
fn variables_from(name: &str, content: &str) -> String {
    let run = with_file(name, content, "-i FILE -- sh -c 'env; echo'");
    assert!(run.status.success(), "{}", run.stderr);
    run.stdout
}

#[track_caller]
fn assert_refused(name: &str, content: &str, line: &str, error: &str) {
    let run = with_file(name, content, &format!("{line} -- echo ran"));
    assert_eq!((run.status.code(), &*run.stdout), (Some(2), ""), "{name}: {:.999}", run.stderr);
    assert_contains(&run.stderr, &format!("FILE:{error}"));
    assert!(run.stderr.len() < 8000, "{:.999}", run.stderr);
}

#[test]
fn values_keep_the_text_that_was_typed_and_a_tilde_is_the_home_directory() {
    let yaml = "jobs:\n- {output_file: 007, kernel_include_regex: 1.10, output_directory: ~/prof,\n   \
                kernel_iteration_range: [1, [3-4]], kernel_exclude_regex: null, rocjpeg_trace: off}\n";
    let json = "{\n\t\"jobs\": [{\"output_file\":\"007\", \"kernel_include_regex\":1.10,\n\t\t\
                \"output_directory\": \"~\\/prof\", \"kernel_iteration_range\": \"1,3-4\"}]\n}";
    for variables in [variables_from("in.YAML", yaml), variables_from("in.Json", json)] {
        for setting in ["NAME=007", "INCLUDE_REGEX=1.10", "OUTPUT_PATH=home/prof", "RANGE=1,3-4"] {
            assert_contains(&variables, &format!("_{setting}\n"));
        }
        assert!(!variables.contains("EXCLUDE"));
    }
    let json = r#"{"jobs": [{"output_file": "\ud83d\ude00\\ud83d"}]}"#;
    assert_contains(&variables_from("in.json", json), "_NAME=😀\\ud83d\n");
}

#[test]
fn a_merge_key_brings_what_the_job_does_not_say_itself() {
    let yaml = "shared: &shared {output_file: a}\njobs:\n- &first\n  <<: *shared\n  pmc: [SQ_WAVES]\n  \
                kernel_include_regex: x\n- pmc: [GRBM_COUNT]\n  <<: [*first, {output_file: b}]\n";
    let variables = variables_from("in.yaml", yaml);
    let runs: Vec<&str> = variables.split_terminator("\n\n").collect();
    assert_eq!(runs.len(), 2);
    for (run, counter) in runs.into_iter().zip(["SQ_WAVES", "GRBM_COUNT"]) {
        for setting in [&*format!("COUNTERS=pmc: {counter}"), "INCLUDE_REGEX=x", "FILE_NAME=a"] {
            assert!(run.lines().any(|line| line.ends_with(setting)), "{setting}");
        }
    }
}

#[test]
fn a_pasted_signature_selects_that_kernel_alone() {
    let kernels = |flags: &[&str]| {
        let line = [&[launcher()][..], &flags.iter().map(|&flag| flag.into()).collect::<Vec<_>>()]
            .concat();
        let run = plain(&[line, words("--timestamp on @6 @hip_ranges_6")].concat()).run();
        let rows = Exported::new(&run.path("."), "json", &[]).rows().into_iter();
        Vec::from_iter(rows.map(|row| row.name).collect::<BTreeSet<_>>())
    };
    let (all, directory) = (kernels(&[]), TempDir::new().unwrap());
    let templates = all.iter().filter(|name| name.starts_with("void ")).collect::<Vec<_>>();
    assert_eq!(templates.len(), 2);
    for name in templates {
        let entities = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&#x3e;");
        let xml =
            format!("<?xml version=\"1.0\"?><metrics><metric kernel=\"{entities}\"/></metrics>");
        for (file, content) in [("in.txt", format!("kernel: {name} # mine")), ("in.xml", xml)] {
            let file = directory.path().join(file);
            std::fs::write(&file, content).unwrap();
            assert_eq!(kernels(&["-i", file.to_str().unwrap()]), [&**name]);
        }
    }
}

#[test]
fn a_setting_is_supported_or_gets_a_line() {
    let content = "export OMNITRACE_ROCM_EVENTS=\"SQ_WAVES\"\nOMNITRACE_ROCM_EVENTS = \"${OMNITRACE_ROCM_EVENTS} pmc: GRBM_COUNT\"\n\
                   OMNITRACE_USE_SAMPLING = true\nOMNITRACE_USE_MPIP = false\nOMNITRACE_OUTPUT_PATH = out\n\
                   ROCPROF_COUNTER_MODE = rotate\n";
    let run = with_file("in.cfg", content, "-i FILE -- echo ran");
    assert_eq!(run.stdout, "ran\n");
    let ignored: Vec<_> =
        run.messages().into_iter().filter(|line| line.contains("ignored")).collect();
    assert_eq!(
        ignored,
        [
            "FILE:5: OMNITRACE_OUTPUT_PATH is not supported, and is ignored; use -d or ROCPROF_OUTPUT_PATH",
            "FILE:3: OMNITRACE_USE_SAMPLING is not supported, and is ignored"
        ]
    );
    let run = with_file("in.cfg", &content.replace("rotate", "rerun"), "-i FILE -- echo ran");
    assert_eq!(run.stdout, "ran\nran\n");
    let run = with_file("in.xml", "<metric name=SQ_WAVES/>\n<trace name=HSA/>", "-i FILE -- true");
    assert_contains(&run.stderr, "skipped: FILE:2: <trace> is not supported");
}

#[test]
fn a_mistake_gets_its_file_and_line() {
    #[rustfmt::skip]
    let mistakes = [
        ("a.yaml", "jobs:\n  - pmc: [SQ_WAVES]\nkernel_include_regex: a", "3: kernel_include_regex is in no job"),
        ("b.yaml", "jobs:\n  - pmc:\n    - SQ_WAVES\n    - output_file: a", "4: expected a value or a list"),
        ("c.yaml", "jobs:\n- output_file: a\n  Output-File: b", "3: Output-File is given twice, first on line 2"),
        ("d.yaml", "jobs:\n- stats: on\n  output_file: [a, b]", "3: output_file takes one value"),
        ("e.yaml", "jobs:\n- stats: on\n  output_directory: ~", "3: ~ alone"),
        ("f.yaml", "jobs:\n- stats: on\n  kernel_trace: maybe", "3: invalid value 'maybe'"),
        ("g.yaml", "jobs:\n- stats: on\n  rocjpeg_trace: on", "3: rocjpeg_trace is not supported"),
        ("h.yaml", "jobs:\n- stats: on\n---\njobs:\n- stats: off", "4: a second document"),
        ("i.yaml", "jobs:\n- stats: on\n  kernel_iteration_range: 3-1", "3: --kernel-iteration-range"),
        ("a.json", "{\"jobs\": [{\"pmc\": [\"SQ_WAVES\"],\n\"pmc\": []}]}", "2: pmc is given twice"),
        ("b.json", "{\"jobs\": [{\n\"kernel_incl_regex\": \"a\"}]}", "2: unknown key kernel_incl_regex; the nearest is kernel_include_regex"),
        ("c.json", "{\"jobs\": [\n{\"pmc\": [1 2]}]}", "2: expected `,` or `]`, in column 12"),
        ("a.txt", "pmc: SQ_WAVES\nrange: 1\npmc: GRBM_COUNT\nrange: 2", "4: range: is given twice"),
        ("b.txt", "p\0m\0c\0", "1: it has a zero byte"),
        ("a.xml", "\n<metric name=SQ_WAVES kernal=a/>", "2: unknown attribute kernal"),
        ("b.xml", "<metric name=SQ_WAVES\nname=GRBM_COUNT/>", "2: name is given twice"),
        ("a.cfg", "ROCPROF_COUNTERS = SQ_WAVES\nROCPROF_COUNTERS = GRBM_COUNT", "2: ROCPROF_COUNTERS is given twice"),
    ];
    for (name, content, error) in mistakes {
        assert_refused(name, content, "-i FILE", error);
    }
    assert_refused(
        "a.txt",
        "pmc: SQ_WAVES\nkernel: a",
        "--kernel-include-regex b -i FILE",
        "2: a flag",
    );
    let twice = "A:\n  architectures: {}\nA:\n  architectures: {}";
    assert_refused("a.yaml", twice, "--pmc A -E FILE", "3: A is given twice");
}

/// Every run here has 256 MiB of address space.
#[test]
fn a_file_past_a_limit_is_refused_in_little_memory() {
    let numbered = |count, word: fn(usize) -> String| (0..count).map(word).collect::<String>();
    let aliases = format!("a: &a {}\njobs: [{}]", "x".repeat(200_000), "*a,".repeat(20_000));
    let doubling = numbered(40, |n| format!("a{}: &a{0} [*a{n}, *a{n}]\n", n + 1));
    let merges = numbered(5000, |n| format!("a{}: &a{0} {{<<: *a{n}, k{n}: 1}}\n", n + 1));
    #[rustfmt::skip]
    let documents = [
        (aliases, "2: with its aliases it is over 8 MiB"),
        (format!("a0: &a0 x\n{doubling}"), "18: it has more than 262144 values"),
        (format!("a0: &a0 {{k: 1}}\n{merges}"), "32: it nests more than 32 deep"),
        ("- ".repeat(2_000_000), "1: it nests more than 32 deep"),
        ("[".repeat(100_000), "1: "),
        (format!("[{}]", "a,".repeat(4_000_000)), "1: it has more than 262144 punctuation marks"),
        (format!("[{}]", "a: b,".repeat(131_000)), "1: it has more than 262144 values"),
        ("- a\n".repeat(2_000_000), "262144: it has more than 262144 values"),
    ];
    for (content, error) in documents {
        assert_refused("a.yaml", &content, "-i FILE", error);
        assert_refused("a.yaml", &content, "--pmc A -E FILE", error);
    }
    #[rustfmt::skip]
    let files = [
        ("a.json", "[".repeat(4_000_000), "1: "),
        ("b.yaml", format!("jobs:\n- pmc:\n{}", "  - SQ_WAVES\n".repeat(100_000)), "8195: more than 8192 counters"),
        ("c.yaml", format!("jobs:\n{}", "- stats: on\n".repeat(2000)), "1026: more than 1024 jobs"),
        ("d.yaml", format!("jobs:\n- output_file: {}", "x".repeat(200_000)), "2: output_file has over"),
        ("a.txt", format!("pmc: {}", "A ".repeat(4_000_000)), "1: more than 8192 counters"),
        ("b.txt", "a\n".repeat(4_000_000), "16385: more than 16384 settings"),
        ("c.txt", format!("pmc: {}", numbered(8000, |n| format!("UNKNOWN_{n} "))), "1: unknown counter UNKNOWN_0"),
        ("d.txt", format!("pmc: {}", numbered(1000, |n| format!("TCC:{n} "))), "1: the list needs more than 128 passes"),
        ("e.txt", "pmc: SQ_WAVES\n".repeat(2000), "2000: the program would run more than 1024 times"),
        ("f.txt", format!("pmc: A\nkernel: {}", "a ".repeat(4_000_000)), "2: the names come to over"),
        ("g.txt", format!("pmc: A B\ngpu: {}", numbered(1_000_000, |n| format!("{n} "))), "2: "),
        ("h.txt", "#".repeat(9 << 20), " it is over 8 MiB"),
        ("a.xml", "<a>".repeat(2_000_000), "1: more than 131072 tags and attributes"),
        ("a.cfg", format!("$a = {}\n{}", "x".repeat(600_000), "B = $a\n".repeat(9000)), "3: over 1048576 bytes"),
        ("b.cfg", numbered(700_000, |n| format!("K{n}=1\n")), "16385: more than 16384 settings"),
    ];
    for (name, content, error) in files {
        assert_refused(name, &content, "-i FILE", error);
    }
}
