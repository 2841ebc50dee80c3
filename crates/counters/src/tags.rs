//! Reads legacy rocprof's files, which look like XML and are not: values may lack quotes, `#`
//! begins a comment or an `#include`, and there is no root.

use crate::text::MAX_FILE_BYTES;
use crate::{Error, InputLocation, read_text};
use std::path::Path;

const MAX_INCLUDES: usize = 16;
/// Limits the size of a file, together with all that it includes.
const MAX_TAGS_AND_ATTRIBUTES: usize = 1 << 17;
const MAX_ATTRIBUTES_OF_TAG: usize = 64;
const MAX_NAME_BYTES: usize = 128;

/// An opening tag.
#[derive(Debug)]
pub struct Tag {
    /// The name in lower case. The names of the attributes are in lower case too.
    pub name: String,
    /// The name of the outermost element around it, if there is one.
    pub scope: Option<String>,
    attributes: Vec<(String, String)>,
    pub origin: InputLocation,
}

impl Tag {
    pub fn attribute_names(&self) -> impl Iterator<Item = &str> {
        self.attributes.iter().map(|attribute| &*attribute.0)
    }

    /// Returns an attribute's value. An empty one counts as absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|attribute| attribute.0 == name);
        found.map(|attribute| attribute.1.trim()).filter(|value| !value.is_empty())
    }
}

/// Returns the tags of a file and of the files that it includes, in order.
pub fn read(path: &Path) -> Result<Vec<Tag>, Error> {
    let mut reader = Reader::default();
    reader.scan(&read_text(path)?, path)?;
    match reader.open.pop() {
        Some(index) => {
            let Tag { name, origin, .. } = &reader.tags[index];
            Err(origin.error(format_args!("<{name}> is never closed")))
        }
        None => Ok(reader.tags),
    }
}

#[derive(Default)]
struct Reader {
    tags: Vec<Tag>,
    /// The indices of the tags that are not closed yet, the outermost first.
    open: Vec<usize>,
    includes: usize,
    bytes: usize,
    tags_and_attributes: usize,
}

struct Cursor<'a> {
    rest: &'a str,
    line: usize,
    file: InputLocation,
}

impl<'a> Cursor<'a> {
    fn origin(&self) -> InputLocation {
        self.file.at(self.line)
    }

    fn advance(&mut self, bytes: usize) -> &'a str {
        let passed;
        (passed, self.rest) = self.rest.split_at(bytes);
        self.line += passed.matches('\n').count();
        passed
    }

    fn until(&mut self, is_after: impl FnMut(char) -> bool) -> &'a str {
        self.advance(self.rest.find(is_after).unwrap_or(self.rest.len()))
    }

    /// Skips blanks, and then `text` if that comes next. Returns whether it did.
    fn take(&mut self, text: &str) -> bool {
        self.until(|c| !c.is_whitespace());
        let is_next = self.rest.starts_with(text);
        if is_next {
            self.advance(text.len());
        }
        is_next
    }

    fn through(&mut self, end: &str) -> Result<&'a str, Error> {
        let missing = || self.origin().error(format_args!("what begins here has no closing {end}"));
        let length = self.rest.find(end).ok_or_else(missing)?;
        Ok(&self.advance(length + end.len())[..length])
    }

    fn name(&mut self, what: &str) -> Result<String, Error> {
        let origin = self.origin();
        let name = self.until(|c| !c.is_alphanumeric() && !"_-.".contains(c)).to_lowercase();
        if name.is_empty() || name.len() > MAX_NAME_BYTES {
            Err(origin.error(format_args!("expected {what}")))
        } else {
            Ok(name)
        }
    }

    fn value(&mut self) -> Result<&'a str, Error> {
        if let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.take(quote)) {
            return self.through(quote);
        }
        let length = self.rest.find(|c: char| c.is_whitespace() || c == '>');
        let word = &self.rest[..length.unwrap_or(self.rest.len())];
        let closes = self.rest[word.len()..].starts_with('>') && word.ends_with('/');
        Ok(self.advance(word.len() - usize::from(closes)))
    }
}

