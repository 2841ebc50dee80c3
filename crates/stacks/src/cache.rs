//! Gives the calling thread's stack its ID, and stores a stack that is new.
//!
//! Each recording state has a cache of its own, so threads share nothing, and a forked child starts
//! afresh. Its size is bounded: a table that is full is emptied.

use crate::interpreter;
use crate::memory::StackReader;
use crate::module::loads;
use crate::own_stack::OwnStack;
use crate::trie::Trie;
use crate::unwinder::{Registers, Unloaded, Unwinder, Walk};
use rocprof_core::{STACK_LIFETIME, Thread, stack_weight};
use rocprof_os::{is_internal_thread, is_memory_exhausted, transparently};
use rocprof_record::StackId;
use rocprof_record::stack::StackWriter;
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::NonNull;

const MAX_WORDS: usize = 1 << 20;
const MAX_STACKS: usize = 2 * STACK_LIFETIME;

/// Describes one native call path.
struct Path {
    /// The interpreter's key with which the path was last seen, and the stack that the two make.
    last: (u64, StackId),
    /// The value of [`loads`] when the path's modules were last found to be loaded.
    checked_at: Option<u64>,
    /// Where in [`Cache::modules`] those are.
    modules: Range<usize>,
}

#[derive(Default)]
struct Cache {
    own_stack: OwnStack,
    trie: Trie,
    paths: Vec<Path>,
    modules: Vec<u32>,
    /// The stacks, by their path and the interpreter's key.
    stacks: FxHashMap<(usize, u64), StackId>,
    /// The stacks that the ring has carried and to which a new record may refer, and their weight.
    stored: FxHashSet<StackId>,
    stored_weight: usize,
    unwinder: Unwinder,
    walk: Walk,
    writer: StackWriter,
}

/// Returns the stack of the caller, or [`StackId::NONE`] if it cannot be stored.
#[inline(never)]
pub(crate) fn capture(thread: &mut Thread) -> StackId {
    let mut registers = MaybeUninit::uninit();
    let registers = Registers::save(&mut registers);
    let cache = NonNull::new(thread.stack_cache().cast::<Cache>()).or_else(|| new_cache(thread));
    // SAFETY: only `new_cache` sets the pointer, to a cache that is never freed. This function has
    // the thread's state, so no signal handler can get here meanwhile.
    let Some(cache) = cache.map(|mut cache| unsafe { cache.as_mut() }) else {
        return StackId::NONE;
    };
    let key = interpreter::key(thread);
    match cache.find(thread, registers.stack_pointer, key) {
        Some(stack) => stack,
        None => cache.learn(thread, registers, key).unwrap_or_default(),
    }
}

#[cold]
#[inline(never)]
fn new_cache(thread: &mut Thread) -> Option<NonNull<Cache>> {
    // What the library's own threads submit was launched by another thread.
    if is_internal_thread() || is_memory_exhausted() {
        return None;
    }
    let cache = NonNull::from(transparently(|| Box::leak(Box::<Cache>::default()))?);
    thread.set_stack_cache(cache.as_ptr().cast());
    Some(cache)
}

impl Cache {
    #[inline(always)]
    fn find(&mut self, thread: &Thread, stack_pointer: usize, key: u64) -> Option<StackId> {
        let mut reader = StackReader::new(stack_pointer, self.own_stack.addresses(thread.tid()));
        let found = self.trie.find(&mut reader);
        if reader.probes != 0 {
            self.own_stack.count_probes(reader.probes, stack_pointer);
        }
        let (number, now) = (found?, loads());
        let path = self.paths.get_mut(number)?;
        // Another library may lie where one of the path's was, with the same return addresses.
        if now.is_none() || path.checked_at != now {
            std::hint::cold_path();
            let modules = &self.modules[path.modules.clone()];
            transparently(|| self.unwinder.are_loaded(modules))?.then(|| path.checked_at = now)?;
        }
        if path.last.0 != key {
            path.last = (key, *self.stacks.get(&(number, key))?);
        }
        Some(path.last.1)
    }

    #[cold]
    #[inline(never)]
    fn learn(&mut self, thread: &mut Thread, registers: &Registers, key: u64) -> Option<StackId> {
        if is_memory_exhausted() {
            return None;
        }
        transparently(|| {
            let checked_at = loads();
            if let Err(Unloaded) = self.unwinder.walk(thread, registers, &mut self.walk) {
                self.unwinder = Unwinder::default();
                self.forget_paths();
                self.unwinder.walk(thread, registers, &mut self.walk).ok()?;
            }
            let stack = self.store(thread)?;
            self.remember(registers.stack_pointer, (key, stack), checked_at);
            Some(stack)
        })?
    }

    /// Makes sure that the trace has the stack that has just been walked.
    fn store(&mut self, thread: &mut Thread) -> Option<StackId> {
        self.writer.clear();
        interpreter::write(thread, &self.walk.frames, &mut self.writer);
        if self.writer.is_empty() {
            return Some(StackId::NONE);
        } else if !self.walk.is_whole {
            self.writer.mark_cut();
        }
        let text = self.writer.text();
        let (stack, weight) = (StackId(text.id.0), stack_weight(text.bytes.len()));
        if !self.stored.contains(&stack) {
            thread.store_text(text).then_some(())?;
            self.stored_weight += weight;
            if self.stored_weight > STACK_LIFETIME {
                self.stored.clear();
                self.stored_weight = weight;
                self.forget_paths();
            }
            self.stored.insert(stack);
        }
        Some(stack)
    }

    fn remember(&mut self, stack_pointer: usize, last: (u64, StackId), checked_at: Option<u64>) {
        if self.trie.size() > MAX_WORDS || self.stacks.len() >= MAX_STACKS {
            self.forget_paths();
        }
        let number = loop {
            match self.trie.insert(stack_pointer, &self.walk.words, self.paths.len()) {
                Some(number) => break number,
                None => self.forget_paths(),
            }
        };
        if number == self.paths.len() {
            let modules = self.modules.len()..self.modules.len() + self.walk.modules.len();
            self.modules.extend(&self.walk.modules);
            self.paths.push(Path { last, checked_at, modules });
        }
        self.stacks.insert((number, last.0), last.1);
    }

    fn forget_paths(&mut self) {
        self.trie.clear();
        self.paths.clear();
        self.modules.clear();
        self.stacks.clear();
    }
}
