//! RHEL 8 and SLES 15: glibc 2.28, and few libraries on a compute node.

use super::*;

const ON_EVERY_SYSTEM: [&str; 8] = [
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libutil.so.1",
];
/// RHEL 8 has GCC 8, and SLES 15 has GCC 7.
const NEWEST_VERSIONS: [(&str, &[u32]); 2] = [("GLIBC", &[2, 28]), ("GCC", &[7, 0, 0])];

/// Returns the libraries and symbol versions that a file needs and those systems lack.
fn unmet_needs(file: &Path) -> Vec<String> {
    let text = output_of(Command::new("objdump").env("LC_ALL", "C").arg("-p").arg(file));
    let is_old = |version: &str| {
        let Some((name, numbers)) = version.split_once('_') else { return false };
        let numbers: Vec<u32> =
            numbers.split('.').map(|it| it.parse().unwrap_or(u32::MAX)).collect();
        NEWEST_VERSIONS.iter().any(|newest| name == newest.0 && &numbers[..] <= newest.1)
    };
    let libraries =
        text.lines().filter_map(|line| Some(line.trim().strip_prefix("NEEDED")?.trim()));
    let libraries =
        libraries.filter(|name| !ON_EVERY_SYSTEM.contains(name) && *name != "librocprof_rs.so");
    let references = text.split_once("Version References:").unwrap_or_default().1.lines();
    let versions =
        references.filter(|line| line.contains("0x")).filter_map(|line| line.rsplit(' ').next());
    libraries.chain(versions.filter(|version| !is_old(version))).map(String::from).collect()
}

#[test]
fn no_shipped_file_needs_a_newer_symbol_or_another_library() {
    assert!(unmet_needs(&built("hsa_dispatch")).contains(&"GLIBC_2.34".to_owned()));
    assert!(unmet_needs(&built("hsa_dispatch")).contains(&"libhsa-runtime64.so.1".to_owned()));
    for installation in [from_tarball(), from_wheel()] {
        let files = output_of(Command::new("find").arg(installation.path()).args(["-type", "f"]));
        let is_elf = |file: &&str| std::fs::read(file).unwrap().starts_with(b"\x7fELF");
        let binaries: Vec<&str> = files.lines().filter(is_elf).collect();
        assert!(binaries.len() >= 5, "{binaries:?}");
        for file in binaries {
            assert_eq!(unmet_needs(file.as_ref()), [""; 0], "{file}");
        }
    }
}

#[test]
fn hip_and_openmp_are_profiled_on_glibc_2_28() {
    // The library starts the command with no variables, so the file itself must name that glibc.
    let script = r#"cp -a "$1"/* .
        patchelf --set-interpreter "$OLD_GLIBC/lib64/ld-linux-x86-64.so.2" bin/rocprof-rs
        patchelf --force-rpath --set-rpath "$OLD_GLIBC/lib64:$ROCM6/lib" bin/rocprof-rs"#;
    let directory = install(script, &packaged(NAME));
    let on_old_system = |line: &str| {
        let script = format!(
            r#". "$0/scripts/environment"
            export LD_LIBRARY_PATH="$OLD_GLIBC/lib64:$ROCPROF_CACHE/glibc/lib:$ROCM6/lib"
            export LD_PRELOAD="$1/libsimgpu.so" PATH="$1:$PATH"
            {line}"#
        );
        let [checkout, programs] =
            [repository(), &built("old_glibc")].map(|path| path.display().to_string());
        user_of(directory.path(), &["sh", "-ec", &script, &checkout, &programs]).run()
    };
    for (program, kind, name) in [("hip_saxpy", "kernel", KERNEL), ("omp_single", "ompt", REGION)] {
        for start in ["rocprof-rs --", "LD_PRELOAD=$(rocprof-rs path):$LD_PRELOAD"] {
            assert_profiled(&on_old_system(&format!("{start} {program}")), kind, name);
        }
    }
    let run = on_old_system("LD_DEBUG=libs rocprof-rs -f rocpd -o run -- omp_single");
    assert_contains(&run.stderr, "sysroot/lib64/libc.so.6");
    assert!(!run.stderr.contains("x86_64-linux-gnu/libc.so.6"));
    assert!(run.path("run_results.db").exists(), "{:?}", run.files("."));
}