impl Reader {
    fn scan(&mut self, text: &str, path: &Path) -> Result<(), Error> {
        let mut cursor = Cursor { rest: text, line: 1, file: InputLocation::new(path.display()) };
        self.bytes += text.len();
        if self.includes > 0 && self.bytes > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Err(cursor
                .file
                .error(format_args!("with the other files it is over {limit} MiB")));
        }
        loop {
            if cursor.take("#include") {
                self.include(&mut cursor, path)?;
            } else if cursor.take("#") {
                cursor.until(|c| c == '\n');
            } else if cursor.take("<?") {
                cursor.through(">")?;
            } else if cursor.take("<!--") {
                cursor.through("-->")?;
            } else if cursor.take("</") {
                self.close(&mut cursor)?;
            } else if cursor.take("<") {
                self.open(&mut cursor)?;
            } else if cursor.rest.is_empty() {
                return Ok(());
            } else {
                return Err(cursor.origin().error("expected a tag, such as <metric name=...>"));
            }
        }
    }

    fn include(&mut self, cursor: &mut Cursor, from: &Path) -> Result<(), Error> {
        let (origin, path) = (cursor.origin(), from.with_file_name(cursor.value()?));
        self.includes += 1;
        if self.includes > MAX_INCLUDES {
            let cause = format!("more than {MAX_INCLUDES} includes; does a file include itself?");
            return Err(origin.error(cause));
        }
        self.scan(&read_text(&path).map_err(|error| origin.error(error))?, &path)
    }

    fn open(&mut self, cursor: &mut Cursor) -> Result<(), Error> {
        let (origin, name) = (cursor.origin(), cursor.name("a tag's name")?);
        let scope = self.open.first().map(|&index| self.tags[index].name.clone());
        let mut attributes: Vec<(String, String)> = Vec::new();
        while !cursor.take("/>") {
            if cursor.take(">") {
                self.open.push(self.tags.len());
                break;
            } else if cursor.take("#") {
                cursor.until(|c| c == '\n');
                continue;
            }
            let name = cursor.name("an attribute, or >")?;
            let after_name = cursor.origin();
            if !cursor.take("=") {
                let advice = "a value with blanks needs quotes";
                return Err(after_name.error(format_args!("expected = after {name}; {advice}")));
            }
            let value = decoded(cursor.value()?);
            if attributes.iter().any(|known| known.0 == name && known.1 != value) {
                return Err(after_name.error(format_args!("{name} is given twice")));
            } else if attributes.len() == MAX_ATTRIBUTES_OF_TAG {
                return Err(
                    origin.error(format_args!("more than {MAX_ATTRIBUTES_OF_TAG} attributes"))
                );
            }
            attributes.push((name, value));
        }
        self.tags_and_attributes += 1 + attributes.len();
        if self.tags_and_attributes > MAX_TAGS_AND_ATTRIBUTES {
            let cause = format!("more than {MAX_TAGS_AND_ATTRIBUTES} tags and attributes");
            return Err(origin.error(cause));
        }
        self.tags.push(Tag { name, scope, attributes, origin });
        Ok(())
    }

    fn close(&mut self, cursor: &mut Cursor) -> Result<(), Error> {
        let (origin, name) = (cursor.origin(), cursor.through(">")?.trim().to_lowercase());
        match self.open.pop().map(|index| &self.tags[index]) {
            Some(open) if open.name == name => Ok(()),
            Some(open) => Err(open.origin.error(format_args!("<{}> is never closed", open.name))),
            None => Err(origin.error(format_args!("</{}> closes nothing", crate::excerpt(&name)))),
        }
    }
}

/// Replaces XML's entities and character references. These files also have a bare `&`, which stays.
fn decoded(value: &str) -> String {
    let character = |entity: &str| match entity {
        "lt" => Some('<'),
        "gt" => Some('>'),
        "amp" => Some('&'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => {
            let number = entity.strip_prefix('#')?;
            let (digits, radix) =
                number.strip_prefix(['x', 'X']).map_or((number, 10), |hex| (hex, 16));
            char::from_u32(u32::from_str_radix(digits, radix).ok().filter(|&code| code != 0)?)
        }
    };
    let mut pieces = value.split('&');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let entity =
            piece.split_once(';').and_then(|(entity, rest)| Some((character(entity)?, rest)));
        let (first, rest) = entity.unwrap_or(('&', piece));
        text.push(first);
        text.push_str(rest);
    }
    text
}
