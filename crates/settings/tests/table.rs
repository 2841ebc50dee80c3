//! Holds the table of settings, the product's source and the manual together.

use regex_lite::Regex;
use rocprof_settings::vars::{self, TABLE};
use rocprof_settings::{Reader, check_command_settings};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

fn rust_files(directory: &Path) -> Vec<PathBuf> {
    let entries = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|end| end == "rs")).collect()
}

#[test]
fn each_name_is_declared_once_and_each_default_parses() {
    let mut names = BTreeSet::from(vars::UNSUPPORTED);
    for row in TABLE {
        assert!(names.insert(row.name), "{} is declared twice", row.name);
        if let Some(default) = row.default {
            assert_eq!((row.check)(default.as_ref()), Ok(()), "{}", row.name);
        }
    }
}

#[test]
fn no_other_source_file_spells_the_name_of_a_setting() {
    let crates = root().join("crates").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let sources = crates.chain([root().join("tool")]).map(|package| package.join("src"));
    let files: Vec<_> =
        sources.filter(|src| src.is_dir()).flat_map(|src| rust_files(&src)).collect();
    let names: BTreeSet<_> = TABLE.iter().map(|row| row.name).collect();
    let is_name = |word: &str| {
        names.contains(word) || word.strip_prefix(vars::PREFIX).is_some_and(|rest| !rest.is_empty())
    };
    let spells_name = |file: &&PathBuf| {
        let text = std::fs::read_to_string(file).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let mut code = product.lines().filter(|line| !line.trim_start().starts_with("//"));
        // A constant may be named exactly as its variable is.
        code.any(|line| words(&line.replace("vars::", "vars_")).any(is_name))
    };
    let found: Vec<_> = files.iter().filter(spells_name).collect();
    assert_eq!(found, [&root().join("crates/settings/src/vars.rs")]);
}

#[test]
fn the_manual_has_a_row_for_each_setting_with_its_default_and_for_nothing_else() {
    let page = std::fs::read_to_string(root().join("docs/configuration.md")).unwrap();
    let mut rows = BTreeMap::new();
    let row = Regex::new(r"^\| `([A-Z_]+)` \|([^|]*)\|").unwrap();
    for cells in page.lines().filter_map(|line| row.captures(line)) {
        let [name, second_cell] = cells.extract().1;
        assert!(rows.insert(name, second_cell.trim()).is_none(), "{name} has two rows");
    }
    for setting in TABLE {
        let name = setting.name;
        let cell = rows.remove(name).unwrap_or_else(|| panic!("{name} has no row"));
        let default = setting.default.map(|text| format!("`{text}`")).unwrap_or_default();
        assert!(setting.reader == Reader::Internal || cell == default, "{name}: {cell:?}");
    }
    assert!(rows.is_empty(), "these are not settings: {:?}", rows.keys());

    let is_known = |name| TABLE.iter().any(|row| row.name == name);
    for name in words(&page).filter(|word| word.starts_with(vars::PREFIX)) {
        assert!(is_known(name) || vars::UNSUPPORTED.contains(&name), "{name} is not a setting");
    }
}

#[test]
fn the_command_checks_only_what_the_library_does_not_read() {
    let all_bad = |name: &str| {
        [vars::AGENT_INDEX.name, vars::RING_SIZE.name].contains(&name).then(|| "x".into())
    };
    assert_eq!(
        check_command_settings(&all_bad),
        ["ROCPROF_AGENT_INDEX: unknown value \"x\"; valid values are absolute, relative, \
          type-relative"]
    );
}
