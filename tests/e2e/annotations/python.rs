//! The Python package, as pip builds and installs it.

use super::timers::{assert_markers_waited, assert_times_agree, on_slow_gpu};
use super::*;
use crate::on_each_rocm;
use std::sync::LazyLock;

on_each_rocm!(a_timer_and_markers_in_python_agree_with_the_gpu);

/// The directory in which pip has installed the package. It needs no network, since the tools'
/// environment has the build backend.
pub(super) static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    shared_directory("python", |target| {
        let script = r#". scripts/environment && exec "$PYTHON_TOOLS/bin/pip" install --quiet \
            --no-index --no-build-isolation --no-compile --target "$0" ."#;
        output_of(Command::new("sh").args(["-c", script]).arg(target).current_dir(repository()));
    })
});

fn python(script: &str, arguments: &[&str]) -> Job {
    let script = source(script);
    let words = [&["/usr/bin/python3", "-B", "-Werror", script.to_str().unwrap()], arguments];
    Job::of(&words.concat()).env("PYTHONPATH", INSTALLED.display())
}

const OUTPUT: &str = "\
6 factorial Recurs. (number: int) -> int
ZeroDivisionError: integer division or modulo by zero
1 2 StopIteration: 30
['short', 'long']
TypeError: a marker's name is str or bytes, not NoneType
ValueError: sync is \"none\", \"stream\" or \"device\", not 'all'
TypeError: a str is not a HIP stream or the address of one
TypeError: write @range() or @range(name), with parentheses
";

#[test]
fn with_no_profiler_the_typed_package_does_nothing() {
    let run = python("markers.py", &[]).untraced().run();
    assert_eq!(run.stdout, format!("{OUTPUT}False 0 None\n"));
    assert_eq!((&*run.stderr, run.files(".")), ("", Vec::new()));
    assert!(INSTALLED.join("rocprof_rs/py.typed").exists());
}

#[test]
fn blocks_functions_generators_and_coroutines_become_ranges() {
    let run = python("markers.py", &[]).run();
    assert_eq!(run.stdout, format!("{OUTPUT}True 0 no HIP runtime is loaded\n"));
    let timeline = run.timeline();
    let inner = ["raises", "numbers", "short", "long", "bytes \u{fffd}", r"é \x00 \ud800"];
    let others = [("outer", 1), ("handed over", 1), ("factorial", 3), ("task", 2)];
    assert_eq!(
        timeline.counts("marker"),
        inner.map(|name| (name, 1)).into_iter().chain(others).collect()
    );
    assert!(inner.iter().all(|name| timeline.only("outer").contains(timeline.only(name))));
    assert!(!timeline.of_kind("marker").iter().any(|event| event.is_unfinished()));

    // The task that began first also ended first, which a stack would have got wrong.
    let [first, second] = timeline.named("task")[..] else { unreachable!() };
    assert!(first.end() <= timeline.only("long").start() && second.contains(timeline.only("long")));
    assert!(timeline.named("thread_name").iter().any(|name| name.args["name"] == "driver"));
}

fn timers(rocm: u32, more: &[&str]) -> Job {
    let work = built(&format!("libwork_{rocm}.so"));
    on_slow_gpu(python("timers.py", &[&[work.to_str().unwrap()], more].concat()), rocm)
}

fn a_timer_and_markers_in_python_agree_with_the_gpu(rocm: u32) {
    let run = timers(rocm, &[]).run();
    assert_times_agree(&run);
    assert_markers_waited(&run);
}

#[test]
fn the_prefixs_package_loads_the_prefixs_library() {
    let program = "import rocprof_rs; rocprof_rs.load(); print(open('/proc/self/maps').read())";
    let job = Job::of(&["/usr/bin/python3", "-B", "-c", program]).untraced();
    let run = job.env("PYTHONPATH", built("prefix/lib/python3/site-packages").display()).run();
    assert_contains(&run.stdout, library().canonicalize().unwrap().to_str().unwrap());
}

#[test]
fn loading_the_library_gives_timers_and_no_trace() {
    let run = timers(6, &[library().to_str().unwrap()]).untraced().run();
    assert_times_agree(&run);
    assert!(!run.path("trace").exists());
}
