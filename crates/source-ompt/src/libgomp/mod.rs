//! GCC's libgomp, which has no OMPT interface.
//!
//! Compiled code calls libgomp for each construct, and gives it a function for the body of each
//! region and task. We wrap those calls and those functions, and make from them the same records as
//! from libomp's callbacks. The program keeps its runtime, and passes no barrier of ours.

mod call;
mod locks;
mod parallel;
mod tasks;
mod waits;
mod worker;

pub(crate) use worker::unreported_end;

use crate::abi::{mutex, sync};
use crate::runtime::is_libomp;
use call::{Function, Wrapper};
use rocprof_core::{Thread, is_kind_selected};
use rocprof_os::{Hook, Library, Object, transparently};
use rocprof_record::Kind;
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static HAS_RUN_A_REGION: AtomicBool = AtomicBool::new(false);
static HAS_MISSED_A_COPY: AtomicBool = AtomicBool::new(false);

/// Returns whether an object is a copy of libgomp, whatever its name. Python's wheels rename it,
/// and libomp, which has the same functions, may be installed under its name.
pub fn is_libgomp(object: &Object) -> bool {
    object.definition(c"GOMP_parallel").is_some() && !is_libomp(object)
}

/// Returns whether a libgomp has begun a region through our wrappers.
pub fn has_libgomp_run() -> bool {
    HAS_RUN_A_REGION.load(Relaxed)
}

/// Wraps the functions of one copy of libgomp, if OpenMP is to be traced.
pub fn attach_to_libgomp(library: &'static Library) {
    if !is_kind_selected(Kind::Ompt) {
        return;
    }
    let mut plan = Plan { library, functions: Vec::new() };
    if plan.add_all().is_none() {
        HAS_MISSED_A_COPY.store(true, Relaxed);
        return Thread::describe_now(describe);
    }
    call::find_own_code();
    worker::prepare();
    let hooks: Vec<_> = (plan.functions.iter())
        .map(|(name, it)| Hook { name, wrapper: it.entry_point(), original: &it.original })
        .collect();
    // SAFETY: an entry point takes any integer arguments, and its wrapper knows those of its function.
    let wrapped = unsafe { library.interpose(&hooks) };
    tracing::info!("attached to {wrapped} functions of {:?}", library.path());
}

pub(crate) fn describe(thread: &mut Thread) {
    if HAS_RUN_A_REGION.load(Relaxed) {
        thread.note(Kind::Ompt.name(), true, "GCC's libgomp");
    }
    if HAS_MISSED_A_COPY.load(Relaxed) {
        thread.note(Kind::Ompt.name(), false, "some of the many copies of libgomp");
    }
}

/// Makes the trace name libgomp. That waits for its first region, since a library that is loaded
/// may never be called, as when libomp is preloaded.
#[inline(always)]
fn note_region() {
    #[cold]
    fn note_first() {
        HAS_RUN_A_REGION.store(true, Relaxed);
        transparently(|| Thread::describe_now(describe));
    }

    if !HAS_RUN_A_REGION.load(Relaxed) {
        note_first();
    }
}

