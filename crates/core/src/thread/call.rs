//! A call of a runtime's function, as the wrappers of HSA and HIP record it.
//!
//! There are hundreds of wrappers, so what they share is not inlined. A record ends even if a
//! callback of the program's throws, or the thread is cancelled.

use super::StackKind::Calls;
use super::{CallbackEvent, Event, SharedPayload, Thread};
use crate::clock;
use rocprof_record::{ContextSet, Op};
use std::marker::PhantomData;

/// The open record of a call that no client hears of.
pub struct Call(());

impl Call {
    /// `None` if the thread is hidden from the contexts, or the record is dropped.
    #[inline(never)]
    pub fn begin(op: Op, contexts: ContextSet) -> Option<Self> {
        #[inline(never)]
        fn the_long_way(op: Op, contexts: ContextSet) -> Option<Call> {
            let begin = |thread: &mut Thread, contexts: ContextSet| match contexts.is_empty() {
                true => None,
                false => thread.begin(Calls, Event::new(op, contexts, [])),
            };
            Thread::with(contexts, begin)?.map(|_| Call(()))
        }

        match Thread::if_fast_path(|thread| thread.begin(Calls, Event::new(op, contexts, []))) {
            Some(_) => Some(Self(())),
            None => the_long_way(op, contexts),
        }
    }

    #[inline(never)]
    pub fn end(self) {
        std::mem::forget(self);
        if Thread::if_fast_path(|thread| thread.end::<0>(Calls, thread.now())).is_none() {
            Self(()).end_with_any(&[]);
        }
    }

    #[inline(never)]
    pub fn end_with<const N: usize>(self, args: &[u64; N]) {
        std::mem::forget(self);
        if Thread::if_fast_path(|thread| thread.end_with(Calls, args)).is_none() {
            Self(()).end_with_any(args);
        }
    }

    #[inline(never)]
    pub fn end_with_any(self, args: &[u64]) {
        std::mem::forget(self);
        Thread::with_own(|thread| thread.end_with(Calls, clock::now(), args));
    }

    /// Makes a call whose [`CallbackEvent`] is open. If it unwinds, listeners see `payload` at its end.
    #[inline(always)]
    pub fn make_with_callbacks(op: Op, payload: SharedPayload, mut callee: Callee) {
        /// It takes the hearing up again, which keeps that in registers.
        struct Unwinding(Op, SharedPayload);

        impl Drop for Unwinding {
            #[inline(always)]
            fn drop(&mut self) {
                #[cold]
                #[inline(never)]
                fn close(op: Op, payload: SharedPayload) {
                    let callbacks =
                        Thread::with_own(|thread| CallbackEvent::resume(op, thread, Calls).0);
                    callbacks.inspect(|callbacks| callbacks.close::<0>(Calls, payload, |_| ()));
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

/// A `&mut dyn FnMut()` without the table, which the loader would have to relocate for each wrapper.
pub struct Callee<'a> {
    closure: *mut (),
    call: unsafe fn(*mut ()),
    borrow: PhantomData<&'a mut ()>,
}

impl<'a> Callee<'a> {
    #[inline(always)]
    pub fn new<F: FnMut()>(closure: &'a mut F) -> Self {
        // SAFETY: it is only given this closure.
        let call = |closure: *mut ()| unsafe { (*closure.cast::<F>())() };
        Self { closure: std::ptr::from_mut(closure).cast(), call, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn call(&mut self) {
        // SAFETY: the two belong together, and the closure is still borrowed.
        unsafe { (self.call)(self.closure) }
    }
}
