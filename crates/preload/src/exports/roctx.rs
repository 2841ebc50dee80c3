//! The ROCTx functions. `include/rocprofiler-sdk-roctx/roctx.h` documents each of them.
//!
//! Each export jumps through a slot of a table that clients may intercept. The slot first holds
//! `first`, which starts the library and its clients. Then it holds `plain`, which only makes the
//! marker's record. Once there is a client it holds `reported`, which also reports the call itself,
//! and passes it to [`roctracer_bridge`].

use super::legacy::roctracer_bridge;
use crate::clients;
use rocprof_core::{Thread, current_tid, has_callbacks, interest};
use rocprof_os::transparently;
use rocprof_record::definition::Label;
use rocprof_record::{ContextSet, Op, RoctxFunction, Tid};
use rocprof_sdk_sys::*;
use rocprof_source_roctx::{self as marker, Message, Word};
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// The version of the tables, as `major * 10000 + minor * 100`.
const VERSION: u64 = 10_000;

/// One of the ABI's three dispatch tables for ROCTx.
#[repr(C)]
struct ApiTable<const N: usize> {
    size: usize,
    slots: [AtomicPtr<()>; N],
}

macro_rules! bridged {
    ($function:ident($($argument:ident),*)) => { $function($($argument),*) };
    ($function:ident($($argument:ident),*), $bridge:path) => {
        if roctracer_bridge::is_on() { $bridge($($argument,)* $function) } else { $function($($argument),*) }
    };
}

macro_rules! roctx {
    ($($table:ident $kind:ident {
        $($slot:literal $function:ident $name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $body:expr $(, $bridge:path)?;)*
    })*) => {
        $(
            static $table: ApiTable<{ [$($slot),*].len() }> = ApiTable {
                size: 8 + 8 * [$($slot),*].len(),
                slots: [$(AtomicPtr::new($name::first as *mut ())),*],
            };

            $(
                #[unsafe(no_mangle)]
                pub(super) extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
                    type Function = extern "C-unwind" fn($($type),*) -> $result;
                    // SAFETY: the slot holds a function of ours or a client's, of this type.
                    unsafe { std::mem::transmute::<*mut (), Function>($table.slots[$slot].load(Acquire))($($parameter),*) }
                }

                #[allow(non_snake_case)]
                mod $name {
                    use super::*;

                    pub(super) extern "C-unwind" fn first($($parameter: $type),*) -> $result {
                        start();
                        super::$name($($parameter),*)
                    }

                    #[inline(always)]
                    pub(super) extern "C-unwind" fn plain($($parameter: $type),*) -> $result {
                        $body
                    }

                    pub(super) extern "C-unwind" fn reported($($parameter: $type),*) -> $result {
                        bridged!(report($($parameter),*) $(, $bridge)?)
                    }

                    #[inline(always)]
                    fn report($($parameter: $type),*) -> $result {
                        const OP: Op = RoctxFunction::$function.op();

                        #[inline(never)]
                        extern "C-unwind" fn traced($($parameter: $type,)* contexts: u32) -> $result {
                            marker::report(OP, ContextSet(contexts), || plain($($parameter),*))
                        }

                        #[inline(never)]
                        extern "C-unwind" fn with_callbacks($($parameter: $type,)* contexts: u32) -> $result {
                            let args = pad([$($parameter.word()),*]);
                            marker::report_with_callbacks(OP, ContextSet(contexts), args, || plain($($parameter),*))
                        }

                        match interest(OP) {
                            ContextSet::NONE => plain($($parameter),*),
                            contexts if has_callbacks(OP, contexts) => with_callbacks($($parameter,)* contexts.0),
                            contexts => traced($($parameter,)* contexts.0),
                        }
                    }
                }
            )*
        )*

        /// Returns each slot, with its `first`, `plain` and `reported` functions.
        fn slots() -> impl Iterator<Item = (&'static AtomicPtr<()>, [*mut (); 3])> {
            [$($((&$table.slots[$slot], [$name::first as _, $name::plain as _, $name::reported as _]),)*)*].into_iter()
        }

        fn announce_tables() {
            $(rocprof_client_sdk::register_runtime_table($kind, (&raw const $table).cast_mut().cast(), VERSION);)*
        }
    };
}

