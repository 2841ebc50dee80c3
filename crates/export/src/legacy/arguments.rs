//! Writes an event's arguments in legacy rocprof's notation, which scripts split at blanks and
//! parentheses: `( dst(0x7f00) src(0x5a00) sizeBytes(64) kind(1))`.

use crate::walk::entry::{Argument, Entry};
use rocprof_trace::Catalog;

/// Returns the arguments. A launch's begin with its kernel, and a HIP stream has its number.
pub(super) fn text(entry: &Entry, kernel: Option<&str>, catalog: &Catalog) -> String {
    let mut text = String::with_capacity(32 * entry.plan.fields.len() + 2);
    text.push('(');
    text.extend(kernel.into_iter().flat_map(|kernel| [" kernel(", kernel, ")"]));
    let stream = entry.plan.stream_handle.as_ref().zip(entry.stream_of_call(catalog));
    // The name of the structure whose members are being written, as `numBlocks` in `numBlocks.x`.
    let mut structure = String::new();
    entry.for_each_field(|key, value| {
        if entry.is_result(key) {
            return;
        }
        let (owner, name) = key.name.split_once('.').unwrap_or(("", key.name));
        if owner != structure && !structure.is_empty() {
            text.push_str("})");
        }
        text.push(' ');
        if owner != structure {
            owner.clone_into(&mut structure);
            text.extend([owner, "({"].into_iter().filter(|_| !owner.is_empty()));
        }
        text.extend([name, "("]);
        let stream = stream.filter(|(field, _)| field.name == key.name);
        stream.map_or(value, |(_, number)| Argument::Unsigned(number)).append_to(&mut text);
        text.push(')');
    });
    text + if structure.is_empty() { ")" } else { "}))" }
}
