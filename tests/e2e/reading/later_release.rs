//! Files of a later release that keeps format version 3.
//!
//! The writer here follows `docs/trace-format.md`, and shares no code with the product's. It uses
//! every kind of addition that the format allows.

use crate::harness::*;
use rocprof_record::{Loss, Op, Schema, TextId};
use rocprof_trace::{Error, Instance, Trace, fold_dead};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use xxhash_rust::xxh3::xxh3_64;

const NONCE: u64 = 0x5eed;
const THREAD: u64 = 7;
const KERNEL_ARGS: usize = 20;
const SLOT_WORDS: usize = 32;
const KERNEL: u64 = Op::KERNEL.0 as u64;
const RANGE: u64 = Op::RANGE.0 as u64;
/// A new operation of a known kind, and one of a new kind.
const STEP: u64 = 1500;
const COLLECTIVE: u64 = 1501;

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn words_of(bytes: &[u8]) -> Vec<u64> {
    let word = |part: &[u8]| part.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    bytes.chunks(8).map(word).collect()
}

fn record(op: u64, id: u64, [start, end]: [u64; 2], args: &[u64]) -> Vec<u64> {
    let header = u64::from(u32::MAX) | op << 32 | (6 + args.len() as u64) << 52;
    [&[header, THREAD, id, 0, start, end], args].concat()
}

fn definition(op: u64, args: &[u64]) -> Vec<u64> {
    record(op, 0, [0; 2], args)
}

fn id_of(text: &str) -> u64 {
    TextId::of(text.as_bytes()).0
}

fn text(text: &str) -> Vec<u64> {
    let facts = text.len() as u64 | 1 << 33;
    definition(0, &[vec![id_of(text), facts], words_of(text.as_bytes())].concat())
}

/// Returns the record of a kernel, whose last argument is 1,000 times its number.
fn kernel(number: u64, is_finished: bool) -> Vec<u64> {
    let (mut args, start) = ([0; KERNEL_ARGS], 1000 * number);
    args[..3].copy_from_slice(&[id_of("wide"), number, start]);
    args[KERNEL_ARGS - 2..].copy_from_slice(&[0xabc, 1000 * number]);
    record(KERNEL, number, if is_finished { [start, start + 500] } else { [0; 2] }, &args)
}