roctx! {
    CORE ROCPROFILER_MARKER_CORE_TABLE {
        0 Mark roctxMarkA(message: Message) -> () = marker::mark(message), roctracer_bridge::mark;
        1 RangePush roctxRangePushA(message: Message) -> c_int = marker::push(message), roctracer_bridge::push;
        2 RangePop roctxRangePop() -> c_int = marker::pop(), roctracer_bridge::pop;
        3 RangeStart roctxRangeStartA(message: Message) -> u64 = marker::start(message), roctracer_bridge::start;
        4 RangeStop roctxRangeStop(range_id: u64) -> () = marker::stop(range_id), roctracer_bridge::stop;
        5 GetThreadId roctxGetThreadId(thread: *mut u64) -> c_int = get_thread_id(thread);
    }
    CONTROL ROCPROFILER_MARKER_CONTROL_TABLE {
        0 Pause roctxProfilerPause(thread: u64) -> c_int = set_paused(thread, true);
        1 Resume roctxProfilerResume(thread: u64) -> c_int = set_paused(thread, false);
    }
    NAME ROCPROFILER_MARKER_NAME_TABLE {
        0 NameOsThread roctxNameOsThread(text: Message) -> c_int = name(|| marker::name_thread(text));
        1 NameHsaAgent roctxNameHsaAgent(text: Message, agent: *mut u64) -> c_int = name_agent(text, agent);
        2 NameHipDevice roctxNameHipDevice(text: Message, device: c_int) -> c_int =
            name(|| marker::label(Label::HIP_DEVICE, device as u64, text));
        3 NameHipStream roctxNameHipStream(text: Message, stream: u64) -> c_int =
            name(|| marker::label(Label::HIP_STREAM, stream, text));
    }
}

#[inline(always)]
fn pad<const N: usize>(args: [u64; N]) -> [u64; 2] {
    std::array::from_fn(|index| args.get(index).copied().unwrap_or(0))
}

const FIRST: usize = 0;
const PLAIN: usize = 1;
const REPORTED: usize = 2;

static HAS_CLIENTS: AtomicBool = AtomicBool::new(false);

/// Moves every slot from one of its three functions to another. A slot that a client has changed is
/// left alone.
fn advance(from: usize, to: usize) {
    for (slot, functions) in slots() {
        let _ = slot.compare_exchange(functions[from], functions[to], SeqCst, SeqCst);
    }
}

static IS_ANNOUNCED: AtomicBool = AtomicBool::new(false);

/// Returns whether a call of `function`, which records an `op`, would now reach any client.
pub(super) fn is_wanted(function: RoctxFunction, op: Op) -> bool {
    if !IS_ANNOUNCED.load(Acquire) {
        start();
    }
    !interest(op).is_empty()
        || !interest(function.op()).is_empty()
        || roctracer_bridge::has_callback()
}

#[cold]
fn start() {
    clients::discover();
    transparently(roctracer_bridge::find_library_at_start);
    advance(FIRST, if HAS_CLIENTS.load(SeqCst) { REPORTED } else { PLAIN });
    // Another thread may have brought a client meanwhile.
    if HAS_CLIENTS.load(SeqCst) {
        report_calls();
    }
    if !IS_ANNOUNCED.swap(true, SeqCst) {
        transparently(|| {
            announce_tables();
            rocprof_client_sdk::notify_of_runtimes();
        });
    }
}

/// Makes the functions report their calls. Call it before a client is configured, or roctracer gets
/// a callback.
pub(crate) fn report_calls() {
    if !HAS_CLIENTS.swap(true, SeqCst) {
        marker::find_constants();
    }
    advance(PLAIN, REPORTED);
}

/// Makes each mark give its name to the kernels that follow. This takes the slot of `roctxMarkA`, as
/// a client would, so that marks cost nothing more in other runs.
pub(crate) fn let_marks_name_kernels() {
    extern "C-unwind" fn mark(message: Message) {
        if !IS_ANNOUNCED.load(Acquire) {
            start();
        }
        Thread::with_own(|thread| {
            message.intern(thread).map(|text| rocprof_source_hsa::name_next_kernels(thread, text))
        });
        roctxMarkA::reported(message);
    }

    CORE.slots[0].store(mark as *mut (), SeqCst);
}

fn get_thread_id(thread: *mut u64) -> c_int {
    // SAFETY: the program passes a valid pointer, or null.
    let Some(thread) = (unsafe { thread.as_mut() }) else { return -1 };
    *thread = current_tid().0.into();
    0
}

/// Pauses or resumes the built-in tracer alone. A plugin gets a callback for the call, and stops
/// its own context.
fn set_paused(thread: u64, paused: bool) -> c_int {
    let Ok(tid) = u32::try_from(thread) else { return -1 };
    transparently(|| rocprof_client_tracer::set_paused((tid != 0).then_some(Tid(tid)), paused));
    0
}

fn name(give: impl FnOnce()) -> c_int {
    if rocprof_client_tracer::is_started() {
        give();
    }
    0
}

fn name_agent(text: Message, agent: *mut u64) -> c_int {
    // SAFETY: the program passes an agent, or null.
    unsafe { agent.as_ref() }
        .map_or(-1, |&handle| name(|| marker::label(Label::HSA_AGENT, handle, text)))
}
