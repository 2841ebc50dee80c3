//! Reads the operators that a thread is in from the slots of its open calls.

use crate::kept::KeptStack;
use rocprof_core::{Slot, StackKind, Thread};
use rocprof_record::definition::Text;
use rocprof_record::{Op, TextRole};
use std::ffi::c_char;

/// The record's first argument.
const NAME_ID: usize = 0;
// These lie in the slot beyond the record's arguments, and are not stored.
const STACK_ADDRESS: usize = 4;
const NAME: usize = 5;
const FORWARD: usize = 6;

/// Refers to the slot of an operator that has begun and not ended.
#[derive(Clone, Copy)]
pub struct OpenOperator(&'static Slot);

impl OpenOperator {
    /// Completes the slot of an operator that has just begun. `stack_address` lies in the native frame
    /// that runs it, and `forward` is where a backward operator's forward one was called.
    ///
    /// # Safety
    /// `name` is a C string, which lasts until the operator ends.
    #[inline(always)]
    pub unsafe fn set(
        slot: &Slot,
        stack_address: usize,
        name: *const c_char,
        forward: Option<KeptStack>,
    ) {
        slot.set_arg(STACK_ADDRESS, stack_address as u64);
        slot.set_arg(NAME, name.expose_provenance() as u64);
        slot.set_arg(FORWARD, KeptStack::to_word(forward));
    }

    /// Returns the operator in a slot, or `None` if the slot has another call.
    #[inline(always)]
    pub fn in_slot(slot: &'static Slot) -> Option<Self> {
        matches!(slot.header().op(), Op::TORCH_OPERATOR | Op::TORCH_BACKWARD).then_some(Self(slot))
    }

    /// Returns a thread's operators, innermost first.
    #[inline(always)]
    pub(crate) fn all(thread: &Thread) -> impl Iterator<Item = Self> + use<> {
        thread.stack(StackKind::Calls).open().iter().rev().filter_map(Self::in_slot)
    }

    /// Returns the address that [`OpenOperator::set`] was given.
    #[inline(always)]
    pub fn stack_address(self) -> usize {
        self.0.arg(STACK_ADDRESS) as usize
    }

    /// Returns a number that stands for the name and the forward operator's stack.
    #[inline(always)]
    pub(crate) fn key(self) -> u64 {
        self.0.arg(NAME_ID) ^ self.0.arg(FORWARD)
    }

    pub(crate) fn is_backward(self) -> bool {
        self.0.header().op() == Op::TORCH_BACKWARD
    }

    pub(crate) fn forward(self) -> Option<KeptStack> {
        // SAFETY: `set` has stored it.
        unsafe { KeptStack::from_word(self.0.arg(FORWARD)) }
    }

    /// Returns the name, or `None` if a coroutine has since taken the part of the stack that had it.
    pub(crate) fn name(&self) -> Option<&[u8]> {
        let name = std::ptr::with_exposed_provenance::<c_char>(self.0.arg(NAME) as usize);
        // SAFETY: the promise made to `set`.
        let name = unsafe {
            let length = libc::strnlen(name, TextRole::Message.max_bytes() + 1);
            std::slice::from_raw_parts(name.cast(), length)
        };
        (Text::new(name, TextRole::Message).id.0 == self.0.arg(NAME_ID)).then_some(name)
    }
}
