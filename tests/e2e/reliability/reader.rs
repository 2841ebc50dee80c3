//! Property tests and a fuzzer of the trace reader. `PROPTEST_CASES` makes them longer.

use crate::harness::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rocprof_record::layout::{ARGS, MAX_ARGS};
use rocprof_record::{ContextSet, Header, Kind, Loss, LossCounters, Op, Schema};
use rocprof_ring::{CONTROL_WORDS, Consumer, Memory, Producer};
use rocprof_trace::{Backlog, ChunkEncoder, Error, Keep, LiveFile, Metadata, NewTraceFile, Trace};
use rocprof_trace::{TraceFiles, fold_dead};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tempfile::TempDir;

/// A few records fill a half.
const RING_WORDS: usize = 128;
static LOSSES: LossCounters = LossCounters::new();

fn config(cases: u32) -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    match std::env::var_os("PROPTEST_CASES") {
        Some(_) => config,
        None => ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), ..config },
    }
}

fn real_metadata() -> Metadata {
    static METADATA: LazyLock<Metadata> = LazyLock::new(|| {
        let run = Job::new("roctx_loop 1").run();
        let metadata = Trace::open(&run.path("trace")).unwrap().processes[0].metadata.clone();
        Metadata { operations: Schema::default().into(), kinds: Kind::ALL.into(), ..metadata }
    });
    static COUNT: AtomicU64 = AtomicU64::new(0);
    // A live file in shared memory is named after it.
    Metadata { nonce: METADATA.nonce ^ COUNT.fetch_add(1, Relaxed), ..METADATA.clone() }
}

/// The writing side of a process, one step at a time, so that it can die after any of them.
struct Writer {
    directory: TempDir,
    path: PathBuf,
    live_file: PathBuf,
    encoder: ChunkEncoder,
    backlog: Backlog,
    files: TraceFiles,
    rings: Vec<(u32, Producer, Consumer)>,
}

impl Writer {
    fn new(keeps: Keep) -> Self {
        let directory = TempDir::new().unwrap();
        let mut metadata = Metadata { keeps, ..real_metadata() };
        let new_file = NewTraceFile::claim(directory.path(), &metadata).unwrap();
        let live = LiveFile::beside(&new_file, &mut metadata).unwrap_or_else(|| {
            LiveFile::in_shared_memory(directory.path(), &mut metadata).unwrap()
        });
        let live = &*Box::leak(Box::new(live));
        live.note_trace_file(&new_file);
        let ring = |number| {
            let words = live.add_ring(number, CONTROL_WORDS + RING_WORDS, true).unwrap();
            // SAFETY: the words are new and zero.
            let (producer, consumer) = rocprof_ring::split(unsafe { Memory::new(words) });
            (number, producer, consumer)
        };
        Self {
            path: new_file.path(),
            live_file: directory.path().join(metadata.live_file.as_ref().unwrap()),
            directory,
            rings: (0..2).map(ring).collect(),
            encoder: ChunkEncoder::new(metadata.contexts()),
            backlog: Backlog::new(Some(live), u64::MAX, &LOSSES),
            files: TraceFiles::create(new_file, &metadata).unwrap(),
        }
    }

    fn publish(&mut self, ring: usize, record: &[u64]) -> bool {
        let producer = &mut self.rings[ring].1;
        if !producer.fits(record.len()) && producer.switch_halves().is_err() {
            return false;
        }
        let mut room = producer.reserve(record.len()).unwrap();
        record.iter().enumerate().for_each(|(index, &word)| room.set(index, word));
        room.commit(record.len());
        true
    }

    /// Moves what the ring holds to the backlog. As on the drain, only the last words to be moved
    /// may be left unreleased.
    fn store(&mut self, ring: usize) {
        self.rings.iter_mut().for_each(|(_, _, consumer)| consumer.release());
        let (number, _, consumer) = &mut self.rings[ring];
        while let Some(batch) = consumer.read(u64::MAX) {
            assert!(self.backlog.push(&self.encoder.encode(*number, batch.words(), batch.end).0));
        }
    }

    fn write(&mut self) {
        while self.backlog.waiting_bytes().is_some() {
            self.files.write_next(&self.backlog).unwrap();
        }
    }

    fn length(&self) -> usize {
        self.path.metadata().unwrap().len() as usize
    }

    fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = std::fs::read(path).unwrap();
        change(&mut bytes);
        std::fs::write(path, bytes).unwrap();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // It is in shared memory on some file systems.
        let _ = std::fs::remove_file(&self.live_file);
    }
}

