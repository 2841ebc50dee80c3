//! The description of the operations that each trace carries, so that a reader needs no table of
//! its own and a later release may renumber them.

use crate::{Kind, Op, Record};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

pub(crate) type Name = Cow<'static, str>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Schema {
    /// Sorted by `op`.
    pub operations: Vec<Operation>,
}

impl Schema {
    #[inline]
    pub fn get(&self, op: Op) -> Option<&Operation> {
        let first = self.operations.first()?.op;
        let in_place = self.operations.get(op.0.checked_sub(first.0)? as usize);
        in_place.filter(|found| found.op == op).or_else(|| self.operations.get(self.find(op).ok()?))
    }

    /// Keeps the first description of an operation.
    pub fn add(&mut self, operation: Operation) {
        if let Err(index) = self.find(operation.op) {
            self.operations.insert(index, operation);
        }
    }

    fn find(&self, op: Op) -> Result<usize, usize> {
        self.operations.binary_search_by_key(&op, |operation| operation.op)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub op: Op,
    pub name: Name,
    pub kind: Kind,
    pub shape: Shape,
    /// The names of the header's variant, by value. Empty if the operation has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variants: Vec<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<Field>,
}

impl Operation {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("it has only strings and numbers")
    }

    /// The name, with the variant's in parentheses.
    pub fn title(&self, variant: u8) -> Cow<'_, str> {
        match self.variants.get(usize::from(variant)).filter(|name| !name.is_empty()) {
            Some(variant) => format!("{} ({variant})", self.name).into(),
            None => Cow::Borrowed(&self.name),
        }
    }

    /// HIP does some copies and fills with a kernel of its own. Such a kernel's variant names that work.
    #[inline]
    pub fn copy_by_kernel(&self, variant: u8) -> Option<&str> {
        let is_copy = self.kind == Kind::Kernel && variant != 0;
        is_copy.then(|| self.variants.get(usize::from(variant)).map(|name| &**name))?
    }

    /// The field that tells the operation's uses apart: its name, or its place in the code.
    pub fn site(&self) -> Option<&Field> {
        let is_site = |field: &&Field| matches!(field.r#type, FieldType::Name | FieldType::Code);
        self.fields.first().filter(is_site)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Instant,
    /// Begins and ends on one thread.
    Span,
    /// Overlaps the thread's other records freely, and may end on another thread.
    FreeSpan,
    /// Runs on a device. Its times are nanoseconds, and it has the [`crate::layout::gpu`] arguments.
    Gpu,
}

/// Some bits of one argument.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub name: Name,
    pub r#type: FieldType,
    pub arg: u8,
    pub shift: u8,
    pub bits: u8,
}

impl Field {
    #[inline]
    pub fn value(&self, record: &Record) -> u64 {
        let mask = u64::MAX.unbounded_shr(64 - u32::from(self.bits.min(64)));
        record.arg(self.arg.into()).unbounded_shr(self.shift.into()) & mask
    }

    pub fn signed(&self, record: &Record) -> i64 {
        let unused = 64 - u32::from(self.bits.clamp(1, 64));
        (self.value(record) << unused) as i64 >> unused
    }

    pub fn float(&self, record: &Record) -> f64 {
        match self.bits {
            32 => f32::from_bits(self.value(record) as u32).into(),
            _ => f64::from_bits(self.value(record)),
        }
    }

    /// A call's record may stop short of its arguments.
    #[inline]
    pub fn is_in(&self, record: &Record) -> bool {
        usize::from(self.arg) < record.args().len()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FieldType {
    Number,
    /// See [`Field::signed`].
    Signed,
    /// IEEE 754, of 32 or 64 bits. See [`Field::float`].
    Float,
    /// Counts from 1; zero for none.
    Serial,
    /// An address or a set of flags.
    Hex,
    /// A correlation ID; zero for none.
    Id,
    /// A text ID; zero for none.
    Text,
    /// A text ID that stands for the record in place of the operation's name.
    Name,
    /// An address in the program's code; zero if unknown.
    Code,
    Ticks,
}
