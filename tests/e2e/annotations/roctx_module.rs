//! `import roctx`, which has the interface of AMD's Python module.

use super::python::INSTALLED;
use super::*;
use std::path::Path;

const OUTPUT: &str = "0 1 1 0\n-1 None True\n0 0\n0 3 divide\n0\n";

fn python(packages: &Path, words: &[&str]) -> Job {
    let job = Job::of(&[&["/usr/bin/python3", "-B", "-Werror"], words].concat());
    job.env("PYTHONPATH", packages.display())
}

fn in_prefix() -> PathBuf {
    built("prefix/lib/python3/site-packages")
}

fn every_function(packages: &Path) -> Job {
    python(packages, &[source("amds_module.py").to_str().unwrap()])
}

#[track_caller]
fn assert_markers_are_recorded(packages: &Path) {
    let run = every_function(packages).run();
    assert_eq!(run.stdout, OUTPUT);
    let timeline = run.timeline();
    let once = ["outer", "inner", "started", "block", "raised", "resumed"].map(|name| (name, 1));
    assert_eq!(timeline.counts("marker"), once.into_iter().chain([("decorated", 2)]).collect());
    assert!(timeline.only("outer").contains(timeline.only("inner")));
    assert!(!timeline.of_kind("marker").iter().any(|event| event.is_unfinished()));
    assert!(timeline.named("thread_name").iter().any(|name| name.args["name"] == "driver"));
}

#[test]
fn the_prefixs_module_records_markers() {
    assert_markers_are_recorded(&in_prefix());
}

#[test]
fn pips_module_records_markers() {
    assert_markers_are_recorded(&INSTALLED);
}

#[test]
fn with_no_library_it_returns_the_same() {
    let run = every_function(&in_prefix()).untraced().run();
    assert_eq!((&*run.stdout, &*run.stderr, run.files(".")), (OUTPUT, "", Vec::new()));
}

#[test]
fn without_our_library_it_calls_amds() {
    let job = || python(&in_prefix(), &["-c", "import roctx; roctx.mark('here')"]);
    let amds = built("amd").display().to_string();
    assert_eq!(job().untraced().env("LD_LIBRARY_PATH", &amds).run().stdout, "AMD's mark here\n");
    let run = job().env("LD_LIBRARY_PATH", &amds).run();
    assert_eq!((&*run.stdout, marker_names(&run)), ("", vec!["here".to_owned()]));
}

#[test]
fn amds_package_in_the_same_directory_is_preferred() {
    let site = tempfile::tempdir().unwrap();
    output_of(Command::new("cp").arg("-aT").arg(in_prefix()).arg(site.path()));
    std::fs::create_dir(site.path().join("roctx")).unwrap();
    std::fs::write(site.path().join("roctx/__init__.py"), "print('AMD')").unwrap();
    assert_eq!(python(site.path(), &["-c", "import roctx"]).run().stdout, "AMD\n");
}