/// Each record's words, in order, with the number that damage has cost. It uses all that a
/// reader offers.
fn read(path: &Path) -> Result<(Vec<Vec<u64>>, u64), Error> {
    let trace = Trace::open(path)?;
    let (process, mut records) = (&trace.processes[0], Vec::new());
    let outcome = process.for_each_event(|event| {
        let [start, end] = event.times();
        assert!(start <= end);
        let mut words = Vec::new();
        event.record.append_to(&mut words);
        records.push(words);
        Ok::<(), Error>(())
    })?;
    process.warnings(&outcome);
    process.open_events().chain(process.latest_events()).for_each(|event| _ = event.times());
    records.sort();
    Ok((records, outcome.losses.of(Loss::Damaged)))
}

/// Small numbers make IDs and addresses meet, and those at the edges make sums overflow.
fn word() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 0..8u64, 1 => u64::MAX - 2.., 1 => Just(1 << 63), 2 => any::<u64>()]
}

fn record(ops: impl Strategy<Value = u16>) -> impl Strategy<Value = Vec<u64>> {
    (ops, any::<u8>(), vec(word(), ARGS..=ARGS + MAX_ARGS)).prop_map(|(op, variant, mut words)| {
        words[0] = Header::new(Op(op), ContextSet::ALL, words.len() - ARGS).with_variant(variant).0;
        // The high half is not stored.
        words[1] &= u64::from(u32::MAX);
        words
    })
}

fn event() -> impl Strategy<Value = Vec<u64>> {
    record(Op::FIRST_EVENT.0..Op::FIRST_EVENT.0 + 50)
}

#[derive(Clone, Debug)]
enum Step {
    Publish(Vec<u64>),
    Store,
    Release,
    Write,
}

fn steps(
    record: impl Strategy<Value = Vec<u64>> + 'static,
) -> impl Strategy<Value = Vec<(usize, Step)>> {
    let step = prop_oneof![4 => record.prop_map(Step::Publish), 1 => Just(Step::Store), 1 => Just(Step::Release), 1 => Just(Step::Write)];
    vec((0..2usize, step), 0..100)
}

/// Returns what was published, in order.
fn play(writer: &mut Writer, steps: Vec<(usize, Step)>) -> Vec<Vec<u64>> {
    let mut published = Vec::new();
    for (ring, step) in steps {
        match step {
            Step::Publish(record) => {
                published.extend(writer.publish(ring, &record).then_some(record))
            }
            Step::Store => writer.store(ring),
            Step::Release => writer.rings[ring].2.release(),
            Step::Write => writer.write(),
        }
    }
    published.sort();
    published
}

/// A trace whose checksums are all good, and whose records make no sense.
fn nonsense() -> impl Strategy<Value = (Keep, Vec<(usize, Step)>, Vec<Vec<u64>>)> {
    let any_record =
        || prop_oneof![event(), record(0..Op::FIRST_EVENT.0), record(1..3u16), record(0..2048u16)];
    let keeps = prop_oneof![Just(Keep::All), Just(Keep::Last), Just(Keep::Totals)];
    (keeps, steps(any_record()), vec(any_record(), 0..30))
}

fn write_nonsense((keeps, steps, open): (Keep, Vec<(usize, Step)>, Vec<Vec<u64>>)) -> Writer {
    let mut writer = Writer::new(keeps);
    play(&mut writer, steps);
    writer.backlog.push_regardless(&open.concat());
    writer.write();
    writer
}

