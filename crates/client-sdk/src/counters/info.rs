//! Answers a client's queries about a counter, and about the ID of one of its values.

use super::Agent;
use super::catalog::{Entry, group_of};
use crate::status::{INVALID_ARGUMENT, Status, require, run_exported, write_output};
use rocprof_counters::{Coordinates, Dimension, Shape};
use rocprof_sdk_sys::*;
use std::ffi::{CString, c_char, c_void};

/// The low bits of a value's ID, which hold its index in each dimension. The counter's ID is above
/// them.
const PLACE_BITS: u32 = 48;
const DIMENSION_BITS: u32 = 6;

pub(super) fn value_id(counter: rocprofiler_counter_id_t, place: Coordinates) -> u64 {
    let index =
        |id: u64, &index: &u8| (id << DIMENSION_BITS) + u64::from(index) % (1 << DIMENSION_BITS);
    counter.handle << PLACE_BITS | place.iter().rev().fold(0, index)
}

/// `rocprofiler_counter_info_v0_t`.
#[repr(C)]
struct Info {
    id: rocprofiler_counter_id_t,
    texts: [*const c_char; 4],
    /// Bit 0 says whether the counter is a constant, and bit 1 whether it is derived.
    bits: u8,
}

/// `rocprofiler_counter_info_v1_t` as ABI 1.0 had it. The structure has grown since, and nothing says
/// which of the two a caller has room for.
#[repr(C)]
struct InfoWithDimensions {
    size: u64,
    info: Info,
    dimensions: LeakedList<rocprofiler_counter_record_dimension_info_t>,
    instances: LeakedList<rocprofiler_counter_record_dimension_instance_info_t>,
}

/// A count, and that many pointers to items that are never freed.
#[derive(Clone, Copy)]
#[repr(C)]
struct LeakedList<T>(u64, *mut *const T);

impl<T> FromIterator<T> for LeakedList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let items = Vec::from_iter(items).leak().iter().map(std::ptr::from_ref);
        let pointers = Vec::from_iter(items).leak();
        Self(pointers.len() as u64, pointers.as_mut_ptr())
    }
}

pub(super) struct Dimensions {
    list: Vec<rocprofiler_counter_record_dimension_info_t>,
    kept: LeakedList<rocprofiler_counter_record_dimension_info_t>,
    instances: LeakedList<rocprofiler_counter_record_dimension_instance_info_t>,
}

// SAFETY: what the pointers point at never changes and is never freed.
unsafe impl Sync for Dimensions {}
// SAFETY: as above.
unsafe impl Send for Dimensions {}

