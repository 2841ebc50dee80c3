//! The names and numbers that rocprofiler-sdk has for our operations, from its own tables.

use crate::walk::entry::Entry;
use rocprof_record::{Family, Kind, Operation};
use rocprof_sdk_sys::names::{Name, TRACING_KINDS, TracingKind};
use std::borrow::Cow;
use std::sync::LazyLock;

static SDK_NUMBERING: LazyLock<Numbering> = LazyLock::new(Numbering::read);

/// Holds what rocprofv3 calls one of our operations.
pub(crate) struct SdkName {
    /// The name of its buffer tracing kind.
    pub(super) domain: &'static str,
    pub(super) operation: String,
    /// The SDK's numbers for the two, where it has them.
    pub(crate) kind_number: Option<u32>,
    pub(crate) operation_number: Option<u32>,
}

impl SdkName {
    /// Looks the operation up by name, since a stored trace has its own numbers.
    pub(crate) fn of(operation: &Operation) -> Self {
        let name = &*operation.name;
        if let Some(family) = family_of(operation) {
            return Self::new(domain_of(family), name);
        }
        for kind in &TRACING_KINDS {
            // Of a kernel's two operations, a buffer has the last.
            if let Some(number) = kind.stored_as.iter().rposition(|&stored| stored == name) {
                let operations = &SDK_NUMBERING.0[kind.buffer as usize].operations;
                return Self::new(kind.name, &operations[number]);
            }
        }
        Self::new(operation.kind.info().sdk_domain, name)
    }

    fn new(domain: &'static str, operation: &str) -> Self {
        let kind = (0..).zip(&SDK_NUMBERING.0).find(|(_, known)| known.kind == domain);
        let operations = kind.iter().flat_map(|(_, kind)| &kind.operations);
        let known = (0..).zip(operations).find(|(_, known)| *known == operation);
        let (kind_number, operation_number) = (kind.map(|it| it.0), known.map(|it| it.0));
        Self { domain, operation: operation.to_owned(), kind_number, operation_number }
    }
}

/// Returns the family of a call. A function that only a newer release knows gets its API's first.
fn family_of(operation: &Operation) -> Option<&'static Family> {
    let families = || Family::all().iter().filter(|family| family.kind == operation.kind);
    let own = families().find(|family| family.names().any(|name| name == operation.name));
    own.or_else(|| families().next())
}

/// Returns the buffer tracing kind under which rocprofv3 lists a family's calls. That is the form
/// whose records have arguments, if the SDK has one.
fn domain_of(family: &Family) -> &'static str {
    let plain = TRACING_KINDS.iter().find(|kind| kind.name == family.sdk_kind);
    let last_form = |plain: &TracingKind| {
        TRACING_KINDS.iter().rfind(|kind| kind.operations == plain.operations)
    };
    plain.and_then(last_form).map_or(family.sdk_kind, |kind| kind.name)
}

/// Returns the name of an entry's row in a trace file and in the statistics.
pub(crate) fn row_name<'a>(entry: &Entry<'a>) -> Cow<'a, str> {
    match entry.kind() {
        Kind::Copy | Kind::Memory | Kind::Scratch | Kind::Graph => {
            entry.plan.sdk.operation.as_str().into()
        }
        _ => entry.name(),
    }
}

/// The numbers of a buffer tracing kind and of one of its operations.
#[derive(Clone, Copy, Default)]
pub(super) struct SdkNumber {
    pub(super) kind: u64,
    pub(super) operation: u64,
}

/// A buffer tracing kind, with each of its operations at the index that is its number.
#[derive(Clone, serde::Serialize)]
pub(super) struct BufferKind {
    pub(super) kind: &'static str,
    pub(super) operations: Vec<String>,
}

/// Holds each buffer tracing kind at the index that is its number.
#[derive(Clone)]
pub(super) struct Numbering(pub(super) Vec<BufferKind>);

impl Numbering {
    pub(super) fn of_sdk() -> Self {
        SDK_NUMBERING.clone()
    }

    /// Reads the SDK's tables. It lists the operations of the kinds that a trace can have.
    fn read() -> Self {
        let names: Vec<Name> = Name::all().collect();
        let values = |enumeration: &str| {
            let mut values = Vec::new();
            for name in names.iter().filter(|name| name.enumeration == enumeration) {
                values.resize(values.len().max(name.number as usize + 1), "");
                values[name.number as usize] = name.name;
            }
            values
        };
        let is_stored = |kind: &&TracingKind| {
            !kind.stored_as.is_empty()
                || Family::all().iter().any(|family| domain_of(family) == kind.name)
                || Kind::ALL.iter().any(|ours| ours.info().sdk_domain == kind.name)
        };
        let with_operations = |name| {
            let kind = TRACING_KINDS.iter().find(|kind| kind.name == name).filter(is_stored);
            let operations = kind.map(|kind| values(kind.operations)).unwrap_or_default();
            BufferKind {
                kind: name,
                operations: operations.into_iter().map(String::from).collect(),
            }
        };
        Self(values("buffer_tracing_kind").into_iter().map(with_operations).collect())
    }

    /// Returns the numbers for a name. A kind or an operation that the SDK lacks gets the next.
    pub(super) fn number(&mut self, name: &SdkName) -> SdkNumber {
        let kind = self.0.iter().position(|known| known.kind == name.domain).unwrap_or_else(|| {
            self.0.push(BufferKind { kind: name.domain, operations: Vec::new() });
            self.0.len() - 1
        });
        let operations = &mut self.0[kind].operations;
        let known = operations.iter().position(|operation| *operation == name.operation);
        let operation = known.unwrap_or_else(|| {
            operations.push(name.operation.clone());
            operations.len() - 1
        });
        SdkNumber { kind: kind as u64, operation: operation as u64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rocprof_record::Schema;

    #[test]
    fn our_operations_get_the_numbers_of_the_sdk() {
        let (mut numbering, schema) = (Numbering::of_sdk(), Schema::current());
        let mut number = |name: &str| {
            let operation = schema.operations.iter().find(|operation| operation.name == name);
            let SdkNumber { kind, operation } = numbering.number(&SdkName::of(operation.unwrap()));
            [kind, operation]
        };
        assert_eq!(number("hsa_memory_free"), [1, 34]);
        assert_eq!(number("hsa_amd_memory_fill"), [2, 24]);
        assert_eq!(number("hsa_ext_sampler_create")[0], 3);
        assert_eq!(number("hipApiName"), [21, 0]);
        assert_eq!(number("__hipPopCallConfiguration"), [22, 0]);
        assert_eq!(number("copy_device_to_host"), [10, 3]);
        assert_eq!(number("kernel_dispatch"), [11, 2]);
        assert_eq!(number("memory_vmem_free"), [16, 4]);
        assert_eq!(number("scratch_free"), [12, 2]);
        assert_eq!(number("graph_launch"), [33, 3]);
        assert_eq!(number("roctx_process_range"), [32, 2]);
    }
}
