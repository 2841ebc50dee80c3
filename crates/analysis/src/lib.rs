//! What the command works out from a whole trace. Events stream through, in bounded memory.

mod account;
mod ranges;

pub use account::account;

use ranges::{RangeTree, Walk};
use rocprof_record::TextId;
use rocprof_summary::{Layout, Names, Part, Place, Summary, Totals};
use rocprof_symbols::Symbols;
use rocprof_trace::{Error, Tally, Trace};
use std::hash::BuildHasher;

/// The command has memory to spare for the names of a program that never repeats one.
const MAX_SITES: usize = 1 << 18;

/// Reads every event of a stored trace.
pub fn summarize(trace: &Trace, symbols: &mut Symbols, layout: Layout) -> Result<Summary, Error> {
    let (mut summary, mut ranges) = (Summary::new(layout), RangeTree::default());
    for process in &trace.processes {
        let (metadata, catalog) = (&process.metadata, &process.catalog);
        let (mut totals, mut records) = (Totals::new(MAX_SITES), 0);
        let mut walk = Walk::new(process);
        let outcome = process.for_each_event(|event| {
            records += 1;
            if !walk.add(&event) {
                totals.add(Tally::of(&event.record), &metadata.operations);
            }
            Ok::<(), Error>(())
        })?;
        walk.finish(&mut ranges)?;
        // A trace that kept only its totals has these in place of its finished events.
        for &tally in &catalog.totals {
            records = tally.durations.count.saturating_add(records);
            records = tally.durations.unfinished.saturating_add(records);
            totals.add(tally, &metadata.operations);
        }
        let (texts, losses) = (&trace.texts, outcome.losses);
        let part = Part { metadata, catalog, texts, totals: &totals, records, losses };
        summary.add(part, &mut Resolved(symbols));
        summary.accounts.extend(account::section(process, texts, symbols, layout));
        summary.warnings.extend(process.warnings(&outcome));
    }
    summary.warnings.extend(symbols.warnings());
    summary.ranges = ranges.top_rows(layout.range_rows(), &trace.texts);
    Ok(summary)
}

struct Resolved<'a, 'b>(&'a mut Symbols<'b>);

impl Names for Resolved<'_, '_> {
    fn kernel(&mut self, _: &Part, symbol: TextId) -> Option<String> {
        self.0.kernel(symbol).map(str::to_owned)
    }

    fn place(&mut self, part: &Part, address: u64) -> Place {
        let source = self.0.source(part.catalog, address);
        let at = match &source.line {
            Some((path, line)) => format!("{}:{line}", path.rsplit('/').next().unwrap_or(path)),
            None => part.catalog.place(address, part.texts),
        };
        let text = match &source.function {
            Some(function) => format!("at {at} in {function}"),
            None => format!("at {at}"),
        };
        Place { text, identity: rustc_hash::FxBuildHasher.hash_one(&source) }
    }
}
