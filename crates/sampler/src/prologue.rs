//! Works out a function's frame pointer from its stack pointer.
//!
//! The kernel shows only the stack pointer and the program counter of a blocked thread. Most
//! functions need no more to be unwound, but one that keeps a frame pointer needs that.

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Mnemonic, OpKind, Register};

/// A prologue is within this many bytes of the function's start.
pub(crate) const MAX_BYTES: u64 = 256;

/// Returns how far the frame pointer is above the stack pointer, once the function that begins
/// with `code` has made its frame. Returns `None` if that distance is not fixed.
pub(crate) fn frame_size(code: &[u8]) -> Option<u64> {
    let instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    let mut rest = instructions.skip_while(|it| {
        (it.mnemonic(), it.op0_register(), it.op1_register())
            != (Mnemonic::Mov, Register::RBP, Register::RSP)
    });
    rest.next()?;
    let mut size = 0i64;
    for it in rest.take_while(|it| it.flow_control() == FlowControl::Next) {
        let sets_stack_pointer =
            it.op0_kind() == OpKind::Register && it.op0_register() == Register::RSP;
        size += match it.code() {
            _ if it.mnemonic() == Mnemonic::Push => 8,
            _ if !sets_stack_pointer => 0,
            Code::Sub_rm64_imm8 | Code::Sub_rm64_imm32 => it.immediate(1) as i64,
            Code::Add_rm64_imm8 | Code::Add_rm64_imm32 => -(it.immediate(1) as i64),
            _ => return None,
        };
    }
    size.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frame_is_what_is_pushed_and_reserved_unless_it_is_aligned() {
        // These are `push rbp; mov rbp, rsp; push rbx`, and `call` with a later `push`.
        let (begin, end) = (&[0x55, 0x48, 0x89, 0xe5, 0x53][..], &[0xe8, 0, 0, 0, 0, 0x50][..]);
        let size = |middle: &[u8]| frame_size(&[begin, middle, end].concat());
        let [sub_24, add_minus_128, and_minus_32] =
            [[0xec, 24], [0xc4, 0x80], [0xe4, 0xe0]].map(|[code, by]| [0x48, 0x83, code, by]);
        assert_eq!(size(&sub_24), Some(32));
        assert_eq!(size(&add_minus_128), Some(136));
        assert_eq!(size(&and_minus_32), None);
        assert_eq!(frame_size(end), None);
    }
}
