//! Finds the HIP runtime, and wraps the functions that the contexts need.

use crate::functions::{Facts, HipTable};
use crate::tables::Slots;
use crate::{calls, deferred, symbols};
use rocprof_core::{Thread, is_selected};
use rocprof_os::{Object, in_each_object, lock, open_library};
use rocprof_os::{PerProcess, fast_local};
use rocprof_record::{HipFunction, Kind, Op};
use std::cell::Cell;
use std::ffi::{CString, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};

pub(crate) const GPU_WORK: [Op; 5] = [
    Op::KERNEL,
    Op::COPY_HOST_TO_HOST,
    Op::COPY_HOST_TO_DEVICE,
    Op::COPY_DEVICE_TO_HOST,
    Op::COPY_DEVICE_TO_DEVICE,
];
const TABLES: [HipTable; 2] = [HipTable::Runtime, HipTable::Compiler];

/// A wrapper serves one runtime, so it is the first that is found. It stays loaded.
static LIBRARY: OnceLock<Library> = OnceLock::new();
static HAS_SIBLING: AtomicBool = AtomicBool::new(false);

/// By [`HipTable`].
static ROUTES: [OnceLock<Route>; 2] = [const { OnceLock::new() }; _];
static HANDED_OVER: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

static ARE_TABLES_WANTED: AtomicBool = AtomicBool::new(false);
static PATCHING: PerProcess<Mutex<()>> = PerProcess::new();
static IS_WRAPPED: [AtomicBool; HipFunction::ALL.len()] = [const { AtomicBool::new(false) }; _];

struct Doing {
    /// The calls that HIP gets from this thread are our own.
    probing: Cell<bool>,
    /// HIP is filling a table, and a call would wait for that for ever.
    taking_table: Cell<bool>,
}

fast_local!(fn hip_attachment() -> &Doing);

pub(crate) struct Library {
    path: CString,
    pub(crate) extent: Range<usize>,
    pub(crate) code: Vec<Range<usize>>,
    pub(crate) data: Vec<Range<usize>>,
}

struct Route {
    /// `None` if the functions are reached by their symbols.
    slots: Option<Slots>,
    functions: Vec<HipFunction>,
}

pub fn is_runtime(object: &Object) -> bool {
    // Other tools define such names too.
    object.file_name().starts_with(b"libamdhip64") && object.definition(c"hipApiName").is_some()
}

/// Whether that code is a HIP runtime's.
pub fn is_runtime_at(address: usize) -> bool {
    !in_each_object(|object| (object.contains(address) && is_runtime(object)).then_some(()))
        .is_empty()
}

impl Library {
    fn find() -> Option<&'static Self> {
        let describe = |object: &Object| {
            let segments = || [object.code_segments(), object.writable_segments()];
            is_runtime(object).then(|| (object.path.to_owned(), object.extent(), segments()))
        };
        let found = in_each_object(describe);
        let has_sibling = found.len() > 1;
        if LIBRARY.get().is_none() {
            let (path, extent, [code, data]) = found.into_iter().next()?;
            open_library(&path, libc::RTLD_NOLOAD | libc::RTLD_LAZY).ok()?;
            let _ = LIBRARY.set(Self { path, extent, code, data });
        }
        if has_sibling && !HAS_SIBLING.swap(true, SeqCst) {
            Thread::describe_now(describe_sibling);
        }
        LIBRARY.get()
    }

    pub(crate) fn inspect<T>(&self, mut look: impl FnMut(&Object) -> T) -> Option<T> {
        in_each_object(|object| object.contains(self.extent.start).then(|| look(object))).pop()
    }

    pub(crate) fn export(&self, name: &str) -> Option<usize> {
        let name = CString::new(name).ok()?;
        self.inspect(|hip| hip.definition(&name))?
    }
}

impl Route {
    fn new(table: HipTable, library: &Library) -> Option<Self> {
        let slots = match HANDED_OVER[table as usize].load(SeqCst) {
            0 if hip_attachment().taking_table.get() => return None,
            0 => Slots::search(table, library),
            // SAFETY: the runtime gave it as that table.
            address => Some(unsafe { Slots::at(table, address) }),
        };
        let functions = match slots {
            Some(slots) => slots.functions(library),
            None => {
                let all = symbols::functions(library).into_iter();
                all.filter(|function| table.functions().contains(function)).collect()
            }
        };
        Some(Self { slots, functions })
    }

