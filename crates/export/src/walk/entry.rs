//! Presents an event as every format needs it: with its times, its name and its arguments.

use crate::walk::plan::{ExportPlan, Key, KnownField};
use rocprof_counter_values::Reading;
use rocprof_record::definition::Stream;
use rocprof_record::{Field, FieldType, Kind, Nanos, Shape, StackId, TextId, Ticks};
use rocprof_symbols::{SourceLocation, Stack};
use rocprof_trace::{Catalog, Event};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::fmt::{self, Write};

/// The code locations that have been resolved, by address.
pub(crate) type CodeLocations = FxHashMap<u64, CodeLocation>;

/// A code address as text, with its source if that is known. Each text has its ID, for interning.
pub(crate) struct CodeLocation {
    offset: (TextId, String),
    function: Option<(TextId, String)>,
    line: Option<((TextId, String), u32)>,
}

impl CodeLocation {
    pub(crate) fn new(offset: String, source: SourceLocation) -> Self {
        let with_id = |text: String| (TextId::of(text.as_bytes()), text);
        Self {
            offset: with_id(offset),
            function: source.function.map(with_id),
            line: source.line.map(|(file, line)| (with_id(file), line)),
        }
    }
}

/// Names the place as the summary does, such as `at heat.c:42 in solve`.
impl fmt::Display for CodeLocation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.line {
            Some(((_, path), line)) => {
                write!(out, "at {}:{line}", path.rsplit('/').next().unwrap_or(path))?
            }
            None => write!(out, "at {}", self.offset.1)?,
        }
        self.function.iter().try_for_each(|(_, function)| write!(out, " in {function}"))
    }
}

/// The value of one argument of an event.
#[derive(Clone, Copy)]
pub(crate) enum Argument<'a> {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Hex(u64),
    Time(Nanos),
    True,
    Text(TextId, &'a str),
}

impl Argument<'_> {
    /// Returns a C type that can hold the value. The trace does not have the declared type.
    pub(crate) fn c_type(&self) -> &'static str {
        match self {
            Self::Unsigned(_) | Self::Time(_) => "uint64_t",
            Self::Signed(_) => "int64_t",
            Self::Float(_) => "double",
            Self::Hex(_) => "uintptr_t",
            Self::True => "bool",
            Self::Text(..) => "const char*",
        }
    }

    /// Appends the value as plain text. A time is in nanoseconds.
    pub(crate) fn append_to(self, text: &mut String) {
        match self {
            Self::Unsigned(value) | Self::Time(Nanos(value)) => {
                text.push_str(itoa::Buffer::new().format(value))
            }
            Self::Signed(value) => text.push_str(itoa::Buffer::new().format(value)),
            Self::Float(value) => _ = write!(text, "{value}"),
            Self::Hex(value) => text.extend(hex(value).map(char::from)),
            Self::True => text.push_str("true"),
            Self::Text(_, own) => text.push_str(own),
        }
    }
}

/// Returns the bytes that `{:#x}` gives, at a fraction of its cost.
#[inline]
pub(crate) fn hex(value: u64) -> impl Iterator<Item = u8> {
    let digit = move |place: u32| b"0123456789abcdef"[(value >> (4 * place)) as usize % 16];
    b"0x".iter().copied().chain((0..(value | 1).ilog2() / 4 + 1).rev().map(digit))
}

/// Receives an entry's arguments. Unlike a closure, an implementation can be inlined for each type
/// of argument.
pub(crate) trait Visitor {
    fn visit(&mut self, key: Key, value: Argument);
}

impl<F: FnMut(Key, Argument)> Visitor for F {
    fn visit(&mut self, key: Key, value: Argument) {
        self(key, value)
    }
}

/// One event, with all that is needed to name and describe it.
pub(crate) struct Entry<'a> {
    pub(crate) event: &'a Event<'a>,
    pub(crate) plan: &'a ExportPlan,
    pub(crate) start: Nanos,
    pub(crate) end: Nanos,
    /// The counter values of a kernel that was counted.
    pub(crate) reading: Option<&'a Reading>,
    pub(super) kernel_name: Option<&'a str>,
    /// The text after which a kernel was renamed. It is known only in rocprofv3's formats.
    pub(crate) new_name: Option<TextId>,
    /// The stack of the launch or the call, if the format has asked for stacks.
    pub(crate) stack: Option<(StackId, &'a Stack)>,
    locations: &'a CodeLocations,
}

