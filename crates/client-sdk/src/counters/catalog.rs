//! Gives counters their IDs. Each architecture has IDs of its own, assigned when a client first
//! asks.

use super::Agent;
use crate::status::{INVALID_ARGUMENT, Result, Status, list, require, run_exported};
use rocprof_counters::{
    Column, Definition, Definitions, Error, Gpu, Group, InputLocation, Meaning, Shape,
};
use rocprof_os::{lock, warn};
use rocprof_sdk_sys::*;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::sync::{Mutex, OnceLock};

/// A value's ID has 16 bits for its counter.
const MAX_ID: usize = u16::MAX as usize;
const LOADED: &str = "rocprofiler_load_counter_definition";

static CATALOG: Mutex<Catalog> =
    Mutex::new(Catalog { architectures: BTreeMap::new(), entries: Vec::new(), loaded: None });

pub(super) struct Entry {
    pub(super) id: rocprofiler_counter_id_t,
    pub(super) architecture: String,
    pub(super) name: String,
    /// The name, the description, the block and the expression, any of which may be empty.
    pub(super) texts: [CString; 4],
    pub(super) is_constant: bool,
    pub(super) shape: Shape,
    pub(super) dimensions: OnceLock<super::info::Dimensions>,
}

struct Catalog {
    architectures: BTreeMap<String, Definitions>,
    /// The counters. An ID is the index plus one.
    entries: Vec<&'static Entry>,
    /// A client's own YAML, and whether it adds to the usual definitions.
    loaded: Option<(String, bool)>,
}

/// Returns a function that prints an error's cause, which a status cannot carry, and returns
/// `status`.
pub(super) fn warn_as(status: Status) -> impl Fn(Error) -> Status {
    move |cause| {
        warn(format_args!("a client's counters: {cause}"));
        status
    }
}

impl Entry {
    pub(super) fn find(id: rocprofiler_counter_id_t) -> Result<&'static Self> {
        let found = lock(&CATALOG).entries.get((id.handle as usize).wrapping_sub(1)).copied();
        found.ok_or(ROCPROFILER_STATUS_ERROR_COUNTER_NOT_FOUND)
    }
}

fn shape_of(name: &str, gpu: &Gpu, definitions: &Definitions) -> std::result::Result<Shape, Error> {
    Ok(Group::new(gpu, definitions, vec![Column::named(name)])?.evaluator()?.shape(0).clone())
}

impl Catalog {
    fn definitions(&mut self, gpu: &Gpu) -> Result<&mut Definitions> {
        let architecture = &gpu.architecture;
        if !self.architectures.contains_key(architecture) {
            let definitions = self.read(architecture).map_err(warn_as(ROCPROFILER_STATUS_ERROR))?;
            let is_known = !definitions.is_empty() && !gpu.blocks.is_empty();
            require(is_known, ROCPROFILER_STATUS_ERROR_AGENT_ARCH_NOT_SUPPORTED)?;
            for name in gpu.properties.keys().filter(|name| definitions.get(name).is_none()) {
                self.add(gpu, name, None, Shape::default())?;
            }
            // One that this GPU cannot count is not offered.
            for definition in definitions.iter() {
                if let Ok(shape) = shape_of(&definition.name, gpu, &definitions) {
                    self.add(gpu, &definition.name, Some(definition), shape)?;
                }
            }
            self.architectures.insert(architecture.clone(), definitions);
        }
        self.architectures.get_mut(architecture).ok_or(ROCPROFILER_STATUS_ERROR)
    }

    fn read(&self, architecture: &str) -> std::result::Result<Definitions, Error> {
        let mut definitions = match self.loaded {
            Some((_, false)) => Definitions::none(architecture),
            _ => Definitions::load(architecture, &rocprof_settings::environment)?,
        };
        self.loaded.iter().try_for_each(|(yaml, _)| definitions.add_yaml(yaml, LOADED))?;
        Ok(definitions)
    }

    fn add(
        &mut self,
        gpu: &Gpu,
        name: &str,
        definition: Option<&Definition>,
        shape: Shape,
    ) -> Result<rocprofiler_counter_id_t> {
        require(self.entries.len() < MAX_ID, ROCPROFILER_STATUS_ERROR_OUT_OF_RESOURCES)?;
        let about = definition.map_or("A property of the GPU", |found| &found.description);
        let texts = match definition.map(|found| &found.meaning) {
            Some(Meaning::Hardware { block, .. }) => [name, about, block, ""],
            Some(Meaning::Derived { expression, .. }) => [name, about, "", expression],
            None => [name, about, "", ""],
        };
        let id = rocprofiler_counter_id_t { handle: self.entries.len() as u64 + 1 };
        self.entries.push(Box::leak(Box::new(Entry {
            id,
            architecture: gpu.architecture.clone(),
            name: name.to_owned(),
            texts: texts.map(|text| CString::new(text).unwrap_or_default()),
            is_constant: definition.is_none(),
            shape,
            dimensions: OnceLock::new(),
        })));
        Ok(id)
    }
}

