//! The loaded objects, read from their own ELF tables.
//!
//! Asking the loader about an object takes a `dlopen`, which runs the constructors that are still
//! to come. Reading has no such effect.

use libc::{Elf64_Phdr, Elf64_Sym};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::ptr::with_exposed_provenance;

const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const PAGE_BYTES: usize = 4096;
const R_X86_64_64: u32 = 1;
const R_X86_64_GLOB_DAT: u32 = 6;
const R_X86_64_JUMP_SLOT: u32 = 7;

pub struct Object<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    base: usize,
    headers: &'a [Elf64_Phdr],
}

#[derive(Clone, Copy)]
struct Symbols {
    list: *const Elf64_Sym,
    names: *const c_char,
}

impl Symbols {
    /// # Safety
    /// There is a symbol with that index, and its object stays loaded while the result is used.
    unsafe fn named<'a>(self, index: u32, name: &CStr) -> Option<&'a Elf64_Sym> {
        // SAFETY: the caller's promise; a symbol's name is in the string table.
        unsafe {
            let symbol = &*self.list.add(index as usize);
            let own = self.names.add(symbol.st_name as usize);
            (*own == *name.as_ptr() && libc::strcmp(own, name.as_ptr()) == 0).then_some(symbol)
        }
    }
}

/// What `look` finds, in the order of loading. It must not call the loader.
pub fn in_each_object<T>(mut look: impl FnMut(&Object) -> Option<T>) -> Vec<T> {
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        look: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `look` is the closure below.
        unsafe {
            let info = &*info;
            (*look.cast::<&mut dyn FnMut(&Object)>())(&Object {
                path: CStr::from_ptr(info.dlpi_name),
                base: info.dlpi_addr as usize,
                headers: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            });
        }
        0
    }

    let mut found = Vec::new();
    let mut collect: &mut dyn FnMut(&Object) = &mut |object| found.extend(look(object));
    // SAFETY: the data is what `visit` expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut collect).cast()) };
    found
}

