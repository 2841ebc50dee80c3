//! Code objects and their kernels. A context is told of each once, however late it starts, and of
//! the unloading of all that it was told of.

use super::invoke;
use crate::contexts::Context;
use rocprof_core::{Listener, Phase};
use rocprof_os::{List, PerProcess};
use rocprof_os::{ReentrantLock, lock};
use rocprof_record::{ContextSet, Op};
use rocprof_sdk_sys::*;
use rocprof_source_hsa::{ExecutableId, Observer};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::sync::Mutex;

static SUBSCRIBERS: List<Subscriber> = List::new();
/// Held while clients are told, so that an unloading never overtakes its loading.
static TELLING: ReentrantLock = ReentrantLock::new();
static STATE: PerProcess<Mutex<State>> = PerProcess::new();

struct Subscriber {
    context: &'static Context,
    of_objects: Option<Listener>,
    of_kernels: Option<Listener>,
    of_host_kernels: Option<Listener>,
}

#[derive(Default)]
struct State {
    /// By executable and context.
    told: BTreeMap<(ExecutableId, usize), Vec<Told>>,
    /// Clients keep these pointers, even after the unloading.
    texts: FxHashSet<&'static CStr>,
}

/// Each with the context's own word.
struct Told {
    object: (rocprofiler_callback_tracing_code_object_load_data_t, u64),
    kernels: Vec<(rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t, u64)>,
}

// SAFETY: its pointers are to texts that last for good.
unsafe impl Send for Told {}

impl State {
    fn keep(&mut self, text: CString) -> *const c_char {
        let known = self.texts.get(text.as_c_str()).copied();
        let kept = known.unwrap_or_else(|| Box::leak(text.into_boxed_c_str()));
        self.texts.insert(kept);
        kept.as_ptr()
    }
}

impl Subscriber {
    fn invoke(&self, phase: Phase, told: &mut Told) {
        // Copies, which the client may spoil.
        if let Some(listener) = &self.of_objects {
            invoke(listener, phase, &mut { told.object.0 }, &mut told.object.1);
        }
        if let Some(listener) = &self.of_kernels {
            told.kernels
                .iter_mut()
                .for_each(|(facts, word)| invoke(listener, phase, &mut { *facts }, word));
        }
        // The ABI has no word of their unloading.
        if let (Some(listener), Phase::Enter) = (&self.of_host_kernels, phase) {
            for (kernel, _) in &told.kernels {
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
        let _turn = TELLING.take();
        for executable in rocprof_source_hsa::executables() {
            let key = (executable, self.context.core.index());
            let mut state = lock(STATE.get());
            if state.told.contains_key(&key) {
                continue;
            }
            // A callback may load another, and so come back here.
            state.told.insert(key, Vec::new());
            let describe = |object: rocprof_source_hsa::CodeObject| {
                let (mut facts, kernels) = (object.facts, object.kernels.into_iter());
                facts.uri = state.keep(object.uri);
                let kernels = kernels.map(|mut kernel| {
                    kernel.facts.kernel_name = state.keep(kernel.name);
                    (kernel.facts, 0)
                });
                Told { object: (facts, 0), kernels: kernels.collect() }
            };
            let mut objects: Vec<Told> =
                rocprof_source_hsa::code_objects_of(executable).into_iter().map(describe).collect();
            drop(state);
            objects.iter_mut().for_each(|told| self.invoke(Phase::Enter, told));
            lock(STATE.get()).told.insert(key, objects);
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
    Context::all().for_each(|context| context.completions.flush());
    unload(|&(id, _)| id == executable);
}

/// Their client is ending.
pub(crate) fn unload_for(contexts: ContextSet) {
    unload(|&(_, context)| contexts.intersects(ContextSet::only(context)));
}

fn unload(is_gone: impl Fn(&(ExecutableId, usize)) -> bool) {
    let Some(state) = STATE.peek() else { return };
    let _turn = TELLING.take();
    let gone: Vec<_> = lock(state).told.extract_if(.., |key, _| is_gone(key)).collect();
    for ((_, context), objects) in gone.into_iter().rev() {
        let subscriber =
            SUBSCRIBERS.iter().find(|subscriber| subscriber.context.core.index() == context);
        for mut told in objects.into_iter().rev() {
            subscriber.inspect(|subscriber| subscriber.invoke(Phase::Exit, &mut told));
        }
    }
}
