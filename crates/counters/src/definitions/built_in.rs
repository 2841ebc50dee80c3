//! The definitions for a machine whose ROCm has none. `built_in.txt` explains its own form.

use super::{Definition, Meaning};
use crate::{Error, InputLocation};

pub(super) const SOURCE: &str = "the built-in table";

pub(super) fn read(architecture: &str) -> Result<Vec<Definition>, Error> {
    let column = match architecture {
        "gfx908" => 0,
        "gfx90a" => 1,
        "gfx940" | "gfx941" | "gfx942" => 2,
        _ => return Ok(Vec::new()),
    };
    let (mut found, mut block) = (Vec::new(), "");
    let mut add = |name: &str, about: &str, meaning| {
        Definition::new(name, about, meaning, InputLocation::new(SOURCE)).map(|new| found.push(new))
    };
    let derived = |text: &str| Meaning::Derived { expression: text.into(), takes_totals: true };
    for line in include_str!("built_in.txt").lines().filter(|line| !line.starts_with('#')) {
        let [name, values, about] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            block = line.trim_matches(['[', ']']);
            continue;
        };
        let value = values.split(' ').nth(column).unwrap_or(values);
        match value.parse() {
            _ if value == "-" => {}
            Ok(event) => {
                add(name, about, Meaning::Hardware { block: block.to_owned(), event })?;
                if block.starts_with('T') {
                    let about = format!("{about}, over all instances");
                    add(&format!("{name}_sum"), &about, derived(name))?;
                }
            }
            Err(_) => add(name, about, derived(value))?,
        }
    }
    Ok(found)
}
