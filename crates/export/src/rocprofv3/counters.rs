//! Counters and their values, as JSON.

use super::Agents;
use crate::syntax::json::{List, Object, set_handle};
use rocprof_counter_values::{About, Dimension, Reading};
use std::collections::BTreeMap;

/// Zero is no counter.
fn handle(column: usize) -> u64 {
    column as u64 + 1
}

fn describe_dimension(object: &mut Object, dimension: Dimension, size: usize) {
    object.set("id", dimension as u64 + 1).set("instance_size", size as u64);
    object.set("name", dimension.name());
}

pub(super) fn describe(object: &mut Object, about: &About, agents: &Agents) {
    set_handle(object, "agent_id", agents.get(about.agent).map_or(0, |agent| agent.handle()));
    set_handle(object, "id", handle(about.column));
    object.set("is_constant", 0u64).set("is_derived", u64::from(about.expression.is_some()));
    object.set("name", about.name).set("description", about.description);
    object.set("block", about.event.map_or("", |(block, _)| block));
    object.set("expression", about.expression.unwrap_or_default());
    let axes = &about.shape.0;
    object.list("dimensions", |list| {
        for axis in axes {
            list.push(|object| describe_dimension(object, axis.dimension, axis.indices.len()));
        }
    });
    object.list("instances", |list| {
        for (number, place) in (0u64..).zip(about.shape.places()) {
            let indices = |list: &mut List| {
                for dimension in axes.iter().map(|axis| axis.dimension) {
                    let index = u64::from(place[dimension as usize]);
                    list.push(|it| {
                        _ = it.set("dimension_name", dimension.name()).set("index", index)
                    });
                }
            };
            list.push(|instance| {
                instance.set("instance_id", number).set("counter_id", handle(about.column));
                instance.list("dimensions", indices);
            });
        }
    });
}

/// Each that any of the counters has, at its greatest size.
pub(super) fn list_dimensions(list: &mut List, counters: &[About]) {
    let mut sizes = BTreeMap::<Dimension, usize>::new();
    for axis in counters.iter().flat_map(|about| &about.shape.0) {
        let size = sizes.entry(axis.dimension).or_default();
        *size = axis.indices.len().max(*size);
    }
    for (dimension, size) in sizes {
        list.push(|object| describe_dimension(object, dimension, size));
    }
}

/// One for each sample, in the order of its counter's `instances`.
pub(super) fn list_records(list: &mut List, reading: &Reading) {
    for value in &reading.values {
        for &sample in reading.samples(value) {
            list.push(|record| {
                set_handle(record, "counter_id", handle(value.column));
                record.set("value", sample);
            });
        }
    }
}
