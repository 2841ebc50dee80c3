//! Records the start and the end of each operator.

use crate::abi::{Context, RecordFunction, Torch, scope};
use crate::forwards::{self, Forward};
use rocprof_core::StackKind::Calls;
use rocprof_core::{Event, FastPath, Thread, clock, interest, is_tracing};
use rocprof_record::{ContextSet, Op, TextId};
use rocprof_stacks::{KeptStack, OpenOperator};
use std::ffi::c_char;
use std::ops::Range;

/// An operator's `RecordFunction` is a local variable, at most this far up the native stack from our
/// callback. One that is elsewhere need not nest in the others, nor end on the same thread.
const MAX_DISTANCE: usize = 16 << 10;

/// Starts a record. The context is null if there is none, and then the end costs nothing.
pub(crate) extern "C" fn start(context: &mut Context, function: RecordFunction) -> &mut Context {
    let on_the_stack = 0u8;
    let is_local = function.address().wrapping_sub((&raw const on_the_stack).addr()) < MAX_DISTANCE;
    let torch = Torch::get().filter(|&torch| is_local && !function.is_async(torch));
    let begun = torch.and_then(|torch| match function.scope() {
        scope::OPERATOR => begin_forward(torch, function),
        _ => begin_backward(torch, function),
    });
    *context = begun.map(|()| Context::SOME).unwrap_or_default();
    context
}

#[inline(always)]
fn begin_forward(torch: &Torch, function: RecordFunction) -> Option<()> {
    let contexts = Some(interest(Op::TORCH_OPERATOR)).filter(|it| !it.is_empty())?;
    let event = Event::new(Op::TORCH_OPERATOR, contexts, [0, function.sequence(torch) as u64]);
    begin(event, function, function.name(torch), None)
}

#[inline(never)]
fn begin_backward(torch: &Torch, function: RecordFunction) -> Option<()> {
    let contexts = Some(interest(Op::TORCH_BACKWARD)).filter(|it| !it.is_empty())?;
    let sequence = function.sequence(torch);
    let forward = forwards::find(function.forward_thread(torch), sequence).unwrap_or_default();
    let event = Event::new(Op::TORCH_BACKWARD, contexts, [0, sequence as u64, forward.id.0]);
    begin(event, function, function.name(torch), forward.stack)
}

/// Opens a record, whose first argument it sets to the name's ID.
#[inline(always)]
fn begin<const N: usize>(
    mut event: Event<N>,
    function: RecordFunction,
    name: *const c_char,
    forward: Option<KeptStack>,
) -> Option<()> {
    // SAFETY: the name is a C string, which lasts as long as the function does.
    let complete =
        move |slot| unsafe { OpenOperator::set(slot, function.address(), name, forward) };
    let fast_path = |thread: &mut FastPath| {
        // SAFETY: as above.
        event.args[0] = unsafe { thread.intern_message(name) }?.0;
        thread.begin(Calls, event).map(complete)
    };
    Thread::if_fast_path(fast_path).or_else(|| {
        std::hint::cold_path();
        Thread::with(event.contexts, |thread, contexts: ContextSet| {
            event.contexts = Some(contexts).filter(|it| !it.is_empty())?;
            // SAFETY: as above.
            event.args[0] = unsafe { thread.intern_message(name) }.unwrap_or(TextId::NONE).0;
            thread.begin(Calls, event).map(complete)
        })?
    })
}

/// Ends the record that [`start`] has begun, if it has.
pub(crate) extern "C" fn end(function: RecordFunction, context: Context) {
    let Some(torch) = Torch::get().filter(|_| context.is_some()) else { return };
    let is_forward = function.scope() == scope::OPERATOR;
    if is_forward && let Ok(first) = function.sequence(torch).try_into() {
        let nodes = first..torch.next_sequence();
        if !nodes.is_empty() {
            remember_as_forward(function, nodes);
        }
    }
    let fast_path = |thread: &mut FastPath| {
        let now = thread.now();
        OpenOperator::in_slot(thread.stack(Calls).top()).filter(|open| is_of(open, function))?;
        if is_forward { thread.end::<2>(Calls, now) } else { thread.end::<3>(Calls, now) }
    };
    if Thread::if_fast_path(fast_path).is_none() {
        end_slowly(function);
    }
}

#[inline(always)]
fn is_of(open: &OpenOperator, function: RecordFunction) -> bool {
    open.stack_address() == function.address()
}

/// Runs `work` with the thread's state. A forked child has none of its parent's operators, and
/// starts no trace for their ends.
#[inline(always)]
fn with_open_operators(work: impl FnOnce(&mut Thread)) {
    if is_tracing() {
        Thread::with_own(work);
    }
}

/// Notes that an operator which is ending has made these autograd nodes.
#[inline(never)]
fn remember_as_forward(function: RecordFunction, nodes: Range<u64>) {
    with_open_operators(|thread| {
        let top = thread.stack(Calls).top();
        if OpenOperator::in_slot(top).is_some_and(|open| is_of(&open, function)) {
            let has_stack = rocprof_stacks::is_wanted(top.header().contexts());
            let stack = || has_stack.then(|| KeptStack::of_caller(thread))?;
            let describe = || Forward { id: top.id(), stack: stack() };
            forwards::remember(function.thread(), nodes, describe);
        }
    });
}

/// Ends an operator, and any that are still open inside it. Those belong to a coroutine with a native
/// stack of its own, which has given way in the middle of them.
#[cold]
#[inline(never)]
fn end_slowly(function: RecordFunction) {
    with_open_operators(|thread| {
        let slots = thread.stack(Calls).open().iter().rev();
        let inside = slots.map_while(OpenOperator::in_slot).position(|open| is_of(&open, function));
        let now = clock::now();
        (0..inside.map_or(0, |inside| inside + 1)).for_each(|_| thread.end_any(Calls, now));
    });
}
