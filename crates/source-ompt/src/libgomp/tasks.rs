//! Explicit tasks.
//!
//! libgomp keeps a copy of each task's data, and passes that to the task's body. We put a [`Header`]
//! before the data, and give libgomp a body of ours that reads it. So nothing can leak, even if the
//! task is cancelled. A task runs to its end on one thread, and so is one record.

use super::call::{Body, Call, code_of_body};
use super::waits::Wait;
use crate::abi::{self, status, sync};
use crate::scope::{self, HAS_RANGE, is_any_traced};
use rocprof_core::{Event, FastPath, RangeRef, Thread, clock, interest};
use rocprof_record::Op;
use std::mem::{MaybeUninit, transmute};
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

/// The flags of `GOMP_task` and `GOMP_taskloop`.
mod flag {
    pub const UNTIED: u32 = 1;
    pub const FINAL: u32 = 2;
    pub const MERGEABLE: u32 = 4;
    pub const DEPEND: u32 = 8;
    pub const IF: u32 = 1 << 10;
    pub const NOGROUP: u32 = 1 << 11;
    pub const REDUCTION: u32 = 1 << 12;
    pub const DETACH: u32 = 1 << 13;
    /// With any later flag, libgomp might use the data in a way that we do not know.
    pub const KNOWN: u32 = 0x7f1f;
}

/// Copies a task's data from the second address to the first, as C++ objects and arrays need.
type Copier = unsafe extern "C-unwind" fn(usize, usize);

/// Comes before the program's data for a task.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    /// libgomp uses the first words of the data itself. It writes there the event of a detached task
    /// or the bounds of a part of a loop, and reads a loop's reductions from the third.
    first_words: [usize; 3],
    body: Body,
    /// The correlation ID of the task's creation, which the tasks of one loop share.
    id: u64,
    /// The range in which the task was created.
    range: RangeRef,
    /// How far after the header's start the program's data is.
    data_offset: u32,
    /// How many of `first_words` libgomp writes, which belong in the program's data.
    written_words: u32,
}

/// Is the source from which [`copy_task`] makes a task.
#[repr(C)]
struct Uncopied {
    header: Header,
    copier: Copier,
    data: usize,
}

/// Wraps `GOMP_task`. Its arguments after the first five are the `if` clause and the flags.
pub(super) extern "C-unwind" fn task(call: Call) -> usize {
    let arguments = call.arguments::<10>();
    let (data, is_deferrable, flags) = (arguments[1], arguments[5] as u8 != 0, arguments[6] as u32);
    let written_words = u32::from(flags & flag::DETACH != 0 && data != 0);
    create(call, arguments, flags, is_deferrable, written_words)
}

/// Wraps `GOMP_taskloop`, whose flags follow the first five arguments. Unless the loop is `nogroup`,
/// the call also waits for its tasks.
pub(super) extern "C-unwind" fn taskloop(call: Call) -> usize {
    let arguments = call.arguments::<11>();
    let flags = arguments[5] as u32;
    let create_all = || create(call, arguments, flags, flags & flag::IF != 0, 2);
    if flags & flag::NOGROUP != 0 {
        return create_all();
    }
    Wait::around(sync::TASKGROUP, code_of_body(arguments[0]), create_all)
}

/// Passes on a call whose arguments begin with a body, its data, a [`Copier`] or null, and the size
/// and the alignment of the copy.
#[inline(always)]
fn create<const N: usize>(
    call: Call,
    mut arguments: [usize; N],
    flags: u32,
    is_deferrable: bool,
    written_words: u32,
) -> usize {
    let [body, data, copier, size, alignment] = std::array::from_fn(|index| arguments[index]);
    let is_traced = is_any_traced(&[Op::OMP_TASK_CREATE, Op::OMP_TASK])
        && flags & !flag::KNOWN == 0
        && alignment.is_power_of_two();
    let record = || record_creation([code_of_body(body), details(flags, is_deferrable)]);
    let Some((id, range)) = is_traced.then(record).flatten() else { return call.pass_on::<N>() };

    let alignment = alignment.max(align_of::<Header>());
    let offset = (size_of::<Header>() + alignment - 1) & !(alignment - 1);
    // SAFETY: the first argument is a body, and libgomp would read that word too.
    let (body, reductions) = unsafe {
        let third_word = with_exposed_provenance::<usize>(data).wrapping_add(2);
        (transmute::<usize, Body>(body), if flags & flag::REDUCTION != 0 { *third_word } else { 0 })
    };
    let (first_words, data_offset) = ([0, 0, reductions], offset as u32);
    let header = Header { first_words, body, id, range, data_offset, written_words };
    arguments[0] = (run_task as *const ()).expose_provenance();
    (arguments[3], arguments[4]) = (offset + size, alignment);

    if copier != 0 {
        // SAFETY: the third argument is such a function.
        let copier = unsafe { transmute::<usize, Copier>(copier) };
        let mut uncopied = Uncopied { header, copier, data };
        arguments[1] = (&raw mut uncopied).expose_provenance();
        arguments[2] = (copy_task as *const ()).expose_provenance();
        // SAFETY: the new copier makes from that source what the new body takes.
        return unsafe { call.pass_on_with(arguments) };
    }
    // A copier of ours would change how libgomp cancels these tasks, and how much stack it takes.
    with_memory(offset + size, alignment, |block| {
        arguments[1] = block.expose_provenance();
        // SAFETY: the block has room for the header and the data, and is what the new body takes.
        unsafe {
            block.cast::<Header>().write(header);
            if size != 0 {
                block.add(offset).copy_from_nonoverlapping(with_exposed_provenance(data), size);
            }
            call.pass_on_with(arguments)
        }
    })
}

