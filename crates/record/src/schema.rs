//! Each trace carries a description of its operations. So a reader needs no table of its own, and a
//! later release may renumber operations and add fields.

use crate::{Kind, Op, Record};
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;
use std::collections::BTreeMap;

pub(crate) type Name = Cow<'static, str>;

/// Describes the operations of one trace. In JSON it is the list of their descriptions.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Schema {
    /// The operations, sorted by `op`.
    pub operations: Vec<Operation>,
    /// The name of the kind of each operation whose kind or shape this release does not know.
    #[serde(skip)]
    pub unknown: BTreeMap<Op, String>,
}

/// Is the stored description of one operation, which a later release may have written.
#[derive(Deserialize)]
#[serde(untagged)]
enum Description {
    Known(Operation),
    Unknown { op: Op, kind: String },
}

impl<'de> Deserialize<'de> for Schema {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let mut schema = Self::default();
        for description in Vec::<Description>::deserialize(input)? {
            schema.add(description);
        }
        Ok(schema)
    }
}

impl Schema {
    /// Returns the description of an operation.
    #[inline]
    pub fn get(&self, op: Op) -> Option<&Operation> {
        let first = self.operations.first()?.op;
        let in_place = self.operations.get(op.0.checked_sub(first.0)? as usize);
        in_place.filter(|found| found.op == op).or_else(|| self.operations.get(self.find(op).ok()?))
    }

    /// Adds the operation that the JSON describes, unless it is described already or is malformed.
    pub fn add_json(&mut self, json: &str) {
        if let Ok(description) = serde_json::from_str(json) {
            self.add(description);
        }
    }

    fn add(&mut self, description: Description) {
        match description {
            Description::Known(operation) => {
                if let Err(index) = self.find(operation.op) {
                    self.operations.insert(index, operation);
                }
            }
            Description::Unknown { op, kind } => {
                self.unknown.insert(op, kind);
            }
        }
    }

    fn find(&self, op: Op) -> Result<usize, usize> {
        self.operations.binary_search_by_key(&op, |operation| operation.op)
    }
}

/// Describes one operation: a function, or a type of event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// The number that the operation has in this trace.
    pub op: Op,
    /// The name, which is the same in every release.
    pub name: Name,
    /// The kind by which users select the operation.
    pub kind: Kind,
    /// How the operation's records lie in time.
    pub shape: Shape,
    /// The names of the header's variant, by value. Empty if the operation has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Name>,
    /// The values in the record's arguments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

impl Operation {
    /// Returns whether this is a function with arguments. Its source describes it at its first
    /// call, so the header of a trace leaves it out.
    pub fn is_described_at_first_call(&self) -> bool {
        self.kind.has_call_arguments() && self.shape == Shape::Span
    }

    /// Returns the description as a [`Described`](crate::definition::Described) stores it.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it has only strings and numbers")
    }

    /// Returns the name, followed by the variant's in parentheses.
    pub fn title(&self, variant: u8) -> Cow<'_, str> {
        match self.variants.get(usize::from(variant)).filter(|name| !name.is_empty()) {
            Some(variant) => format!("{} ({variant})", self.name).into(),
            None => Cow::Borrowed(&self.name),
        }
    }

    /// Returns what a kernel's record stands for if HIP used that kernel to copy or fill memory.
    #[inline]
    pub fn copy_by_kernel(&self, variant: u8) -> Option<&str> {
        let is_copy = self.kind == Kind::Kernel && variant != 0;
        is_copy.then(|| self.variants.get(usize::from(variant)).map(|name| &**name))?
    }

    /// Returns the field that tells the operation's uses apart: its name, or its code address.
    pub fn site(&self) -> Option<&Field> {
        let is_site = |field: &&Field| matches!(field.r#type, FieldType::Name | FieldType::Code);
        self.fields.first().filter(is_site)
    }

    /// Returns the field that has the stack from which the operation was called or launched.
    pub fn stack(&self) -> Option<&Field> {
        self.fields.iter().find(|field| field.r#type == FieldType::Stack)
    }

    /// Returns the field with that name.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

/// Says how the records of an operation lie in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Has no duration.
    Instant,
    /// Begins and ends on one thread.
    Span,
    /// Overlaps the thread's other records freely, and may end on another thread.
    FreeSpan,
    /// Runs on a device. Its times are nanoseconds, and it has the [`crate::layout::gpu`] arguments.
    Gpu,
}

/// Describes a value that takes some bits of one argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The name by which readers find the field.
    pub name: Name,
    /// How to interpret the bits.
    pub r#type: FieldType,
    /// The index of the argument.
    pub arg: u8,
    /// The number of the field's lowest bit.
    pub shift: u8,
    /// The field's width.
    pub bits: u8,
}

impl Field {
    /// Returns the field's bits, or zero if the record lacks them.
    #[inline]
    pub fn value(&self, record: &Record) -> u64 {
        let mask = u64::MAX.unbounded_shr(64 - u32::from(self.bits.min(64)));
        record.arg(self.arg.into()).unbounded_shr(self.shift.into()) & mask
    }

    /// Returns the field as a number in two's complement.
    pub fn signed(&self, record: &Record) -> i64 {
        let unused = 64 - u32::from(self.bits.clamp(1, 64));
        (self.value(record) << unused) as i64 >> unused
    }

    /// Returns the field as a floating-point number.
    pub fn float(&self, record: &Record) -> f64 {
        match self.bits {
            32 => f32::from_bits(self.value(record) as u32).into(),
            _ => f64::from_bits(self.value(record)),
        }
    }

    /// Returns whether the record has the field. A record may end before its last fields.
    #[inline]
    pub fn is_in(&self, record: &Record) -> bool {
        usize::from(self.arg) < record.args().len()
    }
}

/// Says how to interpret the bits of a [`Field`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    /// An unsigned number.
    Number,
    /// A signed number, which [`Field::signed`] reads.
    Signed,
    /// An IEEE 754 number of 32 or 64 bits, which [`Field::float`] reads.
    Float,
    /// A number that counts from 1, or zero for none.
    Serial,
    /// A correlation ID; zero for none.
    Id,
    /// A text ID; zero for none.
    Text,
    /// A text ID that stands for the record in place of the operation's name.
    Name,
    /// An address in the program's code; zero if unknown.
    Code,
    /// A [`StackId`](crate::StackId); zero for none.
    Stack,
    /// A reading of the process's fast clock.
    Ticks,
    /// An address or a set of flags. A type that this release does not know reads as this one.
    #[serde(other)]
    Hex,
}
