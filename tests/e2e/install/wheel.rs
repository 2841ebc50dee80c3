//! What the wheel has in place of links, and the wheel that has only Python.

use super::*;
use std::collections::BTreeSet;

#[test]
fn every_name_leads_to_the_one_library() {
    let directory = from_wheel();
    let library = path_from(directory.path(), &[]);
    let lib = library.parent().unwrap();
    let preloaded = |job: Job| job.env("LD_PRELOAD", library.display());
    let by_path = |job: Job| job.untraced().env("LD_LIBRARY_PATH", lib.display());

    // This program's own search path leads to another library of these names.
    let [bare, versioned] = ["librocprofiler-sdk.so", "librocprofiler-sdk.so.1"];
    for [first, second] in [[bare, versioned], [versioned, bare]] {
        let job = || Job::of(&["by_name", first, second]).env("ROCPROF_TRACE", "none");
        for job in [preloaded(job()), by_path(job())] {
            assert_eq!(job.run().stdout, format!("{first} 0\n{second} 1\n"));
        }
    }
    // ROCm 7's directory has AMD's `libroctx64`.
    for name in ["libroctx64.so", "libroctx64.so.4"]
        .map(String::from)
        .into_iter()
        .chain(["", ".0", ".1"].map(|version| format!("librocprofiler-sdk-roctx.so{version}")))
    {
        let job = |name: &str| Job::of(&["by_handle", name]).env("ROCPROF_TRACE", "marker");
        let path = lib.join(&name);
        for job in [
            preloaded(job(&name).rocm(7)),
            by_path(job(&name)),
            preloaded(job(path.to_str().unwrap())),
        ] {
            job.run().timeline().only("by handle");
        }
    }
    let size = |path: &Path| path.metadata().unwrap().len();
    let large = format!("+{}c", size(&library) / 2);
    let copies = output_of(Command::new("find").arg(lib).args(["-type", "f", "-size", &large]));
    assert_eq!(Path::new(copies.trim_end()), library);
}

#[test]
fn programs_and_plugins_build_against_it() {
    let directory = from_wheel();
    let script = r#"
        export PKG_CONFIG_PATH=$(rocprof-rs path --prefix)/lib/pkgconfig
        cc "$0/tests/programs/roctx_slow.c" -o app $(pkg-config --cflags --libs rocprofiler-sdk-roctx)
        cc "$0/examples/slow_ranges.c" -shared -fPIC -o tool.so $(pkg-config --cflags --libs rocprofiler-sdk)
        ROCP_TOOL_LIBRARIES=./tool.so rocprof-rs -- ./app"#;
    let run =
        user_of(directory.path(), &["sh", "-ec", script, repository().to_str().unwrap()]).run();
    Timeline::export(&run.path(".")).only("sleeping");
    assert_contains(&run.stderr, "sleeping took");
}

#[test]
fn amds_names_for_the_command_the_modules_and_the_libraries_work_from_it() {
    let directory = from_wheel();
    let script = r#"
        amd=$(rocprof-rs path --prefix)/libexec/rocprof-rs
        "$amd/bin/rocprof" --version | grep ROCProfiler
        PYTHONPATH=$amd/bin python -c 'from rocprofv3_avail_module import avail; print(avail.get_counters())'
        "$amd/bin/rocprofv3" --marker-trace -f csv -o run -- python -c "
import ctypes, roctx; ctypes.CDLL('$0'); roctx.mark('from Python')""#;
    let wheel = built("amd/libwheel.so");
    let run = user_of(directory.path(), &["sh", "-ec", script, wheel.to_str().unwrap()]).run();
    assert_eq!(run.stdout, "ROCProfiler version: 2.0\n{}\nconfigured\n");
    let markers = std::fs::read_to_string(run.path("run_marker_api_trace.csv")).unwrap();
    assert!(markers.contains("started") && markers.contains("from Python"), "{markers}");
}

/// Returns the copies of the library that Python has mapped, once it has loaded it and `files`.
fn copies_in_python(installation: &Path, preload: &str, files: &[&str]) -> Vec<PathBuf> {
    let script = "import ctypes, sys, rocprof_rs; rocprof_rs.load()
for file in sys.argv[1:]: ctypes.CDLL(file)
print(open('/proc/self/maps').read())";
    let job = user_of(installation, &[&["python", "-c", script], files].concat());
    let maps = job.env("LD_PRELOAD", preload).run().stdout;
    let mapped: BTreeSet<_> = maps.lines().filter_map(|line| line.rsplit(' ').next()).collect();
    let size = |file: &Path| file.metadata().map(|file| file.len()).ok();
    let is_copy = |file: &PathBuf| size(file) == size(&library());
    mapped.into_iter().map(PathBuf::from).filter(is_copy).collect()
}

#[test]
fn python_the_drop_in_names_and_a_preload_share_one_copy() {
    let directory = from_wheel();
    let own = path_from(directory.path(), &[]);
    let mut find = Command::new("find");
    let files = output_of(find.arg(own.parent().unwrap()).args(["-name", "*.so*"]));
    let files: Vec<&str> = files.lines().collect();
    assert!(files.len() > 10, "{files:?}");
    for preload in ["", own.to_str().unwrap()] {
        assert_eq!(copies_in_python(directory.path(), preload, &files), [&*own]);
    }
    // Another installation's, if that is there first.
    assert_eq!(copies_in_python(directory.path(), library().to_str().unwrap(), &[]), [library()]);
}

#[test]
fn its_command_passes_on_the_variables_and_signal_actions_that_it_got() {
    let directory = from_wheel();
    let inherited = |launcher: &[&str]| {
        let words = [launcher, &["grep", "-zh", "-e", "^a.b=", "-e", "^LC_", "/proc/self/environ"]];
        let variables = user_of(directory.path(), &words.concat()).env("a.b", "c").run().stdout;
        let words = [launcher, &["grep", "^SigIgn", "/proc/self/status"]];
        variables + &user_of(directory.path(), &words.concat()).run().stdout
    };
    assert_eq!(inherited(&["rocprof-rs", "--"]), inherited(&[]));
}

#[test]
fn where_the_build_cannot_be_done_pip_installs_the_python_package_unless_all_is_asked_for() {
    for (version, reason) in [("1.63.0", "they need Rust 1."), ("1.999.0", "their build failed")] {
        let script = format!(
            r#"mkdir tools
            printf '%s\n' '#!/bin/sh' 'echo cargo {version}; [ $1 = --version ]' >tools/cargo
            chmod +x tools/cargo
            export PATH="$PWD/tools:$PATH" ROCPROF_CACHE="$PWD/none"
            set -- "$PYTHON_TOOLS/bin/pip" install -v --no-index --no-build-isolation -t site "$1"
            if ROCPROF_WHEEL=full "$@"; then exit 1; fi
            "$@" >log 2>&1"#
        );
        let directory = install(&script, repository());
        let log = std::fs::read_to_string(directory.path().join("log")).unwrap();
        assert_contains(&log, reason);
        assert_contains(&log, "py3-none-any.whl");
        assert!(directory.path().join("site/rocprof_rs/__init__.py").exists());
        assert!(!directory.path().join("site/bin").exists());
    }
}
