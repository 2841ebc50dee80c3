//! Walks the calling thread's frames, from the innermost outwards.

use crate::freed_code;
use crate::interpreter::Interpreter;
use crate::layout::{self, Chain, Layout};
use crate::line_table::{line_in_locations, line_in_pairs};
use crate::object::{self, field};
use std::marker::PhantomData;

/// The most frames that are looked at. No stored stack has room for more.
const MAX_FRAMES: usize = 2048;
/// From 3.14, the lowest bit of a frame's pointer to its code is a tag.
const TAG: usize = 1;

/// Describes a function that the thread is in.
#[derive(Debug, Default)]
pub struct Frame {
    /// The function's name, which from 3.11 includes its class.
    pub function: String,
    /// The path of its source, as Python has it.
    pub file: String,
    /// The line that is running, or zero if the instruction has none.
    pub line: u32,
    /// An address on the native stack, in the call of the interpreter that runs this frame. It is
    /// `usize::MAX` if that is not known.
    pub stack_address: usize,
}

/// Iterates over the frames that `traceback` would show. It must be dropped before the thread returns
/// to Python.
pub struct Frames<'a> {
    interpreter: &'a Interpreter,
    next: usize,
    /// The structure on the native stack of the call that runs `next`, or zero if it is not known.
    call: usize,
    left: usize,
    stays_on_its_thread: PhantomData<*const ()>,
}

/// Returns a key that stands for another key and one more word.
#[inline(always)]
pub fn mix(key: u64, word: u64) -> u64 {
    (key.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Interpreter {
    /// Returns a field of this thread's state, unless it is null or the interpreter is finalizing.
    ///
    /// Finalization frees the states of daemon threads while they may still be running native code.
    /// It says so first, and it leaves their frames alone. So a pointer is good if finalization had
    /// still not begun after it was read.
    ///
    /// # Safety
    /// Unless finalization has begun, `state` has a pointer at that offset.
    #[inline(always)]
    unsafe fn pointer_in_state(&self, state: usize, offset: usize) -> Option<usize> {
        // SAFETY: the caller's promise, and the function only reads a variable.
        unsafe { Some(field(state, offset)).filter(|&it| it != 0 && (self.is_finalizing)() == 0) }
    }

    /// Returns the calling thread's state and its innermost frame.
    #[inline(always)]
    fn innermost(&self) -> Option<(usize, usize)> {
        // SAFETY: the functions may be called at any time, and the offsets are this version's. The
        // outermost `_PyCFrame` is a part of the thread's state.
        unsafe {
            let state = (self.this_thread_state)();
            if state == 0 || (self.is_finalizing)() != 0 {
                return None;
            }
            let top = self.pointer_in_state(state, self.layout.top)?;
            let frame = match self.layout.chain {
                Chain::MarkedEntries => {
                    self.pointer_in_state(top, layout::FRAME_IN_C_FRAME_OF_3_11)?
                }
                Chain::EntryFrames { has_c_frames: true } => self.pointer_in_state(top, 0)?,
                _ => top,
            };
            Some((state, frame))
        }
    }

    /// Returns a hash of the calling thread's frames, or zero if it has none.
    ///
    /// Once [`Interpreter::frames`] has been read under a key, that key always stands for the same
    /// functions and lines. The same stack may get another key later.
    #[inline(always)]
    pub fn key(&self) -> u64 {
        let Some((_, frame)) = self.innermost() else { return 0 };
        let Layout { chain, code, instruction, .. } = self.layout;
        // SAFETY: each frame in the chain is alive, and the offsets are this version's.
        unsafe {
            match chain {
                Chain::Objects => self.hash(frame, |frame| {
                    let index = field::<u32>(frame, instruction) as usize;
                    field::<usize>(frame, code) ^ index.rotate_right(17)
                }),
                // The instruction lies in the code object, so its address stands for both.
                _ => self.hash(frame, |frame| field(frame, instruction)),
            }
        }
    }

    /// # Safety
    /// `frame` is one of the calling thread's.
    #[inline(always)]
    unsafe fn hash(&self, mut frame: usize, position_of: impl Fn(usize) -> usize) -> u64 {
        let (mut key, caller) = (mix(1, freed_code::epoch()), self.layout.caller);
        for _ in 0..MAX_FRAMES {
            key = mix(key, position_of(frame) as u64);
            // SAFETY: the frame is alive, and so is its caller.
            frame = unsafe { field(frame, caller) };
            if frame == 0 {
                break;
            }
        }
        key | 1
    }

    /// Begins to read the calling thread's frames.
    pub fn frames(&self) -> Frames<'_> {
        let (state, next) = self.innermost().unwrap_or_default();
        // SAFETY: the type's address was found when the interpreter was, and the offsets are this
        // version's.
        let call = unsafe {
            freed_code::hook(self.code_type);
            match self.layout.chain {
                _ if next == 0 => None,
                Chain::Objects => self.pointer_in_state(state, layout::C_FRAME_OF_3_10),
                Chain::MarkedEntries => self.pointer_in_state(state, self.layout.top),
                Chain::EntryFrames { .. } => None,
            }
        };
        let call = call.unwrap_or(0);
        Frames { interpreter: self, next, call, left: MAX_FRAMES, stays_on_its_thread: PhantomData }
    }
}

impl Iterator for Frames<'_> {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        while self.next != 0 && self.left > 0 {
            let (frame, mut found) = (self.next, Frame::default());
            // SAFETY: the frame is one of this thread's, which has not returned to Python.
            unsafe {
                found.stack_address =
                    Some(self.advance()).filter(|&it| it != 0).unwrap_or(usize::MAX);
                if self.describe(frame, &mut found) {
                    return Some(found);
                }
            }
        }
        None
    }
}

