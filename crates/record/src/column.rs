//! Lays the fields of a record out in its 64-bit arguments.

use crate::{CorrelationId, Field, FieldType, Nanos, StackId, TextId, Ticks, Tid};

/// Declares a field by its name, its type and its width in bits.
///
/// Fields follow each other from the low bits of the first argument up. A field that does not fit
/// in the rest of an argument begins the next.
pub(crate) type Column = (&'static str, FieldType, u8);

/// Locates a column among the arguments.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub(crate) arg: usize,
    shift: u8,
    bits: u8,
}

impl Position {
    /// Returns the position of the column with that index.
    pub(crate) const fn nth(columns: &[Column], wanted: usize) -> Self {
        let (mut position, mut index) = (Self { arg: 0, shift: 0, bits: 0 }, 0);
        while index <= wanted {
            let (shift, bits) = (position.shift + position.bits, columns[index].2);
            position = if shift + bits <= 64 {
                Self { arg: position.arg, shift, bits }
            } else {
                Self { arg: position.arg + 1, shift: 0, bits }
            };
            index += 1;
        }
        position
    }

    /// Returns the position of the column with that name, and panics if there is none.
    pub(crate) const fn named(columns: &[Column], name: &str) -> Self {
        let mut index = 0;
        // A constant function cannot use `==` on strings.
        while !columns[index].0.eq_ignore_ascii_case(name) {
            index += 1;
        }
        Self::nth(columns, index)
    }

    #[inline(always)]
    const fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// Stores a value in bits that are still zero.
    #[inline(always)]
    pub(crate) fn insert(self, args: &mut [u64], value: u64) {
        args[self.arg] |= (value & self.mask()) << self.shift;
    }

    /// Returns the value, or zero if the arguments end before it.
    #[inline(always)]
    pub(crate) fn extract(self, args: &[u64]) -> u64 {
        args.get(self.arg).map_or(0, |arg| arg >> self.shift & self.mask())
    }
}

/// Returns the schema's description of the columns.
pub(crate) fn fields(columns: &[Column]) -> Vec<Field> {
    let describe = |(index, &(name, r#type, _)): (usize, &Column)| {
        let Position { arg, shift, bits } = Position::nth(columns, index);
        Field { name: name.into(), r#type, arg: arg as u8, shift, bits }
    };
    columns.iter().enumerate().map(describe).collect()
}

/// Converts the value of a field to and from its bits.
pub(crate) trait Word {
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

macro_rules! words {
    ($($type:ty: |$value:ident| $to:expr, |$word:ident| $from:expr;)*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn to_word(self) -> u64 {
                let $value = self;
                $to
            }

            #[inline(always)]
            fn from_word($word: u64) -> Self {
                $from
            }
        }
    )*};
}

words! {
    u64: |value| value, |word| word;
    u32: |value| value.into(), |word| word as u32;
    i32: |value| (value as u32).into(), |word| word as i32;
    u16: |value| value.into(), |word| word as u16;
    bool: |value| value.into(), |word| word != 0;
    CorrelationId: |value| value.0, |word| CorrelationId(word);
    TextId: |value| value.0, |word| TextId(word);
    StackId: |value| value.0, |word| StackId(word);
    Tid: |value| value.0.into(), |word| Tid(word as u32);
    Ticks: |value| value.0, |word| Ticks(word);
    Nanos: |value| value.0, |word| Nanos(word);
}
