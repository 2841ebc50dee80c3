//! Wraps the functions of a HIP that has no table, by changing what its symbols stand for.
//!
//! Libraries that have been bound to a function get its wrapper in its place. Those that bind
//! later, and `dlsym`, find the wrapper in HIP's own symbol table.

use crate::library::Library;
use crate::wrappers::{WRAPPED, wrapper_of};
use rocprof_os::{Object, patch_objects};
use rocprof_record::HipFunction::{self, *};
use rustc_hash::FxHashMap;
use std::ffi::CString;
use std::sync::atomic::Ordering::Release;

/// Returns the names by which a function may be exported.
fn names(function: HipFunction) -> impl Iterator<Item = CString> {
    let other = match function {
        hipChooseDevice => "hipChooseDeviceR0600",
        hipChooseDeviceR0000 => "hipChooseDevice",
        hipGetDevicePropertiesR0000 => "hipGetDeviceProperties",
        hipCreateSurfaceObject => "_Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc",
        hipDestroySurfaceObject => "_Z23hipDestroySurfaceObjectP13__hip_surface",
        hipExtModuleLaunchKernel => {
            "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"
        }
        hipHccModuleLaunchKernel => {
            "_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_"
        }
        _ => "",
    };
    // The export named `hipChooseDevice` takes the older structure, so it is
    // `hipChooseDeviceR0000`.
    let own = if function == hipChooseDevice { "" } else { function.name() };
    [own, other].into_iter().filter(|name| !name.is_empty()).flat_map(CString::new)
}

/// Returns the functions that this runtime exports.
pub(crate) fn functions(library: &Library) -> Vec<HipFunction> {
    let find = |hip: &Object| {
        let is_there = |&function: &_| names(function).any(|name| hip.definition(&name).is_some());
        HipFunction::ALL.iter().copied().filter(is_there).collect()
    };
    library.inspect(find).unwrap_or_default()
}

/// The wrappers, by the addresses of their functions.
pub(crate) type Wrappers = FxHashMap<usize, usize>;

/// Makes the loader give out the functions' wrappers, and adds them to `wrappers`.
pub(crate) fn redefine(library: &Library, functions: &[HipFunction], wrappers: &mut Wrappers) {
    library.inspect(|hip| {
        for &function in functions {
            // A second name is that of a function that only calls the first.
            let exports = names(function).filter_map(|name| Some((hip.definition(&name)?, name)));
            for (index, (address, name)) in exports.enumerate() {
                if index == 0 {
                    WRAPPED[function as usize].store(address, Release);
                }
                wrappers.insert(address, wrapper_of(function));
                // SAFETY: a wrapper has the signature of its function.
                unsafe { hip.redefine(&name, wrapper_of(function)) };
            }
        }
    });
}

/// Gives the wrappers to the objects that were bound earlier. It waits for the loader's lock.
pub(crate) fn rebind(library: &Library, wrappers: &Wrappers) {
    let replace = |bound| library.extent.contains(&bound).then(|| wrappers.get(&bound).copied())?;
    if !wrappers.is_empty() {
        // SAFETY: each function is replaced by its own wrapper.
        patch_objects(|_| true, |object| unsafe { object.rebind(replace) });
    }
}
