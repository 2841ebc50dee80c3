//! Creates and writes a process's files. Only the writer's thread calls what touches storage.

use crate::Settings;
use crate::output::Output;
use rocprof_os::{lock, warn};
use rocprof_trace::{LiveFile, Metadata, NewTraceFile, TraceFiles, make_room_in_shared_memory};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, OnceLock};

/// The name of the last trace file that was opened. A forked child finds its parent's.
static LAST_FILE: AtomicPtr<String> = AtomicPtr::new(std::ptr::null_mut());

/// Says what has become of the trace file.
#[derive(Clone, Default)]
pub(crate) struct FileState {
    /// Whether the attempt to make the file is over.
    pub(crate) is_settled: bool,
    /// The file's path, or `None` if it could not be made or has been deleted.
    pub(crate) path: Option<PathBuf>,
    /// Whether the user has been warned that the file cannot be written.
    pub(crate) has_failed: bool,
    pub(crate) earlier_events: u64,
}

pub(crate) struct FileStore {
    settings: &'static Settings,
    /// The process's metadata, without the name of the live file.
    metadata: Metadata,
    /// The directory and the metadata of the capture whose trace file is to be made next.
    capture: Mutex<Option<(PathBuf, Metadata)>>,
    output: OnceLock<Output>,
    /// The files, or `None` until they are made. The lock is held for as long as a write takes.
    files: Mutex<Option<TraceFiles>>,
    state: Mutex<FileState>,
}

impl FileStore {
    pub(crate) fn new(settings: &'static Settings, metadata: Metadata) -> Self {
        // SAFETY: the pointer is null, or from a box that is never freed.
        let forked_from = unsafe { LAST_FILE.load(Acquire).as_ref() }.cloned();
        let (capture, output, files, state) = Default::default();
        let metadata = Metadata { forked_from, ..metadata };
        let store = Self { settings, metadata, capture, output, files, state };
        if settings.standby.is_some() {
            // Shared memory needs no thread, which storage would, and no directory.
            let mut metadata = Metadata { forked_from: None, ..store.metadata.clone() };
            let live = LiveFile::on_standby(&settings.directory, &mut metadata);
            store.output.get_or_init(|| Output::new(metadata, live, settings.backlog_bytes));
            store.end_capture();
        }
        store
    }

    /// Has the next write make the trace file of a capture. The writer must have nothing to do.
    pub(crate) fn begin_capture(&self, directory: &Path, metadata: &Metadata) {
        *lock(&self.capture) = Some((directory.to_owned(), metadata.clone()));
        *lock(&self.files) = None;
        *lock(&self.state) = FileState::default();
    }

    /// Closes the files of a capture. The writer must have nothing to do.
    pub(crate) fn end_capture(&self) {
        *lock(&self.files) = Some(TraceFiles::default());
        lock(&self.state).is_settled = true;
    }

    pub(crate) fn state(&self) -> FileState {
        lock(&self.state).clone()
    }

    pub(crate) fn is_settled(&self) -> bool {
        lock(&self.state).is_settled
    }

    pub(crate) fn output_if_made(&self) -> Option<&Output> {
        self.output.get()
    }

    /// Returns the process's output. If storage has not answered yet, this puts the live file in
    /// shared memory.
    pub(crate) fn output(&self) -> &Output {
        self.output.get_or_init(|| {
            let mut metadata = self.metadata.clone();
            let live = LiveFile::in_shared_memory(&self.settings.directory, &mut metadata);
            Output::new(metadata, live, self.settings.backlog_bytes)
        })
    }

    /// Returns how many bytes wait to be written, or `None` if there is nothing to do.
    pub(crate) fn waiting_bytes(&self) -> Option<u64> {
        if self.is_settled() { self.output().backlog.waiting_bytes() } else { Some(0) }
    }

    /// Makes the files, or else writes the next part of the backlog. It waits for storage.
    pub(crate) fn write_next(&self) {
        let mut files = lock(&self.files);
        let Some(files) = &mut *files else {
            let created = files.insert(self.create_files());
            let mut state = lock(&self.state);
            (state.is_settled, state.has_failed) = (true, !created.has_file());
            return;
        };
        let result = files.write_next(&self.output().backlog);
        let mut state = lock(&self.state);
        let is_first_failure = result.is_err() && !std::mem::replace(&mut state.has_failed, true);
        let path = state.path.clone().filter(|_| is_first_failure);
        state.path.take_if(|_| !files.has_file());
        state.earlier_events = files.earlier_events();
        drop(state);
        if let (Some(path), Err(error)) = (path, result) {
            warn_of_failed_write(&path, &error);
        }
    }

    fn create_files(&self) -> TraceFiles {
        let (directory, of_capture) = lock(&self.capture).take().unzip();
        let directory = directory.as_ref().unwrap_or(&self.settings.directory);
        let metadata = of_capture.as_ref().unwrap_or(&self.metadata);
        let new_file = match NewTraceFile::claim(directory, metadata) {
            Ok(new_file) => new_file,
            Err(error) => {
                let directory = directory.display();
                warn(format_args!(
                    "cannot write a trace in {directory} ({}): {error}",
                    rocprof_settings::vars::OUTPUT_PATH
                ));
                let (metadata, bytes) = (self.metadata.clone(), self.settings.backlog_bytes);
                self.output.get_or_init(|| Output::new(metadata, Err(error), bytes));
                return TraceFiles::default();
            }
        };
        let (path, output) = (new_file.path(), self.output_for(&new_file));
        if let Some(live) = output.live() {
            live.note_trace_file(&new_file);
        }
        tracing::info!("writing {}", path.display());
        if of_capture.is_none() {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            LAST_FILE.store(Box::into_raw(Box::new(name)), Release);
        }
        match TraceFiles::create(new_file, of_capture.as_ref().unwrap_or(&output.metadata)) {
            Ok(files) => {
                output.warn_if_not_live();
                lock(&self.state).path = Some(path);
                files
            }
            Err(error) => {
                warn_of_failed_write(&path, &error);
                TraceFiles::default()
            }
        }
    }

    /// Makes the live file, unless the program has gone ahead with one in shared memory.
    fn output_for(&self, new_file: &NewTraceFile) -> &Output {
        if let Some(output) = self.output.get() {
            return output;
        }
        let mut metadata = self.metadata.clone();
        if let Some(live) = LiveFile::beside(new_file, &mut metadata) {
            let output = Output::new(metadata, Ok(live), self.settings.backlog_bytes);
            if let Err(unused) = self.output.set(output)
                && let Some(live) = unused.live()
            {
                live.remove();
            }
            return self.output();
        }
        make_room_in_shared_memory();
        self.output()
    }
}

fn warn_of_failed_write(path: &Path, error: &io::Error) {
    warn(format_args!("cannot write {}: {error}; the rest is dropped and counted", path.display()));
}