/// Packs events, with one site for each operation.
fn packed(events: &[Vec<u64>]) -> Vec<u8> {
    fn number(bytes: &mut Vec<u8>, mut value: u64) {
        while value >= 0x80 {
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    fn change(bytes: &mut Vec<u8>, known: u64, value: u64) {
        let difference = value.wrapping_sub(known) as i64;
        number(bytes, (difference << 1 ^ difference >> 63) as u64);
    }
    let (mut bytes, zeros) = (Vec::new(), vec![0; 64]);
    let (mut sites, mut previous) = (vec![&zeros; 512], &zeros);
    for event in events {
        let (op, args) = (event[0] >> 32 & 0x7ff, event.len() as u64 - 6);
        let site = std::mem::replace(&mut sites[op as usize % 512], event);
        let is_new = site[0] == 0;
        bytes.extend(((op as u16 % 512) | (u16::from(is_new) << 15)).to_le_bytes());
        if is_new {
            number(&mut bytes, args >> 4 << 23 | op << 12 | args & 15);
            number(&mut bytes, event[6]);
        }
        for (known, word) in [(previous, 1), (previous, 2), (site, 3), (previous, 5)] {
            change(&mut bytes, known[word], event[word]);
        }
        number(&mut bytes, event[5] - event[4]);
        for word in 7..event.len() {
            change(&mut bytes, site[word], event[word]);
        }
        previous = event;
    }
    bytes
}

fn chunk(r#type: u8, [before, count]: [u64; 2], events: &[u8], definitions: &[u64]) -> Vec<u8> {
    let definitions = bytes_of(definitions);
    let mut header = [[0xc3, b'R', b'P', r#type], [0xff; 4]].concat();
    header.extend(bytes_of(&[0, before, xxh3_64(events), xxh3_64(&definitions)]));
    let sizes = [count as usize, events.len(), definitions.len()];
    header.extend(sizes.iter().flat_map(|&size| (size as u32).to_le_bytes()));
    let check = (xxh3_64(&header) as u32).to_le_bytes();
    [&header, &check[..], events, &definitions].concat()
}

fn segment(r#type: u64, body: &[u64]) -> Vec<u8> {
    let mut bytes = bytes_of(&[&[r#type, body.len() as u64], &[0; 14][..], body].concat());
    bytes.resize(bytes.len().next_multiple_of(4096), 0);
    bytes
}

fn operations() -> Vec<Value> {
    let schema = Schema::current();
    let [mut kernel, range] = [Op::KERNEL, Op::RANGE].map(|op| json!(schema.get(op)));
    let field = |name, r#type, arg| json!({"name": name, "type": r#type, "arg": arg, "shift": 0, "bits": 64, "unit": "new"});
    let further =
        [field("cluster", "cluster_id", KERNEL_ARGS - 2), field("last", "number", KERNEL_ARGS - 1)];
    kernel["fields"].as_array_mut().unwrap().extend(further);
    vec![
        range,
        kernel,
        json!({"op": STEP, "name": "step", "kind": "marker", "shape": "instant", "colour": 1}),
        json!({"op": COLLECTIVE, "name": "all_reduce", "kind": "optical", "shape": "span"}),
        json!({"op": 1502, "name": "level", "kind": "memory", "shape": "gauge"}),
    ]
}

fn header(pid: u32, live_file: &NamedTempFile) -> Vec<u8> {
    let metadata = json!({
        "producer": "rocprof-rs 99.0", "program": "later", "host": "host", "pid": pid,
        "clock": "tsc", "kinds": ["kernel", "optical", "marker"], "context": 0, "nonce": NONCE,
        "live_file": live_file.path(), "instance": Instance::current(),
        "operations": operations(), "run": {"id": "a1", "ranks": 8},
    });
    let metadata = metadata.to_string().into_bytes();
    let preamble = [3 | (metadata.len() as u64) << 32, xxh3_64(&metadata)];
    [&b"RPRSTRC\n"[..], &bytes_of(&preamble), &metadata].concat()
}

/// Returns chunks with six events: two of kernels, a step, a collective, and two in a new format.
fn chunks() -> Vec<u8> {
    let mut losses = [0; 20];
    (losses[13], losses[19]) = (4, 5);
    let definitions = [
        definition(2, &[100, 100, 100]),
        definition(2, &[9000, 9000, 9000, 0xdead]),
        definition(29, &[1, 2, 3]),
        definition(30, &[77; 300]),
        definition(1, &losses),
        text("wide"),
        text("still open"),
    ];
    let (step, collective) =
        (record(STEP, 8, [200; 2], &[1]), record(COLLECTIVE, 9, [300; 2], &[1]));
    [
        chunk(b'C', [0, 0], &[], &definitions.concat()),
        chunk(b'S', [0, 2], b"samples, packed in a new way", &[u64::MAX; 5]),
        chunk(b'C', [2, 4], &packed(&[kernel(1, true), step, kernel(2, true), collective]), &[]),
    ]
    .concat()
}

/// Writes the files of a process that was killed with kernel 3 in its ring, and with kernel 4 and
/// a range in its slots.
fn write_files(has_new_segment: bool) -> (TempDir, NamedTempFile) {
    let mut ended = std::process::Command::new("true").spawn().unwrap();
    ended.wait().unwrap();
    let directory = TempDir::new().unwrap();
    let live_file = tempfile::Builder::new().suffix(".rplive").tempfile_in("/dev/shm").unwrap();
    let (header, chunks) = (header(ended.id(), &live_file), chunks());
    let name = format!("later-host-{}.rptrace", ended.id());
    std::fs::write(directory.path().join(name), [&header[..], &chunks].concat()).unwrap();

    let path = directory.path().to_str().unwrap().as_bytes();
    let mut first = vec![0; 120];
    let [slot_words, texts, path_bytes, header_bytes] =
        [SLOT_WORDS, first.len(), path.len(), header.len()].map(|size| size as u64);
    first[..10].copy_from_slice(&[
        NONCE,
        0,
        0,
        slot_words,
        1,
        0,
        texts,
        path_bytes,
        header_bytes,
        9,
    ]);
    first[65..68].copy_from_slice(&[chunks.len() as u64, 6, u32::MAX.into()]);
    first[80..].fill(0xdead);
    first.extend(words_of(&[path, &header].concat()));

    let (mut ring, records) = (vec![0; 32 + 256], [definition(28, &[1]), kernel(3, true)].concat());
    ring[0] = records.len() as u64;
    ring[32..][..records.len()].copy_from_slice(&records);
    let open = [kernel(4, false), vec![0], record(RANGE, 10, [400, 0], &[id_of("still open")])];
    let slots = open.map(|mut slot| {
        slot.resize(SLOT_WORDS, 0);
        slot
    });
    let segments = [
        segment(u64::from_le_bytes(*b"RPRSLIV\n"), &first),
        if has_new_segment { segment(9, &[1; 700]) } else { Vec::new() },
        segment(1, &ring),
        segment(2, &slots.concat()),
    ];
    std::fs::write(&live_file, segments.concat()).unwrap();
    (directory, live_file)
}

#[track_caller]
fn assert_opens_whole(directory: &TempDir) {
    let trace = Trace::open(directory.path()).unwrap();
    let (process, mut records) = (&trace.processes[0], Vec::new());
    let outcome = process.for_each_event(|event| {
        event.record.append_to(&mut records);
        Ok::<(), Error>(())
    });
    let expected = [
        kernel(1, true),
        record(STEP, 8, [200; 2], &[1]),
        kernel(2, true),
        kernel(3, true),
        kernel(4, false),
        record(RANGE, 10, [400, 0], &[id_of("still open")]),
    ];
    assert_eq!(records, expected.concat());
    assert_eq!((outcome.unwrap().losses.of(Loss::Damaged), process.missing_tail), (0, None));
}

#[test]
fn wider_records_larger_slots_and_unknown_parts_open_whole() {
    let (directory, live_file) = write_files(true);
    assert_opens_whole(&directory);

    let timeline = Timeline::export(directory.path());
    let mut last: Vec<u64> = timeline.named("wide").iter().map(|it| it.number("last")).collect();
    last.sort();
    assert_eq!(last, [1000, 2000, 3000, 4000]);
    assert_eq!(timeline.named("wide")[0].args["cluster"], "0xabc");
    assert!(timeline.only("still open").is_unfinished() && !timeline.only("step").is_unfinished());

    let summary = summary_of(directory.path());
    assert_contains(&summary, ": 6 records, 9 dropped");
    assert_contains(&summary, "dropped: 9: a cause that this release does not know");
    assert_contains(
        &summary,
        "3 records (kinds: memory, optical) left out; rocprof-rs 99.0 reads them",
    );
    assert!(!summary.contains("damaged"), "{summary}");

    for format in ["pftrace", "json", "csv", "rocpd", "parquet", "rocprof"] {
        let output = directory.path().join(format);
        let (status, _, stderr) =
            tool(&[&"export", &directory.path(), &"-f", &format, &"-o", &output]);
        assert!(status.success(), "{format}: {stderr}");
    }

    // Only the release that wrote it knows what a fold would lose.
    fold_dead(directory.path(), None);
    assert!(live_file.path().exists());
    assert_opens_whole(&directory);
}

#[test]
fn a_fold_keeps_all_the_arguments_of_wider_records() {
    let (directory, live_file) = write_files(false);
    fold_dead(directory.path(), None);
    assert!(!live_file.path().exists());
    assert_opens_whole(&directory);
}
