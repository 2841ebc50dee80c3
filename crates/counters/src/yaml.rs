//! Reads a YAML or JSON document into a tree, in which every value has its line and the text that
//! was typed.
//!
//! No scalar is converted, so `007` and `1.10` stay as they are. An alias shares its anchor's
//! nodes, and counts towards the limits with all that it stands for.

use crate::excerpt;
use crate::text::MAX_FILE_BYTES;
use crate::{Error, InputLocation};
use regex_lite::{Captures, Regex};
use saphyr_parser::{Event, Parser, ScalarStyle};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const MAX_NESTING: usize = 32;
const MAX_VALUES: usize = 1 << 18;
/// Limits the punctuation marks. Each makes up to four of the parser's tokens, of about 100 bytes.
const MAX_SEPARATORS: usize = 1 << 18;
const MERGE_KEY: &str = "<<";

/// The type of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Form {
    /// Nothing, `~` or `null`.
    #[default]
    Null,
    Scalar,
    List,
    Mapping,
}

/// One value of a document, with everything below it.
#[derive(Default)]
pub struct Node {
    pub form: Form,
    pub line: usize,
    /// A scalar's text. It is empty for a list or a mapping.
    pub text: String,
    /// Whether an alias can refer to it.
    pub has_anchor: bool,
    /// A list's items, or a mapping's keys and values in alternation.
    children: Vec<Rc<Node>>,
    /// The number of values. Like `bytes` and `height`, it includes everything below the node.
    values: usize,
    bytes: usize,
    height: usize,
}

impl Node {
    /// Returns the items of a list, and nothing for any other form.
    pub fn items(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(|_| self.form == Form::List).map(|item| &**item)
    }

    /// Returns the keys and values of a mapping, and nothing for any other form.
    pub fn entries(&self) -> impl Iterator<Item = (&Self, &Self)> {
        let pairs = self.children.as_chunks().0.iter().filter(|_| self.form == Form::Mapping);
        pairs.map(|[key, value]| (&**key, &**value))
    }

    /// Looks a key up in any letter case.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().find(|entry| entry.0.text.eq_ignore_ascii_case(key)).map(|entry| entry.1)
    }

    /// Fails if a mapping here or below has a key twice, since one of the two would be lost.
    /// `spelling` gives equal texts for keys that mean the same.
    pub fn refuse_repeated_keys(
        &self,
        file: &InputLocation,
        spelling: fn(&str) -> String,
    ) -> Result<(), Error> {
        let mut lines = BTreeMap::new();
        for (key, _) in self.entries() {
            if let Some(first) = lines.insert(spelling(&key.text), key.line) {
                let cause = format!("{} is given twice, first on line {first}", excerpt(&key.text));
                return Err(file.at(key.line).error(cause));
            }
        }
        self.children.iter().try_for_each(|child| child.refuse_repeated_keys(file, spelling))
    }

    /// Replaces each `<<` with the entries that it refers to. The mapping's own keys win, and then
    /// those of the earlier source.
    fn merge(&mut self, file: &InputLocation) -> Result<(), Error> {
        if self.get(MERGE_KEY).is_none() {
            return Ok(());
        }
        let all = std::mem::take(&mut self.children);
        let (merges, own): (Vec<_>, Vec<_>) =
            all.as_chunks().0.iter().partition(|[key, _]| key.text == MERGE_KEY);
        let mut keys: BTreeSet<&str> = own.iter().map(|[key, _]| &*key.text).collect();
        self.children.extend(own.into_iter().flatten().cloned());
        for [key, value] in merges {
            let is_list = value.form == Form::List;
            for source in if is_list { &value.children } else { std::slice::from_ref(value) } {
                if source.form != Form::Mapping {
                    return Err(file.at(key.line).error("<< takes a mapping, or a list of them"));
                }
                let entries = source.children.as_chunks().0.iter();
                let new = entries.filter(|[key, _]| keys.insert(&key.text));
                self.children.extend(new.flatten().cloned());
            }
        }
        Ok(())
    }
}

