//! `annotated WORK [LIBRARY]`: times and marks the kernels of `tests/annotations/libwork.hip`.

use rocprof_annotate::{self as annotate, Stream, StreamTimer, Wait};
use std::ffi::{CString, c_int, c_void};
use std::mem::transmute;

type MakeStream = extern "C" fn() -> *mut c_void;
type Launch = extern "C" fn(*mut c_void, c_int);

fn open_work(path: String) -> (MakeStream, Launch) {
    let path = CString::new(path).unwrap();
    // SAFETY: the names are C strings, and that library's functions have these types.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "cannot open {path:?}");
        (
            transmute::<*mut c_void, MakeStream>(libc::dlsym(library, c"make_stream".as_ptr())),
            transmute::<*mut c_void, Launch>(libc::dlsym(library, c"launch".as_ptr())),
        )
    }
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let (make_stream, launch) = open_work(arguments.next().expect("usage: annotated WORK"));
    if let Some(library) = arguments.next() {
        // SAFETY: the user names our library.
        unsafe { annotate::load(library) }.unwrap();
    }
    let raw = make_stream();
    // SAFETY: the stream is never destroyed.
    let stream = unsafe { Stream::from_raw(raw) };

    let timer = StreamTimer::new();
    launch(raw, 1);
    for workgroups in [30, 10, 20] {
        let interval = timer.begin(stream);
        launch(raw, workgroups);
        drop(interval);
        launch(raw, 5);
    }
    let reading = timer.wait();
    let [total, min, max, last] =
        [reading.total, reading.min, reading.max, reading.last].map(|time| time.as_nanos());
    println!("{} {} {} {total} {min} {max} {last}", reading.count, reading.pending, reading.failed);

    {
        let _range = annotate::range("pop after stream").ending_after(Wait::Stream(stream));
        launch(raw, 21);
    }
    let span = annotate::span("stop after device").ending_after(Wait::Device);
    launch(raw, 22);
    std::thread::spawn(|| drop(span)).join().unwrap();
    launch(raw, 23);
    annotate::mark_after("mark after stream", Wait::Stream(stream));

    annotate::pause();
    annotate::mark("paused");
    annotate::resume();
    annotate::name_thread("driver");
    annotate::mark(&"long ".repeat(100));
}
