//! Works out once how each operation is exported, so that each of its events costs little.

use crate::rocprofv3::SdkName;
use rocprof_record::{Field, FieldType, Header, Kind, Operation, Record, TextId};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::ops::Range;

/// Returns what a format calls a field of some kind's records, or `None` to leave the field out.
pub(crate) type NameOfField = fn(Kind, &str) -> Option<Cow<'_, str>>;

/// The name of an argument, with a small number that is the same throughout a pass.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    pub(crate) number: usize,
    pub(crate) name: &'a str,
}

impl Key<'static> {
    pub(crate) const CORRELATION_ID: Self = Self { number: 0, name: "correlation_id" };
    pub(crate) const ANCESTOR_ID: Self = Self { number: 1, name: "ancestor_id" };
    pub(crate) const THREAD: Self = Self { number: 2, name: "thread" };
    pub(crate) const UNFINISHED: Self = Self { number: 3, name: "unfinished" };
    pub(crate) const FUNCTION: Self = Self { number: 4, name: "function" };
    pub(crate) const FILE: Self = Self { number: 5, name: "file" };
    pub(crate) const LINE: Self = Self { number: 6, name: "line" };
    pub(crate) const VARIANT: Self = Self { number: 7, name: "variant" };
    const FIRST_COUNTER: usize = 8;

    pub(crate) fn of_counter(column: usize, name: &str) -> Key<'_> {
        Key { number: Self::FIRST_COUNTER + column, name }
    }
}

macro_rules! known_fields {
    ($($known_field:ident $name:literal)*) => {
        /// A field for which some format has a column or a key of its own.
        #[derive(Clone, Copy)]
        pub(crate) enum KnownField {
            $($known_field,)*
        }

        impl KnownField {
            const NAMES: &[&str] = &[$($name,)*];

            pub(crate) fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}

known_fields! {
    Agent "agent" Queue "queue" Stream "stream" Range "range"
    DispatchId "dispatch_id" KernelId "kernel_id" LdsBytes "lds_bytes" ScratchBytes "scratch_bytes"
    WorkgroupX "workgroup_x" WorkgroupY "workgroup_y" WorkgroupZ "workgroup_z"
    GridX "grid_x" GridY "grid_y" GridZ "grid_z"
    SrcAgent "src_agent" DstAgent "dst_agent" Src "src" Dst "dst" Bytes "bytes" Address "address"
    Graph "graph" GraphNode "graph_node" Kernels "kernels" Flags "flags"
}

impl KnownField {
    pub(crate) const WORKGROUP: [Self; 3] = [Self::WorkgroupX, Self::WorkgroupY, Self::WorkgroupZ];
    pub(crate) const GRID: [Self; 3] = [Self::GridX, Self::GridY, Self::GridZ];
}

/// Holds what the exporters need to know of one operation.
pub(crate) struct ExportPlan {
    pub(crate) kind: Kind,
    pub(crate) sdk: SdkName,
    /// The title of each variant, and last the title for any other variant.
    titles: Vec<(TextId, String)>,
    name: Option<Field>,
    /// The fields other than the name, each with the number of its key.
    pub(crate) fields: Vec<(usize, Field)>,
    /// The runs of `fields` that lie in one word of the arguments, each with that word's index.
    pub(crate) runs: Vec<(usize, Range<usize>)>,
    pub(crate) code: Vec<Field>,
    pub(crate) stack: Option<Field>,
    /// The parameter in which a HIP call has its stream.
    pub(crate) stream_handle: Option<Field>,
    pub(crate) has_known_fields: bool,
    pub(crate) is_call: bool,
    pub(crate) is_free: bool,
    known_fields: [Option<Field>; KnownField::NAMES.len()],
}

impl ExportPlan {
    /// Returns the ID of a marker's text or of a kernel's symbol.
    #[inline]
    pub(crate) fn own_name(&self, record: &Record) -> Option<TextId> {
        self.name.as_ref().map(|field| TextId(field.value(record)))
    }

    #[inline]
    pub(crate) fn title(&self, variant: u8) -> &(TextId, String) {
        &self.titles[usize::from(variant).min(self.titles.len() - 1)]
    }

    #[inline]
    pub(crate) fn known_field(&self, known_field: KnownField) -> Option<&Field> {
        self.known_fields[known_field as usize].as_ref()
    }
}

/// Holds the plans of one process's operations, each made at its first use.
pub(crate) struct ExportPlans {
    by_operation: Vec<Option<Box<ExportPlan>>>,
    keys: FxHashMap<String, usize>,
    first_key: usize,
    name_of_field: NameOfField,
}

impl ExportPlans {
    /// Reserves key numbers for that many counters, ahead of those of the fields.
    pub(crate) fn new(counters: usize, name_of_field: NameOfField) -> Self {
        let by_operation = (0..Header::MAX_OPS).map(|_| None).collect();
        Self {
            by_operation,
            keys: FxHashMap::default(),
            first_key: Key::FIRST_COUNTER + counters,
            name_of_field,
        }
    }

    #[inline]
    pub(crate) fn of(&mut self, operation: &Operation) -> &ExportPlan {
        let known = &mut self.by_operation[usize::from(operation.op.0) % Header::MAX_OPS];
        known.get_or_insert_with(|| {
            plan(operation, &mut self.keys, self.first_key, self.name_of_field)
        })
    }
}

#[cold]
fn plan(
    operation: &Operation,
    keys: &mut FxHashMap<String, usize>,
    first_key: usize,
    name_of_field: NameOfField,
) -> Box<ExportPlan> {
    let variants = (0..=u8::MAX).take(operation.variants.len());
    let titles = variants.map(|variant| operation.title(variant)).chain([operation.name.clone()]);
    let of_type = |wanted| operation.fields.iter().filter(move |field| field.r#type == wanted);
    let with_key = |field: &Field| {
        let (name, next) = (name_of_field(operation.kind, &field.name)?, first_key + keys.len());
        let number = *keys.entry(name.to_string()).or_insert(next);
        Some((number, Field { name: name.into_owned().into(), ..field.clone() }))
    };
    // A call's `stream` or `agent` is a handle, and not our number for it.
    let is_call = operation.kind.api().is_some();
    let known_field =
        |index: usize| operation.field(KnownField::NAMES[index]).filter(|_| !is_call).cloned();
    let known_fields = std::array::from_fn(known_field);
    let is_argument = |field: &&Field| !matches!(field.r#type, FieldType::Name | FieldType::Stack);
    let fields = operation.fields.iter().filter(is_argument);
    let (fields, mut end): (Vec<_>, _) = (fields.filter_map(with_key).collect(), 0);
    let runs = fields.chunk_by(|one, next| one.1.arg == next.1.arg).map(|run| {
        end += run.len();
        (run[0].1.arg.into(), end - run.len()..end)
    });
    let stream = ["stream", "hStream"].into_iter().find_map(|name| operation.field(name));
    Box::new(ExportPlan {
        kind: operation.kind,
        sdk: SdkName::of(operation),
        titles: titles.map(|title| (TextId::of(title.as_bytes()), title.into_owned())).collect(),
        name: of_type(FieldType::Name).next().cloned(),
        runs: runs.collect(),
        fields,
        code: of_type(FieldType::Code).cloned().collect(),
        stack: operation.stack().cloned(),
        stream_handle: stream.filter(|_| operation.kind == Kind::Hip).cloned(),
        has_known_fields: known_fields.iter().any(Option::is_some),
        is_call,
        is_free: operation.kind == Kind::Memory && operation.name.ends_with("free"),
        known_fields,
    })
}
