//! Names the rows of a summary, with demangled kernels and source lines.

use rocprof_record::{FieldType, Kind, Operation, TextId};
use rocprof_symbols::Symbols;
use rocprof_trace::{OTHER_NAMES, ProcessView, Texts};
use std::hash::BuildHasher;

/// Identifies a row within its section, in every process.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RowName {
    pub name: String,
    /// Keeps apart the kernels or places that have one name, such as files in two directories.
    identity: u64,
}

impl RowName {
    /// Returns the stored name, if this is the row of a kernel.
    pub(crate) fn symbol(&self, texts: &Texts) -> Option<String> {
        texts.find(TextId(self.identity)).map(String::from)
    }

    /// Returns the row of a record. `site` is the record's name or code address, or zero.
    pub fn of(
        origin: ProcessView,
        symbols: &mut Symbols,
        operation: &Operation,
        variant: u8,
        site: u64,
    ) -> Self {
        if let Some(copy) = operation.copy_by_kernel(variant) {
            return Self { name: copy.to_owned(), identity: 0 };
        }
        let (title, text) = (operation.title(variant), TextId(site));
        let named = |name: Option<String>| match name {
            Some(name) => Self { name, identity: site },
            None => Self { name: OTHER_NAMES.to_owned(), identity: 0 },
        };
        match operation.site().map(|field| field.r#type) {
            Some(FieldType::Name) if operation.kind == Kind::Kernel => {
                named(symbols.kernel(text).map(String::from))
            }
            Some(FieldType::Name) => named(origin.texts.find(text).map(String::from)),
            Some(_) if site != 0 => {
                let source = symbols.source(origin.catalog, site);
                let at = match &source.line {
                    Some((path, line)) => {
                        format!("{}:{line}", path.rsplit('/').next().unwrap_or(path))
                    }
                    None => origin.catalog.place(site, origin.texts),
                };
                let name = match &source.function {
                    Some(function) => format!("{title} at {at} in {function}"),
                    None => format!("{title} at {at}"),
                };
                Self { name, identity: rustc_hash::FxBuildHasher.hash_one(&source) }
            }
            _ => Self { name: title.into_owned(), identity: 0 },
        }
    }
}
