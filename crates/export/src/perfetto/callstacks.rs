//! Interns call stacks, with their frames, in the sequence of one process.

use super::fields::{callstack, interned, packet};
use super::sequence::{Sequence, remember};
use super::wire::{FIELD_BYTES, Wire};
use rocprof_record::{StackId, TextId};
use rocprof_symbols::{Frame, Stack};
use rustc_hash::FxHashMap;
use std::borrow::Borrow;

/// The interned IDs that an event with some stack refers to.
#[derive(Clone, Copy)]
pub(super) struct Callstack {
    pub(super) iid: u64,
    /// The function of the innermost frame of the user's own code, as an argument's string.
    pub(super) function: Option<u64>,
    /// The file of that frame, likewise, and its line.
    pub(super) line: Option<(u64, u32)>,
}

/// Remembers what has been interned. Each table is bounded, and its entries are interned anew once
/// it has been cleared.
#[derive(Default)]
pub(super) struct Callstacks {
    /// By the IDs of a stack's inner and outer frames. Only a sample has the second.
    stacks: FxHashMap<[StackId; 2], Callstack>,
    frames: FxHashMap<Frame, u64>,
    mappings: FxHashMap<TextId, u64>,
    /// By the table and the text.
    texts: FxHashMap<(u32, TextId), u64>,
}

impl Sequence<'_> {
    /// Returns a stack's IDs. `resolve` is called only for a stack that is not interned yet.
    #[inline]
    pub(super) fn callstack<S: Borrow<Stack>>(
        &mut self,
        ids: [StackId; 2],
        resolve: impl FnOnce() -> S,
    ) -> Callstack {
        if let Some(&known) = self.callstacks.stacks.get(&ids) {
            return known;
        }
        let callstack = self.intern_stack(resolve().borrow());
        remember(&mut self.callstacks.stacks, ids, callstack)
    }

    #[cold]
    fn intern_stack(&mut self, stack: &Stack) -> Callstack {
        let frames = Vec::from_iter(stack.frames_to_show().map(|frame| self.frame(frame)));
        let iid = self.intern_message(interned::CALLSTACKS, frames.len(), |entry| {
            frames.iter().for_each(|&frame| _ = entry.number(callstack::FRAME_IDS, frame));
        });
        let own = stack.own_frame();
        let mut string = |text: &str| self.string(TextId::of(text.as_bytes()), text);
        let function = own.map(|frame| string(&frame.name()));
        let line = own.and_then(|frame| frame.line.as_ref()).map(|(file, at)| (string(file), *at));
        Callstack { iid, function, line }
    }

    fn frame(&mut self, frame: &Frame) -> u64 {
        if let Some(&iid) = self.callstacks.frames.get(frame) {
            return iid;
        }
        let name = self.text(interned::FUNCTION_NAMES, &frame.name());
        let mapping = self.mapping(frame.binary.as_deref().unwrap_or("[python]"));
        let line = frame.line.as_ref();
        let line = line.map(|(file, at)| (self.text(interned::SOURCE_PATHS, file), u64::from(*at)));
        // Perfetto takes frames with the same mapping, name and address for one, whatever their lines.
        let address = match (&frame.binary, line) {
            (None, Some((file, at))) => file << 32 | at,
            _ => frame.offset,
        };
        let iid = self.intern_message(interned::FRAMES, 5, |entry| {
            entry.number(callstack::FUNCTION_NAME_ID, name).number(callstack::MAPPING_ID, mapping);
            entry.number(callstack::RELATIVE_ADDRESS, address);
            if let Some((file, at)) = line {
                entry.number(callstack::SOURCE_PATH_ID, file).number(callstack::LINE, at);
            }
        });
        remember(&mut self.callstacks.frames, frame.clone(), iid)
    }

    fn mapping(&mut self, path: &str) -> u64 {
        let id = TextId::of(path.as_bytes());
        if let Some(&iid) = self.callstacks.mappings.get(&id) {
            return iid;
        }
        // Perfetto puts a slash before each part of a path.
        let path = self.text(interned::MAPPING_PATHS, path.trim_start_matches('/'));
        let fill = |entry: &mut Wire| _ = entry.number(callstack::PATH_IDS, path);
        let iid = self.intern_message(interned::MAPPINGS, 1, fill);
        remember(&mut self.callstacks.mappings, id, iid)
    }

    fn text(&mut self, table: u32, text: &str) -> u64 {
        let key = (table, TextId::of(text.as_bytes()));
        if let Some(&iid) = self.callstacks.texts.get(&key) {
            return iid;
        }
        let iid = self.next_iid();
        self.intern(table, iid, text);
        remember(&mut self.callstacks.texts, key, iid)
    }

    /// Adds an entry of that many numbers to a table, and returns its ID.
    fn intern_message(&mut self, table: u32, numbers: usize, fill: impl FnOnce(&mut Wire)) -> u64 {
        let iid = self.next_iid();
        self.packet(numbers * FIELD_BYTES, |packet| {
            packet.message(packet::INTERNED_DATA, |data| {
                data.message(table, |entry| fill(entry.number(interned::IID, iid)));
            });
        });
        iid
    }
}
