//! Where a crate's header numbers its modules, each uses only those before it.
//!
//! The list has a line for each top-level module, such as "1. `clock`: what it is." A use is a
//! path that goes through the crate's root, also in a macro. A method that a later module adds to
//! an earlier type is not seen, and code under `#[cfg(test)]` may use anything.

use crate::workspace::packages;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use syn::{Attribute, Item, ItemMod, UseTree};

/// These crates are large enough that they must have the list.
const MUST_HAVE_A_LIST: [&str; 3] = ["rocprof-core", "rocprof-source-hip", "rocprof-source-hsa"];

/// Stands for everything in the root, as `use crate::*` imports it.
const GLOB: &str = "*";

fn parse(file: &Path) -> Vec<Item> {
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    syn::parse_file(&text).unwrap_or_else(|error| panic!("{file:?}: {error}")).items
}

/// Returns the modules that the header of a `lib.rs` numbers, in order.
fn listed_modules(source: &str) -> Vec<&str> {
    let entries = source.lines().filter_map(|line| line.strip_prefix("//!")?.split_once(". `"));
    let numbered = entries.filter(|(number, _)| number.trim().parse::<u32>().is_ok());
    numbered.filter_map(|(_, rest)| Some(rest.split_once("`:")?.0)).collect()
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// Returns the tokens of an item as text, with each bracket as a token of its own.
fn flatten(tokens: TokenStream) -> Vec<String> {
    let texts = |token| match token {
        TokenTree::Group(group) => {
            [vec!["{".to_owned()], flatten(group.stream()), vec!["}".to_owned()]].concat()
        }
        other => vec![other.to_string()],
    };
    tokens.into_iter().flat_map(texts).collect()
}

/// Returns the names of the root that these tokens use, in a module that is `depth` below it.
///
/// `scope` is how far below the root the path so far has led, or `None` outside a path that can
/// still reach the root. A brace in a `use` passes it on to each of its branches.
fn root_names_in(tokens: TokenStream, depth: usize, scope: Option<usize>) -> Vec<String> {
    let (mut names, mut level, mut opens_module) = (Vec::new(), scope, false);
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let text = token.to_string();
        let continues = tokens.peek().is_some_and(|next| next.to_string() == ":");
        level = match (token, &*text) {
            (TokenTree::Group(group), _) => {
                // A macro may declare a module, as in `mod $name { use super::*; }`.
                let depth = depth + usize::from(std::mem::take(&mut opens_module));
                names.extend(root_names_in(group.stream(), depth, level));
                None
            }
            (_, "mod" | ";") => {
                opens_module = text == "mod";
                None
            }
            (_, ":") => level,
            (_, ",") => scope,
            (_, "crate") if continues => Some(0),
            (_, "self") if continues => level.or(Some(depth)),
            (_, "super") if continues => level.unwrap_or(depth).checked_sub(1),
            _ => {
                if level == Some(0) {
                    names.push(text);
                }
                None
            }
        };
    }
    names
}

/// What one top-level module and those inside it use and export.
#[derive(Default)]
struct Module {
    /// Each name of the root that it uses, with a file that does.
    uses: BTreeMap<String, String>,
    /// `#[macro_export]` puts these in the root.
    macros: Vec<String>,
}

impl Module {
    /// Adds a module that `file` declares, and whose own file is in `directory`.
    fn add(&mut self, module: &ItemMod, file: &Path, directory: &Path, depth: usize) {
        let directory = directory.join(module.ident.to_string());
        let (file, items) = match &module.content {
            Some((_, items)) => (file.to_owned(), items.clone()),
            None => {
                let flat = directory.with_extension("rs");
                let file = if flat.exists() { flat } else { directory.join("mod.rs") };
                let items = parse(&file);
                (file, items)
            }
        };
        for item in &items {
            match item {
                Item::Mod(inner) if is_for_tests(&inner.attrs) => continue,
                Item::Mod(inner) => {
                    self.add(inner, &file, &directory, depth + 1);
                    continue;
                }
                Item::Macro(item) => self.macros.extend(item.ident.iter().map(|it| it.to_string())),
                _ => {}
            }
            for name in root_names_in(item.to_token_stream(), depth, None) {
                self.uses.insert(name, file.display().to_string());
            }
        }
    }
}

/// For each name in a crate's root, the other names there that it leads to.
#[derive(Default)]
struct Root(BTreeMap<String, Vec<String>>);

impl Root {
    fn add_item(&mut self, item: &Item) {
        let name = match item {
            Item::Use(item) => return self.add_use(&item.tree, None),
            Item::Const(item) => &item.ident,
            Item::Enum(item) => &item.ident,
            Item::Fn(item) => &item.sig.ident,
            Item::Static(item) => &item.ident,
            Item::Struct(item) => &item.ident,
            Item::Trait(item) => &item.ident,
            Item::Type(item) => &item.ident,
            _ => return,
        };
        // Otherwise a helper in the root would be a way around the order.
        self.0.insert(name.to_string(), flatten(item.to_token_stream()));
    }