impl Frames<'_> {
    /// Moves on to the caller, and returns the native call of the frame that it leaves.
    ///
    /// # Safety
    /// `self.next` is a frame.
    unsafe fn advance(&mut self) -> usize {
        let Layout { chain, caller, owner, .. } = self.interpreter.layout;
        let (frame, mut call) = (self.next, self.call);
        // SAFETY: the frames and the calls of this thread are alive, and each chain ends with null.
        unsafe {
            (self.next, self.left) = (field(frame, caller), self.left - 1);
            let outer_call = |offset| if call == 0 { 0 } else { field(call, offset) };
            self.call = match chain {
                Chain::Objects => outer_call(layout::OUTER_C_FRAME_OF_3_10),
                Chain::MarkedEntries if field::<u8>(frame, layout::IS_ENTRY_OF_3_11) != 0 => {
                    outer_call(layout::OUTER_C_FRAME_OF_3_11)
                }
                Chain::MarkedEntries => call,
                Chain::EntryFrames { .. } => {
                    if call == 0 {
                        let caller_of = |&it: &usize| Some(field(it, caller)).filter(|&it| it != 0);
                        let mut outwards =
                            std::iter::successors(Some(frame), caller_of).take(self.left + 1);
                        let is_entry =
                            |&it: &usize| field::<u8>(it, owner) >= layout::OWNED_BY_INTERPRETER;
                        call = outwards.find(is_entry).unwrap_or(usize::MAX);
                    }
                    if call == frame { 0 } else { call }
                }
            };
        }
        call
    }

    /// Fills in a frame's function, file and line. Returns false for a frame that is the
    /// interpreter's own, or that has not begun to run.
    ///
    /// # Safety
    /// `frame` is one of the calling thread's.
    unsafe fn describe(&self, frame: usize, into: &mut Frame) -> bool {
        let Interpreter { layout, code_type, .. } = self.interpreter;
        // SAFETY: the frame keeps its code alive, and the code its names and its line table.
        unsafe {
            let is_object = matches!(layout.chain, Chain::Objects);
            let owner = if is_object { 0 } else { field(frame, layout.owner) };
            if owner >= layout::OWNED_BY_INTERPRETER {
                return false;
            }
            let code = field::<usize>(frame, layout.code) & !TAG;
            if code == 0 || field::<usize>(code, object::TYPE) != *code_type {
                return false;
            }
            freed_code::watch(code);
            let index = if is_object {
                field::<i32>(frame, layout.instruction) as isize
            } else {
                let instruction: usize = field(frame, layout.instruction);
                instruction.wrapping_sub(code + layout.code_size) as isize >> 1
            };
            let has_begun = || index >= field::<i32>(code, layout.first_traceable) as isize;
            if !is_object && owner != layout::OWNED_BY_GENERATOR && !has_begun() {
                return false;
            }
            let table = object::bytes(field(code, layout.line_table));
            let first_line = field(code, layout.first_line);
            let line = match usize::try_from(index) {
                Err(_) => Some(first_line),
                Ok(index) if is_object => line_in_pairs(table, first_line, index),
                Ok(index) => line_in_locations(table, first_line, index),
            };
            into.line = line.and_then(|line| line.try_into().ok()).unwrap_or(0);
            object::read_string(field(code, layout.name), layout.strings, &mut into.function);
            object::read_string(field(code, layout.file), layout.strings, &mut into.file);
        }
        true
    }
}