impl<'a> Entry<'a> {
    #[inline(always)]
    pub(crate) fn new(
        event: &'a Event<'a>,
        plan: &'a ExportPlan,
        (kernel_name, reading): (Option<&'a str>, Option<&'a Reading>),
        locations: &'a CodeLocations,
    ) -> Self {
        let [start, end] = event.times();
        Self {
            event,
            plan,
            start,
            end,
            reading,
            kernel_name,
            new_name: None,
            stack: None,
            locations,
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.plan.kind
    }

    pub(crate) fn shape(&self) -> Shape {
        self.event.operation.shape
    }

    pub(crate) fn tid(&self) -> u64 {
        self.event.record.tid().0.into()
    }

    pub(crate) fn id(&self) -> u64 {
        self.event.record.id().0
    }

    pub(crate) fn ancestor(&self) -> u64 {
        self.event.record.ancestor().0
    }

    pub(crate) fn duration(&self) -> u64 {
        self.end.0 - self.start.0
    }

    /// Returns the operation's name, with its variant.
    pub(crate) fn title(&self) -> &'a str {
        &self.plan.title(self.event.record.header().variant()).1
    }

    /// Returns a kernel's name, a marker's text, or else the title.
    pub(crate) fn name(&self) -> Cow<'a, str> {
        let text = || self.event.text(self.plan.own_name(&self.event.record)?);
        self.kernel_name.map(Cow::Borrowed).or_else(text).unwrap_or_else(|| self.title().into())
    }

    /// Returns an ID that stands for [`Self::name`] in every process, and is quicker to get.
    #[inline]
    pub(crate) fn name_id(&self) -> TextId {
        match self.plan.own_name(&self.event.record) {
            // No text has an even ID, and a kernel's name is not its symbol's text.
            Some(symbol) if self.kind() == Kind::Kernel => TextId(symbol.0 & !1),
            Some(text) => text,
            None => self.plan.title(self.event.record.header().variant()).0,
        }
    }

    #[inline]
    pub(crate) fn find(&self, known_field: KnownField) -> Option<u64> {
        let field = self.plan.known_field(known_field)?;
        let value = field.value(&self.event.record);
        (value != 0 || field.r#type != FieldType::Serial).then_some(value)
    }

    /// Returns a field like [`Self::find`], but none if the record ends before it.
    pub(crate) fn find_stored(&self, known_field: KnownField) -> Option<u64> {
        self.plan.known_field(known_field).filter(|field| field.is_in(&self.event.record))?;
        self.find(known_field)
    }

    /// Returns the number of work-items in a grid or a workgroup, given its sides.
    #[inline]
    pub(crate) fn product(&self, sides: [KnownField; 3]) -> u64 {
        sides.into_iter().map(|side| self.get(side)).fold(1, u64::saturating_mul)
    }

    /// Returns rocprofv3's numbers for the graph of some GPU work and for its node, which counts
    /// from 0. Both are zero outside a graph.
    pub(crate) fn graph_and_node(&self) -> [u64; 2] {
        [self.get(KnownField::Graph), self.get(KnownField::GraphNode).saturating_sub(1)]
    }

    /// Returns the external correlation ID, by which rocprofv3 refers to a kernel's new name. It
    /// has few enough bits for any reader of JSON.
    pub(crate) fn external_id(&self) -> u64 {
        self.new_name.map_or(0, |name| name.0 >> 12 | 1)
    }

    /// Returns the number of the stream that a HIP call was given, if the trace has it.
    #[inline(always)]
    pub(crate) fn stream_of_call(&self, catalog: &Catalog) -> Option<u64> {
        /// `NULL` and `hipStreamLegacy` are the handles up to this one.
        const LEGACY_STREAM: u64 = 1;

        let record = &self.event.record;
        let field = self.plan.stream_handle.as_ref().filter(|field| field.is_in(record))?;
        let handle = match field.value(record) {
            ..=LEGACY_STREAM if self.event.operation.name.ends_with("_spt") => Stream::PER_THREAD,
            ..=LEGACY_STREAM => return Some(0),
            handle => handle,
        };
        catalog.stream_numbers.get(handle, record.tid(), Ticks(record.end().max(record.start())))
    }

    /// Returns the address and the location of the directive that began an OpenMP construct.
    pub(crate) fn place(&self) -> Option<(u64, &'a CodeLocation)> {
        let field = self.plan.code.first().filter(|_| self.shape() != Shape::Instant)?;
        let address = Some(field.value(&self.event.record)).filter(|&address| address != 0)?;
        Some((address, self.locations.get(&address)?))
    }

    /// Returns whether a field is a call's result, which is no argument of its function.
    pub(crate) fn is_result(&self, key: Key) -> bool {
        key.name == "result" && self.plan.is_call
    }

    /// Returns a field like [`Self::find`], but none for a free, which has no agent and no size in
    /// rocprofv3.
    #[inline]
    pub(crate) fn find_unless_free(&self, known_field: KnownField) -> Option<u64> {
        self.find_stored(known_field).filter(|_| !self.plan.is_free)
    }

    /// Visits the variant of a kernel with which HIP copies or fills. Other records have their
    /// variant in their name.
    #[inline(always)]
    pub(crate) fn visit_variant(&self, visitor: &mut impl Visitor) {
        if self.kind() == Kind::Kernel
            && let variant @ 1.. = self.event.record.header().variant()
            && let Some(name) = self.event.operation.variants.get(usize::from(variant))
        {
            visitor.visit(Key::VARIANT, Argument::Text(TextId::of(name.as_bytes()), name));
        }
    }

    /// Returns a field, or zero if the operation has no such field.
    #[inline]
    pub(crate) fn get(&self, known_field: KnownField) -> u64 {
        self.find(known_field).unwrap_or(0)
    }

    /// Returns the text of the innermost range that was open at the launch.
    pub(crate) fn range(&self) -> Option<Cow<'a, str>> {
        self.event.text(TextId(self.find(KnownField::Range).filter(|&id| id != 0)?))
    }

    /// Visits the arguments that any record can have, whatever its fields.
    #[inline(always)]
    pub(crate) fn visit_common(&self, visitor: &mut impl Visitor) {
        visitor.visit(Key::CORRELATION_ID, Argument::Unsigned(self.id()));
        if self.ancestor() != 0 {
            visitor.visit(Key::ANCESTOR_ID, Argument::Unsigned(self.ancestor()));
        }
        if matches!(self.shape(), Shape::Gpu | Shape::FreeSpan) {
            visitor.visit(Key::THREAD, Argument::Unsigned(self.tid()));
        }
        self.visit_state(visitor);
    }

    /// Visits the marks of an unfinished record and of a kernel's variant.
    #[inline(always)]
    pub(crate) fn visit_state(&self, visitor: &mut impl Visitor) {
        if self.event.is_unfinished() {
            visitor.visit(Key::UNFINISHED, Argument::True);
        }
        self.visit_variant(visitor);
    }

    /// Visits those of `fields` that have a value. A code address also gives its function, file and
    /// line.
    #[inline(always)]
    pub(crate) fn visit_fields(&self, fields: &[(usize, Field)], visitor: &mut impl Visitor) {
        let record = &self.event.record;
        for (number, field) in fields.iter().filter(|(_, field)| field.is_in(record)) {
            let (key, value) = (Key { number: *number, name: &field.name }, field.value(record));
            match field.r#type {
                FieldType::Id | FieldType::Serial | FieldType::Text | FieldType::Code
                    if value == 0 => {}
                FieldType::Number | FieldType::Id | FieldType::Serial => {
                    visitor.visit(key, Argument::Unsigned(value))
                }
                FieldType::Signed => visitor.visit(key, Argument::Signed(field.signed(record))),
                FieldType::Float => visitor.visit(key, Argument::Float(field.float(record))),
                FieldType::Hex | FieldType::Stack => visitor.visit(key, Argument::Hex(value)),
                FieldType::Ticks => {
                    visitor.visit(key, Argument::Time(self.event.nanos(Ticks(value))))
                }
                FieldType::Text | FieldType::Name => {
                    let text = self.event.text(TextId(value)).unwrap_or_default();
                    visitor.visit(key, Argument::Text(TextId(value), &text));
                }
                FieldType::Code => {
                    let CodeLocation { offset, function, line } = &self.locations[&value];
                    visitor.visit(key, Argument::Text(offset.0, &offset.1));
                    if let Some((id, function)) = function {
                        visitor.visit(Key::FUNCTION, Argument::Text(*id, function));
                    }
                    if let Some(((id, file), line)) = line {
                        visitor.visit(Key::FILE, Argument::Text(*id, file));
                        visitor.visit(Key::LINE, Argument::Unsigned((*line).into()));
                    }
                }
            }
        }
    }

    /// Returns an upper bound on the arguments: five common ones, the fields, three for the source
    /// of each code address, four for a stack, and the counters.
    pub(crate) fn most_arguments(&self) -> usize {
        let counters = self.reading.map_or(0, |reading| reading.values.len());
        5 + self.plan.fields.len() + 3 * self.plan.code.len() + 4 + counters
    }

    pub(crate) fn for_each_field(&self, mut visit: impl FnMut(Key, Argument)) {
        self.visit_fields(&self.plan.fields, &mut visit);
    }

    /// Returns the fields as `name=value, name=value`.
    pub(crate) fn fields_as_text(&self) -> String {
        let mut text = String::with_capacity(32 * self.plan.fields.len());
        self.for_each_field(|key, value| {
            if !text.is_empty() {
                text.push_str(", ");
            }
            text.push_str(key.name);
            text.push('=');
            value.append_to(&mut text);
        });
        text
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn hexadecimal_digits_are_those_of_the_standard_library() {
        for value in (0..64).flat_map(|bit| [1u64 << bit, (1 << bit) - 1, !0xa5 << bit]) {
            assert_eq!(super::hex(value).collect::<Vec<_>>(), format!("{value:#x}").as_bytes());
        }
    }
}