/// Returns these counters as one group on that GPU.
pub(super) fn group_of(gpu: &Gpu, entries: &[&Entry]) -> Result<Group> {
    const NOT_VALID: Status = ROCPROFILER_STATUS_ERROR_METRIC_NOT_VALID_FOR_AGENT;
    require(entries.iter().all(|entry| entry.architecture == gpu.architecture), NOT_VALID)?;
    let columns = entries.iter().map(|entry| Column::named(&entry.name)).collect();
    Group::new(gpu, lock(&CATALOG).definitions(gpu)?, columns).map_err(warn_as(NOT_VALID))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn rocprofiler_iterate_agent_supported_counters(
    agent: rocprofiler_agent_id_t,
    callback: Option<
        extern "C-unwind" fn(
            rocprofiler_agent_id_t,
            *mut rocprofiler_counter_id_t,
            usize,
            *mut c_void,
        ) -> Status,
    >,
    data: *mut c_void,
) -> Status {
    let mut ids = Vec::new();
    let status = run_exported(|| {
        let (gpu, mut catalog) = (Agent::find(agent)?.device.facts(), lock(&CATALOG));
        catalog.definitions(gpu)?;
        let own = catalog.entries.iter().filter(|entry| entry.architecture == gpu.architecture);
        ids.extend(own.map(|entry| entry.id));
        require(callback.is_some(), INVALID_ARGUMENT)
    });
    // The callback runs outside the panic guard and the lock, because a client queries each counter
    // from it, and may throw.
    let callback = callback.filter(|_| status == ROCPROFILER_STATUS_SUCCESS);
    callback.map_or(status, |callback| callback(agent, ids.as_mut_ptr(), ids.len(), data))
}

/// # Safety
/// As [`list`].
unsafe fn text(start: *const c_char, bytes: usize) -> Result<String> {
    // SAFETY: the caller's promise.
    let bytes = unsafe { list(start.cast::<u8>(), bytes) }?;
    Ok(String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_create_counter(
    name: *const c_char,
    name_bytes: usize,
    expression: *const c_char,
    expression_bytes: usize,
    description: *const c_char,
    description_bytes: usize,
    agent: rocprofiler_agent_id_t,
    id: Option<&mut rocprofiler_counter_id_t>,
) -> Status {
    run_exported(|| {
        // SAFETY: the client passes that many bytes of each.
        let (name, expression, about) = unsafe {
            let about = text(description, description_bytes).unwrap_or_default();
            (text(name, name_bytes)?, text(expression, expression_bytes)?, about)
        };
        let (id, gpu) = (id.ok_or(INVALID_ARGUMENT)?, Agent::find(agent)?.device.facts());
        let meaning = Meaning::Derived { expression, takes_totals: false };
        let new = Definition::new(&name, &about, meaning, InputLocation::default());
        let (new, mut catalog) = (new.map_err(warn_as(INVALID_ARGUMENT))?, lock(&CATALOG));
        let known = catalog.definitions(gpu)?;
        let is_taken = known.get(&name).is_some_and(|found| found.name == name);
        require(!is_taken && !gpu.properties.contains_key(&name), INVALID_ARGUMENT)?;
        let mut with_new = known.clone();
        with_new.add(new.clone());
        let shape = shape_of(&name, gpu, &with_new);
        let shape = shape.map_err(warn_as(ROCPROFILER_STATUS_ERROR_AST_GENERATION_FAILED))?;
        *known = with_new;
        *id = catalog.add(gpu, &name, Some(&new), shape)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_load_counter_definition(
    yaml: *const c_char,
    bytes: usize,
    flags: rocprofiler_counter_flag_t,
) -> Status {
    run_exported(|| {
        // SAFETY: the client passes that many bytes.
        let (yaml, mut catalog) = (unsafe { text(yaml, bytes) }?, lock(&CATALOG));
        require(catalog.entries.is_empty(), ROCPROFILER_STATUS_ERROR)?;
        if !yaml.is_empty() {
            Definitions::default().add_yaml(&yaml, LOADED).map_err(warn_as(INVALID_ARGUMENT))?;
            catalog.loaded = Some((yaml, flags == ROCPROFILER_COUNTER_FLAG_APPEND_DEFINITION));
        }
        Ok(())
    })
}
