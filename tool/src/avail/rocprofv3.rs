//! Lists the counters in the layout of `rocprofv3 --list-avail`, which scripts read.

use super::{NO_GPU, visible_gpus};
use crate::launch::request::Request;
use crate::terminal::escaped;
use rocprof_counters::{Column, Definition, Definitions, Gpu, Group, Meaning};
use std::error::Error;
use std::io::Write;

pub(super) fn write(request: &Request, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let (_, gpus) = visible_gpus(request);
    if gpus.is_empty() {
        writeln!(out, "{NO_GPU} `rocprof-rs avail --arch GFX` lists an architecture's counters.")?;
    }
    for (number, gpu) in gpus.iter().enumerate() {
        writeln!(out, "GPU:{number}\nName:{}", gpu.architecture)?;
        let all = Definitions::load(&gpu.architecture, request)?;
        for definition in all.iter() {
            let Some(dimensions) = dimensions(definition, gpu, &all) else { continue };
            let meaning = match &definition.meaning {
                Meaning::Hardware { block, .. } => ("Block", block),
                Meaning::Derived { expression, .. } => ("Expression", expression),
            };
            let names =
                [("Counter_Name", &definition.name), ("Description", &definition.description)];
            for (key, value) in names.into_iter().chain([meaning, ("Dimensions", &dimensions)]) {
                let line = value.split_whitespace().collect::<Vec<_>>().join(" ");
                writeln!(out, "{key:20}:\t{}", escaped(line))?;
            }
            writeln!(out, "\n")?;
        }
    }
    Ok(())
}

/// Returns a counter's dimensions, or `None` if the GPU cannot count it. Without aqlprofile, neither
/// is known.
fn dimensions(definition: &Definition, gpu: &Gpu, all: &Definitions) -> Option<String> {
    if gpu.blocks.is_empty() {
        return Some(String::new());
    }
    let group = Group::new(gpu, all, vec![Column::named(&definition.name)]).ok()?;
    let evaluator = group.evaluator().ok()?;
    let axes = evaluator.shape(0).0.iter().map(|axis| {
        format!("{}[0:{}]", axis.dimension.name(), axis.indices.len().saturating_sub(1))
    });
    let axes: Vec<String> = axes.collect();
    Some(if axes.is_empty() { "DIMENSION_INSTANCE[0:0]".to_owned() } else { axes.join(" ") })
}
