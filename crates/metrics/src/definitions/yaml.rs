//! rocprofiler-sdk's `counter_defs.yaml`, in the form of ROCm 7 and in that of ROCm 6.

use super::Definition;
use crate::{Error, Origin};
use saphyr_parser::{Event, Parser};
use std::collections::BTreeMap;
use std::rc::Rc;

const MAX_NESTING: usize = 32;
/// Aliases could otherwise make a short file endless.
const MAX_NODES: usize = 1 << 21;

/// A scalar, a sequence or a mapping, with its line.
#[derive(Default)]
struct Node {
    line: usize,
    text: String,
    is_mapping: bool,
    /// A mapping's keys and values take turns.
    children: Vec<Rc<Node>>,
    /// With all that it holds.
    size: usize,
    height: usize,
}

impl Node {
    fn entries(&self) -> impl Iterator<Item = &[Rc<Self>; 2]> {
        self.children.as_chunks().0.iter().filter(|_| self.is_mapping)
    }

    fn get(&self, key: &str) -> Option<&Self> {
        self.entries().find(|[name, _]| name.text.eq_ignore_ascii_case(key)).map(|entry| &*entry[1])
    }

    fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key).map(|node| node.text.trim()).filter(|text| !text.is_empty())
    }

    /// Whether it is a list of architectures, or a text with `/` between them, that has this one.
    fn names(&self, architecture: &str) -> bool {
        let texts = self.children.iter().map(|child| &child.text).chain([&self.text]);
        texts.flat_map(|text| text.split('/')).any(|name| name.eq_ignore_ascii_case(architecture))
    }
}

fn parse(text: &str, file: &Origin) -> Result<Rc<Node>, Error> {
    let (mut open, mut anchors) = (vec![(Node::default(), 0)], BTreeMap::<usize, Rc<Node>>::new());
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|e| file.at(e.marker().line()).error(e.info()))?;
        let node = Node { line: span.start.line(), size: 1, ..Node::default() };
        let here = file.at(node.line);
        let (whole, anchor) = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let is_mapping = matches!(event, Event::MappingStart(..));
                open.push((Node { is_mapping, ..node }, anchor));
                continue;
            }
            Event::SequenceEnd | Event::MappingEnd if open.len() > 1 => {
                let (node, anchor) = open.pop().unwrap_or_default();
                (Rc::new(node), anchor)
            }
            Event::Scalar(text, _, anchor, _) => {
                (Node { text: text.into(), ..node }.into(), anchor)
            }
            Event::Alias(anchor) => (anchors.get(&anchor).cloned().unwrap_or_default(), 0),
            _ => continue,
        };
        anchors.extend((anchor != 0).then(|| (anchor, Rc::clone(&whole))));
        let depth = open.len() + whole.height;
        let Some((parent, _)) = open.last_mut() else { break };
        parent.size += whole.size;
        parent.height = parent.height.max(whole.height + 1);
        if depth > MAX_NESTING {
            return Err(here.error(format_args!("it nests more than {MAX_NESTING} deep")));
        } else if parent.size > MAX_NODES {
            return Err(here.error(format_args!("it has more than {MAX_NODES} values")));
        }
        parent.children.push(whole);
    }
    Ok(open.first().and_then(|(root, _)| root.children.first().cloned()).unwrap_or_default())
}

pub(super) fn read(
    text: &str,
    file: &Origin,
    architecture: &str,
) -> Result<Vec<Definition>, Error> {
    let (root, mut found) = (parse(text, file)?, Vec::new());
    let lacks = |node: &Node, key: &str| file.at(node.line).error(format_args!("expected {key}:"));
    let mut define = |name: &str, counter: &Node, definition: &Node| {
        let words = [name, counter.text_of("description").unwrap_or_default()];
        let parts = ["block", "event", "expression"].map(|key| definition.text_of(key));
        let line = definition.get("expression").unwrap_or(definition).line;
        Definition::from_parts(words, parts, false, file.at(line)).map(|new| found.push(new))
    };
    if let Some(top) = root.get("rocprofiler-sdk") {
        for counter in &top.get("counters").ok_or_else(|| lacks(top, "counters"))?.children {
            let name = counter.text_of("name").ok_or_else(|| lacks(counter, "name"))?;
            let list = counter.get("definitions").ok_or_else(|| lacks(counter, "definitions"))?;
            for definition in &list.children {
                let of = definition.get("architectures");
                if of.ok_or_else(|| lacks(definition, "architectures"))?.names(architecture) {
                    define(name, counter, definition)?;
                }
            }
        }
    } else if root.is_mapping {
        for [name, counter] in root.entries() {
            let of = counter.get("architectures").ok_or_else(|| lacks(name, "architectures"))?;
            for [_, definition] in of.entries().filter(|[names, _]| names.names(architecture)) {
                define(&name.text, counter, definition)?;
            }
        }
    } else {
        return Err(lacks(&root, "rocprofiler-sdk"));
    }
    Ok(found)
}
