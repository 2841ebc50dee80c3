//! Gives each kernel that RCCL launches, or that a graph captures from it, its operations.
//!
//! All the operations that one communicator has in a group share a kernel. If RCCL needs further
//! kernels for them, those get none.

use crate::functions::Pointer;
use crate::launching::{Launching, is_in_call};
use crate::operation::{Operation, are_kernels_traced};
use crate::{device_state, graphs, nonblocking};
use rocprof_core::{Thread, interest};
use rocprof_os::Library;
use rocprof_record::Op;
use rocprof_source_hip::GraphObserver;
use rocprof_source_hsa::{KernelLaunch, KernelObserver};

/// Follows the kernels and the graphs of a process that has this RCCL.
pub(crate) struct Observer(pub(crate) &'static Library);

/// Calls `take` with each waiting operation that a kernel runs. `first_word` reads the kernel's
/// arguments, which may be in the GPU's memory, so it is called only if the answer needs it.
#[inline(always)]
fn for_operations_of_kernel(
    first_word: impl Fn() -> Option<u64>,
    mut take: impl FnMut(&mut Operation),
) {
    let mut take_all = |operations: &mut [Operation], handle: Option<Pointer>| {
        let is_own =
            |it: &&mut Operation| it.is_waiting && handle.is_none_or(|own| own == it.handle);
        operations.iter_mut().filter(is_own).for_each(&mut take);
    };
    let owner = |operations: &[Operation]| device_state::owner(operations, first_word()?);
    let is_own_call = Launching::with_current(|launching| match &mut launching.graph_kernels {
        Some(kernels) => {
            let place = match launching.is_mixed && !kernels.is_empty() {
                false => Some(0),
                true => first_word()
                    .and_then(|word| kernels.iter().position(|it| it.first_word == Some(word))),
            };
            let own = place.and_then(|place| kernels.remove(place)).map(|it| it.operations);
            take_all(launching.operations.get_mut(own.unwrap_or(0..0)).unwrap_or_default(), None);
        }
        None if !launching.is_mixed => take_all(launching.operations, None),
        None => {
            if let Some(handle) = owner(launching.operations) {
                take_all(launching.operations, Some(handle));
            }
        }
    });
    if is_own_call.is_none() {
        nonblocking::with_all(|all| owner(all).map(|handle| take_all(all, Some(handle))));
    }
}

impl KernelObserver for Observer {
    fn wants(&self, symbol: &[u8], host_function: u64) -> bool {
        // The name serves if RCCL had registered its kernels before we were loaded.
        self.0.extent.contains(&(host_function as usize))
            || symbol.windows(13).take(8).any(|part| part == b"ncclDevKernel")
    }

    fn launched(&self, thread: &mut Thread, kernel: KernelLaunch) {
        if !are_kernels_traced() {
            return;
        }
        let contexts = interest(Op::RCCL_OPERATION) & kernel.contexts;
        for_operations_of_kernel(
            || kernel.first_word(),
            |operation| {
                let event = operation.take_event(contexts, kernel.dispatch_id);
                if !contexts.is_empty() {
                    let correlation = thread.correlation();
                    thread.span(event, correlation, kernel.launched, kernel.launched);
                }
            },
        );
    }
}

impl GraphObserver for Observer {
    fn kernel_captured(&self, capture: u32, function: u64, first_word: &dyn Fn() -> Option<u64>) {
        if is_in_call() || self.0.extent.contains(&(function as usize)) {
            let first_word = first_word();
            graphs::capture_kernel(capture, first_word, |own| {
                let take = |operation: &mut Operation| {
                    // Its stream may have joined the capture only inside RCCL.
                    operation.withdraw();
                    own.push(*operation);
                };
                for_operations_of_kernel(|| first_word, take);
            });
        }
    }

    fn capture_ended(&self, capture: u32, graph: Option<u64>) {
        graphs::end_capture(capture, graph);
    }

    fn copied(&self, from: u64, to: u64) {
        graphs::copy(from, to);
    }

    fn destroyed(&self, graph: u64) {
        graphs::forget(graph);
    }

    fn launch(&self, graph: u64, launch: &mut dyn FnMut() -> bool) {
        graphs::replay(graph, launch);
    }
}
