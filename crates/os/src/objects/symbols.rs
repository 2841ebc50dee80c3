//! What an object defines and uses, and the redirection of either.

use super::Object;
use libc::Elf64_Sym;
use std::ffi::{CStr, c_char};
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
const DT_VERSYM: u64 = 0x6fff_fff0;
const DT_RELACOUNT: u64 = 0x6fff_fff9;
/// Marks a version of a symbol that only older programs are bound to.
const VERSYM_HIDDEN: u16 = 0x8000;
const R_X86_64_64: u32 = 1;
const R_X86_64_GLOB_DAT: u32 = 6;
const R_X86_64_JUMP_SLOT: u32 = 7;

#[derive(Clone, Copy)]
struct Symbols {
    list: *const Elf64_Sym,
    names: *const c_char,
}

impl Symbols {
    /// Returns the symbol at `index` if it has this name.
    ///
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

impl Object<'_> {
    fn entry(&self, tag: u64) -> Option<usize> {
        let dynamic = self.segments(|header| header.p_type == libc::PT_DYNAMIC).next()?;
        // SAFETY: the segment is mapped, and is a list of tags with their values.
        let entries: &[[u64; 2]] = unsafe {
            std::slice::from_raw_parts(with_exposed_provenance(dynamic.start), dynamic.len() / 16)
        };
        let mut entries = entries.iter().take_while(|entry| entry[0] != 0);
        entries.find(|entry| entry[0] == tag).map(|entry| entry[1] as usize)
    }

    /// Returns the address of one of the dynamic tables. The loader has added the base to it in
    /// most objects, but not in the vDSO.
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

    /// Returns the indices of the symbols among which one of that name would be.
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

    /// Returns the object's definition of a name: the default version, if it has several.
    fn defined(&self, name: &CStr) -> Option<&Elf64_Sym> {
        let (candidates, symbols) = (self.candidates(name)?, self.symbols()?);
        // SAFETY: the indices come from the object's own hash table, and each symbol has a version.
        unsafe {
            let is_hidden = |index: u32| {
                let versions = self.table::<u16>(DT_VERSYM);
                versions.is_some_and(|versions| *versions.add(index as usize) & VERSYM_HIDDEN != 0)
            };
            let named = candidates.filter_map(|index| Some((index, symbols.named(index, name)?)));
            let definitions = named.filter(|(_, symbol)| symbol.st_shndx != 0);
            definitions.min_by_key(|&(index, _)| is_hidden(index)).map(|(_, symbol)| symbol)
        }
    }

    /// Returns the address of a symbol that this object itself defines and exports.
    pub fn definition(&self, name: &CStr) -> Option<usize> {
        self.defined(name).map(|symbol| self.base.wrapping_add(symbol.st_value as usize))
    }

    /// Makes the loader give `target` for one of this object's exports from now on.
    ///
    /// # Safety
    /// `target` is a function with that export's signature, and is never unloaded.
    pub unsafe fn redefine(&self, name: &CStr, target: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.redefine_all(&[(name, target)]) };
    }

    /// Does what [`Self::redefine`] does, for each name with its target.
    ///
    /// # Safety
    /// The same holds for each.
    pub(crate) unsafe fn redefine_all(&self, definitions: &[(&CStr, usize)]) {
        self.store(definitions.iter().filter_map(|&(name, target)| {
            let value = &raw const self.defined(name)?.st_value;
            Some((value.expose_provenance(), target.wrapping_sub(self.base)))
        }));
    }

    /// Returns the address of each word that the loader binds to a symbol, with that symbol's
    /// index.
    fn bindings(&self) -> impl Iterator<Item = (usize, u32)> {
        // Most relocations only add the base. They come first, and the object says how many.
        let relative = self.entry(DT_RELACOUNT).unwrap_or(0);
        let lists = [(DT_JMPREL, DT_PLTRELSZ, 0), (DT_RELA, DT_RELASZ, relative)].into_iter();
        let lists = lists.filter_map(|(list, size, skipped)| {
            let (list, size) = self.table::<[u64; 3]>(list).zip(self.entry(size))?;
            // SAFETY: each relocation is an offset, a symbol with a type, and an addend.
            unsafe { std::slice::from_raw_parts(list, size / 24) }.get(skipped..)
        });
        let all = lists.flatten();
        all.filter(|&&[offset, info, addend]| {
            matches!(info as u32, R_X86_64_64 | R_X86_64_GLOB_DAT | R_X86_64_JUMP_SLOT)
                && addend == 0
                && offset.is_multiple_of(8)
        })
        .map(|&[offset, info, _]| (self.base + offset as usize, (info >> 32) as u32))
    }

    /// Returns the addresses of the words that the loader binds to any of these names.
    fn bindings_of(&self, names: &[&CStr]) -> impl Iterator<Item = usize> {
        let symbols = self.symbols();
        self.bindings().filter_map(move |(word, index)| {
            // SAFETY: the index comes from the object's own relocation.
            names.iter().find_map(|name| unsafe { symbols?.named(index, name) }).map(|_| word)
        })
    }

    /// Returns whether this object refers to any of these symbols.
    pub fn uses_any(&self, names: &[&CStr]) -> bool {
        self.bindings_of(names).next().is_some()
    }

    /// Sends this object's own calls of a function to `target`.
    ///
    /// # Safety
    /// `target` is a function with the same signature, and is never unloaded.
    pub unsafe fn redirect(&self, name: &CStr, target: usize) {
        self.store(self.bindings_of(&[name]).map(|word| (word, target)));
    }

    /// Changes the addresses that the loader has given this object, where `replace` has another.
    ///
    /// # Safety
    /// Each replacement is a function with the signature of the one that it replaces, and is never
    /// unloaded.
    pub unsafe fn rebind(&self, replace: impl Fn(usize) -> Option<usize>) {
        self.store(self.bindings().filter_map(|(word, _)| {
            // SAFETY: the loader has written that word.
            let bound = unsafe { with_exposed_provenance::<usize>(word).read_volatile() };
            Some((word, replace(bound)?))
        }));
    }
}

#[cfg(test)]
mod tests {
    use crate::objects::in_each_object;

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
