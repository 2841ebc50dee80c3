//! Notes the open ranges and the stack of each kernel launch that a capture takes into a graph.

use crate::conditions::Condition;
use crate::graph_observer::{self, observer};
use crate::payload::Payload;
use rocprof_core::{Callee, Slot, Thread, clock, interest, is_selected};
use rocprof_os::{PerProcess, lock, transparently};
use rocprof_record::{HipFunction, Op, StackId, TextId, Ticks};
use rocprof_source_hsa::{CapturedLaunch, CapturedRange};
use rocprof_source_hsa::{forget_captured_launches, set_captured_launches, update_captured_stacks};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ptr::with_exposed_provenance;
use std::sync::{Arc, Mutex};

static CAPTURES: PerProcess<Mutex<Captures>> = PerProcess::new();

#[derive(Default)]
struct Captures {
    in_progress: Vec<Capture>,
    /// The launches of each captured graph that has a range or a stack, by its handle.
    graphs: FxHashMap<u64, Arc<[CapturedLaunch]>>,
}

#[derive(Default)]
struct Capture {
    began: Ticks,
    /// The stream that began the capture, and then those that have joined it by waiting for one of
    /// its `events`.
    streams: Vec<u32>,
    events: FxHashSet<u64>,
    launches: Vec<CapturedLaunch>,
}

/// Returns whether every call on a stream must go through [`follow`].
#[inline(always)]
pub(crate) fn is_any_in_progress() -> bool {
    Condition::CapturesGraph.holds()
}

/// Returns the number of the capture that has the stream with this number. A capture has the number
/// of the stream that began it.
pub(crate) fn number_for(stream: u32) -> Option<u32> {
    let captures = lock(CAPTURES.peek()?);
    Some(captures.in_progress.iter().find(|capture| capture.streams.contains(&stream))?.streams[0])
}

/// Makes a call on the stream with this number, and notes what it does to captures.
///
/// # Safety
/// The payload has the call's parameters, and the callee puts its result there.
#[cold]
#[inline(never)]
pub(crate) unsafe fn follow(
    function: HipFunction,
    payload: *const Payload,
    stream: u32,
    callee: &mut Callee,
) {
    // This comes before the call, since another thread may be given the address once it is free.
    if let (HipFunction::hipGraphDestroy, Some(captures)) = (function, CAPTURES.peek()) {
        // SAFETY: the first parameter is the handle.
        let graph = unsafe { Payload::word(payload, 0) };
        transparently(|| {
            lock(captures).graphs.remove(&graph);
            observer().inspect(|observer| observer.destroyed(graph));
        });
    }
    callee.call();
    transparently(|| {
        let mut captures = lock(CAPTURES.get());
        // SAFETY: the caller's promise, and the call has returned.
        unsafe { captures.note(function, payload, stream) };
        Condition::CapturesGraph.set(!captures.in_progress.is_empty());
    });
}

/// Hands the launches of the graph `source` to the executable graph that has been made from it.
pub(crate) fn instantiated(source: u64, number: u32) {
    transparently(|| {
        let launches = lock(CAPTURES.peek()?).graphs.get(&source)?.clone();
        set_captured_launches(number, &launches);
        Some(())
    });
}

/// Hands the stacks of the graph `source` to the executable graph that has been updated from it.
pub(crate) fn updated(source: u64, number: u32) {
    transparently(|| {
        let launches = lock(CAPTURES.peek()?).graphs.get(&source).cloned();
        update_captured_stacks(number, &launches.unwrap_or_default());
        Some(())
    });
}

/// Forgets the executable graph with this number.
pub(crate) fn destroyed(number: u32) {
    transparently(|| forget_captured_launches(number));
}

