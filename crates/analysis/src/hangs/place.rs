//! Says in one line which calls and ranges a process is in, so that ranks can be grouped by it.

use crate::row_names::RowName;
use crate::{Layout, Section};
use rocprof_record::{Shape, Tid};
use rocprof_symbols::Symbols;
use rocprof_trace::text::printable;
use rocprof_trace::{Event, Process, ProcessView, Texts};
use std::collections::{BTreeMap, BTreeSet};

/// The number of a thread's innermost calls and ranges that are named.
const MAX_DEPTH: usize = 3;
/// The number of different places that are named for the threads of one process.
const MAX_PLACES: usize = 4;

/// Returns whether an event is something that the program did. OpenMP's constructs are left out,
/// since an idle worker is still in those of its last region.
fn is_named(event: &Event) -> bool {
    event.operation.shape == Shape::Span
        && Section::of(event.operation).is_some_and(|section| section != Section::Constructs)
}

/// Returns words that go on from "the rank is", such as `in range step > MPI_Allreduce`.
pub(super) fn describe_place(
    process: &Process,
    texts: &Texts,
    symbols: &mut Symbols,
    layout: Layout,
) -> String {
    let origin = ProcessView { metadata: &process.metadata, catalog: &process.catalog, texts };
    let mut name = |Event { record, operation, .. }: &Event| {
        let row = RowName::of(origin, symbols, operation, record.header().variant(), record.arg(0));
        let noun = if Section::of(operation) == Some(Section::Ranges) { "range " } else { "" };
        format!("{noun}{}", printable(&row.name, layout.name_chars))
    };
    let mut threads = BTreeMap::<Tid, Vec<Event>>::new();
    for event in process.open_events().filter(is_named) {
        threads.entry(event.record.tid()).or_default().push(event);
    }
    let describe = |mut stack: Vec<Event>| {
        stack.sort_by_key(|event| (event.record.start(), event.record.id()));
        let innermost = &stack[stack.len().saturating_sub(MAX_DEPTH)..];
        format!("in {}", Vec::from_iter(innermost.iter().map(&mut name)).join(" > "))
    };
    let places: BTreeSet<String> = threads.into_values().map(describe).collect();
    if places.is_empty() {
        let last = process.latest_events().filter(is_named).max_by_key(|it| it.record.end());
        let after = last.map(|event| format!(", after {}", name(&event)));
        return format!("in code that is not traced{}", after.unwrap_or_default());
    }
    let elsewhere = (places.len() > MAX_PLACES).then(|| "elsewhere".to_owned());
    Vec::from_iter(places.into_iter().take(MAX_PLACES).chain(elsewhere)).join(", and ")
}
