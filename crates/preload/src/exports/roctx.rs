//! ROCTx. `include/rocprofiler-sdk-roctx/roctx.h` documents each function.
//!
//! Each export jumps through the table that clients may intercept. A slot starts at a function
//! that starts everything, then holds the plain one, and once there is a client the one that
//! reports each call. That one also serves roctracer, by way of [`echo`].

use super::legacy::echo;
use crate::clients;
use rocprof_core::{current_tid, has_callbacks, interest};
use rocprof_os::transparently;
use rocprof_record::definition::Label;
use rocprof_record::{ContextSet, Op, RoctxFunction, Tid};
use rocprof_sdk_sys::*;
use rocprof_source_roctx::{self as marker, Message, Word};
use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// As `major * 10000 + minor * 100`.
const VERSION: u64 = 10_000;

/// One of the ABI's tables.
#[repr(C)]
struct Table<const N: usize> {
    size: usize,
    slots: [AtomicPtr<()>; N],
}

macro_rules! echoed {
    ($function:ident($($argument:ident),*)) => { $function($($argument),*) };
    ($function:ident($($argument:ident),*), $echo:path) => {
        if echo::is_on() { $echo($($argument,)* $function) } else { $function($($argument),*) }
    };
}

macro_rules! roctx {
    ($($table:ident $kind:ident {
        $($slot:literal $function:ident $name:ident($($parameter:ident: $type:ty),*) -> $result:ty = $body:expr $(, $echo:path)?;)*
    })*) => {
        $(
            static $table: Table<{ [$($slot),*].len() }> = Table {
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
                        echoed!(report($($parameter),*) $(, $echo)?)
                    }

                    #[inline(always)]
                    fn report($($parameter: $type),*) -> $result {
                        const OP: Op = RoctxFunction::$function.op();

                        #[inline(never)]
                        extern "C-unwind" fn traced($($parameter: $type,)* contexts: u32) -> $result {
                            marker::report(OP, ContextSet(contexts), || plain($($parameter),*))
                        }

                        #[inline(never)]
                        extern "C-unwind" fn heard($($parameter: $type,)* contexts: u32) -> $result {
                            let args = pad([$($parameter.word()),*]);
                            marker::report_with_callbacks(OP, ContextSet(contexts), args, || plain($($parameter),*))
                        }

                        match interest(OP) {
                            ContextSet::NONE => plain($($parameter),*),
                            contexts if has_callbacks(OP, contexts) => heard($($parameter,)* contexts.0),
                            contexts => traced($($parameter,)* contexts.0),
                        }
                    }
                }
            )*
        )*

        /// Each slot, with its three functions.
        fn slots() -> impl Iterator<Item = (&'static AtomicPtr<()>, [*mut (); 3])> {
            [$($((&$table.slots[$slot], [$name::first as _, $name::plain as _, $name::reported as _]),)*)*].into_iter()
        }

        fn announce_tables() {
            $(rocprof_client_sdk::runtime_has_arrived($kind, (&raw const $table).cast_mut().cast(), VERSION);)*
        }
    };
}

roctx! {
    CORE ROCPROFILER_MARKER_CORE_TABLE {
        0 Mark roctxMarkA(message: Message) -> () = marker::mark(message), echo::mark;
        1 RangePush roctxRangePushA(message: Message) -> c_int = marker::push(message), echo::push;
        2 RangePop roctxRangePop() -> c_int = marker::pop(), echo::pop;
        3 RangeStart roctxRangeStartA(message: Message) -> u64 = marker::start(message), echo::start;
        4 RangeStop roctxRangeStop(range_id: u64) -> () = marker::stop(range_id), echo::stop;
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

/// A slot that a client has changed is left alone.
fn advance(from: usize, to: usize) {
    slots().for_each(|(slot, functions)| {
        _ = slot.compare_exchange(functions[from], functions[to], SeqCst, SeqCst)
    });
}

static IS_ANNOUNCED: AtomicBool = AtomicBool::new(false);

/// Whether a call of `function`, which makes an `op`, would now reach anybody.
pub(super) fn is_wanted(function: RoctxFunction, op: Op) -> bool {
    if !IS_ANNOUNCED.load(Acquire) {
        start();
    }
    !interest(op).is_empty() || !interest(function.op()).is_empty() || echo::has_listener()
}

#[cold]
fn start() {
    clients::discover();
    transparently(echo::find_library_at_start);
    advance(FIRST, if HAS_CLIENTS.load(SeqCst) { REPORTED } else { PLAIN });
    // Another thread may have brought a client meanwhile.
    if HAS_CLIENTS.load(SeqCst) {
        report_calls();
    }
    if !IS_ANNOUNCED.swap(true, SeqCst) {
        transparently(|| {
            announce_tables();
            rocprof_client_sdk::tell_of_runtimes();
        });
    }
}

/// Before a client is configured, or roctracer listens.
pub(crate) fn report_calls() {
    if !HAS_CLIENTS.swap(true, SeqCst) {
        marker::find_constants();
    }
    advance(PLAIN, REPORTED);
}

fn get_thread_id(thread: *mut u64) -> c_int {
    // SAFETY: the program passes a place, or null.
    unsafe { thread.as_mut() }.map(|thread| *thread = current_tid().0.into()).map_or(-1, |()| 0)
}

/// Only for the tracer. A client hears of the call, and stops its own context.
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
