//! Finds what the variables ask for that rocprofv3 has and we lack.

use crate::{Format, Keyword, Variables, items, parse_switch, vars};

/// The one format of rocprofv3's that we do not write.
pub const UNSUPPORTED_FORMAT: &str = "otf2";
/// The format that is written if [`UNSUPPORTED_FORMAT`] is the only one that was named.
pub(crate) const SUBSTITUTE_FORMAT: Format = Format::Rocpd;

/// Describes a variable that asks for something that we skip.
pub struct Unsupported {
    /// The name of the variable.
    pub variable: &'static str,
    /// The rest of its value, if it also asks for something that we have.
    pub rest: Option<String>,
    /// A sentence that says what is not supported.
    pub cause: String,
}

/// Returns the line that tells the user that something is skipped.
pub fn skipped_line(cause: &str) -> String {
    format!("skipped: {cause}")
}

pub(crate) fn is_unsupported_format(word: &str) -> bool {
    word.eq_ignore_ascii_case(UNSUPPORTED_FORMAT)
}

/// Returns each variable that asks for something that we lack.
pub fn find_unsupported(variables: &impl Variables) -> Vec<Unsupported> {
    let is_off =
        |text: &str| parse_switch(text) == Some(false) || text.eq_ignore_ascii_case("none");
    let is_on = |name: &&str| variables.text(name).is_some_and(|text| !is_off(&text));
    let features = vars::UNSUPPORTED.into_iter().filter(is_on).map(|variable| Unsupported {
        variable,
        rest: None,
        cause: format!("{variable} is not supported"),
    });
    features.chain(unsupported_format(variables)).collect()
}

fn unsupported_format(variables: &impl Variables) -> Option<Unsupported> {
    let variable = vars::OUTPUT_FORMAT.name;
    let list = variables.text(variable).filter(|list| items(list).any(is_unsupported_format))?;
    let mut others: Vec<_> = items(&list).filter(|word| !is_unsupported_format(word)).collect();
    let mut cause = format!("the format {UNSUPPORTED_FORMAT} is not supported");
    if others.is_empty() {
        others.push(SUBSTITUTE_FORMAT.name());
        cause += &format!(", so {} is written", SUBSTITUTE_FORMAT.name());
    }
    Some(Unsupported { variable, rest: Some(others.join(",")), cause })
}