impl Dimensions {
    fn of(entry: &'static Entry) -> &'static Self {
        entry.dimensions.get_or_init(|| {
            // In the ABI, a counter with a single value has one instance.
            let single = Shape::of_extents([(Dimension::Instance, 1)]);
            let shape = if entry.shape.0.is_empty() { &single } else { &entry.shape };
            let describe =
                |axis: &rocprof_counters::Axis| rocprofiler_counter_record_dimension_info_t {
                    name: CString::new(axis.dimension.name()).unwrap_or_default().into_raw(),
                    instance_size: axis.indices.len(),
                    id: axis.dimension as u64 + 1,
                };
            let list: Vec<_> = shape.0.iter().map(describe).collect();
            let instance = |place: Coordinates| {
                let index = |dimension: &rocprofiler_counter_record_dimension_info_t| {
                    rocprofiler_counter_dimension_info_t {
                        size: size_of::<rocprofiler_counter_dimension_info_t>() as u64,
                        dimension_name: dimension.name,
                        index: place[dimension.id as usize - 1].into(),
                    }
                };
                let LeakedList(dimensions_count, dimensions) = list.iter().map(index).collect();
                rocprofiler_counter_record_dimension_instance_info_t {
                    size: size_of::<rocprofiler_counter_record_dimension_instance_info_t>() as u64,
                    instance_id: value_id(entry.id, place),
                    counter_id: entry.id.handle,
                    dimensions_count,
                    dimensions,
                }
            };
            let instances = shape.places().map(instance).collect();
            Self { kept: list.iter().copied().collect(), instances, list }
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_query_counter_info(
    id: rocprofiler_counter_id_t,
    version: rocprofiler_counter_info_version_id_t,
    place: *mut c_void,
) -> Status {
    run_exported(|| {
        require(!place.is_null(), INVALID_ARGUMENT)?;
        let entry = Entry::find(id)?;
        let bits = u8::from(entry.is_constant) | u8::from(!entry.texts[3].is_empty()) << 1;
        let info = Info { id, texts: entry.texts.each_ref().map(|text| text.as_ptr()), bits };
        match version {
            // SAFETY: the client passes the structure of that version.
            ROCPROFILER_COUNTER_INFO_VERSION_0 => unsafe { place.cast::<Info>().write(info) },
            ROCPROFILER_COUNTER_INFO_VERSION_1 => {
                let Dimensions { kept: dimensions, instances, .. } = *Dimensions::of(entry);
                let size = size_of::<InfoWithDimensions>() as u64;
                let whole = InfoWithDimensions { size, info, dimensions, instances };
                // SAFETY: as above.
                unsafe { place.cast::<InfoWithDimensions>().write(whole) };
            }
            _ => return Err(ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI),
        }
        Ok(())
    })
}

type OnDimensions = extern "C-unwind" fn(
    rocprofiler_counter_id_t,
    *const rocprofiler_counter_record_dimension_info_t,
    usize,
    *mut c_void,
) -> Status;

#[unsafe(no_mangle)]
extern "C-unwind" fn rocprofiler_iterate_counter_dimensions(
    id: rocprofiler_counter_id_t,
    callback: Option<OnDimensions>,
    data: *mut c_void,
) -> Status {
    let mut found = None;
    let status = run_exported(|| {
        found = Some((callback.ok_or(INVALID_ARGUMENT)?, &Dimensions::of(Entry::find(id)?).list));
        Ok(())
    });
    if let Some((callback, list)) = found {
        callback(id, list.as_ptr(), list.len(), data);
    }
    status
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_counter_instance_count(
    agent: rocprofiler_agent_id_t,
    id: rocprofiler_counter_id_t,
    count: Option<&mut usize>,
) -> Status {
    run_exported(|| {
        let (entry, count) = (Entry::find(id)?, count.ok_or(INVALID_ARGUMENT)?);
        // Two GPUs of one architecture can differ. Some clients pass no agent.
        let group = Agent::find(agent).and_then(|agent| group_of(agent.device.facts(), &[entry]));
        let evaluator = group.ok().and_then(|group| group.evaluator().ok());
        *count = evaluator.as_ref().map_or(&entry.shape, |own| own.shape(0)).value_count();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_record_counter_id(
    value: rocprofiler_counter_instance_id_t,
    id: Option<&mut rocprofiler_counter_id_t>,
) -> Status {
    write_output(id, rocprofiler_counter_id_t { handle: value >> PLACE_BITS })
}

/// Returns a value's index in a dimension. Dimension 0 gives the bits of all its indices.
#[unsafe(no_mangle)]
extern "C" fn rocprofiler_query_record_dimension_position(
    value: rocprofiler_counter_instance_id_t,
    dimension: rocprofiler_counter_dimension_id_t,
    position: Option<&mut usize>,
) -> Status {
    let place = value as usize % (1 << PLACE_BITS);
    match dimension {
        0 => write_output(position, place),
        _ if dimension > size_of::<Coordinates>() as u64 => ROCPROFILER_STATUS_ERROR_DIM_NOT_FOUND,
        _ => write_output(
            position,
            (place >> ((dimension as u32 - 1) * DIMENSION_BITS)) % (1 << DIMENSION_BITS),
        ),
    }
}