impl Object<'_> {
    pub fn file_name(&self) -> &[u8] {
        self.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    fn segments(
        &self,
        is_wanted: impl Fn(&Elf64_Phdr) -> bool,
    ) -> impl Iterator<Item = Range<usize>> {
        self.headers.iter().filter(move |header| is_wanted(header)).map(|header| {
            let start = self.base + header.p_vaddr as usize;
            start..start + header.p_memsz as usize
        })
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(|header| header.p_type == libc::PT_LOAD).any(|load| load.contains(&address))
    }

    /// The read-only segments that it begins with, as far as no gap lies between them.
    pub fn constants(&self) -> Range<usize> {
        let is_read_only = |header: &Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W == 0
        };
        let follows = |run: &Range<usize>, next: &Range<usize>| {
            next.start / PAGE_BYTES == run.end.div_ceil(PAGE_BYTES)
        };
        let join = |run, next| if follows(&run, &next) { run.start..next.end } else { run };
        self.segments(is_read_only).reduce(join).unwrap_or_default()
    }

    /// From its first byte to its last.
    pub fn extent(&self) -> Range<usize> {
        let loads = self.segments(|header| header.p_type == libc::PT_LOAD);
        loads.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    pub fn code_segments(&self) -> Vec<Range<usize>> {
        self.segments(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_X != 0)
            .collect()
    }

    /// Its data, initialized or not, without what the loader makes read-only.
    pub fn writable_segments(&self) -> Vec<Range<usize>> {
        let locked = self.segments(|header| header.p_type == libc::PT_GNU_RELRO).next();
        let unlocked = |data: Range<usize>| match &locked {
            Some(locked) if locked.contains(&data.start) => locked.end.min(data.end)..data.end,
            _ => data,
        };
        self.segments(|header| header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_W != 0)
            .map(unlocked)
            .collect()
    }

    fn entry(&self, tag: u64) -> Option<usize> {
        let dynamic = self.segments(|header| header.p_type == libc::PT_DYNAMIC).next()?;
        // SAFETY: the segment is mapped, and is a list of tags with their values.
        let entries: &[[u64; 2]] = unsafe {
            std::slice::from_raw_parts(with_exposed_provenance(dynamic.start), dynamic.len() / 16)
        };
        let mut entries = entries.iter().take_while(|entry| entry[0] != 0);
        entries.find(|entry| entry[0] == tag).map(|entry| entry[1] as usize)
    }

    /// The loader adds the base to these in most objects, but not in the vDSO.
    fn table<T>(&self, tag: u64) -> Option<*const T> {
        let address = self.entry(tag)?;
        Some(with_exposed_provenance(if address < self.base {
            self.base + address
        } else {
            address
        }))
    }

    fn symbols(&self) -> Option<Symbols> {
        Some(Symbols { list: self.table(DT_SYMTAB)?, names: self.table(DT_STRTAB)? })
    }

    /// The indices of the symbols among which one of that name would be.
    fn candidates(&self, name: &CStr) -> Option<Range<u32>> {
        let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
            // SAFETY: the older table's second word is the number of symbols.
            return Some(0..unsafe { *self.table::<u32>(DT_HASH)?.add(1) });
        };
        let step = |hash: u32, &byte: &u8| hash.wrapping_mul(33).wrapping_add(byte.into());
        let hash = name.to_bytes().iter().fold(5381, step);
        // SAFETY: this is the layout of a GNU hash table: four words, a filter, the buckets, and
        // for each symbol from `first` on a word whose low bit ends its bucket.
        unsafe {
            let [bucket_count, first, filter_words, _] = *table.cast::<[u32; 4]>();
            let buckets = table.add(4 + 2 * filter_words as usize);
            let start = *buckets.add(hash.checked_rem(bucket_count)? as usize);
            let chain = buckets.add(bucket_count as usize);
            let is_last = |index: &u32| *chain.add((index - first) as usize) & 1 != 0;
            let last = (start != 0).then(|| (start..).find(is_last))??;
            Some(start..last + 1)
        }
    }

    fn defined(&self, name: &CStr) -> Option<&Elf64_Sym> {
        let symbols = self.symbols()?;
        // SAFETY: the indices come from the object's own hash table.
        let mut named =
            self.candidates(name)?.filter_map(|index| unsafe { symbols.named(index, name) });
        named.find(|symbol| symbol.st_shndx != 0)
    }

    /// The address of a symbol that this object itself defines and exports.
    pub fn definition(&self, name: &CStr) -> Option<usize> {
        self.defined(name).map(|symbol| self.base.wrapping_add(symbol.st_value as usize))
    }

    /// Makes the loader give `target` for one of this object's exports from now on.
    pub fn redefine(&self, name: &CStr, target: usize) {
        if let Some(symbol) = self.defined(name) {
            self.store((&raw const symbol.st_value).addr(), target.wrapping_sub(self.base));
        }
    }

    /// Each word that the loader binds to a symbol's address, with that symbol's index.
    fn bindings(&self) -> impl Iterator<Item = (usize, u32)> {
        let lists = [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)].into_iter();
        let lists =
            lists.filter_map(|(list, size)| self.table::<[u64; 3]>(list).zip(self.entry(size)));
        // SAFETY: each relocation is an offset, a symbol with a type, and an addend.
        let all =
            lists.flat_map(|(list, size)| unsafe { std::slice::from_raw_parts(list, size / 24) });
        all.filter(|&&[offset, info, addend]| {
            matches!(info as u32, R_X86_64_64 | R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT)
                && addend == 0
                && offset.is_multiple_of(8)
        })
        .map(|&[offset, info, _]| (self.base + offset as usize, (info >> 32) as u32))
    }

    /// The words that the loader binds to any of these names.
    fn bindings_of(&self, names: &[&CStr]) -> impl Iterator<Item = usize> {
        let symbols = self.symbols();
        self.bindings().filter_map(move |(word, index)| {
            // SAFETY: the index comes from the object's own relocation.
            names.iter().find_map(|name| unsafe { symbols?.named(index, name) }).map(|_| word)
        })
    }

    /// Whether this object refers to any of these symbols.
    pub fn uses_any(&self, names: &[&CStr]) -> bool {
        self.bindings_of(names).next().is_some()
    }

    /// Sends this object's own calls of a function to `target`.
    pub fn redirect(&self, name: &CStr, target: usize) {
        self.bindings_of(&[name]).for_each(|word| self.store(word, target));
    }

    /// Changes the addresses that the loader has given this object, where `replace` has another.
    pub fn rebind(&self, replace: impl Fn(usize) -> Option<usize>) {
        for (word, _) in self.bindings() {
            // SAFETY: the loader has written that word.
            let bound = unsafe { with_exposed_provenance::<usize>(word).read_volatile() };
            replace(bound).inspect(|&target| self.store(word, target));
        }
    }

    /// As `mprotect` takes it.
    fn protection(&self, address: usize) -> c_int {
        // The loader has made the whole pages of this segment read-only.
        let is_locked =
            (self.segments(|header| header.p_type == libc::PT_GNU_RELRO)).any(|relro| {
                (relro.start / PAGE_BYTES..relro.end / PAGE_BYTES).contains(&(address / PAGE_BYTES))
            });
        let has = |flag: u32| {
            self.segments(|header| header.p_type == libc::PT_LOAD && header.p_flags & flag != 0)
                .any(|load| load.contains(&address))
        };
        let write = if has(libc::PF_W) && !is_locked { libc::PROT_WRITE } else { 0 };
        libc::PROT_READ | write | if has(libc::PF_X) { libc::PROT_EXEC } else { 0 }
    }

    fn store(&self, address: usize, value: usize) {
        let protection = self.protection(address);
        let is_locked = protection & libc::PROT_WRITE == 0;
        let page = std::ptr::with_exposed_provenance_mut(address / PAGE_BYTES * PAGE_BYTES);
        // SAFETY: the address is a word of one of the object's tables, writable for the store.
        unsafe {
            if !is_locked || libc::mprotect(page, PAGE_BYTES, protection | libc::PROT_WRITE) == 0 {
                std::ptr::with_exposed_provenance_mut::<usize>(address).write_volatile(value);
            }
            if is_locked {
                libc::mprotect(page, PAGE_BYTES, protection);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_definition_is_found_where_the_loader_finds_it_and_a_mere_use_is_not() {
        let found = in_each_object(|object| {
            Some((object.file_name().to_vec(), object.definition(c"getpid")?))
        });
        // SAFETY: the name is a C string.
        let expected = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"getpid".as_ptr()) }.addr();
        assert_eq!(found, [(b"libc.so.6".to_vec(), expected)]);
        assert!(in_each_object(|object| object.definition(c"no_such_function")).is_empty());
    }
}
