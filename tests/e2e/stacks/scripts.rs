//! Runs the scripts of `tests/python`, and reads the stacks of their kernels.

use crate::harness::*;
use rocprof_record::stack::{BinaryFile, Frame as StoredFrame, Frames};
use rocprof_record::{Kind, TextId};
use rocprof_trace::{Error, Trace};
use serde::Deserialize;
use std::collections::BTreeMap;

/// Holds the function, the file and the line of a Python frame.
pub type PythonFrame = (String, String, u32);

#[derive(Clone, Debug, PartialEq)]
pub enum Frame {
    /// Has the name of the binary's file.
    Native(String),
    Python(PythonFrame),
    Operator(String),
    Backward(String),
}

/// Holds what a script has said about some of its kernels.
#[derive(Deserialize)]
pub struct Expected {
    pub case: String,
    pub kernels: Vec<u64>,
    /// The frames that `traceback` gave, outermost first.
    pub frames: Vec<PythonFrame>,
}

/// Returns a job that runs a script with one of the installed versions of CPython, or else with the
/// interpreter at that path.
pub fn script(python: &str, name: &str) -> Job {
    let line = r#". "$0/scripts/environment" && cd "$CPYTHON" && p=$(readlink -f "$1") && cd "$OLDPWD" &&
        exec "$p" -B "$0/tests/python/$2""#;
    let python =
        if python.starts_with('/') { python.into() } else { format!("{python}/bin/python") };
    Job::of(&["/bin/sh", "-c", line, repository().to_str().unwrap(), &python, name]).rocm(6)
}

pub fn expected(run: &Run) -> Vec<Expected> {
    let lines = run.stdout.lines().filter(|line| line.starts_with(r#"{"case""#));
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Returns the frames of each kernel, outermost first, by the number that its grid has.
pub fn stacks(run: &Run) -> BTreeMap<u64, Vec<Frame>> {
    let (trace, mut stacks) = (Trace::open(&run.path("trace")).unwrap(), BTreeMap::new());
    let owned = |frame: StoredFrame| match frame {
        StoredFrame::Native { binary, .. } => {
            let path = BinaryFile::parse(trace.texts.get(binary).unwrap()).unwrap().path;
            Frame::Native(path.rsplit('/').next().unwrap().into())
        }
        StoredFrame::Python { function, file, line } => {
            Frame::Python((function.into(), file.into(), line))
        }
        StoredFrame::Operator { name, is_backward: false } => Frame::Operator(name.into()),
        StoredFrame::Operator { name, is_backward: true } => Frame::Backward(name.into()),
    };
    for process in &trace.processes {
        let outcome = process.for_each_event(|event| {
            let field = |name| event.operation.field(name).unwrap().value(&event.record);
            if event.operation.kind == Kind::Kernel && event.record.header().variant() == 0 {
                let text = trace.texts.find(TextId(field("stack"))).unwrap();
                let mut frames = Vec::from_iter(Frames::of(&text).map(owned));
                frames.reverse();
                stacks.insert(field("grid_x"), frames);
            }
            Ok::<(), Error>(())
        });
        outcome.unwrap();
    }
    stacks
}

pub fn python_frames(frames: &[Frame]) -> Vec<PythonFrame> {
    let of_python =
        |frame: &Frame| if let Frame::Python(it) = frame { Some(it.clone()) } else { None };
    frames.iter().filter_map(of_python).collect()
}
