//! Says where each version of CPython keeps what we read, on x86-64 and with the GIL.
//!
//! The names are those of CPython's headers. The offsets of a version are the same from its first
//! release on.

use crate::object::StringHeaders;

/// The offset of `tp_basicsize` in a type.
pub(crate) const TYPE_BASIC_SIZE: usize = 32;
/// The offset of `tp_dealloc` in a type.
pub(crate) const TYPE_DEALLOC: usize = 48;

/// Says how a thread's frames are linked, and where they meet its native stack.
#[derive(Clone, Copy)]
pub(crate) enum Chain {
    /// 3.10. Each frame is an object, and has a call of the evaluation function to itself. Each
    /// call has a `CFrame` on the native stack.
    Objects,
    /// 3.11. One call of the evaluation function runs all frames up to one that is marked as its
    /// entry. The `_PyCFrame` of the innermost call leads to the innermost frame.
    MarkedEntries,
    /// From 3.12, each call of the evaluation function links in a frame of its own, which lies on
    /// the native stack. In 3.12 the thread still reaches its frames through a `_PyCFrame`.
    EntryFrames { has_c_frames: bool },
}

/// Holds the offsets and sizes of one version.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) chain: Chain,
    /// In a thread state: `frame`, `cframe` or `current_frame`.
    pub(crate) top: usize,
    /// In a frame: `f_back` or `previous`.
    pub(crate) caller: usize,
    /// In a frame: `f_code` or `f_executable`.
    pub(crate) code: usize,
    /// In a frame: `f_lasti`, which is an index, or the pointer `prev_instr` or `instr_ptr`.
    pub(crate) instruction: usize,
    /// In a frame: `owner`.
    pub(crate) owner: usize,
    /// In a code object: `co_name`, or `co_qualname` where there is one.
    pub(crate) name: usize,
    /// In a code object: `co_filename`.
    pub(crate) file: usize,
    /// In a code object: `co_firstlineno`.
    pub(crate) first_line: usize,
    /// In a code object: `co_linetable`.
    pub(crate) line_table: usize,
    /// In a code object: `_co_firsttraceable`.
    pub(crate) first_traceable: usize,
    /// The basic size of a code object. From 3.11, its instructions begin there.
    pub(crate) code_size: usize,
    /// The basic size of a frame object, which includes that of the interpreter's own frame.
    pub(crate) frame_size: usize,
    pub(crate) strings: StringHeaders,
}

/// In a thread state of 3.10: `cframe`.
pub(crate) const C_FRAME_OF_3_10: usize = 48;
/// In a `CFrame` of 3.10: `previous`.
pub(crate) const OUTER_C_FRAME_OF_3_10: usize = 8;
/// In a `_PyCFrame` of 3.11: `current_frame`. In 3.12 that is the first field.
pub(crate) const FRAME_IN_C_FRAME_OF_3_11: usize = 8;
/// In a `_PyCFrame` of 3.11: `previous`.
pub(crate) const OUTER_C_FRAME_OF_3_11: usize = 16;
/// In a frame of 3.11: `is_entry`.
pub(crate) const IS_ENTRY_OF_3_11: usize = 68;

/// The `owner` of a generator's or a coroutine's frame.
pub(crate) const OWNED_BY_GENERATOR: u8 = 1;
/// The least `owner` of a frame that runs none of the program's code.
pub(crate) const OWNED_BY_INTERPRETER: u8 = 3;

const V3_10: Layout = Layout {
    chain: Chain::Objects,
    top: 24,
    caller: 24,
    code: 32,
    instruction: 96,
    owner: 0,
    name: 112,
    file: 104,
    first_line: 40,
    line_table: 120,
    first_traceable: 0,
    code_size: 176,
    frame_size: 360,
    strings: StringHeaders { ascii: 48, compact: 72 },
};

const V3_11: Layout = Layout {
    chain: Chain::MarkedEntries,
    top: 56,
    caller: 48,
    instruction: 56,
    owner: 69,
    name: 128,
    file: 112,
    first_line: 72,
    line_table: 136,
    first_traceable: 168,
    code_size: 184,
    frame_size: 120,
    ..V3_10
};

const V3_12: Layout = Layout {
    chain: Chain::EntryFrames { has_c_frames: true },
    caller: 8,
    code: 0,
    owner: 70,
    first_line: 68,
    first_traceable: 176,
    code_size: 192,
    strings: StringHeaders { ascii: 40, compact: 56 },
    ..V3_11
};

const V3_13: Layout = Layout {
    chain: Chain::EntryFrames { has_c_frames: false },
    top: 72,
    first_traceable: 184,
    code_size: 200,
    frame_size: 136,
    ..V3_12
};

const V3_14: Layout =
    Layout { owner: 74, first_traceable: 192, code_size: 208, frame_size: 152, ..V3_13 };

impl Layout {
    /// The versions that [`Layout::of`] knows, in words.
    pub(crate) const VERSIONS: &str = "3.10 to 3.15";

    pub(crate) fn of(major: u8, minor: u8) -> Option<Self> {
        match (major, minor) {
            (3, 10) => Some(V3_10),
            (3, 11) => Some(V3_11),
            (3, 12) => Some(V3_12),
            (3, 13) => Some(V3_13),
            (3, 14 | 15) => Some(V3_14),
            _ => None,
        }
    }
}
