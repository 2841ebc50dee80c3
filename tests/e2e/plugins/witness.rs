//! What `tests/clients/libwitness.c` was told.

use super::with_plugins;
use crate::harness::*;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, HashMap, HashSet};

pub const ONLY: u64 = 0;
pub const ENTER: u64 = 1;
pub const EXIT: u64 = 2;
/// What the client adds to an ID to make its external ID, and its word.
const EXTERNAL_OFFSET: u64 = 1_000_000_000;
const WORD_OFFSET: u64 = 7;

#[derive(Debug)]
pub struct Line(Map<String, Value>);

impl Line {
    #[track_caller]
    pub fn number(&self, name: &str) -> u64 {
        self.0.get(name).and_then(Value::as_i64).unwrap_or_else(|| panic!("no {name} in {self:?}"))
            as u64
    }

    #[track_caller]
    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).and_then(Value::as_str).unwrap_or_else(|| panic!("no {name} in {self:?}"))
    }

    pub fn times(&self) -> [u64; 2] {
        ["start", "end"].map(|name| self.number(name))
    }
}

pub struct Testimony(pub Vec<Line>);

/// `kinds` are the ABI's names, with spaces between.
pub fn witnessed(job: Job, kinds: &str) -> (Run, Testimony) {
    let run = with_plugins(job, &["libwitness.so"]).env("WITNESS", kinds).run();
    let testimony = Testimony::of(&run);
    (run, testimony)
}

impl Testimony {
    /// Checks what must hold of any run.
    pub fn of(run: &Run) -> Self {
        let text = std::fs::read_to_string(run.path("witness.jsonl")).unwrap();
        let all =
            Self(text.lines().map(|line| Line(serde_json::from_str(line).unwrap())).collect());
        let finalizers: Vec<usize> =
            (0..all.0.len()).filter(|&at| all.0[at].text("by") == "finalizer").collect();
        assert_eq!(finalizers, [all.0.len() - 1]);

        let (mut latest_ends, mut retired) = (HashMap::new(), HashSet::new());
        for line in all.0.iter().filter(|line| line.0.get("id").is_some_and(|id| id != 0)) {
            let id = line.number("id");
            assert!(!retired.contains(&id), "{line:?} follows its retirement");
            let latest: &mut u64 = latest_ends.entry(id).or_default();
            if line.text("kind") == "CORRELATION_ID_RETIREMENT" {
                assert!(retired.insert(id) && line.number("end") >= *latest, "{line:?}");
            } else if line.text("by") == "buffer" {
                assert!(line.times().is_sorted(), "{line:?}");
                *latest = line.number("end").max(*latest);
                // An OpenMP scope that is ended with its client has no external ID.
                let external = line.number("external");
                assert!(
                    external == id + EXTERNAL_OFFSET
                        || line.text("kind") == "OMPT" && external == 0,
                    "{line:?}"
                );
            } else {
                let is_later =
                    line.number("phase") == EXIT || line.text("operation").ends_with("_COMPLETE");
                assert_eq!(
                    line.number("word"),
                    if is_later { id + WORD_OFFSET } else { 0 },
                    "{line:?}"
                );
                assert_eq!(line.number("external"), id + EXTERNAL_OFFSET, "{line:?}");
            }
        }
        assert_eq!(retired.len(), latest_ends.len(), "some IDs never retire");
        all
    }

    /// `what` is a kind or an operation.
    fn told(&self, by: &str, what: &str) -> Vec<&Line> {
        let is_about =
            move |line: &&Line| [line.text("kind"), line.text("operation")].contains(&what);
        self.0.iter().filter(move |line| line.text("by") == by).filter(is_about).collect()
    }

    pub fn records(&self, what: &str) -> Vec<&Line> {
        self.told("buffer", what)
    }

    pub fn calls(&self, what: &str, phase: u64) -> Vec<&Line> {
        self.told("callback", what)
            .into_iter()
            .filter(|line| line.number("phase") == phase)
            .collect()
    }

    pub fn agents(&self, of_type: &str) -> Vec<&Line> {
        self.told("query", of_type)
    }

    /// Each loaded kernel's name, by its ID.
    pub fn kernels(&self) -> BTreeMap<u64, &str> {
        let symbols = self.calls("CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER", ENTER);
        let names: BTreeMap<u64, &str> = symbols
            .iter()
            .map(|symbol| (symbol.number("kernel_id"), symbol.text("name")))
            .collect();
        assert_eq!(names.len(), symbols.len());
        names
    }
}

pub fn numbers(lines: &[&Line], name: &str) -> Vec<u64> {
    lines.iter().map(|line| line.number(name)).collect()
}

pub fn texts<'a>(lines: &[&'a Line], name: &str) -> Vec<&'a str> {
    lines.iter().map(|line| line.text(name)).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
