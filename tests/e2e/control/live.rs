//! The live view, in a real terminal and as metrics.

use super::*;
use serde_json::Value;
use std::process::Command;

/// Holds a server of tmux with one window, which is a terminal whose screen can be read.
struct Terminal(PathBuf);

impl Terminal {
    /// Runs a shell command in the job's directory, in a window of that size.
    fn open(job: &Service, [columns, rows]: [&str; 2], line: &str) -> Self {
        let terminal = Self(job.path("tmux"));
        let directory = job.path("").display().to_string();
        terminal.tmux(&["new-session", "-d", "-x", columns, "-y", rows, "-c", &directory, line]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        output_of(
            Command::new("tmux")
                .args(["-f", "/dev/null", "-S"])
                .arg(&self.0)
                .args(arguments)
                .env("SHELL", "/bin/sh"),
        )
    }

    /// Waits until the screen passes a test, and returns it.
    fn wait_for(&self, holds: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        wait_until(|| {
            screen = self.tmux(&["capture-pane", "-p"]);
            holds(&screen)
        });
        screen
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = Command::new("tmux").arg("-S").arg(&self.0).arg("kill-server").status();
    }
}

/// Returns the samples that Prometheus's parsers find in a job's metrics.
fn metrics_of(job: &Service) -> Vec<Value> {
    job.tool("metrics trace --last 60s -o job.prom");
    let mut parser = Command::new("/usr/bin/python3");
    parser.arg(repository().join("tests/readers/metrics.py")).arg(job.path("job.prom"));
    serde_json::from_str(&output_of(&mut parser)).unwrap()
}

#[test]
fn top_shows_each_rank_renews_itself_and_restores_the_terminal() {
    let job = rccl_ranks("processes steps=100000 slow=1 slow_ms=50")
        .env("ROCPROF_TOTALS_ONLY", 1)
        .spawn();
    wait_until(|| std::fs::read_to_string(job.path("stdout")).unwrap().contains("step 10 "));
    let line = format!(
        "echo before; stty -g; {} top trace; echo status $?; stty -g; sleep 100",
        executable().display()
    );
    let terminal = Terminal::open(&job, ["130", "12"], &line);
    let first = terminal.wait_for(|screen| screen.contains("q quits"));
    let lines = Vec::from_iter(first.lines());
    assert!(lines[1].starts_with("process") && !first.contains("before"), "{first}");
    for (line, rank) in lines[2..4].iter().zip(["rank 0 (", "rank 1 ("]) {
        let has_all =
            line.contains(" ms ") && line.contains("recording") && line.contains("ncclDevKernel");
        assert!(line.starts_with(rank) && has_all, "{first}");
    }
    terminal.wait_for(|screen| screen.lines().next() != lines.first().copied());

    terminal.tmux(&["resize-window", "-x", "30", "-y", "4"]);
    terminal.wait_for(|screen| screen.contains("1 more") && screen.contains("rank 0"));
    terminal.tmux(&["send-keys", "Down"]);
    terminal.wait_for(|screen| screen.contains("rank 1"));
    terminal.tmux(&["resize-window", "-x", "130", "-y", "12"]);
    terminal.tmux(&["send-keys", "q"]);
    let modes = |screen: &str| {
        Vec::from_iter(screen.lines().filter(|it| it.matches(':').count() > 9).map(String::from))
    };
    let last = terminal.wait_for(|screen| screen.contains("status 0") && modes(screen).len() == 2);
    assert!(last.contains("before") && modes(&last)[0] == modes(&last)[1], "{last}");
}

#[test]
fn metrics_are_read_by_prometheus_and_show_which_rank_waits() {
    let job = rccl_ranks("processes steps=20 gate=10 slow=1 slow_ms=300").spawn();
    wait_at_gate(&job, 10);
    let samples = metrics_of(&job);
    let of_ranks = |name: &str| {
        ["0", "1"].map(|rank| {
            let found = samples
                .iter()
                .find(|it| it["name"] == format!("rocprof_{name}") && it["rank"] == rank);
            found.unwrap_or_else(|| panic!("no {name} in {samples:#?}"))["value"].as_f64().unwrap()
        })
    };
    assert_eq!(
        [of_ranks("up"), of_ranks("recording"), of_ranks("dropped_records")],
        [[1.0; 2], [1.0; 2], [0.0; 2]]
    );
    assert!(of_ranks("step_seconds").iter().all(|seconds| (0.25..3.0).contains(seconds)));
    for name in ["communication_wait_ratio", "gpu_busy_ratio", "kernel_time_ratio"] {
        let [waiting, late] = of_ranks(name);
        assert!(late < waiting && waiting <= 1.0, "{name}: {waiting} {late}");
    }
    // The simulator's log has the true time of the waiting rank's collectives.
    let log = simulator_log(&job.path("simgpu.log"));
    let collectives = log.iter().filter(|work| work.is_collective() && work.device == 0);
    let truth = collectives.map(|work| work.end - work.start).sum::<u64>() as f64 / 1e9;
    let shown = of_ranks("communication_wait_ratio")[0] * of_ranks("recorded_seconds")[0];
    assert!((shown / truth - 1.0).abs() < 0.01, "{shown} {truth}");
}

#[test]
fn the_view_follows_a_job_from_standby_to_its_end_and_keeps_names_as_text() {
    let mut job = on_standby(service(6)).serve();
    assert_contains(&job.tool("top trace"), "on standby");
    job.tool("start trace");
    let name = "a\"b\\c\x1b[2J";
    (0..6).for_each(|_| job.ask(&format!("push {name}; first 1; sleep 5; pop")));
    wait_until(|| job.tool("top trace").contains("first"));
    let samples = metrics_of(&job);
    let step = samples.iter().find(|it| it["name"] == "rocprof_step_seconds").unwrap();
    assert!(
        step["range"].as_str().unwrap().starts_with("a\"b\\c")
            && !step.to_string().contains("u001b"),
        "{step}"
    );
    job.tool("stop trace");
    assert_contains(&job.tool("top trace"), "on standby");
    job.wait();
    assert_contains(&job.tool("top trace"), "ended");
    assert!(metrics_of(&job).iter().all(|sample| sample["value"] == 0.0));
    assert_contains(&job.refusal("top absent"), "absent");
}
