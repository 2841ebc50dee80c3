//! Walks a stack, and notes each word that the result depends on.
//!
//! Those are the return addresses, and a saved register only where it locates a frame, as it does
//! for a function that calls `alloca`. Where there is no rule the walk ends, and nothing is guessed.

use crate::memory::StackReader;
use crate::module::{Module, ModuleFinder, loads};
use crate::rule::{Address, Base, PRESERVED, Rule, RuleReader, Saved};
use rocprof_core::Thread;
use rocprof_record::stack::Frame;
use rustc_hash::FxHashMap;
use std::arch::asm;
use std::collections::BTreeMap;
use std::mem::MaybeUninit;

/// A deeper stack loses its outer frames.
const MAX_FRAMES: usize = 512;
const MAX_SITES: usize = 1 << 16;

/// Holds the registers at the place where a walk begins.
///
/// They lie in that frame, so the preserved ones are words of the stack like any other.
#[repr(C)]
pub(crate) struct Registers {
    preserved: [usize; PRESERVED.len()],
    pub(crate) stack_pointer: usize,
    instruction_pointer: usize,
}

impl Registers {
    /// Saves the calling function's registers.
    #[inline(always)]
    pub(crate) fn save(place: &mut MaybeUninit<Self>) -> &Self {
        // SAFETY: it writes each field, in order.
        unsafe {
            asm!(
                "mov [rdi], rbx",
                "mov [rdi + 8], rbp",
                "mov [rdi + 16], r12",
                "mov [rdi + 24], r13",
                "mov [rdi + 32], r14",
                "mov [rdi + 40], r15",
                "mov [rdi + 48], rsp",
                "lea rax, [rip]",
                "mov [rdi + 56], rax",
                in("rdi") place.as_mut_ptr(),
                out("rax") _,
                options(nostack, preserves_flags),
            );
            place.assume_init_ref()
        }
    }
}

/// Holds a word of a stack, and its address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Word {
    pub(crate) address: usize,
    pub(crate) value: usize,
}

/// Describes a native frame of the program's.
#[derive(Clone, Copy)]
pub(crate) struct NativeFrame {
    pub(crate) frame: Frame<'static>,
    /// The address just above the frame's part of the stack. If that is not known, it is the
    /// frame's stack pointer.
    pub(crate) place: usize,
    pub(crate) return_address: usize,
}

/// Holds the result of a walk.
#[derive(Default)]
pub(crate) struct Walk {
    /// The frames, innermost first, without those of this library.
    pub(crate) frames: Vec<NativeFrame>,
    /// The words that were read, in order.
    pub(crate) words: Vec<Word>,
    /// The indices of the frames' modules, each once.
    pub(crate) modules: Vec<u32>,
    /// Whether it reached the thread's outermost frame.
    pub(crate) is_whole: bool,
}

/// Says that a known module has been unloaded, so that nothing which was learnt can be trusted.
pub(crate) struct Unloaded;

/// Holds what is known about a return address.
#[derive(Clone, Copy)]
struct Site {
    module: u32,
    rule: Option<Rule>,
}

/// Keeps the modules and the rules that one thread has needed.
#[derive(Default)]
pub(crate) struct Unwinder {
    modules: Vec<Module>,
    /// The index of each module, by the end of its code.
    by_address: BTreeMap<usize, u32>,
    sites: FxHashMap<usize, Site>,
    finder: ModuleFinder,
    /// The value of [`loads`] when the finder was new.
    loads: Option<u64>,
    rules: RuleReader,
}

/// Says what is known of a preserved register's value in some frame.
#[derive(Clone, Copy)]
enum Value {
    Unknown,
    At(usize),
    Read(usize),
}

/// Holds the registers of the frame that a walk has reached.
struct Cursor<'a> {
    stack_pointer: usize,
    preserved: [Value; PRESERVED.len()],
    reader: StackReader,
    words: &'a mut Vec<Word>,
}

