//! Names the place of a sample: its innermost function, and the user's function that led there.

use parking_lot::Mutex;
use rocprof_record::StackId;
use rocprof_symbols::{Frame, Symbols};
use rocprof_trace::SampledStack;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// At this many stacks, their names are forgotten.
const MAX_STACKS: usize = 1 << 16;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) function: Arc<str>,
    /// The innermost function of the user's own code, if `function` is a library's.
    pub(crate) caller: Option<Arc<str>>,
}

/// Holds the names of two of a stack's frames.
#[derive(Clone, Default)]
struct Names {
    innermost: Option<Arc<str>>,
    /// The innermost function that is not a library's.
    own: Option<Arc<str>>,
}

fn name_of(frame: &Frame) -> Arc<str> {
    frame.function.clone().unwrap_or_else(|| frame.sampled_name().into())
}

pub(crate) struct Places<'a, 'texts> {
    symbols: &'a Mutex<Symbols<'texts>>,
    stacks: FxHashMap<StackId, Names>,
}

impl<'a, 'texts> Places<'a, 'texts> {
    pub(crate) fn new(symbols: &'a Mutex<Symbols<'texts>>) -> Self {
        Self { symbols, stacks: FxHashMap::default() }
    }

    fn names(&mut self, id: StackId) -> Names {
        if self.stacks.len() >= MAX_STACKS {
            self.stacks.clear();
        }
        let resolve = || {
            let frames = self.symbols.lock().stack(id).unwrap_or_default().frames;
            let own = frames.iter().rfind(|frame| frame.is_own());
            Names { innermost: frames.last().map(name_of), own: own.map(name_of) }
        };
        self.stacks.entry(id).or_insert_with(resolve).clone()
    }

    /// Returns `None` if not even the innermost frame is known.
    pub(crate) fn of(&mut self, stack: SampledStack) -> Option<Place> {
        let Names { innermost, own } = self.names(stack.innermost);
        let (function, own) = (innermost?, own.or_else(|| self.names(stack.callers).own));
        Some(Place { caller: own.filter(|own| *own != function), function })
    }
}
