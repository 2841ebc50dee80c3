//! What the rows of a summary are called.

use rocprof_record::{FieldType, Kind, Operation, TextId};
use rocprof_trace::ProcessView;

/// For the names that there was no room to keep apart.
pub const OTHER_NAMES: &str = "(other names)";

#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Row {
    pub name: String,
    /// Two kernels or places may have one name.
    identity: u64,
}

impl Row {
    /// `site` is the record's name or place, or zero.
    pub fn of(
        origin: ProcessView,
        names: &mut dyn Names,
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
                named(names.kernel(origin, text))
            }
            Some(FieldType::Name) => named(origin.texts.find(text).map(String::from)),
            Some(_) if site != 0 => {
                let Place { text, identity } = names.place(origin, site);
                Self { name: format!("{title} {text}"), identity }
            }
            _ => Self { name: title.into_owned(), identity: 0 },
        }
    }
}

pub struct Place {
    /// What follows the operation's name.
    pub text: String,
    /// Keeps places apart that have the same text, such as files of one name in two directories.
    pub identity: u64,
}

pub trait Names {
    /// `None` if the trace lacks the symbol.
    fn kernel(&mut self, origin: ProcessView, symbol: TextId) -> Option<String>;

    fn place(&mut self, origin: ProcessView, address: u64) -> Place;
}
