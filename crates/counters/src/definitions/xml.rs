//! Reads the definitions in legacy rocprof's `metrics.xml`.

use super::Definition;
use crate::{Error, tags};
use std::path::Path;

/// How many elements an architecture may inherit from, with itself.
const MAX_SCOPES: usize = 32;

/// Returns the global definitions, then the bases', and then the architecture's own. Later ones
/// override earlier ones.
pub(super) fn read(path: &Path, architecture: &str) -> Result<Vec<Definition>, Error> {
    let tags = tags::read(path)?;
    let (mut scopes, mut next) = (vec![architecture.to_owned()], 0);
    while let Some(scope) = scopes.get(next).cloned() {
        let elements = tags.iter().filter(|tag| tag.scope.is_none() && tag.name == scope);
        for (tag, base) in elements.filter_map(|tag| Some((tag, tag.get("base")?.to_lowercase()))) {
            if scopes.contains(&base) {
                continue;
            } else if scopes.len() == MAX_SCOPES {
                return Err(tag.origin.error(format_args!("more than {MAX_SCOPES} bases")));
            }
            scopes.push(base);
        }
        next += 1;
    }
    let rank = |tag: &tags::Tag| match tag.scope.as_deref() {
        None | Some("global") => Some(0),
        Some(own) => scopes.iter().rev().position(|scope| scope == own).map(|rank| rank + 1),
    };
    let mut metrics: Vec<_> =
        tags.iter().filter(|tag| tag.name == "metric" && rank(tag).is_some()).collect();
    metrics.sort_by_cached_key(|tag| rank(tag));
    let define = |tag: &tags::Tag| {
        let words = ["name", "descr"].map(|name| tag.get(name).unwrap_or_default());
        let parts = ["block", "event", "expr"].map(|name| tag.get(name));
        Definition::from_parts(words, parts, true, tag.origin.clone())
    };
    metrics.into_iter().map(define).collect()
}
