//! Walks a thread's stack by the rules of `.eh_frame`, so that code needs no frame pointers.
//!
//! A frame that has no rule, or whose rule leads outside the stack that we have, ends the walk.

use crate::address_space::{AddressSpace, CodeFile};
use crate::binary::{Binary, Rule};
use crate::prologue;
use gimli::{CfaRule, EvaluationResult, Register, RegisterRule, UnwindExpression, Value, X86_64};
use linux_perf_event_reader::Regs;
use std::rc::Rc;

/// The number that perf events give each register, in the order of DWARF's numbers.
const PERF_NUMBERS: [u64; 17] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];
/// The set of those numbers.
pub(crate) const SAMPLED_REGISTERS: u64 = 0xff_01ff;

const MAX_FRAMES: usize = 512;
const MAX_EXPRESSION_STEPS: u32 = 100;

/// Holds the registers that are known, by DWARF's numbers.
#[derive(Clone, Copy, Default)]
pub(crate) struct Registers([Option<u64>; PERF_NUMBERS.len()]);

impl Registers {
    pub(crate) fn of_sample(sampled: &Regs) -> Self {
        Self(PERF_NUMBERS.map(|number| sampled.get(number)))
    }

    pub(crate) fn at(stack_pointer: u64, program_counter: u64) -> Self {
        let mut registers = Self::default();
        registers.set(X86_64::RSP, Some(stack_pointer));
        registers.set(X86_64::RA, Some(program_counter));
        registers
    }

    pub(crate) fn stack_pointer(&self) -> Option<u64> {
        self.get(X86_64::RSP)
    }

    fn get(&self, register: Register) -> Option<u64> {
        *self.0.get(usize::from(register.0))?
    }

    fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(place) = self.0.get_mut(usize::from(register.0)) {
            *place = value;
        }
    }
}

/// Holds the frames of one stack, innermost first.
#[derive(Default)]
pub(crate) struct Frames {
    /// Each frame's file, and the offset in it of an address just after the frame's instruction.
    pub(crate) places: Vec<(Rc<CodeFile>, u64)>,
    /// Whether the last frame is the thread's first function.
    pub(crate) is_complete: bool,
}

/// Reads a word of the stack.
pub(crate) type ReadWord<'a> = &'a mut dyn FnMut(u64) -> Option<u64>;

/// Holds what is needed to get from one frame to its caller.
struct Step<'a> {
    binary: &'a Binary,
    rule: &'a Rule,
    registers: Registers,
    read: ReadWord<'a>,
}

impl Step<'_> {
    fn evaluate(&mut self, expression: UnwindExpression<usize>, cfa: Option<u64>) -> Option<u64> {
        let expression = expression.get(&self.binary.section()).ok()?;
        let mut evaluation = expression.evaluation(self.rule.encoding);
        evaluation.set_max_iterations(MAX_EXPRESSION_STEPS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.ok()? {
                EvaluationResult::Complete => return evaluation.value_result()?.to_u64(!0).ok(),
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic((self.read)(address)?))
                }
                _ => return None,
            }
        }
    }

    /// Returns the canonical frame address, which is the caller's stack pointer.
    fn cfa(&mut self) -> Option<u64> {
        match self.rule.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                let from_prologue = || {
                    let code = self.binary.read(self.rule.function, prologue::MAX_BYTES)?;
                    self.registers.get(X86_64::RSP)?.checked_add(prologue::frame_size(&code)?)
                };
                let base = match self.registers.get(register) {
                    None if register == X86_64::RBP => from_prologue(),
                    known => known,
                };
                base?.checked_add_signed(offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None),
        }
    }

    /// Returns the registers of the caller.
    fn caller(mut self) -> Option<Registers> {
        let (cfa, stack_pointer) = (self.cfa()?, self.registers.get(X86_64::RSP)?);
        let mut caller = self.registers;
        caller.set(X86_64::RSP, Some(cfa));
        for (register, rule) in &self.rule.registers {
            let value = match *rule {
                RegisterRule::SameValue => continue,
                // An epilogue has popped the register already.
                RegisterRule::Offset(by) if cfa.wrapping_add_signed(by) < stack_pointer => continue,
                RegisterRule::Offset(by) => (self.read)(cfa.wrapping_add_signed(by)),
                RegisterRule::ValOffset(by) => cfa.checked_add_signed(by),
                RegisterRule::Register(other) => self.registers.get(other),
                RegisterRule::Expression(place) => {
                    self.evaluate(place, Some(cfa)).and_then(&mut *self.read)
                }
                RegisterRule::ValExpression(value) => self.evaluate(value, Some(cfa)),
                _ => None,
            };
            caller.set(*register, value);
        }
        // A signal handler may run on a stack of its own.
        (cfa > stack_pointer || self.rule.is_signal_frame).then_some(caller)
    }
}

impl Frames {
    /// Returns the frames of a thread of the process `pid`.
    pub(crate) fn unwind(pid: u32, space: &AddressSpace, at: Registers, read: ReadWord) -> Self {
        let mut frames = Self::default();
        frames.is_complete = frames.walk(pid, space, at, read).is_some();
        frames
    }

    fn walk(
        &mut self,
        pid: u32,
        space: &AddressSpace,
        mut registers: Registers,
        read: ReadWord,
    ) -> Option<()> {
        let mut is_return_address = false;
        for _ in 0..MAX_FRAMES {
            // A return address may be that of the next function, if the call does not return.
            let address = registers.get(X86_64::RA)?.checked_sub(is_return_address.into())?;
            let (file, offset) = space.locate(address)?;
            // The vDSO has no file to give names, and its caller has the name that users know.
            if !file.is_vdso() {
                self.places.push((file.clone(), offset + 1));
            }
            let mut binary = file.contents(pid).binary.as_ref()?.borrow_mut();
            let rule = binary.rule(offset)?;
            let has_caller = |(register, rule): &(Register, RegisterRule<usize>)| {
                *register == X86_64::RA && *rule != RegisterRule::Undefined
            };
            if !rule.registers.iter().any(has_caller) {
                return Some(());
            }
            registers = Step { binary: &binary, rule: &rule, registers, read }.caller()?;
            is_return_address = !rule.is_signal_frame;
        }
        None
    }
}
