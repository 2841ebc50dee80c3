//! Where an export goes, and what the user sees of it.

use super::FORMATS;
use super::readers::Exported;
use super::synthetic::SyntheticTrace;
use crate::harness::*;
use std::path::Path;
use std::process::Command;

fn small() -> SyntheticTrace {
    let mut synthetic = SyntheticTrace::alone();
    synthetic.range("range", [0, 10]);
    synthetic.kernel("kernel", [0, 10]);
    synthetic
}

/// Runs a line of shell in which `$0` is the command and `$1` the trace.
fn shell(line: &str, trace: &Path, directory: &Path) -> (std::process::ExitStatus, String, String) {
    let mut command = Command::new("sh");
    execute(command.args(["-c", line]).arg(executable()).arg(trace).current_dir(directory))
}

#[test]
fn files_get_the_usual_names_and_none_is_left_from_an_earlier_export() {
    let (trace, directory) = (small().stored(), tempfile::tempdir().unwrap());
    let line = r#""$0" export "$1" && "$0" export "$1" -f rocprof -o old/run.csv &&
        "$0" export "$1" -f csv -o csv/ && "$0" export "$1" -f csv -o csv --kind kernel &&
        find . -type f | LC_ALL=C sort"#;
    let (status, stdout, stderr) = shell(line, trace.path(), directory.path());
    assert!(status.success(), "{stderr}");
    assert_contains(&stderr, "wrote trace_results.pftrace");
    assert_eq!(
        stdout.replace("./", "").replace('\n', " "),
        "csv/trace_agent_info.csv csv/trace_domain_stats.csv csv/trace_kernel_stats.csv \
        csv/trace_kernel_trace.csv old/run.csv old/run.db old/run.json old/run.stats.csv trace_results.pftrace "
    );
}

#[test]
fn the_extension_chooses_the_format_and_no_binary_file_gets_the_name_of_another() {
    let trace = small().stored();
    let written = [
        ("-o x.csv", "x_kernel_trace.csv", r#""Kind","#),
        ("-o x.JSON", "x.JSON", "{\n\"rocprofiler-sdk-tool\""),
        ("-o x.chrome.json", "x.chrome.json", "{\n\"displayTimeUnit\""),
        ("-o x.json -f chrome", "x.json", "{\n\"displayTimeUnit\""),
        ("-o x.db", "x.db", "SQLite format 3"),
        ("-o x.parquet", "x.parquet", "PAR1"),
        ("-o run.1", "run.1", "\n"),
    ];
    for (flags, file, start) in written {
        let directory = tempfile::tempdir().unwrap();
        let (_, _, stderr) =
            shell(&format!(r#""$0" export "$1" {flags}"#), trace.path(), directory.path());
        let content = std::fs::read(directory.path().join(file)).expect(&stderr);
        assert!(content.starts_with(start.as_bytes()), "{flags}");
    }
    let refused = [
        ("-o x.txt", "no format has .txt files; choose one with --format"),
        ("-o x.csv -f pftrace", "pftrace is not a .csv format; end the name in .pftrace"),
    ];
    for (flags, message) in refused {
        let directory = tempfile::tempdir().unwrap();
        let (status, _, stderr) =
            shell(&format!(r#""$0" export "$1" {flags}"#), trace.path(), directory.path());
        assert_contains(&stderr, message);
        assert_eq!((status.code(), directory.path().read_dir().unwrap().count()), (Some(1), 0));
    }
}

#[test]
fn a_format_of_one_file_can_go_to_a_pipe() {
    let (trace, directory) = (small().stored(), tempfile::tempdir().unwrap());
    for format in FORMATS {
        let line = format!(r#""$0" export "$1" -f {format} -o - | cat >piped"#);
        let (_, _, stderr) = shell(&line, trace.path(), directory.path());
        if matches!(format, "csv" | "rocprof") {
            assert_contains(&stderr, "this format has several files");
            continue;
        }
        let exported = Exported::new(trace.path(), format, &[]);
        let [piped, file] = [directory.path().join("piped"), exported.path("")].map(std::fs::read);
        assert!(piped.unwrap() == file.unwrap(), "{format}");
    }
}

#[test]
fn an_export_that_fails_says_why_and_leaves_the_earlier_files() {
    let mut synthetic = SyntheticTrace::alone();
    (0..5000).for_each(|index| {
        synthetic.kernel(format!("kernel {index}"), [10 * index, 10 * index + 5])
    });
    let trace = synthetic.stored();
    for format in FORMATS {
        let directory = tempfile::tempdir().unwrap();
        let line = format!(
            r#"echo earlier | tee out out.csv >out_agent_info.csv
            (trap '' XFSZ; ulimit -f 16; "$0" export "$1" -f {format} -o out); echo $?; ls -A | wc -l; cat *"#
        );
        let (_, stdout, stderr) = shell(&line, trace.path(), directory.path());
        assert_eq!(stdout, "1\n3\nearlier\nearlier\nearlier\n", "{format}");
        assert!(stderr.starts_with("rocprof-rs: cannot write out: "), "{format}: {stderr}");
    }
}

#[test]
fn long_work_shows_a_progress_bar_on_a_terminal_and_nowhere_else() {
    let run = Job::new("roctx_loop 100000").run();
    // A reader that takes a byte and then rests makes the work long, however fast the machine is.
    let slow = r#""$COMMAND" export trace -o - | (head -c 1; sleep 0.7; cat) >/dev/null"#;
    let output_of = |words: &[&str]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).env("COMMAND", executable());
        let (status, stdout, stderr) =
            execute(command.env("TERM", "xterm").env("SHELL", "/bin/sh").current_dir(run.path("")));
        assert!(status.success(), "{stderr}");
        stdout + &stderr
    };
    let on_terminal = output_of(&["script", "-qec", slow, "/dev/null"]);
    assert_contains(&on_terminal, "exporting [#");
    assert!(on_terminal.ends_with("s left\r\x1b[K"), "{on_terminal:?}");
    assert_eq!(output_of(&["sh", "-c", slow]), "");
}
