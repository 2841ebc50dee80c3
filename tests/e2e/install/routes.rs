//! The prefix, the tarball, the wheel and a git URL.

use super::*;

fn files_under(prefix: &Path) -> Vec<String> {
    let listing =
        output_of(Command::new("find").arg(prefix).args(["!", "-type", "d", "-printf", "%P\n"]));
    let mut files: Vec<String> = listing.lines().map(String::from).collect();
    // pip and Python compile the modules.
    files.retain(|file| !file.ends_with(".pyc"));
    files.sort();
    files
}

#[test]
fn the_prefix_runs_wherever_it_is_moved() {
    let directory = install(r#"cp -a "$1" moved"#, &packaged(NAME));
    assert_runs_the_main_job(&directory.path().join("moved"));
}

#[test]
fn the_tarball_runs_and_has_every_part() {
    let directory = from_tarball();
    assert_runs_the_main_job(directory.path());
    assert_eq!(path_from(directory.path(), &["--prefix"]), directory.path());
    let files = files_under(directory.path());
    assert_eq!(files, files_under(&packaged(NAME)));
    for file in [
        "include/rocprofiler-sdk/cxx/name_info.hpp",
        "include/rocprofiler-sdk/marker/api_id.h",
        "include/rocprofiler-sdk/registration.h",
        "lib/cmake/rocprofiler-sdk/rocprofiler-sdk-config.cmake",
        "lib/librocprofiler-sdk.so.1",
        "lib/libroctracer64.so.4",
        "lib/pkgconfig/roctx64.pc",
        "lib/python3/site-packages/roctx.py",
        "lib/rocprof-rs/rocprofiler-sdk/librocprofiler-sdk-attach.so.1",
        "libexec/rocprof-rs/bin/rocprofv3",
        "libexec/rocprof-rs/lib/rocprofiler-sdk/librocprofiler-sdk-tool.so",
        "share/bash-completion/completions/rocprof-rs",
        "share/doc/rocprof-rs/LICENSE",
        "share/doc/rocprof-rs/NOTICE",
        "share/man/man1/rocprof-rs.1",
    ] {
        assert!(directory.path().join(file).is_file(), "{file}");
    }
}

#[test]
fn the_wheel_runs_and_has_the_same_files() {
    let directory = from_wheel();
    assert_runs_the_main_job(directory.path());
    let prefix = path_from(directory.path(), &["--prefix"]);
    assert_eq!(files_under(&prefix), files_under(&packaged(NAME)));
    let page = user_of(directory.path(), &["man", "--where", "rocprof-rs"]).run().stdout;
    assert!(Path::new(&page).starts_with(&directory), "{page}");
}

/// The repository has the files as they are now, committed or not. The hook gives pip's clone their
/// times too, so that Cargo takes the build that it has for these very files.
#[test]
fn a_git_url_gives_the_same() {
    let script = r#"
        git init --quiet --bare repository
        commit() { git --git-dir=repository --work-tree="$CHECKOUT" -c user.name=test -c user.email= "$@"; }
        commit add --all
        commit commit --quiet --no-gpg-sign --no-verify --message snapshot
        mkdir hooks
        printf '%s\n' '#!/bin/sh' \
            'git ls-files | while read -r file; do touch -r "$CHECKOUT/$file" "$file"; done' >hooks/post-checkout
        chmod +x hooks/post-checkout
        export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0="$PWD/hooks"
        export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$CHECKOUT/target}"
        "$PYTHON_TOOLS/bin/pip" install --quiet --no-index --no-build-isolation --no-cache-dir \
            --prefix . "git+file://$PWD/repository"
        rm -rf repository"#;
    let directory = install(script, &built(""));
    assert_runs_the_main_job(directory.path());
    let prefix = path_from(directory.path(), &["--prefix"]);
    assert_eq!(files_under(&prefix), files_under(&built("prefix")));
}

#[test]
fn each_crate_in_the_binaries_has_its_licence_and_the_bindings_their_notices() {
    let text = |name| std::fs::read_to_string(built("prefix/share/doc/rocprof-rs").join(name));
    let crates = text("NOTICE-crates").unwrap();
    let mut linked = Vec::new();
    // A panic's message has the path of its source file.
    for file in [library(), executable()] {
        let content = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        let paths = content.split("/registry/src/").skip(1);
        linked.extend(paths.filter_map(|path| Some(path.split('/').nth(1)?.to_owned())));
    }
    assert!(linked.iter().any(|name| name.starts_with("parquet-")), "{linked:?}");
    for directory in linked {
        let (name, version) = directory.rsplit_once('-').unwrap();
        let heading = format!("======== {name} v{version} ");
        let (_, rest) = crates.split_once(&heading).unwrap_or_else(|| panic!("{directory}"));
        assert!(rest.split("\n======== ").next().unwrap().lines().count() > 3, "{directory}");
    }
    assert_contains(&crates, "The Apache Software Foundation");
    assert_contains(&text("NOTICE").unwrap(), "University of Illinois/NCSA");
}
