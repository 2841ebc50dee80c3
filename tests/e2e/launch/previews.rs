//! The flags that show what a launch would do, or what it did.

use super::*;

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
