//! Turns a stored stack into frames that have names and source lines.

mod own_code;

use crate::library::Library;
use crate::{SourceLocation, Symbols, stored};
use rocprof_record::stack::{self, BinaryFile};
use rocprof_record::{StackId, TextId};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// This bounds the memory for a program that generates code without end.
const MAX_CACHED_ADDRESSES: usize = 1 << 18;

static KEEPS_TO_STORED_FRAMES: AtomicBool = AtomicBool::new(false);

/// Makes this process read no further debug info for the frames whose names a trace has stored.
/// It is for the work at a program's exit, which the user waits for.
pub fn keep_to_stored_frames() {
    KEEPS_TO_STORED_FRAMES.store(true, Relaxed);
}

/// Says what a frame stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameKind {
    Native,
    /// A native function that the compiler has inlined into the frame before it.
    Inlined,
    Python,
    /// A framework's operator, whose name is the frame's function.
    Operator,
    BackwardOperator,
}

/// Describes one frame of a stack, as far as it is known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub kind: FrameKind,
    pub function: Option<Arc<str>>,
    /// The source file's path, and the line in it that makes the next frame's call.
    pub line: Option<(Arc<str>, u32)>,
    /// The path of the program or library of a native frame.
    pub binary: Option<Arc<str>>,
    /// The offset of the return address in that file.
    pub offset: u64,
}

impl Frame {
    /// Returns the function, or else the name of the binary with the offset in it.
    pub fn name(&self) -> Cow<'_, str> {
        let place = || {
            let file = self.binary.as_deref().and_then(|path| path.rsplit('/').next());
            format!("{}+{:#x}", file.unwrap_or("[unknown]"), self.offset).into()
        };
        self.function.as_deref().map_or_else(place, Cow::Borrowed)
    }
}

/// Holds the frames of a stack.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stack {
    /// The frames, outermost first.
    pub frames: Vec<Frame>,
    /// Whether outer frames are missing, because the stack was too deep or could not be unwound.
    pub is_cut: bool,
}

/// Keeps what has been looked up for earlier stacks.
#[derive(Default)]
pub(crate) struct FrameCache {
    /// The opened files, or the warning about one that cannot be used.
    libraries: FxHashMap<TextId, Result<Library, String>>,
    /// The frames of each return address, outermost first.
    addresses: FxHashMap<(TextId, u64), Vec<Frame>>,
}

impl Symbols<'_> {
    /// Returns a stack, or `None` if the trace lacks it. Only its addresses are cached, so call it
    /// once for each distinct ID.
    pub fn stack(&mut self, id: StackId) -> Option<Stack> {
        let text = self.texts.find(id.text())?;
        let stored = stack::Frames::of(&text);
        let (is_cut, mut frames) = (stored.is_cut(), Vec::new());
        let named = |kind, name: &str, line| Frame {
            kind,
            function: Some(name.into()),
            line,
            binary: None,
            offset: 0,
        };
        for frame in stored {
            match frame {
                stack::Frame::Native { binary, offset } => {
                    frames.extend(self.frames_at(binary, offset).iter().rev().cloned());
                }
                stack::Frame::Python { function, file, line } => {
                    frames.push(named(FrameKind::Python, function, Some((file.into(), line))));
                }
                stack::Frame::Operator { name, is_backward } => {
                    let kind =
                        if is_backward { FrameKind::BackwardOperator } else { FrameKind::Operator };
                    frames.push(named(kind, name, None));
                }
            }
        }
        frames.reverse();
        Some(Stack { frames, is_cut })
    }

    fn frames_at(&mut self, binary: TextId, offset: u64) -> &[Frame] {
        if !self.frames.addresses.contains_key(&(binary, offset)) {
            if self.frames.addresses.len() == MAX_CACHED_ADDRESSES {
                self.frames.addresses.clear();
            }
            let path = self.texts.get(binary).and_then(BinaryFile::parse);
            let path = path.map(|file| Arc::from(file.path));
            let describe = |(depth, SourceLocation { function, line })| Frame {
                kind: if depth == 0 { FrameKind::Native } else { FrameKind::Inlined },
                function: function.map(Arc::from),
                line: line.map(|(file, line)| (file.into(), line)),
                binary: path.clone(),
                offset,
            };
            let frames = self.locations(binary, offset).into_iter().enumerate().map(describe);
            let frames = frames.collect();
            self.frames.addresses.insert((binary, offset), frames);
        }
        &self.frames.addresses[&(binary, offset)]
    }

    /// Returns the function that has a return address, and then those that are inlined there.
    fn locations(&mut self, binary: TextId, offset: u64) -> Vec<SourceLocation> {
        let with_lines = stored::find_inlined(self.texts, binary, offset);
        if !with_lines.is_empty() {
            return with_lines;
        }
        let stored = stored::find(self.texts, binary.0, offset);
        if let Some(stored) = stored.clone().filter(|_| KEEPS_TO_STORED_FRAMES.load(Relaxed)) {
            return vec![stored];
        }
        // The debug info that the run lacked, or had no time for, may be there now.
        let reads_system_libraries = self.saved.has_any();
        match self.library(binary) {
            Some(Ok(library)) => {
                let is_read = reads_system_libraries || !library.is_of_the_system();
                let found = is_read.then(|| library.inlined_at(offset)).flatten();
                let stored = stored.filter(|stored| stored.function.is_some());
                found.unwrap_or_else(|| vec![stored.unwrap_or_else(|| library.symbol_at(offset))])
            }
            Some(Err(warning)) => {
                let warning = stored.is_none().then(|| warning.clone());
                self.warnings.extend(warning);
                vec![stored.unwrap_or_default()]
            }
            None => vec![stored.unwrap_or_default()],
        }
    }

    /// Opens the file that a stack's frames name. Returns `None` for code that has no file.
    pub(crate) fn library(&mut self, binary: TextId) -> Option<&mut Result<Library, String>> {
        let file = BinaryFile::parse(self.texts.get(binary)?)?;
        let open = || {
            Library::open(&file, &self.saved).map_err(|error| crate::no_lines(file.path, &*error))
        };
        let libraries = &mut self.frames.libraries;
        file.path.starts_with('/').then(|| libraries.entry(binary).or_insert_with(open))
    }
}