impl Captures {
    /// # Safety
    /// The payload has the parameters and the result of a call of the function.
    unsafe fn note(&mut self, function: HipFunction, payload: *const Payload, stream: u32) {
        use HipFunction::*;
        // SAFETY: each word that is read is a parameter, and only a call that has succeeded is
        // taken to have stored a handle.
        let (word, stored, has_succeeded) = unsafe {
            let word = move |index| Payload::word(payload, index);
            let stored = move |index| with_exposed_provenance::<u64>(word(index) as usize).read();
            (word, stored, Payload::result_word(payload) == 0)
        };
        let captures = &mut self.in_progress;
        let own = captures.iter().position(|capture| capture.streams.contains(&stream));
        let is_wanted = observer().is_some()
            || !interest(Op::RANGE).is_empty()
            || rocprof_stacks::is_enabled() && is_selected(Op::KERNEL);
        match (function, own) {
            // A capture that has failed ends too, with no graph.
            (hipStreamEndCapture | hipStreamEndCapture_spt, Some(own)) => {
                let Capture { launches, streams, .. } = captures.swap_remove(own);
                let graph = (has_succeeded && word(1) != 0).then(|| stored(1));
                observer().inspect(|observer| observer.capture_ended(streams[0], graph));
                let has_origin = |launch: &CapturedLaunch| {
                    !launch.ranges.is_empty() || launch.stack != StackId::NONE
                };
                if has_succeeded && launches.iter().any(has_origin) && word(1) != 0 {
                    self.graphs.insert(stored(1), launches.into());
                }
            }
            _ if !has_succeeded => {}
            (hipStreamBeginCapture | hipStreamBeginCapture_spt, _) if is_wanted => {
                let (began, streams) = (clock::now(), vec![stream]);
                captures.push(Capture { began, streams, ..Capture::default() });
            }
            (hipGraphClone, _) => {
                let launches = self.graphs.get(&word(1)).cloned();
                self.graphs.extend(launches.map(|launches| (stored(0), launches)));
                observer().inspect(|observer| observer.copied(word(1), stored(0)));
            }
            (hipGraphExecUpdate, _) => {
                observer().inspect(|observer| observer.copied(word(1), word(0)));
            }
            (hipEventRecord | hipEventRecord_spt | hipEventRecordWithFlags, _) => {
                captures.iter_mut().for_each(|capture| _ = capture.events.remove(&word(0)));
                own.map(|own| captures[own].events.insert(word(0)));
            }
            (hipStreamWaitEvent | hipStreamWaitEvent_spt, None) => {
                if let Some(joined) = captures.iter_mut().find(|it| it.events.contains(&word(1))) {
                    joined.streams.push(stream);
                }
            }
            (_, Some(own)) => {
                // SAFETY: the caller's promise, and the call has succeeded.
                if let Some(sizes) = unsafe { sizes_of_launch(function, payload) } {
                    captures[own].add(sizes, stream);
                    // SAFETY: the caller's promise, and the function launches a kernel.
                    unsafe {
                        graph_observer::kernel_captured(captures[own].streams[0], function, payload)
                    };
                }
            }
            _ => {}
        }
    }
}

impl Capture {
    fn add(&mut self, sizes: [u32; 6], stream: u32) {
        let describe = |slot: &Slot| CapturedRange {
            name: TextId(slot.arg(0)),
            contexts: slot.header().contexts(),
            is_inside_capture: slot.start() >= self.began,
        };
        let open = Thread::with_own(|thread| thread.open_ranges_of_work()).unwrap_or_default();
        let ranges: Vec<_> =
            open.iter().map(describe).filter(|it| it.name != TextId::NONE).collect();
        let ranges = match self.launches.last() {
            Some(last) if *last.ranges == *ranges => last.ranges.clone(),
            _ => ranges.into(),
        };
        let stack = rocprof_stacks::of_captured_launch();
        self.launches.push(CapturedLaunch { sizes, stream, ranges, stack });
    }
}

/// Returns the sides of the grid in work-items and then those of the workgroup, as the kernel's
/// packet will have them, or `None` if the function launches no kernel.
///
/// # Safety
/// The payload has the parameters of a call of the function that has succeeded.
unsafe fn sizes_of_launch(function: HipFunction, payload: *const Payload) -> Option<[u32; 6]> {
    use HipFunction::*;
    // SAFETY: the six numbers follow the kernel among the parameters, or begin the configuration.
    let [x, y, z, width, height, depth]: [u32; 6] = unsafe {
        let word = |index| Payload::word(payload, index);
        match function {
            hipLaunchKernelExC | hipDrvLaunchKernelEx => {
                with_exposed_provenance::<[u32; 6]>(word(0) as usize).read()
            }
            hipLaunchKernel
            | hipLaunchKernel_spt
            | hipExtLaunchKernel
            | hipLaunchCooperativeKernel
            | hipLaunchCooperativeKernel_spt
            | hipModuleLaunchKernel
            | hipModuleLaunchCooperativeKernel
            | hipExtModuleLaunchKernel
            | hipHccModuleLaunchKernel => {
                std::array::from_fn(|index| (word(1 + index as u8 / 2) >> (index % 2 * 32)) as u32)
            }
            _ => return None,
        }
    };
    Some(match function {
        hipExtModuleLaunchKernel | hipHccModuleLaunchKernel => {
            [x, y, z, width.min(x), height.min(y), depth.min(z)]
        }
        _ => [
            x.wrapping_mul(width),
            y.wrapping_mul(height),
            z.wrapping_mul(depth),
            width,
            height,
            depth,
        ],
    })
}