#[test]
fn a_live_file_that_its_process_never_filled_is_removed_once_it_is_old() {
    let directory = tempfile::tempdir().unwrap();
    let files = [(0, 0, 3600), (4096, 0, 3600), (0, 0, 0), (4096, 0xff, 3600)].map(
        |(length, byte, age)| {
            let path = directory.path().join(format!("{length}-{byte}-{age}.rplive"));
            std::fs::write(&path, vec![byte; length]).unwrap();
            let modified = std::time::SystemTime::now() - std::time::Duration::from_secs(age);
            std::fs::File::open(&path).unwrap().set_modified(modified).unwrap();
            path
        },
    );
    fold_dead(directory.path(), None);
    assert_eq!(files.map(|path| path.exists()), [false, false, true, true]);
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn a_death_after_any_step_or_within_a_write_or_a_fold_leaves_each_record_once(
        steps in steps(event()),
        cut in any::<Index>(),
    ) {
        let mut writer = Writer::new(Keep::All);
        let published = play(&mut writer, steps);
        let (before, live) = (writer.length(), std::fs::read(&writer.live_file).unwrap());
        writer.write();
        let length = before + cut.index(writer.length() - before + 1);
        Writer::edit(&writer.path, |bytes| bytes.truncate(length));
        std::fs::write(&writer.live_file, live).unwrap();
        let expected = (published, 0);
        prop_assert_eq!(&read(&writer.path).unwrap(), &expected);

        // Folding changes nothing for a reader, even if it is cut short and done again.
        let live = std::fs::File::open(&writer.live_file).unwrap();
        fold_dead(writer.directory.path(), None);
        prop_assert!(!writer.live_file.exists());
        prop_assert_eq!(&read(&writer.path).unwrap(), &expected);
        let folded = std::fs::read(&writer.path).unwrap();
        std::io::copy(&mut &live, &mut std::fs::File::create(&writer.live_file).unwrap()).unwrap();
        Writer::edit(&writer.path, |bytes| bytes.truncate(length + cut.index(folded.len() - length)));
        prop_assert_eq!(&read(&writer.path).unwrap(), &expected);
        fold_dead(writer.directory.path(), None);
        prop_assert!(std::fs::read(&writer.path).unwrap() == folded);
    }

    #[test]
    fn damage_invents_no_record_and_what_it_costs_is_counted(
        steps in steps(event()),
        damage in vec((any::<Index>(), 1..=u8::MAX), 1..6),
    ) {
        let mut writer = Writer::new(Keep::All);
        let first_chunk = writer.length();
        let mut published = play(&mut writer, steps);
        (0..2).for_each(|ring| writer.store(ring));
        writer.write();
        let chunks = writer.length() - first_chunk;
        prop_assume!(chunks > 0);
        let mut end = Vec::new();
        rocprof_record::Definition::from(rocprof_record::definition::End { ticks: Default::default() })
            .append_to(&mut end);
        writer.backlog.push_regardless(&end);
        writer.write();
        Writer::edit(&writer.path, |bytes| {
            damage.iter().for_each(|(place, bits)| bytes[first_chunk + place.index(chunks)] ^= bits)
        });
        let (records, damaged) = read(&writer.path).unwrap();
        for record in records {
            published.remove(published.binary_search(&record).expect("it was never published"));
        }
        prop_assert_eq!(published.len() as u64, damaged);
    }

    #[test]
    fn no_records_and_no_bytes_make_the_reader_panic(
        trace in nonsense(),
        damage in vec((any::<Index>(), word()), 0..8),
    ) {
        let writer = write_nonsense(trace);
        read(&writer.path).unwrap();
        // Nothing in it has a checksum. Most of what matters is early in a page.
        Writer::edit(&writer.live_file, |bytes| {
            for (place, word) in &damage {
                let place = place.index(bytes.len() / 4096 * 96);
                bytes[place / 96 * 4096 + place % 96 * 8..][..8].copy_from_slice(&word.to_le_bytes());
            }
        });
        read(&writer.path).unwrap();
        let copy = writer.directory.path().join("copy.rptrace");
        let mut bytes = std::fs::read(&writer.path).unwrap();
        for (place, word) in &damage {
            // Mostly in the chunks.
            let place = bytes.len() - 1 - place.index(bytes.len().min(3000));
            bytes.splice(place..(place + *word as usize % 16).min(bytes.len()), word.to_le_bytes());
        }
        std::fs::write(&copy, bytes).unwrap();
        let _ = read(&copy);
        fold_dead(writer.directory.path(), None);
        read(&writer.path).unwrap();
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn no_records_make_the_command_fail(trace in nonsense()) {
        let writer = write_nonsense(trace);
        let (path, output) = (&writer.path, writer.directory.path().join("trace.json"));
        for verb in ["summary", "status"] {
            let (status, _, stderr) = tool(&[&verb, path]);
            prop_assert!(status.success(), "{verb}: {status}: {stderr}");
        }
        let (status, _, stderr) = tool(&[&"report", path, &"-o", &"-"]);
        prop_assert!(status.success(), "report: {status}: {stderr}");
        let (status, _, stderr) = tool(&[&"export", path, &"--format", &"chrome", &"-o", &output]);
        prop_assert!(status.success(), "{status}: {stderr}");
        serde_json::from_slice::<serde_json::Value>(&std::fs::read(output).unwrap()).unwrap();
    }
}
