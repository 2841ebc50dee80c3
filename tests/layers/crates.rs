//! Each crate belongs to one layer, and uses only the crates that its layer may.

use crate::workspace::{linked_into, packages};
use Layer::*;

/// The layers from `Os` to `Preload` are loaded into the profiled program, and are in that order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Layer {
    /// Used by both the library and the command.
    Shared,
    Os,
    Core,
    /// Finds the call stacks that sources put in their records.
    Stacks,
    Sources,
    Clients,
    Preload,
    Command,
    /// Compiled into users' programs and plugins.
    ForUsers,
    Tests,
}

/// The crates of other projects that the library may link. Each runs inside users' programs, so
/// before you add one, check what it does across a fork, with signals and when memory runs out.
const THIRD_PARTY_IN_THE_LIBRARY: &str = "adler2 arraydeque bitflags cfg-if cpp_demangle fastrand \
    getrandom gimli itoa libc linux-raw-sys memchr miniz_oxide once_cell pin-project-lite regex-lite \
    rustc-hash rustix saphyr-parser serde serde_core serde_json strsim tempfile thiserror tracing \
    tracing-core wildmatch xxhash-rust zmij";

/// Returns the layer of one of our crates, and `None` for any other.
fn layer_of(package: &str) -> Option<Layer> {
    if package == "hsa-sys" {
        return Some(Shared);
    }
    Some(match package.strip_prefix("rocprof-")? {
        "control" | "counters" | "demangle" | "record" | "ring" | "sdk-sys" | "settings"
        | "topology" | "trace" => Shared,
        "os" => Os,
        "core" | "python" => Core,
        "stacks" => Stacks,
        name if name.starts_with("source-") => Sources,
        name if name.starts_with("client-") => Clients,
        "preload" => Preload,
        "analysis" | "counter-values" | "export" | "parallel" | "report" | "rs" | "symbols" => {
            Command
        }
        "sampler" => Command,
        "annotate" | "kokkos" | "plugin" => ForUsers,
        "tests" => Tests,
        _ => return None,
    })
}

fn may_use(user: &str, used: &str) -> bool {
    let [Some(upper), Some(lower)] = [user, used].map(layer_of) else { return false };
    match upper {
        Shared => lower == Shared,
        // It knows nothing of records.
        Os => false,
        Core | Stacks | Sources | Clients | Preload => {
            // HIP runs on HSA, and gives its kernels their streams. RCCL runs on both, and follows
            // its kernels and graphs there. Other sources stand alone.
            lower < upper
                || matches!(
                    (user, used),
                    ("rocprof-source-hip" | "rocprof-source-rccl", "rocprof-source-hsa")
                        | ("rocprof-source-rccl", "rocprof-source-hip")
                )
        }
        Command => matches!(lower, Shared | Command),
        // These reach the library only through its C interface.
        ForUsers => used == "rocprof-sdk-sys",
        Tests => true,
    }
}

#[test]
fn each_crate_has_a_layer_and_uses_only_what_that_allows() {
    let mut faults = Vec::new();
    for package in packages() {
        let user = &package.name;
        let Some(layer) = layer_of(user) else {
            faults.push(format!("{user} has no layer; give it one in {}", file!()));
            continue;
        };
        for used in package.dependencies.iter().filter(|used| used.path.is_some()) {
            if used.kind.as_deref() != Some("dev") && !may_use(user, &used.name) {
                faults.push(format!("{user}, of the layer {layer:?}, may not use {}", used.name));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn the_library_links_nothing_of_the_commands() {
    let forbidden_in = |package| -> Vec<String> {
        let is_allowed = |name: &String| match layer_of(name) {
            Some(layer) => layer <= Preload,
            None => THIRD_PARTY_IN_THE_LIBRARY.split(' ').any(|allowed| allowed == name),
        };
        linked_into(package).into_iter().filter(|name| !is_allowed(name)).collect()
    };
    assert_eq!(forbidden_in("rocprof-preload"), [""; 0]);

    // The same check finds what the command links, so it is not blind to those crates.
    let in_command = forbidden_in("rocprof-rs");
    for name in [
        "addr2line",
        "clap",
        "crossbeam-channel",
        "parking_lot",
        "parquet",
        "rocprof-analysis",
        "rusqlite",
    ] {
        assert!(in_command.iter().any(|found| found == name), "no {name} in {in_command:?}");
    }
}
