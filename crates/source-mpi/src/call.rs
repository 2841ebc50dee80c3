//! A call that the program has made, and passing it on to MPI.

use crate::datatypes::Data;
use rocprof_record::MpiFunction;
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};

/// MPI's own code for each function, and for its large-count form.
pub(crate) static ORIGINALS: [[AtomicUsize; 2]; MpiFunction::ALL.len()] =
    [const { [const { AtomicUsize::new(0) }; 2] }; _];

/// Holds a call's function and arguments.
///
/// It vouches for the arguments as far as MPI itself relies on them: a pointer is null, or points
/// to what the standard says. The functions that take a call say which argument is which.
#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub(crate) function: MpiFunction,
    /// Whether it is the large-count form, whose counts have 64 bits.
    pub(crate) is_large: bool,
    arguments: &'a [Cell<u64>],
}

impl<'a> Call<'a> {
    /// # Safety
    /// These are all the arguments with which the program has called that function's wrapper.
    #[inline(always)]
    pub(crate) unsafe fn new(function: MpiFunction, is_large: bool, all: &'a mut [u64]) -> Self {
        Self { function, is_large, arguments: Cell::from_mut(all).as_slice_of_cells() }
    }

    #[inline(always)]
    pub(crate) fn data(self, count: u64, datatype: u64) -> Data {
        Data { count: if self.is_large { count as i64 } else { (count as i32).into() }, datatype }
    }

    /// Returns the last argument. That is where a function takes the place for its status, its
    /// request, or the handle that it makes.
    #[inline(always)]
    pub(crate) fn last(self) -> &'a Cell<u64> {
        &self.arguments[self.arguments.len() - 1]
    }

    /// Calls MPI's function, and returns its error code.
    #[inline(always)]
    pub(crate) fn forward(self) -> i32 {
        let original = ORIGINALS[self.function as usize][usize::from(self.is_large)].load(Acquire);
        macro_rules! by_length {
            (@word $argument:ident) => { u64 };
            ($([$($argument:ident)*])*) => {
                match self.arguments {
                    $([$($argument),*] => {
                        type Function =
                            unsafe extern "C-unwind" fn($(by_length!(@word $argument)),*) -> i32;
                        // SAFETY: it is the program's own call, and each argument takes one word.
                        unsafe {
                            std::mem::transmute::<usize, Function>(original)($($argument.get()),*)
                        }
                    })*
                    _ => unreachable!("no function has more parameters"),
                }
            };
        }
        by_length! {
            [] [a] [a b] [a b c] [a b c d] [a b c d e] [a b c d e f] [a b c d e f g]
            [a b c d e f g h] [a b c d e f g h i] [a b c d e f g h i j] [a b c d e f g h i j k]
            [a b c d e f g h i j k l] [a b c d e f g h i j k l m]
        }
    }
}
