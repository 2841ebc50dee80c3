//! The stored form of a call stack.
//!
//! A stack is one text, so its ID is a hash of its content and is the same in every process. A
//! native frame is an offset in a file, which stays right after the file is unloaded. The text has
//! one line for each frame, innermost first, and one for each file before its first use.

use crate::definition::{MappedFile, Text};
use crate::{TextId, TextRole};
use std::fmt::Write;

/// The most bytes that are kept of a function's name or of a Python file's path.
const MAX_NAME_BYTES: usize = 1000;
/// The last line of a stack that lacks its outer frames.
const CUT: &str = "cut\n";

/// Refers to a stack by the ID of its text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StackId(pub u64);

impl StackId {
    /// Stands for no stack.
    pub const NONE: Self = Self(0);

    /// Returns the ID of the text that has the frames.
    pub fn text(self) -> TextId {
        TextId(self.0)
    }
}

/// Describes one frame as a trace stores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// Runs machine code.
    Native {
        /// The ID of the text of a [`BinaryFile`].
        binary: TextId,
        /// The offset in that file of the return address. For an instruction that was interrupted,
        /// it is one more than that instruction's offset.
        offset: u64,
    },
    /// Runs Python code.
    Python {
        /// The function's name.
        function: &'a str,
        /// The path of its source file.
        file: &'a str,
        /// The line that is running, or zero if it is not known.
        line: u32,
    },
    /// Stands for a framework's operator that is running.
    Operator {
        /// The operator's name.
        name: &'a str,
        /// Whether it computes gradients.
        is_backward: bool,
    },
}

/// Identifies one build of a program or library. It is stored as a text of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BinaryFile<'a> {
    /// The absolute path, or a name such as `[vdso]` for code that has no file.
    pub path: &'a str,
    /// The build ID in hexadecimal, or an empty string.
    pub build_id: &'a str,
    /// Without a build ID, the size from [`MappedFile::stamp`].
    pub size: u64,
    /// Without a build ID, the time from [`MappedFile::stamp`].
    pub modified: u64,
}

impl<'a> BinaryFile<'a> {
    /// Returns the content of the text, which is to have the role of a symbol.
    pub fn to_text(&self) -> String {
        format!("{} {} {} {}", self.build_id, self.size, self.modified, self.path)
    }

    /// Reverses [`BinaryFile::to_text`].
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut parts = text.splitn(4, ' ');
        let build_id = parts.next()?;
        let (size, modified) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { build_id, size, modified, path: parts.next()? })
    }

    /// Returns the same facts in the form that mappings have.
    pub fn version(&self) -> MappedFile {
        let build_id = Some(self.build_id.as_bytes()).filter(|id| !id.is_empty());
        let build_id = build_id.map_or(TextId::NONE, TextId::of);
        MappedFile { mapping_end: 0, build_id, size: self.size, modified: self.modified }
    }
}

/// Builds the text of a stack. It can be reused, and then allocates nothing.
#[derive(Default)]
pub struct StackWriter {
    text: String,
    binaries: Vec<TextId>,
    /// The hashes of the Python files' paths.
    files: Vec<TextId>,
    is_cut: bool,
}

/// Returns the index of `id` in `known`, and whether it had to be added.
fn index_of(known: &mut Vec<TextId>, id: TextId) -> (usize, bool) {
    let found = known.iter().position(|&other| other == id);
    known.extend(found.is_none().then_some(id));
    (found.unwrap_or(known.len() - 1), found.is_none())
}

/// Ends a line with a name, in which a line break becomes a blank.
fn end_line(text: &mut String, name: &str) {
    let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
    if name.contains('\n') {
        text.push_str(&name.replace('\n', " "));
    } else {
        text.push_str(name);
    }
    text.push('\n');
}

impl StackWriter {
    /// Begins another stack.
    pub fn clear(&mut self) {
        self.text.clear();
        self.binaries.clear();
        self.files.clear();
        self.is_cut = false;
    }

    /// Returns whether the stack has no frame.
    pub fn is_empty(&self) -> bool {
        self.text.is_empty() || self.text == CUT
    }

    /// Adds the caller of the last frame. Returns false, and marks the stack as cut, if it is full.
    pub fn push(&mut self, frame: Frame) -> bool {
        if self.is_cut {
            return false;
        }
        let length = self.text.len();
        // Writing to a string cannot fail.
        let _ = self.write(frame);
        if self.text.len() + CUT.len() > TextRole::Stack.max_bytes() {
            self.text.truncate(length);
            self.mark_cut();
        }
        !self.is_cut
    }

