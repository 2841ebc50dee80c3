//! Reads what unwinding needs from one program or library.
//!
//! The file is read and not mapped. Someone may truncate it, and a `SIGBUS` in the launcher would
//! end the job. Only the entries of `.eh_frame` that samples need are read.

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EhFrameOffset, EndianSlice};
use gimli::{LittleEndian, Register, RegisterRule, UnwindContext, UnwindSection};
use memmap2::MmapMut;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{FileHeader, NoteIterator, ProgramHeader};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

const LE: object::LittleEndian = object::LittleEndian;
/// The program headers and the notes are each within this many bytes.
const HEADER_BYTES: u64 = 4096;
/// Limits on what a damaged file can make us read.
const MAX_INDEX_BYTES: u64 = 256 << 20;
const MAX_ENTRY_BYTES: usize = 1 << 20;
/// At this many rules, all are forgotten.
const MAX_RULES: usize = 1 << 16;

pub(crate) type Section<'a> = EhFrame<EndianSlice<'a, LittleEndian>>;

/// Says how to get from the registers at one instruction to those of its caller.
pub(crate) struct Rule {
    pub(crate) cfa: CfaRule<usize>,
    pub(crate) registers: Vec<(Register, RegisterRule<usize>)>,
    pub(crate) encoding: gimli::Encoding,
    /// Whether the caller was interrupted by a signal, and so is not at a return address.
    pub(crate) is_signal_frame: bool,
    /// The offset in the file of the function's first instruction.
    pub(crate) function: u64,
}

/// Holds the headers of an ELF file, and the parts of its unwind table that have been read.
pub(crate) struct Binary {
    image: Image,
    segments: Vec<ProgramHeader64<object::LittleEndian>>,
    table: Option<UnwindTable>,
    rules: FxHashMap<u64, Option<Rc<Rule>>>,
}

/// Locates an ELF image in a file.
struct Image {
    file: File,
    start: u64,
}

struct UnwindTable {
    /// The content of `.eh_frame_hdr`.
    index: Vec<u8>,
    /// The content of `.eh_frame`. What has not been read is zero, and takes no memory.
    entries: MmapMut,
    entries_address: u64,
    entries_offset: u64,
    bases: BaseAddresses,
    context: Box<UnwindContext<usize>>,
}

impl Image {
    /// Returns up to `length` bytes.
    fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        let read = self.file.read_at(&mut bytes, self.start.checked_add(offset)?).ok()?;
        bytes.truncate(read);
        Some(bytes)
    }
}

impl UnwindTable {
    /// Reads an entry, and returns its second word, which in an FDE leads back to its CIE.
    fn load(&mut self, image: &Image, at: usize) -> Option<usize> {
        let offset = self.entries_offset.checked_add(at as u64)?;
        let head = u64::from_le_bytes(image.read(offset, 8)?.try_into().ok()?);
        let length = Some(4 + head as u32 as usize).filter(|&it| it <= MAX_ENTRY_BYTES)?;
        let entry = self.entries.get_mut(at..)?.get_mut(..length)?;
        image.file.read_exact_at(entry, image.start + offset).ok()?;
        Some((head >> 32) as usize)
    }

    /// Returns the rule for the instruction that has that address, and that offset in the file.
    fn rule(&mut self, image: &Image, address: u64, offset: u64) -> Option<Rule> {
        let index = EhFrameHdr::new(&self.index, LittleEndian).parse(&self.bases, 8).ok()?;
        let entry = index.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
        let at = entry.checked_sub(self.entries_address)? as usize;
        let distance = self.load(image, at)?;
        self.load(image, (at + 4).checked_sub(distance)?)?;

        let section = Section::new(&self.entries, LittleEndian);
        let entry =
            section.fde_from_offset(&self.bases, EhFrameOffset(at), Section::cie_from_offset);
        let entry = entry.ok().filter(|entry| entry.contains(address))?;
        let row = entry.unwind_info_for_address(&section, &self.bases, &mut self.context, address);
        let row = row.ok()?;
        Some(Rule {
            cfa: row.cfa().clone(),
            registers: row.registers().cloned().collect(),
            encoding: entry.cie().encoding(),
            is_signal_frame: entry.is_signal_trampoline(),
            function: offset.checked_sub(address - entry.initial_address())?,
        })
    }
}