/// Parses a YAML document.
pub fn parse(text: &str, file: &InputLocation) -> Result<Rc<Node>, Error> {
    refuse_too_many_separators(text, file)?;
    // The nodes that have begun and not ended, each with its anchor's number.
    let (mut open, mut anchors) = (Vec::<(Node, usize)>::new(), BTreeMap::<usize, Rc<Node>>::new());
    let (mut root, mut values, mut bytes) = (None, 0, 0);
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|e| file.at(e.marker().line()).error(e.info()))?;
        let node = Node { line: span.start.line(), values: 1, ..Node::default() };
        let here = file.at(node.line);
        let whole =
            |node: Node, anchor| (Rc::new(Node { has_anchor: anchor != 0, ..node }), anchor);
        let ended = match event {
            Event::SequenceStart(anchor, _) | Event::MappingStart(anchor, _) => {
                let is_list = matches!(event, Event::SequenceStart(..));
                let form = if is_list { Form::List } else { Form::Mapping };
                open.push((Node { form, ..node }, anchor));
                values += 1;
                None
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let (mut node, anchor) = open.pop().unwrap_or_default();
                node.merge(file)?;
                Some(whole(node, anchor))
            }
            Event::Scalar(text, style, anchor, _) => {
                let is_null = matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                let is_plain = style == ScalarStyle::Plain;
                let form = if is_null && is_plain { Form::Null } else { Form::Scalar };
                (values, bytes) = (values + 1, bytes + text.len());
                Some(whole(Node { form, bytes: text.len(), text: text.into(), ..node }, anchor))
            }
            Event::Alias(anchor) => {
                let node = anchors
                    .get(&anchor)
                    .ok_or_else(|| here.error("an alias is inside its anchor"))?;
                (values, bytes) = (values + node.values, bytes + node.bytes);
                Some((Rc::clone(node), 0))
            }
            _ => continue,
        };
        if open.len() + ended.as_ref().map_or(0, |ended| ended.0.height) > MAX_NESTING {
            return Err(here.error(format_args!("it nests more than {MAX_NESTING} deep")));
        } else if values > MAX_VALUES {
            return Err(here.error(format_args!("it has more than {MAX_VALUES} values")));
        } else if bytes > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(here.error(format_args!("with its aliases it is over {limit} MiB")));
        }
        let Some((node, anchor)) = ended else { continue };
        anchors.extend((anchor != 0).then(|| (anchor, Rc::clone(&node))));
        match open.last_mut() {
            Some((parent, _)) => {
                parent.values += node.values;
                parent.bytes += node.bytes;
                parent.height = parent.height.max(node.height + 1);
                parent.children.push(node);
            }
            None if node.form == Form::Null => {}
            None if root.is_some() => {
                return Err(file
                    .at(node.line)
                    .error("a second document begins here; join the two"));
            }
            None => root = Some(node),
        }
    }
    Ok(root.unwrap_or_else(|| Node { line: 1, ..Node::default() }.into()))
}

/// Parses a JSON document. JSON is a subset of YAML, except that it writes a character beyond
/// U+FFFF as two escapes.
pub fn parse_json(text: &str, file: &InputLocation) -> Result<Rc<Node>, Error> {
    // YAML would read much that is not JSON, such as a missing comma, as something else.
    if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text) {
        let cause = error.to_string();
        let cause = cause.split(" at line ").next().unwrap_or_default();
        return Err(file
            .at(error.line())
            .error(format_args!("{cause}, in column {}", error.column())));
    }
    if !text.contains("\\ud") && !text.contains("\\uD") {
        return parse(text, file);
    }
    let escape = Regex::new(r"\\\\|\\u[dD][89abAB]..\\u....").map_err(|error| error.to_string())?;
    let text = escape.replace_all(text, |found: &Captures| {
        let decoded = serde_json::from_str::<String>(&format!("\"{}\"", &found[0]));
        decoded.ok().filter(|text| !text.is_ascii()).unwrap_or_else(|| found[0].to_owned())
    });
    parse(&text, file)
}

/// Fails if the text has too much punctuation. The parser holds all of a bracketed list in memory
/// before it gives us the first value to count.
fn refuse_too_many_separators(text: &str, file: &InputLocation) -> Result<(), Error> {
    let mut separators =
        text.bytes().enumerate().filter(|(_, byte)| b",:?[{&*!\"'#".contains(byte));
    match separators.nth(MAX_SEPARATORS) {
        Some((at, _)) => {
            let line = 1 + text[..at].matches('\n').count();
            Err(file
                .at(line)
                .error(format_args!("it has more than {MAX_SEPARATORS} punctuation marks")))
        }
        None => Ok(()),
    }
}
