//! Shows what happens to graphs to the source of a library whose kernels they capture.

use crate::payload::Payload;
use rocprof_os::copy_if_readable;
use rocprof_record::HipFunction;
use std::sync::OnceLock;

static OBSERVER: OnceLock<&dyn GraphObserver> = OnceLock::new();

/// Follows captures, which have numbers, and graphs, which it knows by their handles. A graph may
/// be executable or not. Only [`GraphObserver::launch`] may call HIP.
pub trait GraphObserver: Sync {
    /// Runs after a capture has taken a launch of `function`, on the launching thread. `first_word`
    /// reads the first word of the kernel's arguments.
    fn kernel_captured(&self, capture: u32, function: u64, first_word: &dyn Fn() -> Option<u64>);

    /// Runs when a capture has ended, with the graph that it has made unless it has failed.
    fn capture_ended(&self, capture: u32, graph: Option<u64>);

    /// Runs when the graph `to` has been cloned, instantiated or updated from `from`.
    fn copied(&self, from: u64, to: u64);

    /// Runs before a graph is destroyed.
    fn destroyed(&self, graph: u64);

    /// Must call `launch` once, which launches the graph and returns whether it could.
    fn launch(&self, graph: u64, launch: &mut dyn FnMut() -> bool);
}

/// Sets the one observer, which gets the captures that begin from now on.
pub fn observe_graphs(observer: &'static dyn GraphObserver) {
    let _ = OBSERVER.set(observer);
}

#[inline(always)]
pub(crate) fn observer() -> Option<&'static dyn GraphObserver> {
    OBSERVER.get().copied()
}

/// Tells the observer of a launch that a capture has taken.
///
/// # Safety
/// The payload has the parameters of a call of the function, which launches a kernel.
pub(crate) unsafe fn kernel_captured(capture: u32, function: HipFunction, payload: *const Payload) {
    use HipFunction::*;
    /// The key in a list of extra parameters that comes before the address of all the arguments.
    const BUFFER_POINTER: u64 = 1;

    let Some(observer) = observer() else { return };
    // SAFETY: each word that is read is a parameter of the function.
    let word = |index| unsafe { Payload::word(payload, index) };
    // The kernel, the list of its arguments' addresses, and the list of extra parameters.
    let (kernel, list, extra) = match function {
        hipLaunchKernelExC => (word(1), word(2), 0),
        hipDrvLaunchKernelEx => (word(1), word(2), word(3)),
        hipModuleLaunchCooperativeKernel => (word(0), word(6), 0),
        hipModuleLaunchKernel | hipExtModuleLaunchKernel | hipHccModuleLaunchKernel => {
            (word(0), word(6), word(7))
        }
        _ => (word(0), word(4), 0),
    };
    let read = |address: u64| {
        let mut bytes = [0; 8];
        copy_if_readable(address as usize, &mut bytes).then(|| u64::from_ne_bytes(bytes))
    };
    let first_word = || match list {
        0 => read(extra).filter(|&key| key == BUFFER_POINTER).and_then(|_| read(read(extra + 8)?)),
        _ => read(read(list)?),
    };
    observer.kernel_captured(capture, kernel, &first_word);
}