impl Cursor<'_> {
    fn read(&mut self, address: usize) -> Option<usize> {
        let value = self.reader.read(address)?;
        self.words.push(Word { address, value });
        Some(value)
    }

    fn address(&mut self, Address(base, offset): Address, cfa: usize) -> Option<usize> {
        let base = match base {
            Base::StackPointer => self.stack_pointer,
            Base::Cfa => cfa,
            Base::Preserved(index) => {
                let value = match self.preserved[usize::from(index)] {
                    Value::Unknown => return None,
                    Value::At(address) => self.read(address)?,
                    Value::Read(value) => value,
                };
                self.preserved[usize::from(index)] = Value::Read(value);
                value
            }
        };
        base.checked_add_signed(offset as isize)
    }

    /// Returns the frame's CFA. It must lie further up, so a corrupt stack cannot lead in a circle.
    fn cfa(&mut self, rule: &Rule) -> Option<usize> {
        let address = self.address(rule.cfa, 0)?;
        let cfa = if rule.is_cfa_stored { self.read(address)? } else { address };
        (cfa > self.stack_pointer).then_some(cfa)
    }

    /// Moves to the caller, and returns the address at which that goes on.
    fn step(&mut self, rule: &Rule, cfa: usize) -> Option<usize> {
        let Saved::At(place) = rule.return_address else { return None };
        let place = self.address(place, cfa)?;
        let return_address = self.read(place)?;
        self.preserved = std::array::from_fn(|index| match rule.preserved[index] {
            Saved::Unchanged => self.preserved[index],
            Saved::At(place) => self.address(place, cfa).map_or(Value::Unknown, Value::At),
            Saved::Undefined | Saved::Unknown => Value::Unknown,
        });
        self.stack_pointer = cfa;
        // A frame is looked up by the byte before its return address.
        return_address.checked_add(rule.is_signal.into())
    }
}

impl Unwinder {
    /// Returns whether the modules with these indices are all still loaded.
    pub(crate) fn are_loaded(&self, modules: &[u32]) -> bool {
        modules.iter().all(|&index| self.modules[index as usize].is_still_loaded())
    }

    /// Walks the stack from the frame that has saved its registers.
    pub(crate) fn walk(
        &mut self,
        thread: &mut Thread,
        registers: &Registers,
        walk: &mut Walk,
    ) -> Result<(), Unloaded> {
        let Walk { frames, words, modules, is_whole } = walk;
        frames.clear();
        words.clear();
        modules.clear();
        *is_whole = false;
        let Registers { preserved, stack_pointer, instruction_pointer } = registers;
        let mut cursor = Cursor {
            stack_pointer: *stack_pointer,
            preserved: preserved.each_ref().map(|it| Value::At(std::ptr::from_ref(it).addr())),
            reader: StackReader::new(*stack_pointer, &(0..0)),
            words,
        };
        let mut return_address = *instruction_pointer;
        for _ in 0..MAX_FRAMES {
            let Some(Site { module, rule }) = self.site(thread, return_address, modules)? else {
                break;
            };
            let cfa = rule.as_ref().and_then(|rule| cursor.cfa(rule));
            let place = cfa.unwrap_or(cursor.stack_pointer);
            let frame = self.modules[module as usize].frame(return_address);
            frames.extend(frame.map(|frame| NativeFrame { frame, place, return_address }));
            let Some((rule, cfa)) = rule.zip(cfa) else { break };
            *is_whole = matches!(rule.return_address, Saved::Undefined);
            let Some(next) = cursor.step(&rule, cfa) else { break };
            return_address = next;
        }
        Ok(())
    }

    /// Returns what is known of a return address, or `None` if it is in no file's code. `checked`
    /// has the modules that this walk has found to be still loaded.
    fn site(
        &mut self,
        thread: &mut Thread,
        return_address: usize,
        checked: &mut Vec<u32>,
    ) -> Result<Option<Site>, Unloaded> {
        let (known, call) =
            (self.sites.get(&return_address).copied(), return_address.wrapping_sub(1));
        let index = known.map(|site| site.module).or_else(|| self.module_at(thread, call));
        let Some(index) = index else { return Ok(None) };
        let module = &self.modules[index as usize];
        if !checked.contains(&index) {
            module.is_still_loaded().then(|| checked.push(index)).ok_or(Unloaded)?;
        }
        if known.is_some() {
            return Ok(known);
        } else if self.sites.len() == MAX_SITES {
            self.sites.clear();
        }
        // SAFETY: the module was loaded a moment ago, and has a frame on this stack.
        let rule = module.tables.as_ref().and_then(|it| unsafe { self.rules.read(it, call) });
        Ok(Some(*self.sites.entry(return_address).or_insert(Site { module: index, rule })))
    }

    fn module_at(&mut self, thread: &mut Thread, address: usize) -> Option<u32> {
        let next = self.by_address.range(address.checked_add(1)?..).next().map(|(_, &index)| index);
        next.filter(|&index| self.modules[index as usize].code.contains(&address)).or_else(|| {
            if std::mem::replace(&mut self.loads, loads()) != self.loads {
                self.finder = ModuleFinder::default();
            }
            let (module, index) = (self.finder.find(thread, address)?, self.modules.len() as u32);
            self.by_address.insert(module.code.end, index);
            self.modules.push(module);
            Some(index)
        })
    }
}
