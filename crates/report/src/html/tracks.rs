//! Packs the timeline's events into the page, where `tracks.js` draws them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use maud::{Markup, html};
use rocprof_analysis::answers::Answers;
use rocprof_analysis::timeline::{Track, TrackKind, Tracks};
use rocprof_trace::OTHER_NAMES;
use rocprof_trace::text::printable;
use serde::Serialize;
use std::collections::HashMap;

const NAME_CHARS: usize = 300;
/// The most bytes of names. Kernels come first, so it is the host's names that would be left out.
const MAX_NAME_BYTES: usize = 4 << 20;
const COMPRESSION_LEVEL: u8 = 3;

/// Holds a track's items as columns, which compress well.
#[derive(Default, Serialize)]
struct PackedTrack {
    /// The process, if there are several.
    process: String,
    label: String,
    /// The time from the start of the previous item.
    delay: Vec<u64>,
    length: Vec<u64>,
    /// An index into the names.
    name: Vec<usize>,
    /// The index, the number of events and their total time, for each item that is several events.
    merged: Vec<(usize, u64, u64)>,
}

#[derive(Serialize)]
struct Packed {
    names: Vec<String>,
    tracks: Vec<PackedTrack>,
}

#[derive(Default)]
struct Names<'a> {
    indices: HashMap<&'a str, usize>,
    texts: Vec<String>,
    bytes: usize,
}

impl<'a> Names<'a> {
    fn index(&mut self, name: &'a str) -> usize {
        let has_room = self.bytes < MAX_NAME_BYTES || self.indices.contains_key(name);
        *self.indices.entry(if has_room { name } else { OTHER_NAMES }).or_insert_with_key(|name| {
            let text = printable(name, NAME_CHARS);
            self.bytes += text.len();
            self.texts.push(text);
            self.texts.len() - 1
        })
    }
}

fn pack_track<'a>(track: Track<'a>, answers: &Answers, names: &mut Names<'a>) -> PackedTrack {
    let what = match track.kind {
        TrackKind::Kernels => "kernels",
        TrackKind::Copies => "copies",
        TrackKind::Ranges => "ranges",
        TrackKind::ProcessRanges => "start/stop ranges",
        TrackKind::OpenMp => "OpenMP",
        TrackKind::Calls => "calls",
    };
    let label = format!("{} {what}", printable(track.owner, 60));
    let mut packed = PackedTrack { label, ..PackedTrack::default() };
    if answers.processes.len() > 1 {
        packed.process = super::process_name(&answers.processes[track.process]);
    }
    let mut previous = 0;
    for (index, (item, name)) in track.items.into_iter().enumerate() {
        packed.delay.push(item.start - std::mem::replace(&mut previous, item.start));
        packed.length.push(item.end - item.start);
        packed.name.push(names.index(name));
        packed.merged.extend((item.count > 1).then_some((index, item.count, item.total)));
    }
    packed
}

/// Returns the tracks as JSON that is deflated and in Base64. It merges events until that fits.
pub(super) fn pack(tracks: &mut Tracks, answers: &Answers, max_bytes: usize) -> String {
    loop {
        let mut names = Names::default();
        let all =
            tracks.all().into_iter().map(|track| pack_track(track, answers, &mut names)).collect();
        let json = serde_json::to_vec(&Packed { tracks: all, names: names.texts })
            .expect("it has only strings and numbers");
        let text = STANDARD.encode(miniz_oxide::deflate::compress_to_vec(&json, COMPRESSION_LEVEL));
        if text.len() <= max_bytes || !tracks.halve() {
            return text;
        }
    }
}

/// Returns the frame that the script fills. It stays hidden without JavaScript.
pub(super) fn frame(packed: &str) -> Markup {
    html! {
        div #events hidden data-tracks=(packed) {
            div.controls {
                button #zoom-in aria-label="Zoom in" { "+" }
                button #zoom-out aria-label="Zoom out" { "−" }
                button #zoom-reset { "Whole run" }
                output #window {}
            }
            p.help {
                "Drag across the lanes above to choose a window. Below, drag to pan, and zoom with Ctrl and the "
                "wheel, a pinch or a double click. The keys W, S, A and D do the same."
            }
            div.track { span.label {} div.axis {} }
            div #tracks tabindex="0" role="img" aria-label="the events of each stream and thread" {}
            output #hovered {}
            p #merged .help hidden {
                "Short events are merged here, to bound the size of this page. To see each of them, make a report with "
                code {}
            }
        }
    }
}