/// Collects the functions of one copy of libgomp that are to be wrapped.
struct Plan {
    library: &'static Library,
    functions: Vec<(CString, &'static Function)>,
}

impl Plan {
    /// Returns `None` if there are not enough entry points left.
    fn add_all(&mut self) -> Option<()> {
        let team = "omp_get_thread_num omp_get_num_threads omp_get_max_threads";
        self.add("GOMP_parallel GOMP_parallel_sections", parallel::region::<5>, 0, team)?;
        self.add("GOMP_parallel_reductions", parallel::region::<4>, parallel::REDUCES, team)?;
        let loops = "GOMP_parallel_loop_static GOMP_parallel_loop_dynamic GOMP_parallel_loop_guided \
            GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_dynamic \
            GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_nonmonotonic_runtime \
            GOMP_parallel_loop_maybe_nonmonotonic_runtime";
        self.add(loops, parallel::region::<8>, 0, team)?;

        // GCC calls the first two for an explicit barrier, and after a `single` or a static loop.
        self.add("GOMP_barrier GOMP_barrier_cancel", waits::wait, sync::BARRIER, "")?;
        let ends = "GOMP_loop_end GOMP_loop_end_cancel GOMP_sections_end GOMP_sections_end_cancel";
        self.add(ends, waits::wait, sync::BARRIER_IMPLICIT_WORKSHARE, "")?;
        let own_barriers = "GOMP_single_copy_end GOMP_workshare_task_reduction_unregister";
        self.add(own_barriers, waits::wait, sync::BARRIER_IMPLEMENTATION, "")?;
        self.add("GOMP_single_copy_start", waits::await_copy, sync::BARRIER_IMPLEMENTATION, "")?;
        self.add("GOMP_taskwait GOMP_taskwait_depend", waits::wait, sync::TASKWAIT, "")?;
        self.add("GOMP_taskgroup_end", waits::wait, sync::TASKGROUP, "")?;

        self.add("GOMP_task", tasks::task, 0, "")?;
        self.add("GOMP_taskloop GOMP_taskloop_ull", tasks::taskloop, 0, "")?;

        let unnamed =
            [("critical", mutex::CRITICAL), ("atomic", mutex::ATOMIC), ("ordered", mutex::ORDERED)];
        for (construct, kind) in unnamed {
            let start = format!("GOMP_{construct}_start");
            self.add(&start, locks::acquire, kind, &start)?;
            self.add(&format!("GOMP_{construct}_end"), locks::release, kind, &start)?;
        }
        self.add("GOMP_critical_name_start", locks::acquire, mutex::CRITICAL, "")?;
        self.add("GOMP_critical_name_end", locks::release, mutex::CRITICAL, "")?;
        // Fortran's names end in an underscore.
        ["", "_"].into_iter().try_for_each(|suffix| self.add_locks(suffix))
    }

    fn add_locks(&mut self, suffix: &str) -> Option<()> {
        let name = |action: &str| format!("omp_{action}_lock{suffix}");
        self.add(&name("init"), locks::init, mutex::LOCK, "")?;
        self.add(&name("destroy"), locks::destroy, mutex::LOCK, "")?;
        self.add(&name("set"), locks::acquire, mutex::LOCK, "")?;
        self.add(&name("unset"), locks::release, mutex::LOCK, "")?;
        self.add(&name("test"), locks::test, mutex::TEST_LOCK, "")?;

        let counting = [name("test_nest"), name("unset_nest")].join(" ");
        self.add(&name("init_nest"), locks::init, mutex::NEST_LOCK, "")?;
        self.add(&name("destroy_nest"), locks::destroy, mutex::NEST_LOCK, "")?;
        self.add(&name("set_nest"), locks::acquire_nested, mutex::NEST_LOCK, &counting)?;
        self.add(&name("unset_nest"), locks::release_nested, mutex::NEST_LOCK, &counting)?;
        self.add(&name("test_nest"), locks::test, mutex::TEST_NEST_LOCK, "")
    }

    /// Adds the functions in `names`, unless the library lacks one of those in `related`, which
    /// their wrapper needs. Spaces separate the names, so that the loader has no table to relocate.
    fn add(&mut self, names: &str, wrapper: Wrapper, kind: u8, related: &str) -> Option<()> {
        let split = |names: &str| -> Vec<CString> {
            names.split_whitespace().filter_map(|name| CString::new(name).ok()).collect()
        };
        let related: Option<Vec<_>> =
            split(related).iter().map(|name| self.library.export(name)).collect();
        if let Some(related) = related {
            for name in split(names) {
                self.functions.push((name, Function::new(wrapper, kind, &related)?));
            }
        }
        Some(())
    }
}
