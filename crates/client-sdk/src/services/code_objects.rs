//! Reports code objects and their kernels. A context gets each load once, however late it starts,
//! and gets the unload of everything whose load it got, unless its library's destructors have run.

use super::invoke;
use crate::contexts::Context;
use rocprof_core::{ExactSet, Listener, Phase};
use rocprof_os::{List, PerProcess};
use rocprof_os::{ReentrantLock, lock};
use rocprof_record::Op;
use rocprof_sdk_sys::*;
use rocprof_source_hsa::{ExecutableId, Observer};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::sync::Mutex;

static SUBSCRIBERS: List<Subscriber> = List::new();
/// Held while clients are called, so that the report of an unload never overtakes that of its load.
static REPORTING: ReentrantLock = ReentrantLock::new();
static STATE: PerProcess<Mutex<State>> = PerProcess::new();

struct Subscriber {
    context: &'static Context,
    of_objects: Option<Listener>,
    of_kernels: Option<Listener>,
    of_host_kernels: Option<Listener>,
}

#[derive(Default)]
struct State {
    /// What has been reported, by executable and index of context.
    reported: BTreeMap<(ExecutableId, usize), Vec<ReportedObject>>,
    /// The strings given to clients, which keep the pointers even after the unload.
    texts: FxHashSet<&'static CStr>,
}

/// A reported code object and its kernels, each with the context's user data.
struct ReportedObject {
    object: (rocprofiler_callback_tracing_code_object_load_data_t, u64),
    kernels: Vec<(rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t, u64)>,
}

// SAFETY: its pointers are to strings that are never freed.
unsafe impl Send for ReportedObject {}

impl State {
    fn keep(&mut self, text: CString) -> *const c_char {
        let known = self.texts.get(text.as_c_str()).copied();
        let kept = known.unwrap_or_else(|| Box::leak(text.into_boxed_c_str()));
        self.texts.insert(kept);
        kept.as_ptr()
    }
}

impl Subscriber {
    fn invoke(&self, phase: Phase, reported: &mut ReportedObject) {
        // The client gets copies of the payloads, since it may change them.
        if let Some(listener) = &self.of_objects {
            invoke(listener, phase, &mut { reported.object.0 }, &mut reported.object.1);
        }
        if let Some(listener) = &self.of_kernels {
            for (payload, user_data) in &mut reported.kernels {
                invoke(listener, phase, &mut { *payload }, user_data);
            }
        }
        // The ABI does not report the unload of a host kernel.
        if let (Some(listener), Phase::Enter) = (&self.of_host_kernels, phase) {
            for (kernel, _) in &reported.kernels {
                // SAFETY: it is one of the texts that are kept.
                let name = unsafe { CStr::from_ptr(kernel.kernel_name) };
                if let Some(mut host) = rocprof_source_hip::host_kernel(name) {
                    (host.host_function_id, host.kernel_id) = (kernel.kernel_id, kernel.kernel_id);
                    host.code_object_id = kernel.code_object_id;
                    invoke(listener, phase, &mut host, &mut 0);
                }
            }
        }
    }

    fn catch_up(&self) {
        let _guard = REPORTING.take();
        for executable in rocprof_source_hsa::executables() {
            let key = (executable, self.context.core.index());
            let mut state = lock(STATE.get());
            if state.reported.contains_key(&key) {
                continue;
            }
            // The entry goes in first, because a callback may load another executable and so come
            // back here.
            state.reported.insert(key, Vec::new());
            let describe = |object: rocprof_source_hsa::CodeObject| {
                let (mut facts, kernels) = (object.facts, object.kernels.into_iter());
                facts.uri = state.keep(object.uri);
                let kernels = kernels.map(|mut kernel| {
                    kernel.facts.kernel_name = state.keep(kernel.name);
                    (kernel.facts, 0)
                });
                ReportedObject { object: (facts, 0), kernels: kernels.collect() }
            };
            let mut objects: Vec<ReportedObject> =
                rocprof_source_hsa::code_objects_of(executable).into_iter().map(describe).collect();
            drop(state);
            for reported in objects.iter_mut() {
                self.invoke(Phase::Enter, reported);
            }
            lock(STATE.get()).reported.insert(key, objects);
        }
    }
}

pub(super) fn subscribe(
    context: &'static Context,
    listeners: impl Iterator<Item = Listener> + Clone,
) {
    let find =
        |operation: u32| listeners.clone().find(|listener| listener.operation == operation as i32);
    SUBSCRIBERS.push(Subscriber {
        context,
        of_objects: find(ROCPROFILER_CODE_OBJECT_LOAD),
        of_kernels: find(ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER),
        of_host_kernels: find(ROCPROFILER_CODE_OBJECT_HOST_KERNEL_SYMBOL_REGISTER),
    });
    rocprof_source_hsa::observe_executables(Observer { loaded, unloading });
    context.core.select_without_records([Op::CODE_OBJECT]);
}

/// Reports to a context the code objects that it has not yet been given.
pub(crate) fn catch_up(context: &Context) {
    SUBSCRIBERS
        .iter()
        .filter(|subscriber| std::ptr::eq(subscriber.context, context))
        .for_each(Subscriber::catch_up);
}

fn loaded() {
    SUBSCRIBERS
        .iter()
        .filter(|subscriber| subscriber.context.core.is_started())
        .for_each(Subscriber::catch_up);
}

fn unloading(executable: ExecutableId) {
    // A client looks a kernel's name up when that kernel completes.
    for context in Context::all() {
        context.completions.flush();
    }
    unload(|&(id, _)| id == executable);
}

/// Reports everything as unloaded to these contexts, whose client is about to end.
pub(crate) fn unload_for(contexts: ExactSet) {
    unload(|&(_, context)| contexts.contains(context));
}

/// Makes sure that these contexts get no unload of what they have been given so far.
pub(crate) fn forget_for(contexts: ExactSet) {
    if let Some(state) = STATE.peek() {
        lock(state).reported.retain(|&(_, context), _| !contexts.contains(context));
    }
}

fn unload(is_gone: impl Fn(&(ExecutableId, usize)) -> bool) {
    let Some(state) = STATE.peek() else { return };
    let _guard = REPORTING.take();
    let gone: Vec<_> = lock(state).reported.extract_if(.., |key, _| is_gone(key)).collect();
    for ((_, context), objects) in gone.into_iter().rev() {
        let subscriber =
            SUBSCRIBERS.iter().find(|subscriber| subscriber.context.core.index() == context);
        for mut reported in objects.into_iter().rev() {
            if let Some(subscriber) = subscriber {
                subscriber.invoke(Phase::Exit, &mut reported);
            }
        }
    }
}
