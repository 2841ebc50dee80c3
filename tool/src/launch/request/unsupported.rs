//! The flags of rocprofv3 and rocprof that we do not support. Each is refused by name.

use rocprof_settings::parse_switch;
use std::ffi::OsString;

/// Lists the flags with the reason for each. A name that ends in `*` is a prefix.
const UNSUPPORTED: [(&[&str], &str); 15] = [
    (&["--replay-mode", "--kernel-replay*"], "kernels are not replayed; see --pmc-mode"),
    (&["-L", "--list-*"], "give it alone, or run `rocprof-rs avail`"),
    (&["--spm*"], "counters are read for each kernel, and not streamed"),
    (&["--pc-sampling*"], "there is no PC sampling"),
    (&["-p", "--pid", "--attach*"], "the library must be in a process from its start"),
    (&["--att", "--att-*", "--advanced-thread-trace"], "there is no thread trace"),
    (
        &["--scratch-memory-trace"],
        "scratch allocations are not stored; each kernel has its scratch size",
    ),
    (
        &[
            "--rccl-trace",
            "--rocdecode-trace",
            "--rocjpeg-trace",
            "--rocshmem-trace",
            "--hipfile-trace",
        ],
        "that library's calls are not traced; its kernels and HIP calls are",
    ),
    (&["--kfd-*"], "the driver's events are not traced"),
    (
        &["--hip-graph-trace", "--hip-event-trace"],
        "there are no such records; --hip-trace has the calls, and each kernel names its graph",
    ),
    (
        &["--kokkos-trace"],
        "put Kokkos Tools' ROCTx connector in KOKKOS_TOOLS_LIBS, and use --marker-trace --kernel-rename",
    ),
    (&["--selected-regions-ref-count"], "pauses do not nest"),
    (&["--output-config"], "--log-level config prints the settings"),
    (&["--merge-traces"], "`rocprof-rs export DIR` merges all the traces under DIR"),
    (&["--tool-version", "--plugin*"], "rocprofv2's flags are not supported"),
];

/// Returns the error for an unsupported flag or key.
pub fn refusal(what: &str, reason: &str) -> String {
    format!("{what} is not supported: {reason}")
}

/// Returns why a flag is not supported, or `None` if it is not in the list.
pub fn reason_against(flag: &str) -> Option<&'static str> {
    let is_named =
        |name: &&str| name.strip_suffix('*').map_or(flag == *name, |start| flag.starts_with(start));
    UNSUPPORTED.iter().find(|row| row.0.iter().any(is_named)).map(|row| row.1)
}

/// Returns the flags without the unsupported ones that are turned off. Any other unsupported flag
/// is an error.
pub fn remove_from(flags: &[OsString]) -> Result<Vec<OsString>, String> {
    let (mut supported, mut words) = (Vec::new(), flags.iter());
    while let Some(word) = words.next() {
        let text = word.to_string_lossy();
        let (flag, value) =
            text.split_once('=').map_or((&*text, None), |(flag, value)| (flag, Some(value)));
        let Some(reason) = reason_against(flag) else {
            supported.push(word.clone());
            continue;
        };
        if value.or_else(|| words.next()?.to_str()).and_then(parse_switch) != Some(false) {
            return Err(refusal(flag, reason));
        }
    }
    Ok(supported)
}
