//! Records a call of a runtime's function, for the wrappers of an API.
//!
//! An API has hundreds of wrappers, so what they share is not inlined. A record ends even if a
//! callback of the program's throws, or the thread is cancelled.

use crate::callbacks::{CallbackEvent, SharedPayload};
use crate::clock;
use crate::thread::{Event, StackKind::Calls, Thread};
use rocprof_record::{ContextSet, Op, StackId};
use std::marker::PhantomData;

/// Stands for the open record of a call that has no callbacks. Dropping it ends the record.
pub struct Call(());

impl Call {
    /// Opens the record. Returns `None` if the thread is hidden from `contexts`, or the record is
    /// dropped.
    #[inline(never)]
    pub fn begin(op: Op, contexts: ContextSet) -> Option<Self> {
        Self::open(op, contexts, [])
    }

    /// Does the same as [`Call::begin`], and gives the open record the caller's stack as its only
    /// argument. End it with [`Call::end_with`] or [`Call::end_with_any`], which replace that.
    #[inline(never)]
    pub fn begin_with_stack(op: Op, contexts: ContextSet, stack: StackId) -> Option<Self> {
        Self::open(op, contexts, [stack.0])
    }

    #[inline(always)]
    fn open<const N: usize>(op: Op, contexts: ContextSet, args: [u64; N]) -> Option<Self> {
        #[inline(never)]
        fn slow_path<const N: usize>(op: Op, contexts: ContextSet, args: [u64; N]) -> Option<Call> {
            let begin = |thread: &mut Thread, contexts: ContextSet| {
                if contexts.is_empty() {
                    None
                } else {
                    thread.begin(Calls, Event::new(op, contexts, args))
                }
            };
            Thread::with(contexts, begin)?.map(|_| Call(()))
        }

        match Thread::if_fast_path(|thread| thread.begin(Calls, Event::new(op, contexts, args))) {
            Some(_) => Some(Self(())),
            None => slow_path(op, contexts, args),
        }
    }

    /// Ends the record, with no arguments.
    #[inline(never)]
    pub fn end(self) {
        std::mem::forget(self);
        if Thread::if_fast_path(|thread| thread.end::<0>(Calls, thread.now())).is_none() {
            Self(()).end_with_any(&[]);
        }
    }

    /// Ends the record, and stores `args` in it.
    #[inline(never)]
    pub fn end_with<const N: usize>(self, args: &[u64; N]) {
        std::mem::forget(self);
        if Thread::if_fast_path(|thread| thread.end_with(Calls, args)).is_none() {
            Self(()).end_with_any(args);
        }
    }

    /// Ends the record on the slow path, with any number of arguments.
    #[inline(never)]
    pub fn end_with_any(self, args: &[u64]) {
        std::mem::forget(self);
        Thread::with_own(|thread| thread.end_with(Calls, clock::now(), args));
    }

    /// Makes a call whose [`CallbackEvent`] is open. If the call unwinds, the event is closed with
    /// `payload`.
    #[inline(always)]
    pub fn make_with_callbacks(op: Op, payload: SharedPayload, mut callee: Callee) {
        /// Closes the event on unwinding. It resumes the event from the stack, so that the caller's
        /// copy can stay in registers.
        struct Unwinding(Op, SharedPayload);

        impl Drop for Unwinding {
            #[inline(always)]
            fn drop(&mut self) {
                #[cold]
                #[inline(never)]
                fn close(op: Op, payload: SharedPayload) {
                    let callbacks =
                        Thread::with_own(|thread| CallbackEvent::resume(op, thread, Calls).0);
                    if let Some(callbacks) = callbacks {
                        callbacks.close::<0>(Calls, payload, |_| ());
                    }
                }

                close(self.0, self.1);
            }
        }

        let unwinding = Unwinding(op, payload);
        callee.call();
        std::mem::forget(unwinding);
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        Self(()).end_with_any(&[]);
    }
}

/// Acts as a `&mut dyn FnMut()`, but has no vtable, which the loader would have to relocate for
/// each wrapper.
pub struct Callee<'a> {
    closure: *mut (),
    call: unsafe fn(*mut ()),
    borrow: PhantomData<&'a mut ()>,
}

impl<'a> Callee<'a> {
    /// Borrows a closure.
    #[inline(always)]
    pub fn new<F: FnMut()>(closure: &'a mut F) -> Self {
        // SAFETY: it is only given this closure.
        let call = |closure: *mut ()| unsafe { (*closure.cast::<F>())() };
        Self { closure: std::ptr::from_mut(closure).cast(), call, borrow: PhantomData }
    }

    /// Calls the closure.
    #[inline(always)]
    pub fn call(&mut self) {
        // SAFETY: the two belong together, and the closure is still borrowed.
        unsafe { (self.call)(self.closure) }
    }
}
