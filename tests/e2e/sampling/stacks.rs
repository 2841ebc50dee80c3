//! The stored stacks, against those that `backtrace` gives the program.

use super::*;
use crate::launch::script;
use rocprof_record::StackId;
use rocprof_record::stack::{BinaryFile, Frame, Frames};
use rocprof_trace::{Error, SampleEntry, ThreadState, Trace};

/// Holds a file's name and an offset in it for each frame, innermost first.
type Places = Vec<(String, u64)>;

/// Returns each sample's innermost frame, its callers, and whether those are cut.
fn stored_stacks(run: &Run, wanted: ThreadState) -> Vec<(Places, Places, bool)> {
    let (trace, mut stacks) = (Trace::open(&run.path("trace")).unwrap(), Vec::new());
    let text = |id: StackId| trace.texts.get(id.text()).unwrap_or_default();
    let place = |frame| match frame {
        Frame::Native { binary, offset } => {
            let path = BinaryFile::parse(trace.texts.get(binary).unwrap()).unwrap().path;
            (path.rsplit('/').next().unwrap().to_owned(), offset)
        }
        other => panic!("{other:?}"),
    };
    let add = |entry| {
        if let SampleEntry::Sample(sample) = entry
            && sample.state == wanted
        {
            let [innermost, callers] = [sample.stack.innermost, sample.stack.callers].map(text);
            let is_cut = callers.is_empty() || Frames::of(callers).is_cut();
            let [innermost, callers] =
                [innermost, callers].map(|it| Frames::of(it).map(place).collect());
            stacks.push((innermost, callers, is_cut));
        }
        Ok::<(), Error>(())
    };
    assert!(trace.processes[0].for_each_sample(add).unwrap());
    stacks
}

/// Returns whether `ours` begins as `theirs` does. We store one more than an interrupted address.
fn begins(ours: &Places, theirs: &Places) -> bool {
    let is_same = |(ours, theirs): (&(String, u64), &(String, u64))| {
        ours.0 == theirs.0 && (theirs.1..=theirs.1 + 1).contains(&ours.1)
    };
    ours.len() <= theirs.len() && ours.iter().zip(theirs).all(is_same)
}

#[test]
fn a_stack_is_the_programs_own_or_a_shorter_one_that_says_so() {
    let run = script(
        r#"cp "$LIBRARY" first.so && cp "$LIBRARY" second.so
           rocprof-rs --sample=500 -d trace -f none -- sampled stacks ./first.so ./second.so"#,
    );
    let run = run.env("LIBRARY", built("libsampled.so").display()).run();
    let stored = stored_stacks(&run, ThreadState::Running);
    assert_eq!(run.stdout.lines().count(), 9);
    for line in run.stdout.lines() {
        let (name, frames) = line.split_once(' ').unwrap();
        let parse = |frame: &str| {
            let (file, offset) = frame.split_once('+').unwrap();
            (file.to_owned(), offset.parse().unwrap())
        };
        let theirs: Places = frames.split(' ').map(parse).collect();
        let is_right = |(_, ours, is_cut): &&(Places, Places, bool)| {
            begins(ours, &theirs)
                && match name {
                    "deep" | "signal_stack" => *is_cut && (2..theirs.len()).contains(&ours.len()),
                    "fiber" => ours.len() + 1 >= theirs.len() && *is_cut,
                    _ => !is_cut && ours.len() == theirs.len(),
                }
        };
        // The program spends 20 periods on each path.
        let count = stored.iter().filter(is_right).count();
        assert!(count >= 10, "{count} samples have {line}\n{stored:?}");
    }
    let in_generated =
        stored.iter().filter(|(innermost, ..)| innermost[..] == [("[jit]".into(), 1)]);
    assert!(in_generated.count() >= 5, "{stored:?}");
}

#[test]
fn a_blocked_thread_has_its_whole_stack_although_its_frame_pointer_is_not_shown() {
    let stored = stored_stacks(&sampled("@sampled threads").run(), ThreadState::Blocked);
    // Only the sleeper waits in the program's own code. Above it are its function and the C library.
    let mut asleep = stored.iter().filter(|(innermost, ..)| innermost[0].0 == "sampled").peekable();
    assert!(asleep.peek().is_some(), "{stored:?}");
    for (_, callers, is_cut) in asleep {
        let files = Vec::from_iter(callers.iter().map(|frame| &frame.0));
        assert!(!is_cut && files == ["sampled", "libc.so.6", "libc.so.6"], "{callers:?}");
    }
}
