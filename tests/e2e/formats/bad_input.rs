use super::readers::{Exported, Row};
use super::synthetic::SyntheticTrace;
use super::{FORMATS, assert_every_format_has};
use crate::harness::*;

#[test]
fn any_name_stays_text_in_every_format() {
    let every_byte: Vec<u8> = (1..=u8::MAX).collect();
    let names: [&[u8]; 10] = [
        b"a \"quoted\", name",
        b"two\nlines\r\nor three",
        b"</script><script>alert(1)</script>",
        b"=HYPERLINK(\"x\")",
        b"@SUM(1+1)",
        b"'); DROP TABLE rocpd_string; --",
        b"back\\slash\\",
        b"",
        "温度 🔥".as_bytes(),
        &every_byte,
    ];
    let mut synthetic = SyntheticTrace::new("\"odd\", host'", 0, 1);
    for (start, name) in (0..).step_by(10).zip(names) {
        synthetic.range(name, [start, start + 5]);
        synthetic.kernel(name, [start, start + 5]);
    }
    let trace = synthetic.stored();
    assert_every_format_has(trace.path(), &[], &synthetic.rows);

    let files =
        [("csv", "_marker_api_trace.csv"), ("csv", "_kernel_stats.csv"), ("rocprof", ".csv")];
    for (format, suffix) in files {
        let cells = Exported::new(trace.path(), format, &[]).read(suffix);
        assert_contains(&cells, r#""'=HYPERLINK(""x"")","#);
        assert_contains(&cells, r#""'@SUM(1+1)","#);
    }
}

/// Ten chunks of a hundred ranges.
fn in_chunks() -> SyntheticTrace {
    let mut synthetic = SyntheticTrace::alone();
    for index in 0..1000 {
        synthetic.range(format!("chunk {}", index / 100), [10 * index, 10 * index + 5]);
        if index % 100 == 99 {
            synthetic.next_chunk();
        }
    }
    synthetic
}

/// Where each chunk of ranges begins.
fn chunk_offsets(bytes: &[u8]) -> Vec<usize> {
    (0..bytes.len()).filter(|&offset| bytes[offset..].starts_with(b"\xc3RPC")).skip(1).collect()
}

#[test]
fn every_format_has_the_intact_chunks_of_a_damaged_trace_and_counts_the_loss() {
    let (synthetic, directory) = (in_chunks(), tempfile::tempdir().unwrap());
    let file = synthetic.store(directory.path());
    let mut bytes = std::fs::read(&file).unwrap();
    let chunks = chunk_offsets(&bytes);
    // A header, some events, and the end of the file from the middle of a chunk on.
    bytes[chunks[2] + 10] ^= 1;
    bytes[chunks[5] + 100] ^= 1;
    std::fs::write(&file, &bytes[..chunks[9] + 100]).unwrap();
    std::fs::write(directory.path().join("notes.rptrace"), "not a trace").unwrap();

    let is_intact = |row: &&Row| !["chunk 2", "chunk 5", "chunk 9"].contains(&&*row.name);
    let intact: Vec<Row> = synthetic.rows.iter().filter(is_intact).cloned().collect();
    for format in FORMATS {
        let exported = Exported::new(directory.path(), format, &[]);
        assert!(exported.rows() == intact, "{format}");
        assert_eq!(
            exported.stderr.matches("is cut short: at least 300 records are lost").count(),
            1
        );
        assert_contains(&exported.stderr, "notes.rptrace: not a rocprof-rs trace");
    }
}

#[test]
fn a_trace_that_is_cut_anywhere_gives_a_prefix_or_a_clear_error() {
    let (synthetic, directory) = (in_chunks(), tempfile::tempdir().unwrap());
    let file = synthetic.store(directory.path());
    let bytes = std::fs::read(&file).unwrap();
    let chunks = chunk_offsets(&bytes);
    for length in [0, 5, 24, 1000] {
        std::fs::write(&file, &bytes[..length]).unwrap();
        let (status, _, stderr) = tool(&[&"export", &file, &"-o", &"/dev/null"]);
        assert_eq!(status.code(), Some(1));
        assert_contains(&stderr, "the header is damaged or incomplete");
    }
    for (whole, extra) in [(0, 0), (1, 3), (4, 55), (4, 56), (7, 300)] {
        std::fs::write(&file, &bytes[..chunks[whole] + extra]).unwrap();
        let exported = Exported::new(&file, "chrome", &[]);
        assert!(
            exported.rows() == synthetic.rows[..100 * whole],
            "{whole} chunks and {extra} bytes"
        );
        assert_contains(&exported.stderr, "its last records are missing");
    }
}