    /// `first` is the first segment of the path so far.
    fn add_use(&mut self, tree: &UseTree, first: Option<&syn::Ident>) {
        let (original, name) = match tree {
            UseTree::Path(path) if path.ident == "crate" || path.ident == "self" => {
                return self.add_use(&path.tree, first);
            }
            UseTree::Path(path) => return self.add_use(&path.tree, first.or(Some(&path.ident))),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, first);
                }
                return;
            }
            UseTree::Glob(_) => panic!("name what the root takes from {first:?}, instead of `*`"),
            UseTree::Name(name) => (&name.ident, &name.ident),
            UseTree::Rename(rename) => (&rename.ident, &rename.rename),
        };
        self.0.entry(name.to_string()).or_default().push(first.unwrap_or(original).to_string());
    }

    /// Returns a name, and every name that it leads to.
    fn follow<'a>(&'a self, name: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![name]);
        while let Some(name) = pending.pop() {
            if found.insert(name) {
                pending.extend(self.0.get(name).into_iter().flatten().map(String::as_str));
            }
        }
        found
    }
}

/// Returns what is wrong with the crate whose root is `file`, and whose header lists `order`.
fn faults_in(file: &Path, order: &[&str]) -> Vec<String> {
    let (mut root, mut modules) = (Root::default(), BTreeMap::<String, Module>::new());
    for item in parse(file) {
        match item {
            Item::Mod(item) if is_for_tests(&item.attrs) => {}
            Item::Mod(item) => {
                let module = modules.entry(item.ident.to_string()).or_default();
                module.add(&item, file, file.parent().unwrap(), 1);
                for name in &module.macros {
                    root.0.entry(name.clone()).or_default().push(item.ident.to_string());
                }
            }
            item => root.add_item(&item),
        }
    }
    root.0.insert(GLOB.to_owned(), modules.keys().cloned().collect());

    let mut faults = Vec::new();
    let mut listed = order.to_vec();
    listed.sort_unstable();
    if !listed.iter().eq(modules.keys()) {
        faults.push(format!("{} lists {listed:?}, and has {:?}", file.display(), modules.keys()));
    }
    for (index, &user) in order.iter().enumerate() {
        for (name, file) in modules.get(user).into_iter().flat_map(|module| &module.uses) {
            // A module and a function that it exports may have one name.
            let reached =
                if modules.contains_key(name) { [&**name].into() } else { root.follow(name) };
            for later in order[index + 1..].iter().filter(|later| reached.contains(*later)) {
                faults.push(format!("`{user}` uses `{name}`, of the later `{later}`, in {file}"));
            }
        }
    }
    faults
}

#[test]
fn each_listed_module_uses_only_those_before_it() {
    let (mut faults, mut with_a_list) = (Vec::new(), Vec::new());
    for package in packages() {
        for target in package.targets.iter().filter(|target| target.src_path.ends_with("lib.rs")) {
            let source = std::fs::read_to_string(&target.src_path).unwrap();
            let order = listed_modules(&source);
            if !order.is_empty() {
                faults.extend(faults_in(&target.src_path, &order));
                with_a_list.push(package.name.clone());
            }
        }
    }
    for name in MUST_HAVE_A_LIST {
        if !with_a_list.iter().any(|found| found == name) {
            faults.push(format!("the header of {name} does not number its modules"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// Returns the faults of a crate with the modules `low` and `high`, given its `low/inner.rs`.
fn faults_with(inner: &str, more_in_root: &str) -> Vec<String> {
    let root = format!(
        "//! 1. `low`: the base.\n//! 2. `high`: on top of it.\nmod high; mod low; {more_in_root}
        pub use high::{{Thing, Other as Renamed}}; pub use low::Base;
        fn helper() {{ Thing::new(); }}"
    );
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir(directory.path().join("low")).unwrap();
    for (file, text) in [
        ("lib.rs", &*root),
        ("high.rs", "use crate::{Base, low}; #[macro_export] macro_rules! exported { () => {} }"),
        ("low/mod.rs", "mod inner;"),
        ("low/inner.rs", inner),
    ] {
        std::fs::write(directory.path().join(file), text).unwrap();
    }
    faults_in(&directory.path().join("lib.rs"), &listed_modules(&root))
}

#[test]
fn the_check_finds_each_way_of_using_a_later_module_and_no_other() {
    for source in [
        "use crate::high::Thing;",
        "use crate::{low::Base, high};",
        "use super::super::high;",
        "use super::{Base, super::{Base, Thing}};",
        "use crate::*;",
        "fn f(_: crate::Renamed) {}",
        "fn f() { crate::helper() }",
        "fn f() { crate::exported!() }",
        "fn f() { assert!(crate::high::is_so()) }",
        "macro_rules! m { () => { $crate::Thing } }",
        "mod deeper { use super::super::super::Thing; }",
    ] {
        let faults = faults_with(source, "");
        assert!(faults.len() == 1 && faults[0].contains("later `high`"), "{source}: {faults:?}");
    }
    for source in [
        "use crate::{Base, low::{high, Thing}};",
        "use super::{high, *};",
        "macro_rules! m { ($name:ident) => { mod $name { use super::super::*; } } }",
        "/// See [`crate::high`].\npub(crate) fn high(thing: Thing) {}",
        "#[cfg(test)] mod tests { use crate::high; }",
    ] {
        assert_eq!(faults_with(source, ""), [""; 0], "{source}");
    }
    assert_eq!(faults_with("", "mod unlisted {}").len(), 1);
}
