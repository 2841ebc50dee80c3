//! Keeps the HIP runtime's functions wrapped, as far as the contexts need them.

use crate::library::{self, Library, is_probing, probing};
use crate::patch::symbols;
use crate::patch::table::Slots;
use crate::role::GPU_WORK;
use crate::signature::{HipTable, Signature};
use crate::{deferred, dispatch};
use rocprof_core::{Thread, is_selected};
use rocprof_os::{PerProcess, fast_local, lock};
use rocprof_record::{HipFunction, Kind};
use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};

const TABLES: [HipTable; 2] = [HipTable::Runtime, HipTable::Compiler];

/// The route of each [`HipTable`], once it has been found.
static ROUTES: [OnceLock<Route>; 2] = [const { OnceLock::new() }; _];
/// The address of each table that rocprofiler-register has given us, or zero.
static HANDED_OVER: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

static ARE_TABLES_WANTED: AtomicBool = AtomicBool::new(false);
static PATCHING: PerProcess<Mutex<()>> = PerProcess::new();
static IS_WRAPPED: [AtomicBool; HipFunction::ALL.len()] = [const { AtomicBool::new(false) }; _];

// Whether HIP is filling a table on this thread. A call into HIP would wait for that for ever.
fast_local!(fn is_taking_table() -> &Cell<bool>);

/// How the functions of one table are reached, and which of them this runtime has.
struct Route {
    /// The table's slots, or `None` if the functions are reached by their symbols.
    slots: Option<Slots>,
    functions: Vec<HipFunction>,
}

impl Route {
    fn new(table: HipTable, library: &Library) -> Option<Self> {
        let slots = match HANDED_OVER[table as usize].load(SeqCst) {
            0 if is_taking_table().get() => return None,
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
            (is_needed(function) || dispatch::awaits_first_call())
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
    is_selected(function.op()) || Signature::of(function).role.is_selected()
}

fn is_following_work() -> bool {
    GPU_WORK.into_iter().any(is_selected)
}

/// Finds the tables even if no context needs them, for clients that intercept them.
pub fn offer_tables() {
    ARE_TABLES_WANTED.store(true, SeqCst);
    attach();
}

/// Wraps the functions that the contexts now select, if HIP is loaded.
pub fn attach() {
    let is_wanted = ARE_TABLES_WANTED.load(SeqCst)
        || is_following_work()
        || dispatch::awaits_first_call()
        || HipFunction::ALL.iter().copied().any(is_needed);
    if !is_wanted || probing().replace(true) {
        return;
    }
    // Everything that may take the loader's lock comes before our own lock, since a library's
    // constructor can get here while it holds the loader's.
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
    probing().set(false);
}

/// Takes a table from rocprofiler-register, and runs `start`, during which we do not call HIP.
///
/// # Safety
/// `address` is that table of a runtime.
pub unsafe fn take_table(table: HipTable, address: usize, start: impl FnOnce()) {
    let is_first = Library::get().is_none_or(|library| library.extent.contains(&address));
    if is_first {
        let _ = HANDED_OVER[table as usize].compare_exchange(0, address, SeqCst, SeqCst);
    }
    // If a call of our own has made HIP hand the table over, the program has not begun to use HIP.
    if !is_probing() {
        let outer = is_taking_table().replace(true);
        start();
        attach();
        is_taking_table().set(outer);
    }
}

/// A dispatch table that we have attached to.
pub struct Attached {
    pub table: HipTable,
    /// The table's address. HIP has no tables before 6.1, and it is then zero.
    pub address: usize,
    /// HIP's version, as `major * 10000 + minor * 100`.
    pub version: u64,
}

/// Returns the tables that we have attached to.
pub fn attached() -> impl Iterator<Item = Attached> {
    static VERSION: OnceLock<u64> = OnceLock::new();
    TABLES.into_iter().filter_map(|table| {
        let (library, route) = (Library::get()?, ROUTES[table as usize].get()?);
        let version =
            *VERSION.get_or_init(|| crate::version::of_library(library.path()).unwrap_or(0));
        Some(Attached { table, address: route.slots.map_or(0, |slots| slots.address), version })
    })
}

pub(crate) fn describe(thread: &mut Thread) {
    describe_route(thread);
    library::describe(thread);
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