    fn patch(&self, library: &Library, redefined: &mut symbols::Wrappers) {
        let is_needed = |&function: &HipFunction| {
            (is_needed(function) || calls::awaits_first_call())
                && !IS_WRAPPED[function as usize].swap(true, SeqCst)
        };
        let functions: Vec<_> = self.functions.iter().copied().filter(is_needed).collect();
        match self.slots {
            Some(slots) => functions.into_iter().for_each(|function| slots.wrap(function)),
            None => symbols::redefine(library, &functions, redefined),
        }
    }
}

fn is_needed(function: HipFunction) -> bool {
    is_selected(function.op()) || Facts::of(function).role.is_selected()
}

fn is_following_work() -> bool {
    GPU_WORK.into_iter().any(is_selected)
}

pub fn is_probing() -> bool {
    hip_attachment().probing.get()
}

/// Has the tables found even if no context needs them, for clients that intercept them.
pub fn offer_tables() {
    ARE_TABLES_WANTED.store(true, SeqCst);
    attach();
}

/// Brings a HIP that is loaded up to date with what the contexts select.
pub fn attach() {
    let is_wanted = ARE_TABLES_WANTED.load(SeqCst)
        || is_following_work()
        || calls::awaits_first_call()
        || HipFunction::ALL.iter().copied().any(is_needed);
    if !is_wanted || hip_attachment().probing.replace(true) {
        return;
    }
    // All that may take the loader's lock comes before ours: a constructor may be here with it.
    if let Some(library) = Library::find() {
        for table in TABLES.into_iter().filter(|&table| ROUTES[table as usize].get().is_none()) {
            let is_new = Route::new(table, library)
                .is_some_and(|route| ROUTES[table as usize].set(route).is_ok());
            if is_new && table == HipTable::Runtime {
                Thread::describe_now(describe_route);
            }
        }
        if is_following_work() {
            deferred::hook(library);
        }
        let mut redefined = symbols::Wrappers::default();
        let patching = lock(PATCHING.get());
        for route in ROUTES.iter().filter_map(OnceLock::get) {
            route.patch(library, &mut redefined);
        }
        drop(patching);
        symbols::rebind(library, &redefined);
    }
    hip_attachment().probing.set(false);
}

/// Takes a table from rocprofiler-register, and runs `start` while HIP is not to be called.
///
/// # Safety
/// `address` is that table of a runtime.
pub unsafe fn take_table(table: HipTable, address: usize, start: impl FnOnce()) {
    let is_first = LIBRARY.get().is_none_or(|library| library.extent.contains(&address));
    if is_first {
        let _ = HANDED_OVER[table as usize].compare_exchange(0, address, SeqCst, SeqCst);
    }
    // Our own call has made HIP hand it over, which is no sign that the program has begun.
    if !is_probing() {
        let outer = hip_attachment().taking_table.replace(true);
        start();
        attach();
        hip_attachment().taking_table.set(outer);
    }
}

pub struct Attached {
    pub table: HipTable,
    /// Zero before HIP 6.1, which has none.
    pub address: usize,
    pub version: u64,
}

pub fn attached() -> impl Iterator<Item = Attached> {
    static VERSION: OnceLock<u64> = OnceLock::new();
    TABLES.into_iter().filter_map(|table| {
        let (library, route) = (LIBRARY.get()?, ROUTES[table as usize].get()?);
        let path = OsStr::from_bytes(library.path.to_bytes()).as_ref();
        let version = *VERSION.get_or_init(|| crate::version::of_library(path).unwrap_or(0));
        Some(Attached { table, address: route.slots.map_or(0, |slots| slots.address), version })
    })
}

pub(crate) fn describe(thread: &mut Thread) {
    describe_route(thread);
    if HAS_SIBLING.load(SeqCst) {
        describe_sibling(thread);
    }
}

fn describe_route(thread: &mut Thread) {
    let Some(route) = ROUTES[HipTable::Runtime as usize].get() else { return };
    let way = if route.slots.is_some() { "its table" } else { "its symbols" };
    thread.note(
        Kind::Hip.name(),
        true,
        &format!("{} functions, through {way}", route.functions.len()),
    );
    if let Some(unknown @ 1..) = route.slots.map(|slots| slots.unknown()) {
        thread.note(
            Kind::Hip.name(),
            false,
            &format!("{unknown} functions are newer than this release"),
        );
    }
}

fn describe_sibling(thread: &mut Thread) {
    thread.note(
        Kind::Hip.name(),
        false,
        "a second HIP runtime is loaded, and only the first is traced",
    );
}
