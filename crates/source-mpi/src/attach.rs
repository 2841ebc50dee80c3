//! Recognizes an MPI library as it is loaded, and wraps its functions.

use crate::abi::{Abi, Family};
use crate::call::ORIGINALS;
use crate::wrappers::wrapper_of;
use crate::{communicators, queries};
use rocprof_core::{Thread, is_kind_selected};
use rocprof_os::{Hook, Library, List, Object};
use rocprof_record::{Kind, MpiFunction};
use rocprof_settings::{Job, environment};
use std::ffi::CString;

/// Says whether an MPI library is traced, and which it is.
struct Note {
    is_attached: bool,
    message: String,
}

static NOTES: List<Note> = List::new();

/// Returns whether a loaded object is an MPI library.
pub fn is_runtime(object: &Object) -> bool {
    // A PMPI tool defines `MPI_` names, and some also define `PMPI_Init`.
    object.definition(c"PMPI_Comm_rank").is_some()
}

/// Wraps the functions of an MPI library, if MPI is traced and we know the library's ABI.
///
/// All of them are wrapped, whichever are traced, since sequence numbers must count every call.
pub fn attach(library: &'static Library) {
    if !is_kind_selected(Kind::Mpi) {
        return;
    }
    let file = library.path().file_name().unwrap_or_default().to_string_lossy();
    let family = library.inspect(Family::of).flatten();
    let abi = family.and_then(|family| Abi::of(family, library));
    let is_attached = !file.is_empty() && abi.is_some_and(Abi::adopt);
    let message = match family {
        Some(family) if is_attached => {
            wrap(library);
            format!("{file}, with {}", family.name())
        }
        _ if file.is_empty() => "MPI is linked into the executable, so it is not traced".to_owned(),
        Some(_) if NOTES.iter().any(|note| note.is_attached) => {
            format!("{file} is a second MPI, and only the first is traced")
        }
        _ => format!("{file} is not traced: its ABI is not Open MPI's, MPICH's or the standard's"),
    };
    let note = NOTES.push(Note { is_attached, message });
    Thread::describe_now(|thread| note.store(thread));
}

fn wrap(library: &Library) {
    queries::find_in(library);
    communicators::set_job(Job::find(&environment).membership().map_or(0, |rank| rank.job));
    let mut names = Vec::new();
    for &function in MpiFunction::ALL {
        for (is_large, suffix) in [(false, ""), (true, "_c")] {
            let name = CString::new(["P", function.name(), suffix].concat());
            names.extend(name.map(|name| (name, function, is_large)));
        }
    }
    let hooks = names.iter().flat_map(|&(ref name, function, is_large)| {
        let original = &ORIGINALS[function as usize][usize::from(is_large)];
        let wrapper = wrapper_of(function, is_large);
        [name, &name.as_c_str()[1..]].map(|name| Hook { name, wrapper, original })
    });
    // SAFETY: a wrapper forwards a word for each of its function's parameters.
    unsafe { library.interpose(&Vec::from_iter(hooks)) };
}

impl Note {
    fn store(&self, thread: &mut Thread) {
        thread.note(Kind::Mpi.name(), self.is_attached, &self.message);
    }
}

/// Returns, for each MPI library that was to be traced, whether it is.
pub fn libraries() -> impl Iterator<Item = bool> {
    NOTES.iter().map(|note| note.is_attached)
}

/// Notes in the trace which MPI libraries are loaded.
pub(crate) fn describe(thread: &mut Thread) {
    NOTES.iter().for_each(|note| note.store(thread));
}
