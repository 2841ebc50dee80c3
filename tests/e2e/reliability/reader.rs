//! Property tests and a fuzzer of the trace reader. `PROPTEST_CASES` makes them longer.

use crate::harness::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rocprof_record::layout::{ARGS, MAX_ARGS};
use rocprof_record::{ContextSet, Header, Loss, LossCounters, Op};
use rocprof_ring::{CONTROL_WORDS, Consumer, Memory, Producer};
use rocprof_trace::{Error, Keep, LiveFile, Metadata, Stem, Trace, TraceWriter};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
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
        Trace::open(&run.path("trace")).unwrap().processes[0].metadata.clone()
    });
    METADATA.clone()
}

/// The writing side of a process, one step at a time, so that it can die after any of them.
struct Writer {
    directory: TempDir,
    path: PathBuf,
    file: TraceWriter,
    rings: Vec<(u32, Producer, Consumer)>,
}

impl Writer {
    fn new(keeps: Keep) -> Self {
        let directory = TempDir::new().unwrap();
        let stem = Stem::claim(directory.path(), "model", "host", 1).unwrap();
        let (path, mut metadata) = (stem.path(), Metadata { keeps, ..real_metadata() });
        let live = LiveFile::create(&path, metadata.nonce).unwrap();
        metadata.live_file = Some(live.name_from(&path));
        let ring = |_| {
            let (number, words) = live.add_ring(CONTROL_WORDS + RING_WORDS).unwrap();
            // SAFETY: the words are new and zero.
            let (producer, consumer) = rocprof_ring::split(unsafe { Memory::new(words) });
            (number, producer, consumer)
        };
        let rings = (0..2).map(ring).collect();
        let mut file = TraceWriter::new(Some(stem), &metadata, u64::MAX, &LOSSES);
        file.commit().unwrap();
        Self { directory, path, file, rings }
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

    /// Writes what the ring holds, and does not release it.
    fn store(&mut self, ring: usize) {
        let (number, _, consumer) = &mut self.rings[ring];
        while let Some(batch) = consumer.read(u64::MAX) {
            self.file.add_ring(*number, batch.words(), batch.end);
        }
        self.file.commit().unwrap();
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
        if let Ok(trace) = Trace::open(&self.path) {
            let live_file = trace.processes[0].metadata.live_file.as_ref();
            live_file.map(|name| std::fs::remove_file(self.directory.path().join(name)));
        }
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
}

fn steps(
    record: impl Strategy<Value = Vec<u64>> + 'static,
) -> impl Strategy<Value = Vec<(usize, Step)>> {
    let step = prop_oneof![4 => record.prop_map(Step::Publish), 1 => Just(Step::Store), 1 => Just(Step::Release)];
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
    writer.file.add_own(&open.concat());
    writer.file.commit().unwrap();
    writer
}

proptest! {
    #![proptest_config(config(300))]

    #[test]
    fn a_death_after_any_step_or_within_a_write_leaves_each_record_once(
        steps in steps(event()),
        cut in any::<Index>(),
    ) {
        let mut writer = Writer::new(Keep::All);
        let published = play(&mut writer, steps);
        let before = writer.length();
        (0..2).for_each(|ring| writer.store(ring));
        let length = before + cut.index(writer.length() - before + 1);
        Writer::edit(&writer.path, |bytes| bytes.truncate(length));
        prop_assert_eq!(read(&writer.path).unwrap(), (published, 0));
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
        let chunks = writer.length() - first_chunk;
        prop_assume!(chunks > 0);
        let mut end = Vec::new();
        rocprof_record::Definition::from(rocprof_record::definition::End { ticks: Default::default() })
            .append_to(&mut end);
        writer.file.add_closing(&end);
        writer.file.commit().unwrap();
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
        let live_file = Trace::open(&writer.path).unwrap().processes[0].metadata.live_file.clone();
        // Nothing in it has a checksum. Most of what matters is early in a page.
        Writer::edit(&writer.directory.path().join(live_file.unwrap()), |bytes| {
            for (place, word) in &damage {
                let place = place.index(3 * 64);
                bytes[place / 64 * 4096 + place % 64 * 8..][..8].copy_from_slice(&word.to_le_bytes());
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