impl Binary {
    /// Reads the headers of the image that begins at `start`. Returns `None` unless it is 64-bit ELF.
    pub(crate) fn open(file: File, start: u64) -> Option<Self> {
        let image = Image { file, start };
        let head = image.read(0, HEADER_BYTES)?;
        let segments = FileHeader64::parse(&*head).ok()?.program_headers(LE, &*head).ok()?.to_vec();
        let mut binary = Self { image, segments, table: None, rules: FxHashMap::default() };
        binary.table = binary.find_unwind_table();
        Some(binary)
    }

    fn segments(
        &self,
        r#type: elf::ProgramType,
    ) -> impl Iterator<Item = &ProgramHeader64<object::LittleEndian>> {
        self.segments.iter().filter(move |segment| segment.p_type(LE) == r#type)
    }

    fn find_unwind_table(&self) -> Option<UnwindTable> {
        let segment = self.segments(elf::PT_GNU_EH_FRAME).next()?;
        let (offset, length) = segment.file_range(LE);
        let index = self.image.read(offset, length.min(MAX_INDEX_BYTES))?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.p_vaddr(LE));
        let parsed = EhFrameHdr::new(&index, LittleEndian).parse(&bases, 8).ok()?;
        let entries_address = parsed.eh_frame_ptr().direct().ok()?;
        // The section ends no later than its segment.
        let (entries_offset, length) = self.segments(elf::PT_LOAD).find_map(|segment| {
            let (offset, length) = segment.file_range(LE);
            let skipped = entries_address.checked_sub(segment.p_vaddr(LE))?;
            Some((offset.checked_add(skipped)?, length.checked_sub(skipped).filter(|&it| it > 0)?))
        })?;
        let entries = MmapMut::map_anon(length as usize).ok()?;
        let (bases, context) = (bases.set_eh_frame(entries_address), Box::default());
        Some(UnwindTable { index, entries, entries_address, entries_offset, bases, context })
    }

    /// Returns the build ID, in hexadecimal.
    pub(crate) fn build_id(&self) -> Option<String> {
        self.segments(elf::PT_NOTE).find_map(|segment| {
            let (offset, length) = segment.file_range(LE);
            let bytes = self.image.read(offset, length.min(HEADER_BYTES))?;
            let notes =
                NoteIterator::<FileHeader64<_>>::new(LE, segment.p_align(LE), &bytes).ok()?;
            let id = notes.map_while(Result::ok).find(|note| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID
            })?;
            Some(id.desc().iter().map(|byte| format!("{byte:02x}")).collect())
        })
    }

    /// Returns the rule for the instruction at an offset in the file.
    pub(crate) fn rule(&mut self, offset: u64) -> Option<Rc<Rule>> {
        if let Some(known) = self.rules.get(&offset) {
            return known.clone();
        }
        let address = self.segments(elf::PT_LOAD).find_map(|segment| {
            let (start, length) = segment.file_range(LE);
            let within = offset.checked_sub(start).filter(|&within| within < length)?;
            segment.p_vaddr(LE).checked_add(within)
        });
        let rule = self.table.as_mut()?.rule(&self.image, address?, offset).map(Rc::new);
        if self.rules.len() >= MAX_RULES {
            self.rules.clear();
        }
        self.rules.insert(offset, rule.clone());
        rule
    }

    /// Returns the section that has the expressions of the rules.
    pub(crate) fn section(&self) -> Section<'_> {
        Section::new(self.table.as_ref().map_or(&[], |table| &table.entries[..]), LittleEndian)
    }

    /// Returns up to `length` bytes of the file.
    pub(crate) fn read(&self, offset: u64, length: u64) -> Option<Vec<u8>> {
        self.image.read(offset, length)
    }
}