    fn write(&mut self, frame: Frame) -> std::fmt::Result {
        let text = &mut self.text;
        match frame {
            Frame::Native { binary, offset } => {
                let (index, is_new) = index_of(&mut self.binaries, binary);
                if is_new {
                    writeln!(text, "B{:x}", binary.0)?;
                }
                writeln!(text, "n{index} {offset:x}")?;
            }
            Frame::Python { function, file, line } => {
                let (index, is_new) = index_of(&mut self.files, TextId::of(file.as_bytes()));
                if is_new {
                    text.push('F');
                    end_line(text, file);
                }
                write!(text, "p{index} {line} ")?;
                end_line(text, function);
            }
            Frame::Operator { name, is_backward } => {
                text.push(if is_backward { 'b' } else { 'o' });
                end_line(text, name);
            }
        }
        Ok(())
    }

    /// Says that the outer frames are missing. No frame can be added afterwards.
    pub fn mark_cut(&mut self) {
        if !std::mem::replace(&mut self.is_cut, true) {
            self.text.push_str(CUT);
        }
    }

    /// Returns the text that defines the stack.
    pub fn text(&self) -> Text<'_> {
        Text::new(self.text.as_bytes(), TextRole::Stack)
    }
}

/// Iterates over the frames in a stack's text, innermost first. It skips lines that are malformed
/// or that a later release has added.
pub struct Frames<'a> {
    lines: std::str::SplitTerminator<'a, char>,
    binaries: Vec<TextId>,
    files: Vec<&'a str>,
    is_cut: bool,
}

impl<'a> Frames<'a> {
    /// Begins to read a stack's text.
    pub fn of(text: &'a str) -> Self {
        let is_cut = text.strip_suffix(CUT).is_some_and(|rest| rest.ends_with('\n'));
        let lines = text.split_terminator('\n');
        Self { lines, binaries: Vec::new(), files: Vec::new(), is_cut }
    }

    /// Returns whether the outer frames are missing.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    fn read(&mut self, line: &'a str) -> Option<Frame<'a>> {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        match line.split_at_checked(1)? {
            ("B", id) => self.binaries.push(TextId(hex(id).unwrap_or(0))),
            ("F", path) => self.files.push(path),
            ("n", rest) => {
                let (index, offset) = rest.split_once(' ')?;
                let binary = *self.binaries.get(index.parse::<usize>().ok()?)?;
                return Some(Frame::Native { binary, offset: hex(offset)? });
            }
            ("p", rest) => {
                let mut parts = rest.splitn(3, ' ');
                let file = *self.files.get(parts.next()?.parse::<usize>().ok()?)?;
                let line = parts.next()?.parse().ok()?;
                return Some(Frame::Python { function: parts.next()?, file, line });
            }
            (letter @ ("o" | "b"), name) => {
                return Some(Frame::Operator { name, is_backward: letter == "b" });
            }
            _ => {}
        }
        None
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    fn next(&mut self) -> Option<Frame<'a>> {
        loop {
            let line = self.lines.next()?;
            if let Some(frame) = self.read(line) {
                return Some(frame);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_back(writer: &StackWriter) -> Frames<'_> {
        Frames::of(str::from_utf8(writer.text().bytes).unwrap())
    }

    #[test]
    fn frames_of_every_kind_read_back_in_order() {
        let frames = [
            Frame::Native { binary: TextId(u64::MAX), offset: 0x1234 },
            Frame::Operator { name: "aten::add", is_backward: false },
            Frame::Python { function: "Net.forward", file: "/my files/net.py", line: 7 },
            Frame::Native { binary: TextId(3), offset: 0 },
            Frame::Native { binary: TextId(u64::MAX), offset: 9 },
            Frame::Operator { name: "AddBackward0", is_backward: true },
            Frame::Python { function: "", file: "", line: 0 },
            Frame::Python { function: "a cut", file: "/my files/net.py", line: 70 },
        ];
        let mut writer = StackWriter::default();
        assert!(frames.iter().all(|&frame| writer.push(frame)));
        assert!(!read_back(&writer).is_cut());
        assert_eq!(Vec::from_iter(read_back(&writer)), frames);
    }

    #[test]
    fn a_line_break_in_a_name_makes_no_frame() {
        let mut writer = StackWriter::default();
        writer.push(Frame::Python { function: "f\noadd", file: "a\nb", line: 1 });
        let expected = Frame::Python { function: "f oadd", file: "a b", line: 1 };
        assert_eq!(Vec::from_iter(read_back(&writer)), [expected]);
    }

    #[test]
    fn a_stack_that_is_too_deep_keeps_its_inner_frames() {
        let frame = |offset| Frame::Native { binary: TextId(1), offset };
        let mut writer = StackWriter::default();
        let kept = (0..).take_while(|&offset| writer.push(frame(offset))).count() as u64;
        assert!(kept > 1000 && read_back(&writer).is_cut() && !writer.text().is_cut);
        assert!(read_back(&writer).eq((0..kept).map(frame)));
    }
}
