//! Decides which kinds and operations a client is given without having named them.
//!
//! A client may keep arrays whose sizes are its headers' `*_LAST` values. A higher number, from an
//! iteration or from a service for all of a kind's operations, would make it write past their ends.
//! The ABI does not tell us a client's version, so we go by these signs:
//!
//! - Our header leaves a note in the client's file. Such a client knows all that we do.
//! - If AMD's SDK is installed beside a runtime, it lists that runtime's functions to every client.
//!   A client that is used with that installation copes with those.
//! - Any other client is taken to be built for 1.0.
//!
//! A number that a client passes to us is always served.

use crate::names;
use rocprof_os::{Object, in_each_object};
use rocprof_sdk_sys::names::TracingKind;
use rocprof_sdk_sys::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const HIP: &[u8] = b"libamdhip64";
const HSA: &[u8] = b"libhsa-runtime64";
/// The first release of HIP that came with an SDK which has the kind `HIP_GRAPH`.
const HIP_WITH_GRAPH_KIND: u64 = 71_300;

/// The numbers of kinds and operations that some code knows.
#[derive(Clone, Copy)]
pub(crate) enum KnownIds {
    All,
    /// Those of version 1.0, or of the SDK that is installed beside the runtimes.
    OfInstalledSdk,
}

/// The values of `*_LAST` that one of the two enumerations of tracing kinds has had.
pub(crate) struct KindLimits {
    in_1_0: u32,
    with_graphs: u32,
    now: u32,
}

pub(crate) const CALLBACK_KINDS: KindLimits = KindLimits {
    in_1_0: ROCPROFILER_CALLBACK_TRACING_HIP_GRAPH,
    with_graphs: ROCPROFILER_CALLBACK_TRACING_HIP_GRAPH + 1,
    now: ROCPROFILER_CALLBACK_TRACING_LAST,
};
pub(crate) const BUFFER_KINDS: KindLimits = KindLimits {
    in_1_0: ROCPROFILER_BUFFER_TRACING_HIP_GRAPH,
    with_graphs: ROCPROFILER_BUFFER_TRACING_HIP_GRAPH + 1,
    now: ROCPROFILER_BUFFER_TRACING_LAST,
};

impl KnownIds {
    /// Returns what the executable or library with a function at `address` knows. Code that is in
    /// no file, such as an interpreter's callback, was compiled against no header.
    pub(crate) fn of_code_at(address: usize) -> Self {
        let lacks_note = |object: &Object| {
            (object.contains(address) && !object.has_note(VersionNote::HEAD)).then_some(())
        };
        if in_each_object(lacks_note).is_empty() { Self::All } else { Self::OfInstalledSdk }
    }

    /// Returns how many of an enumeration's tracing kinds are known.
    pub(crate) fn kinds(self, limits: &KindLimits) -> u32 {
        let hip_version = || rocprof_source_hip::version_of(&runtime_with_amds_sdk(HIP)?);
        match self {
            Self::All => limits.now,
            _ if hip_version() >= Some(HIP_WITH_GRAPH_KIND) => limits.with_graphs,
            _ => limits.in_1_0,
        }
    }

    /// Returns how many of a kind's operations are known.
    pub(crate) fn operations(self, kind: &TracingKind) -> rocprofiler_tracing_operation_t {
        let runtime = match (self, kind.operations) {
            (Self::All, _) => return kind.count,
            (_, "hip_runtime_api_id") => HIP,
            (_, "hsa_amd_ext_api_id") => HSA,
            _ => return kind.count_in_1_0,
        };
        let last_exported = |object: &Object| {
            (kind.count_in_1_0..kind.count).rfind(|&operation| {
                let function = names::find(kind.operations, operation);
                function.is_some_and(|function| object.definition(&function.name).is_some())
            })
        };
        let last = runtime_with_amds_sdk(runtime).and_then(|path| {
            in_each_object(|object| (path_of(object) == path).then(|| last_exported(object))?).pop()
        });
        last.map_or(kind.count_in_1_0, |last| last + 1)
    }
}

fn path_of<'a>(object: &Object<'a>) -> &'a Path {
    OsStr::from_bytes(object.path.to_bytes()).as_ref()
}

/// Returns the path of the loaded runtime whose file name begins so, if AMD's SDK lies beside it.
fn runtime_with_amds_sdk(name: &[u8]) -> Option<PathBuf> {
    let path =
        |object: &Object| object.file_name().starts_with(name).then(|| path_of(object).into());
    let runtime: PathBuf = in_each_object(path).into_iter().next()?;
    let has = |file| runtime.with_file_name(file).exists();
    let has_sdk = has("librocprofiler-sdk.so.1") || has("librocprofiler-sdk.so");
    // We install a library of that name too.
    (has_sdk && !has("librocprof_rs.so")).then_some(runtime)
}
