//! Reads the log in which `tests/clients/liblogging_client.c` writes each callback and record.

use super::with_plugins;
use crate::harness::*;
use serde_json::{Map, Value};
use std::collections::{BTreeMap, HashMap, HashSet};

/// These are the phases of a callback. One that is not part of a pair has the phase `ONLY`.
pub const ONLY: u64 = 0;
pub const ENTER: u64 = 1;
pub const EXIT: u64 = 2;
/// The client adds these to a correlation ID to make its external ID and its user data.
const EXTERNAL_OFFSET: u64 = 1_000_000_000;
const USER_DATA_OFFSET: u64 = 7;

#[derive(Debug)]
pub struct Entry(Map<String, Value>);

impl Entry {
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

pub struct ClientLog(pub Vec<Entry>);

/// Runs a job with the logging client. `kinds` has the ABI's names, with spaces between them.
pub fn run_logged(job: Job, kinds: &str) -> (Run, ClientLog) {
    let run = with_plugins(job, &["liblogging_client.so"]).env("LOGGED_KINDS", kinds).run();
    let log = ClientLog::of(&run);
    (run, log)
}

impl ClientLog {
    /// Reads a run's log, and checks what must hold of any run.
    pub fn of(run: &Run) -> Self {
        let text = std::fs::read_to_string(run.path("client_log.jsonl")).unwrap();
        let all =
            Self(text.lines().map(|line| Entry(serde_json::from_str(line).unwrap())).collect());
        let finalizers: Vec<usize> =
            (0..all.0.len()).filter(|&at| all.0[at].text("by") == "finalizer").collect();
        assert_eq!(finalizers, [all.0.len() - 1]);

        let (mut latest_ends, mut retired) = (HashMap::new(), HashSet::new());
        for line in all.0.iter().filter(|line| line.0.get("id").is_some_and(|id| id != 0)) {
            let id = line.number("id");
            assert!(!retired.contains(&id), "{line:?} follows its retirement");
            let latest: &mut u64 = latest_ends.entry(id).or_default();
            if line.text("kind") == "CORRELATION_ID_RETIREMENT" {
                assert!(retired.insert(id) && line.number("end") > *latest, "{line:?}");
            } else if line.text("by") == "buffer" {
                assert!(line.times().is_sorted(), "{line:?}");
                *latest = line.number("end").max(*latest);
                assert_eq!(line.number("external"), id + EXTERNAL_OFFSET, "{line:?}");
            } else {
                let is_later =
                    line.number("phase") == EXIT || line.text("operation").ends_with("_COMPLETE");
                assert_eq!(
                    line.number("user_data"),
                    if is_later { id + USER_DATA_OFFSET } else { 0 },
                    "{line:?}"
                );
                assert_eq!(line.number("external"), id + EXTERNAL_OFFSET, "{line:?}");
            }
        }
        assert_eq!(retired.len(), latest_ends.len(), "some IDs never retire");
        all
    }

    /// Returns the entries of a kind or an operation that came by that route.
    fn entries(&self, by: &str, what: &str) -> Vec<&Entry> {
        let is_about =
            move |line: &&Entry| [line.text("kind"), line.text("operation")].contains(&what);
        self.0.iter().filter(move |line| line.text("by") == by).filter(is_about).collect()
    }

    pub fn records(&self, what: &str) -> Vec<&Entry> {
        self.entries("buffer", what)
    }

    pub fn calls(&self, what: &str, phase: u64) -> Vec<&Entry> {
        self.entries("callback", what)
            .into_iter()
            .filter(|line| line.number("phase") == phase)
            .collect()
    }

    pub fn agents(&self, of_type: &str) -> Vec<&Entry> {
        self.entries("query", of_type)
    }

    /// Returns each loaded kernel's name, by its ID.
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

pub fn numbers(lines: &[&Entry], name: &str) -> Vec<u64> {
    lines.iter().map(|line| line.number(name)).collect()
}

pub fn texts<'a>(lines: &[&'a Entry], name: &str) -> Vec<&'a str> {
    lines.iter().map(|line| line.text(name)).collect()
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