/// Calls `work` with that much memory. Tasks may run inside each other's creation, so it takes no
/// more of the stack than it needs.
#[inline(always)]
fn with_memory<R>(bytes: usize, alignment: usize, work: impl FnOnce(*mut u8) -> R) -> R {
    #[inline(never)]
    fn on_stack<const BYTES: usize, R>(work: impl FnOnce(*mut u8) -> R) -> R {
        work(MaybeUninit::<[u8; BYTES]>::uninit().as_mut_ptr().cast())
    }

    let aligned =
        |start: *mut u8| work(start.map_addr(|it| (it + alignment - 1) & !(alignment - 1)));
    match bytes + alignment {
        ..=192 => on_stack::<192, R>(aligned),
        193..=1024 => on_stack::<1024, R>(aligned),
        bytes => aligned(Vec::with_capacity(bytes).as_mut_ptr()),
    }
}

/// Returns the second argument of a creation's record, with the flags as OMPT has them.
#[inline(always)]
fn details(flags: u32, is_deferrable: bool) -> u64 {
    // OMPT has these three in the same order.
    let shared = (flags & (flag::UNTIED | flag::FINAL | flag::MERGEABLE)) * abi::TASK_UNTIED;
    let undeferred = if is_deferrable { 0 } else { abi::TASK_UNDEFERRED };
    u64::from(abi::TASK_EXPLICIT | shared | undeferred) | u64::from(flags & flag::DEPEND != 0) << 32
}

/// Returns the new task's ID, and its range.
#[inline(always)]
fn record_creation(args: [u64; 2]) -> Option<(u64, RangeRef)> {
    #[inline(never)]
    fn slow_path(args: [u64; 2]) -> Option<(u64, RangeRef)> {
        Thread::with(interest(Op::OMP_TASK_CREATE), |thread, contexts| {
            let id = if contexts.is_empty() {
                thread.correlation().id
            } else {
                thread.instant(Event::new(Op::OMP_TASK_CREATE, contexts, args))
            };
            (id.0, thread.range())
        })
    }

    let event = Event::new(Op::OMP_TASK_CREATE, interest(Op::OMP_TASK_CREATE), args);
    Thread::if_fast_path(|thread| Some((thread.instant(event)?.0, thread.range())))
        .or_else(|| slow_path(args))
}

/// Makes a task's header and data, with the program's copier.
///
/// # Safety
/// `task` has the size and the alignment that [`create`] has asked for.
unsafe extern "C-unwind" fn copy_task(task: *mut Header, source: &Uncopied) {
    let mut header = source.header;
    // SAFETY: the caller's promise, and libgomp would have written that word of the data.
    unsafe {
        // A detached task's event is written before the copy, and a loop's bounds after it.
        if header.written_words == 1 {
            *with_exposed_provenance_mut(source.data) = header.first_words[0];
            header.written_words = 0;
        }
        task.write(header);
        (source.copier)(task.expose_provenance() + header.data_offset as usize, source.data);
    }
}

/// Runs a task.
///
/// # Safety
/// `task` is a header from [`create`], with the program's data after it.
unsafe extern "C-unwind" fn run_task(task: *mut Header) {
    // SAFETY: the caller's promise, and libgomp would have written those words of the data.
    unsafe {
        let header = &*task;
        let (body, data) =
            (header.body, task.byte_add(header.data_offset as usize).cast::<usize>());
        if header.written_words > 0 {
            data.copy_from(header.first_words.as_ptr(), header.written_words as usize);
        }
        let is_open = begin(header).is_some();
        body(data.expose_provenance());
        if is_open {
            end();
        }
    }
}

#[inline(always)]
fn begin(task: &Header) -> Option<()> {
    #[inline(always)]
    fn describe(task: &Header) -> Event<2> {
        let args = [code_of_body(task.body as usize), task.id];
        Event::new(Op::OMP_TASK, interest(Op::OMP_TASK), args).variant(status::SWITCH)
    }

    #[inline(always)]
    fn brings_range(task: &Header, thread: &Thread) -> bool {
        task.range.id.0 != 0 && task.range.id != thread.range().id
    }

    #[inline(never)]
    fn slow_path(task: &Header) -> Option<()> {
        let event = Some(describe(task)).filter(|event| !event.contexts.is_empty())?;
        Thread::with(event.contexts, |thread, contexts| {
            let scope = scope::open(thread, Event { contexts, ..event })?;
            scope.set_source_data(0);
            if brings_range(task, thread) {
                scope.set_source_data(HAS_RANGE);
                scope::enter_task_range(thread, scope, task.range);
            }
            Some(())
        })?
    }

    let fast_path = |thread: &mut FastPath| {
        if brings_range(task, thread) {
            return None;
        }
        scope::try_open(thread, describe(task)).map(|scope| scope.set_source_data(0))
    };
    Thread::if_fast_path(fast_path).or_else(|| slow_path(task))
}

#[inline(always)]
fn end() {
    #[inline(never)]
    fn slow_path() {
        Thread::with_own(|thread| {
            if let Some((depth, task)) = scope::innermost(thread, |op| op == Op::OMP_TASK) {
                task.set_variant(status::COMPLETE);
                scope::close_above(thread, depth, clock::now());
            }
        });
    }

    let fast_path = |thread: &mut FastPath| {
        let task = scope::top(thread);
        if !scope::top_is(thread, Op::OMP_TASK) || task.source_data() != 0 {
            return None;
        }
        // The slow path would give it the same status.
        task.set_variant(status::COMPLETE);
        scope::try_close::<2>(thread, Op::OMP_TASK, thread.now())
    };
    if Thread::if_fast_path(fast_path).is_none() {
        slow_path();
    }
}
