//! Reads from a module's unwind tables how to get from a frame to its caller's.
//!
//! gimli interprets the tables. Its answer is reduced here to the few forms that compilers emit, in
//! which it is plain what words of the stack a step depends on.

use crate::memory::bytes_at;
use crate::module::UnwindTables;
use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, LittleEndian, Operation};
use gimli::{Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, X86_64};

/// The registers that a function preserves for its caller. Any of them can locate a frame.
pub(crate) const PRESERVED: [Register; 6] =
    [X86_64::RBX, X86_64::RBP, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15];

/// Names the value to which an offset is added.
#[derive(Clone, Copy)]
pub(crate) enum Base {
    StackPointer,
    /// The register at that index of [`PRESERVED`].
    Preserved(u8),
    /// The *canonical frame address*, which is the caller's stack pointer before the call.
    Cfa,
}

/// Gives an address in a frame.
#[derive(Clone, Copy)]
pub(crate) struct Address(pub(crate) Base, pub(crate) i64);

/// Says where the value is that a register has in the caller.
#[derive(Clone, Copy)]
pub(crate) enum Saved {
    Unchanged,
    At(Address),
    /// There is none. For the return address, this marks a thread's outermost frame.
    Undefined,
    /// The tables have a form that we do not follow.
    Unknown,
}

/// Says how to find the caller of the frame that runs one instruction.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub(crate) cfa: Address,
    /// Whether the CFA is stored at that address, as in a frame that realigns the stack.
    pub(crate) is_cfa_stored: bool,
    pub(crate) preserved: [Saved; PRESERVED.len()],
    pub(crate) return_address: Saved,
    /// Whether the frame is a signal's, whose caller was interrupted and made no call.
    pub(crate) is_signal: bool,
}

/// Sizes gimli's tables for x86-64. The default ones would take 6 KB of the program's stack.
struct Storage;

impl gimli::UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [gimli::UnwindTableRow<usize, Self>; 4];
}

/// Holds the memory in which the tables are interpreted.
pub(crate) struct RuleReader(Box<UnwindContext<usize, Storage>>);

impl Default for RuleReader {
    fn default() -> Self {
        Self(Box::new(UnwindContext::new_in()))
    }
}

fn address_from(register: Register, offset: i64) -> Option<Address> {
    let preserved = || Some(PRESERVED.iter().position(|&other| other == register)? as u8);
    let base =
        if register == X86_64::RSP { Base::StackPointer } else { Base::Preserved(preserved()?) };
    Some(Address(base, offset))
}

/// Reads an expression that adds an offset to a register. Returns also whether it then loads from
/// that address.
fn simple_expression(
    expression: UnwindExpression<usize>,
    section: &EhFrame<EndianSlice<LittleEndian>>,
    encoding: gimli::Encoding,
) -> Option<(Address, bool)> {
    let mut operations = expression.get(section).ok()?.operations(encoding);
    let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else {
        return None;
    };
    let loads = match operations.next().ok()? {
        None => false,
        Some(Operation::Deref { size: 8, .. }) if operations.next().ok()?.is_none() => true,
        Some(_) => return None,
    };
    Some((address_from(register, offset)?, loads))
}

impl RuleReader {
    /// Returns the rule for an instruction, or `None` if the tables have none that we can follow.
    ///
    /// # Safety
    /// The tables' module is loaded.
    pub(crate) unsafe fn read(&mut self, tables: &UnwindTables, address: usize) -> Option<Rule> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(tables.index.start as u64);
        let index = tables.rest_of_segment(tables.index.start)?;
        // SAFETY: the caller's promise, and the addresses are in one of its segments.
        let index = EhFrameHdr::new(unsafe { bytes_at(&index) }, LittleEndian);
        let index = index.parse(&bases, 8).ok()?;
        let entries = tables.rest_of_segment(index.eh_frame_ptr().direct().ok()? as usize)?;
        let bases = bases.set_eh_frame(entries.start as u64);
        // SAFETY: as above.
        let section = EhFrame::new(unsafe { bytes_at(&entries) }, LittleEndian);

        let (address, table) = (address as u64, index.table()?);
        let entry =
            table.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(&section, &bases, &mut self.0, address).ok()?;
        let simple = |expression| simple_expression(expression, &section, entry.cie().encoding());
        let (cfa, is_cfa_stored) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                (address_from(register, offset)?, false)
            }
            CfaRule::Expression(expression) => simple(expression)?,
        };
        let saved = |register| match row.register(register) {
            None | Some(RegisterRule::SameValue) => Saved::Unchanged,
            Some(RegisterRule::Undefined) => Saved::Undefined,
            Some(RegisterRule::Offset(offset)) => Saved::At(Address(Base::Cfa, offset)),
            Some(RegisterRule::Expression(expression)) => match simple(expression) {
                Some((address, false)) => Saved::At(address),
                _ => Saved::Unknown,
            },
            Some(_) => Saved::Unknown,
        };
        Some(Rule {
            cfa,
            is_cfa_stored,
            preserved: PRESERVED.map(saved),
            return_address: saved(entry.cie().return_address_register()),
            is_signal: entry.is_signal_trampoline(),
        })
    }
}
