//! Compares a trace with the counts that the programs of `tests/torture` keep of their own records.

use rocprof_record::{Kind, TextId};
use rocprof_trace::{Error, Fate, Keep, Process, Trace};
use std::collections::HashSet;
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

/// Counts one series of records. It mirrors `struct worker` in `counts.h`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Worker {
    pub pid: u64,
    pub begun: u64,
    pub finished: u64,
}

/// Holds what a program wrote in its file of counts.
#[derive(Default)]
pub struct ProgramCounts {
    pub delivered_to_plugin: u64,
    pub kernels: Worker,
    pub workers: Vec<Worker>,
}

impl ProgramCounts {
    /// Reads the file in a run's directory. The counts are zero for a program that keeps none.
    pub fn read(directory: &Path) -> Self {
        let Ok(mut file) = File::open(directory.join("counts")).map(BufReader::new) else {
            return Self::default();
        };
        let mut word = || {
            let mut bytes = [0; 8];
            // A program that has just started may have yet to size it.
            let _ = file.read_exact(&mut bytes);
            u64::from_le_bytes(bytes)
        };
        let (count, delivered_to_plugin) = (word(), word());
        let mut worker = || Worker { pid: word(), begun: word(), finished: word() };
        let kernels = worker();
        Self { delivered_to_plugin, kernels, workers: (0..count).map(|_| worker()).collect() }
    }

    /// Returns the least and the most records that were produced. They differ by those that the
    /// end of their process cut short, or that came after it.
    pub fn produced(&self) -> std::ops::RangeInclusive<u64> {
        let sum = |count: fn(&Worker) -> u64| self.workers.iter().map(count).sum();
        sum(|worker| worker.finished)..=sum(|worker| worker.begun)
    }
}

/// Holds what a trace has of the records that a program counted.
#[derive(Default)]
pub struct Stored {
    /// The numbers of each worker's records, in order.
    pub numbers: Vec<Vec<u64>>,
    /// The number of records that a trace of totals, or a flight recorder, counted and did not keep.
    pub unkept: u64,
    pub dropped: u64,
    /// The number of the program's own kernels, without the runtime's.
    pub kernels: u64,
    pub open_kernels: u64,
    /// How many threads are inside the range "working".
    pub working: u64,
    pub records: u64,
    pub fates: Vec<Fate>,
}

fn numbered(name: &str) -> Option<(usize, u64)> {
    let (worker, number) = name.split_once(' ')?;
    Some((worker.parse().ok()?, number.parse().ok()?))
}

impl Stored {
    /// Reads a run's trace, or returns `None` if there is none. Fails for a record that is there
    /// twice, that lacks its name, or that is in another process's file.
    pub fn read(directory: &Path, counts: &ProgramCounts) -> Option<Self> {
        let trace = Trace::open(&directory.join("trace")).ok()?;
        let mut stored =
            Self { numbers: vec![Vec::new(); counts.workers.len()], ..Self::default() };
        trace.processes.iter().for_each(|process| stored.add(&trace, process, counts));
        for (worker, numbers) in stored.numbers.iter_mut().enumerate() {
            numbers.sort_unstable();
            assert!(numbers.is_sorted_by(|a, b| a < b), "worker {worker} has a record twice");
            assert!(numbers.last().is_none_or(|&last| last < counts.workers[worker].begun));
        }
        Some(stored)
    }

    fn add(&mut self, trace: &Trace, process: &Process, counts: &ProgramCounts) {
        let (mut dispatches, mut unfinished) = (HashSet::new(), 0);
        let outcome = process.for_each_event(|event| {
            self.records += 1;
            unfinished += usize::from(event.is_unfinished());
            let name = || trace.texts.get(TextId(event.record.arg(0))).expect("a name is missing");
            match event.operation.kind {
                Kind::Marker if name() == "working" => {
                    self.working += u64::from(event.is_unfinished())
                }
                Kind::Marker => {
                    if let Some((worker, number)) = numbered(name()) {
                        assert_eq!(counts.workers[worker].pid, u64::from(process.metadata.pid));
                        self.numbers[worker].push(number);
                    }
                }
                Kind::Kernel if !name().starts_with("__amd") => {
                    assert!(dispatches.insert(event.record.arg(1)), "a kernel is there twice");
                    self.kernels += 1;
                    self.open_kernels += u64::from(event.is_unfinished());
                }
                _ => {}
            }
            Ok::<(), Error>(())
        });
        let outcome = outcome.unwrap();
        assert_eq!(process.warnings(&outcome), process.caveats(), "the file is damaged");
        if matches!(process.fate, Fate::Died | Fate::Ended) {
            assert_eq!(process.open_events().count(), unfinished);
        }
        self.dropped += outcome.losses.total();
        self.unkept += match process.metadata.keeps {
            Keep::Totals => process.catalog.totals.iter().map(|total| total.durations.count).sum(),
            Keep::Last => process.metadata.earlier_events,
            // They are among the dropped ones.
            Keep::All => 0,
        };
        self.fates.push(process.fate);
    }

    pub fn accounted(&self) -> u64 {
        self.numbers.iter().map(|numbers| numbers.len() as u64).sum::<u64>()
            + self.unkept
            + self.dropped
    }

    /// Requires each record that was produced to be either stored or counted.
    #[track_caller]
    pub fn assert_balances(&self, counts: &ProgramCounts) {
        let (accounted, produced) = (self.accounted(), counts.produced());
        assert!(produced.contains(&accounted), "{accounted} accounted for, of {produced:?}");
        let (kernels, launched) = (self.kernels, counts.kernels);
        assert!(
            (launched.finished..=launched.begun).contains(&kernels),
            "{kernels} of {launched:?}"
        );
    }

    /// Requires each worker's records to have no gap, and to reach the last that it finished.
    #[track_caller]
    pub fn assert_complete(&self, counts: &ProgramCounts) {
        assert_eq!(self.dropped, 0);
        for (numbers, worker) in self.numbers.iter().zip(&counts.workers) {
            let (Some(&first), Some(&last)) = (numbers.first(), numbers.last()) else {
                assert!(worker.finished == 0 || self.unkept > 0, "none of {worker:?}");
                continue;
            };
            let is_whole = last - first + 1 == numbers.len() as u64 && last + 1 >= worker.finished;
            assert!(is_whole && (first == 0 || self.unkept > 0), "{first} to {last} of {worker:?}");
        }
    }
}

/// Deletes the live files of a run that are in shared memory, where nothing else would.
pub struct LiveFiles(pub PathBuf);

impl LiveFiles {
    pub fn in_shared_memory(&self) -> Vec<PathBuf> {
        Self::named_in(&self.0)
    }

    /// Returns the live files in shared memory that the traces in a directory name.
    pub fn named_in(directory: &Path) -> Vec<PathBuf> {
        let named_in = |file: PathBuf| {
            let mut start = Vec::new();
            File::open(file).ok()?.take(1024).read_to_end(&mut start).ok()?;
            let start = String::from_utf8_lossy(&start);
            let name = start.split_once(r#""live_file":"/dev/shm/"#)?.1.split_once('"')?.0;
            Some(Path::new("/dev/shm").join(name))
        };
        let files = directory.read_dir().into_iter().flatten().flatten();
        files.filter_map(|file| named_in(file.path())).collect()
    }
}

impl Drop for LiveFiles {
    fn drop(&mut self) {
        for file in self.in_shared_memory() {
            let _ = std::fs::remove_file(file);
        }
    }
}
