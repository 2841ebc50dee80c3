//! Reads the definitions in rocprofiler-sdk's `counter_defs.yaml`, in the form of ROCm 7 or of ROCm
//! 6.

use super::Definition;
use crate::yaml::{Form, Node, parse};
use crate::{Error, InputLocation};

/// What to do with a mapping that has a key twice.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RepeatedKeys {
    Refuse,
    /// Accept it. This is for ROCm's own files, which the user cannot correct.
    Allow,
}

fn text_of<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    let scalar = node.get(key).filter(|node| node.form == Form::Scalar);
    scalar.map(|node| node.text.trim()).filter(|text| !text.is_empty())
}

/// Returns whether a list of architectures, or a text with `/` between them, has this one.
fn names(node: &Node, architecture: &str) -> bool {
    let mut names = node.items().chain([node]).flat_map(|node| node.text.split(['/', ',']));
    names.any(|name| name.trim().eq_ignore_ascii_case(architecture))
}

pub(super) fn read(
    text: &str,
    file: &InputLocation,
    architecture: &str,
    repeated_keys: RepeatedKeys,
) -> Result<Vec<Definition>, Error> {
    let (root, mut found) = (parse(text, file)?, Vec::new());
    if repeated_keys == RepeatedKeys::Refuse {
        root.refuse_repeated_keys(file, str::to_owned)?;
    }
    let lacks = |node: &Node, key: &str| file.at(node.line).error(format_args!("expected {key}:"));
    let list = |node: &Node, key: &str| match node.get(key).map(|list| list.form) {
        Some(Form::List | Form::Null) => Ok(()),
        _ => Err(lacks(node, key)),
    };
    let mut define = |name: &str, counter: &Node, definition: &Node| {
        let words = [name, text_of(counter, "description").unwrap_or_default()];
        let parts = ["block", "event", "expression"].map(|key| text_of(definition, key));
        let line = definition.get("expression").unwrap_or(definition).line;
        Definition::from_parts(words, parts, false, file.at(line)).map(|new| found.push(new))
    };
    if let Some(top) = root.get("rocprofiler-sdk") {
        list(top, "counters")?;
        for counter in top.get("counters").into_iter().flat_map(Node::items) {
            let name = text_of(counter, "name").ok_or_else(|| lacks(counter, "name"))?;
            list(counter, "definitions")?;
            for definition in counter.get("definitions").into_iter().flat_map(Node::items) {
                let of = definition.get("architectures");
                if names(of.ok_or_else(|| lacks(definition, "architectures"))?, architecture) {
                    define(name, counter, definition)?;
                }
            }
        }
    } else if root.form == Form::Mapping {
        for (name, counter) in root.entries() {
            let of = counter.get("architectures").ok_or_else(|| lacks(name, "architectures"))?;
            for (_, definition) in of.entries().filter(|(key, _)| names(key, architecture)) {
                define(&name.text, counter, definition)?;
            }
        }
    } else {
        return Err(lacks(&root, "rocprofiler-sdk"));
    }
    Ok(found)
}
