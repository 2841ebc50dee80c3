//! Describes counters and their values in rocprofv3's JSON.

use super::Agents;
use crate::syntax::json::{Handle, handle};
use rocprof_counter_values::{ColumnInfo, Dimension, Reading};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Returns the ID of a column's counter. Zero is no counter.
fn counter_id(column: usize) -> u64 {
    column as u64 + 1
}

fn describe_dimension((dimension, size): (Dimension, usize)) -> Value {
    json!({ "id": dimension as u64 + 1, "instance_size": size, "name": dimension.name() })
}

pub(super) fn describe(info: &ColumnInfo, agents: &Agents) -> Value {
    let (axes, id) = (&info.shape.0, counter_id(info.column));
    let sizes = axes.iter().map(|axis| (axis.dimension, axis.indices.len()));
    let instances = info.shape.places().enumerate().map(|(number, position)| {
        let indices = axes.iter().map(|axis| {
            let index = position[axis.dimension as usize];
            json!({ "dimension_name": axis.dimension.name(), "index": index })
        });
        json!({ "instance_id": number, "counter_id": id, "dimensions": Value::from_iter(indices) })
    });
    json!({
        "agent_id": agents.handle_of(Some(info.agent)),
        "id": handle(id),
        "is_constant": 0,
        "is_derived": u64::from(info.expression.is_some()),
        "name": info.name,
        "description": info.description,
        "block": info.event.map_or("", |(block, _)| block),
        "expression": info.expression.unwrap_or_default(),
        "dimensions": Value::from_iter(sizes.map(describe_dimension)),
        "instances": Value::from_iter(instances),
    })
}

/// Lists every dimension that any of the counters has, at its greatest size.
pub(super) fn describe_dimensions(counters: &[ColumnInfo]) -> Value {
    let mut sizes = BTreeMap::<Dimension, usize>::new();
    for axis in counters.iter().flat_map(|info| &info.shape.0) {
        let size = sizes.entry(axis.dimension).or_default();
        *size = axis.indices.len().max(*size);
    }
    sizes.into_iter().map(describe_dimension).collect()
}

/// Serializes as a record for each sample of a dispatch, in the order of its counter's `instances`.
pub(super) struct Samples<'a>(pub(super) &'a Reading);

impl Serialize for Samples<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Sample {
            counter_id: Handle,
            value: f64,
        }

        serializer.collect_seq(self.0.values.iter().flat_map(|counter| {
            let sample = |&value| Sample { counter_id: handle(counter_id(counter.column)), value };
            self.0.samples(counter).iter().map(sample)
        }))
    }
}
