//! Names rows with demangled kernels and source lines.

use crate::row_names::{Names, Place};
use rocprof_record::TextId;
use rocprof_symbols::Symbols;
use rocprof_trace::ProcessView;
use std::hash::BuildHasher;

pub(crate) struct Resolved<'a, 'b>(pub(crate) &'a mut Symbols<'b>);

impl Names for Resolved<'_, '_> {
    fn kernel(&mut self, _: ProcessView, symbol: TextId) -> Option<String> {
        self.0.kernel(symbol).map(str::to_owned)
    }

    fn place(&mut self, origin: ProcessView, address: u64) -> Place {
        let source = self.0.source(origin.catalog, address);
        let at = match &source.line {
            Some((path, line)) => format!("{}:{line}", path.rsplit('/').next().unwrap_or(path)),
            None => origin.catalog.place(address, origin.texts),
        };
        let text = match &source.function {
            Some(function) => format!("at {at} in {function}"),
            None => format!("at {at}"),
        };
        Place { text, identity: rustc_hash::FxBuildHasher.hash_one(&source) }
    }
}
