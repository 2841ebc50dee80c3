//! What LLVM's libomp does wrong once it has a tool, and how we keep that from the program.
//!
//! Each workaround is a detour in front of one function. If libomp is linked into the program, its
//! functions are called directly, and we do not ask it for the events that would be unsafe.

mod dependences;
mod flush;

use crate::abi::{GetCallback, Lookup};
use rocprof_core::{Thread, is_selected};
use rocprof_os::{Call, Detour, Object, in_each_object, patch_objects};
use rocprof_record::{Kind, Op};
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Names a function of libomp's, and the function that is to run before it.
type Workaround = (&'static CStr, fn(&Call, usize));

/// Whether the detours of each event are in place.
static CAN_TRACE_DEPENDENCES: AtomicBool = AtomicBool::new(true);
static CAN_TRACE_FLUSHES: AtomicBool = AtomicBool::new(true);

/// Installs the detours. Call it as the runtime initializes us, before any callback is registered.
pub(crate) fn prepare(lookup: Lookup) {
    let data = lookup as usize;
    // Pairs of a function's address and its detour's.
    let mut detours = Vec::new();
    let mut divert = |runtime: &Object, (name, before): Workaround| {
        let Some(target) = runtime.definition(name) else { return Some(false) };
        let detour = Detour { before, data, target }.address()?;
        // SAFETY: a detour passes all arguments on to its target.
        unsafe { runtime.redefine(name, detour) };
        detours.push((target, detour));
        Some(true)
    };
    let (mut has_dependences, mut has_flushes) = (false, false);
    in_each_object(|runtime| {
        is_shared_library_of(lookup, runtime).then(|| {
            has_flushes = divert(runtime, flush::WORKAROUND) == Some(true);
            // Its own calls, for programs that GCC compiled, must pass through the detour too.
            has_dependences = runtime.uses_any(&[dependences::WORKAROUNDS[0].0])
                && dependences::WORKAROUNDS.into_iter().all(|it| divert(runtime, it).is_some());
        })
    });
    let replace = |bound| detours.iter().find(|pair| pair.0 == bound).map(|pair| pair.1);
    // SAFETY: each function is replaced by a detour to itself.
    patch_objects(|_| !detours.is_empty(), |object| unsafe { object.rebind(replace) });
    CAN_TRACE_DEPENDENCES.store(has_dependences, SeqCst);
    CAN_TRACE_FLUSHES.store(has_flushes, SeqCst);
    if !(has_dependences && has_flushes) {
        Thread::describe_now(describe);
    }
}

/// Arranges for `callback` to get an event. Returns what to register with libomp for that, if
/// anything. A second tool gets what it would have got without us.
pub(crate) fn safe_callback(
    event: c_int,
    callback: *const (),
    is_for_second_tool: bool,
) -> Option<*const ()> {
    match event {
        dependences::EVENT if CAN_TRACE_DEPENDENCES.load(SeqCst) => {
            Some(dependences::repairing_for(callback))
        }
        dependences::EVENT => is_for_second_tool.then_some(callback),
        flush::EVENT => flush::deliver_to(callback, is_for_second_tool),
        _ => Some(callback),
    }
}

/// Stops the events that we report ourselves. Call it as the runtime finalizes us.
pub(crate) fn has_shut_down() {
    flush::stop();
}

/// Notes in the trace which selected events are left out.
pub(crate) fn describe(thread: &mut Thread) {
    let events =
        [(Op::OMP_DEPENDENCES, &CAN_TRACE_DEPENDENCES), (Op::OMP_FLUSH, &CAN_TRACE_FLUSHES)];
    for (op, can_trace) in events {
        if is_selected(op) && !can_trace.load(SeqCst) {
            let gap = format!("{}, which this build of libomp cannot report safely", op.name());
            thread.note(Kind::Ompt.name(), false, &gap);
        }
    }
}

/// Returns whether `object` is the runtime that `lookup` belongs to, and is not the executable.
pub(crate) fn is_shared_library_of(lookup: Lookup, object: &Object) -> bool {
    object.contains(lookup as usize) && !object.path.is_empty()
}

/// Returns the lookup function that a detour has as its data.
pub(crate) fn lookup_in(data: usize) -> Lookup {
    // SAFETY: each detour of this module is made with one.
    unsafe { std::mem::transmute::<usize, Lookup>(data) }
}

/// Returns the callback that a runtime would call for an event now.
pub(crate) fn registered(lookup: Lookup, event: c_int) -> Option<*const ()> {
    let mut callback = std::ptr::null();
    // SAFETY: OpenMP gives the function of that name this signature.
    let is_set = unsafe {
        let get: Option<GetCallback> = std::mem::transmute(lookup(c"ompt_get_callback".as_ptr()));
        get?(event, &mut callback) != 0
    };
    is_set.then_some(callback)
}
