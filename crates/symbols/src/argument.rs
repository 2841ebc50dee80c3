//! Finds the constant that an x86-64 function passes as the first argument of a call.

use iced_x86::{
    Code, FlowControl, Instruction, InstructionInfoFactory, OpAccess, OpKind, Register,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// What an instruction leaves in a register.
enum Effect {
    Untouched,
    Constant(u64),
    CopyOf(Register),
    Unknown,
}

fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

fn falls_through(instruction: &Instruction) -> bool {
    use FlowControl::*;
    !matches!(instruction.flow_control(), UnconditionalBranch | IndirectBranch | Return | Exception)
}

fn effect(
    instruction: &Instruction,
    register: Register,
    factory: &mut InstructionInfoFactory,
) -> Effect {
    use Register::{R12, R13, R14, R15, RBP, RBX};
    if is_call(instruction) {
        let is_saved = matches!(register, RBX | RBP | R12 | R13 | R14 | R15);
        return if is_saved { Effect::Untouched } else { Effect::Unknown };
    }
    let is_written = factory.info(instruction).used_registers().iter().any(|used| {
        used.register().full_register() == register
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
    });
    match instruction.code() {
        _ if !is_written => Effect::Untouched,
        Code::Lea_r64_m if instruction.is_ip_rel_memory_operand() => {
            Effect::Constant(instruction.ip_rel_memory_address())
        }
        Code::Mov_r32_imm32 | Code::Mov_r64_imm64 => Effect::Constant(instruction.immediate(1)),
        Code::Mov_rm64_r64 | Code::Mov_r64_rm64 if instruction.op1_kind() == OpKind::Register => {
            Effect::CopyOf(instruction.op1_register())
        }
        _ => Effect::Unknown,
    }
}

/// Returns the first argument of the call that has a byte at `address`, or `None` unless every path
/// to the call gives the same constant.
pub(crate) fn first_argument(function: &[Instruction], address: u64) -> Option<u64> {
    let call = function.partition_point(|instruction| instruction.next_ip() <= address);
    function.get(call).filter(|call| is_call(call))?;
    let mut jumps_to: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    for (index, jump) in function.iter().enumerate() {
        if jump.op0_kind() == OpKind::NearBranch64 && !is_call(jump) {
            jumps_to.entry(jump.near_branch_target()).or_default().push(index);
        }
    }

    // Each entry asks what a register holds before an instruction.
    let mut questions = vec![(call, Register::RDI)];
    let (mut asked, mut factory) = (FxHashSet::default(), InstructionInfoFactory::new());
    let mut answer = None;
    while let Some((index, register)) = questions.pop() {
        if !asked.insert((index, register)) {
            continue;
        }
        // Before the first instruction, the register holds whatever the caller left there.
        let above = Some(index.checked_sub(1)?).filter(|&above| falls_through(&function[above]));
        let jumps = jumps_to.get(&function[index].ip()).into_iter().flatten().copied();
        for earlier in jumps.chain(above) {
            match effect(&function[earlier], register, &mut factory) {
                Effect::Untouched => questions.push((earlier, register)),
                Effect::CopyOf(other) => questions.push((earlier, other)),
                Effect::Constant(value) if *answer.get_or_insert(value) == value => {}
                Effect::Constant(_) | Effect::Unknown => return None,
            }
        }
    }
    answer
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::Decoder;

    const CALL: &[u8] = &[0xe8, 0, 1, 0, 0];
    const EDI_IS_7: &[u8] = &[0xbf, 7, 0, 0, 0];
    const EDI_IS_8: &[u8] = &[0xbf, 8, 0, 0, 0];
    const EBX_IS_7: &[u8] = &[0xbb, 7, 0, 0, 0];
    const RDI_IS_RBX: &[u8] = &[0x48, 0x89, 0xdf];
    const INCREMENT_RBX: &[u8] = &[0x48, 0xff, 0xc3];
    const MAYBE_SKIP_5_BYTES: &[u8] = &[0x74, 5];

    fn of_last_call(instructions: &[&[u8]]) -> Option<u64> {
        let code = instructions.concat();
        let function: Vec<_> = Decoder::new(64, &code, 0).into_iter().collect();
        first_argument(&function, function.iter().rfind(|last| is_call(last))?.next_ip() - 1)
    }

    #[test]
    fn a_constant_is_followed_through_a_saved_register_and_around_a_loop() {
        assert_eq!(of_last_call(&[EBX_IS_7, CALL, RDI_IS_RBX, CALL, &[0x75, 0xf6]]), Some(7));
        assert_eq!(of_last_call(&[EDI_IS_7, MAYBE_SKIP_5_BYTES, EDI_IS_7, CALL]), Some(7));
    }

    #[test]
    fn an_argument_that_may_vary_has_no_value() {
        assert_eq!(of_last_call(&[EDI_IS_7, MAYBE_SKIP_5_BYTES, EDI_IS_8, CALL]), None);
        assert_eq!(of_last_call(&[MAYBE_SKIP_5_BYTES, EDI_IS_8, CALL]), None);
        assert_eq!(of_last_call(&[EDI_IS_7, CALL, CALL]), None);
        assert_eq!(of_last_call(&[EBX_IS_7, RDI_IS_RBX, CALL, INCREMENT_RBX, &[0x75, 0xf3]]), None);
    }
}
