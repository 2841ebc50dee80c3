//! `rocprof-rs avail`: the GPUs, and what each can count.

mod rocprofv3;

use crate::launch::request::Request;
use clap::{Args, ValueHint};
use regex_lite::{Regex, RegexBuilder};
use rocprof_counters::aqlprofile::{Agent, best_known, gpu_of};
use rocprof_counters::{Column, Definition, Definitions, Gpu, Group, Meaning};
use rocprof_settings::{Variables, vars};
use rocprof_topology::Node;
use rocprof_trace::text::printable;
use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const DERIVED: &str = "derived";
const BASIC: &str = "basic";
const NO_GPU: &str = "No AMD GPU is visible here.";

#[derive(Args, Default)]
pub struct Arguments {
    /// List the counters of this architecture, such as gfx942, whether or not one is here
    #[arg(short, long, value_name = "GFX")]
    arch: Option<String>,
    /// Only these: basic, derived, or blocks such as SQ,TCC
    #[arg(short, long, alias = "category", value_name = "LIST", value_delimiter = ',', num_args = 1..)]
    categories: Vec<String>,
    /// Only those with a match in their name or description, in any letter case
    #[arg(short, long, value_name = "REGEX", value_parser = pattern)]
    regex: Vec<Regex>,
    /// Show how each is made, in place of its description
    #[arg(long)]
    formulas: bool,
    /// Add the definitions of a counter_defs.yaml or a metrics.xml
    #[arg(short = 'E', long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    extra_counters: Option<PathBuf>,
}

fn pattern(text: &str) -> Result<Regex, regex_lite::Error> {
    RegexBuilder::new(text).case_insensitive(true).build()
}

/// Says which of the launcher's flags asks for a list of the counters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Rocprofv3,
    Basic,
    Derived,
}

impl Listing {
    /// Writes the list, with the definitions that the request's variables add.
    pub fn write(self, request: &Request, out: &mut impl Write) -> Result<(), Box<dyn Error>> {
        let category = match self {
            Self::Rocprofv3 => return rocprofv3::write(request, out),
            Self::Basic => BASIC,
            Self::Derived => DERIVED,
        };
        write(&Arguments { categories: vec![category.into()], ..Default::default() }, request, out)
    }
}

impl Arguments {
    fn wants(&self, definition: &Definition) -> bool {
        let own = category(definition);
        let is_in = |name: &String| {
            name.eq_ignore_ascii_case(own) || name.eq_ignore_ascii_case(BASIC) && own != DERIVED
        };
        let matches = |regex: &Regex| {
            regex.is_match(&definition.name) || regex.is_match(&definition.description)
        };
        (self.categories.is_empty() || self.categories.iter().any(is_in))
            && (self.regex.is_empty() || self.regex.iter().any(matches))
    }

    fn check_categories(&self, definitions: &Definitions) -> Result<(), String> {
        let mut valid: Vec<&str> =
            definitions.iter().map(category).chain([BASIC, DERIVED]).collect();
        valid.sort_unstable();
        valid.dedup();
        let is_unknown =
            |name: &&String| !valid.iter().any(|valid| valid.eq_ignore_ascii_case(name));
        self.categories.iter().find(is_unknown).map_or(Ok(()), |name| {
            Err(format!("unknown category {name:?}; valid categories are {}", valid.join(", ")))
        })
    }
}

fn category(definition: &Definition) -> &str {
    match &definition.meaning {
        Meaning::Hardware { block, .. } => block,
        Meaning::Derived { .. } => DERIVED,
    }
}

/// Prints rows in aligned columns. The last column is not padded.
fn print_table<const N: usize>(out: &mut impl Write, rows: &[[String; N]]) -> io::Result<()> {
    let rows: Vec<_> =
        rows.iter().map(|row| row.each_ref().map(|cell| printable(cell, 4096))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

fn print_gpus(out: &mut impl Write, nodes: &[Node], gpus: &[Gpu]) -> io::Result<()> {
    let mut rows = vec![
        ["GPU", "ARCHITECTURE", "COMPUTE UNITS", "ENGINES", "XCCS", "PRODUCT"].map(String::from),
    ];
    for (number, (node, gpu)) in nodes.iter().zip(gpus).enumerate() {
        let [units, engines, xccs] =
            [gpu.compute_units(), gpu.shader_engines(), gpu.xccs()].map(|n| n.to_string());
        let product = node.gpu_product().unwrap_or_else(|| node.text("name"));
        rows.push([number.to_string(), gpu.architecture.clone(), units, engines, xccs, product]);
    }
    print_table(out, &rows)?;
    match gpus.iter().find_map(|gpu| Agent::register(gpu).err()) {
        Some(cause) => writeln!(out, "\nCounting needs aqlprofile: {cause}\n"),
        None => writeln!(out),
    }
}

fn row(definition: &Definition, gpu: &Gpu, all: &Definitions, shows_formula: bool) -> [String; 4] {
    let (instances, formula, flaw) = match &definition.meaning {
        Meaning::Hardware { block, event } => {
            let instances =
                gpu.blocks.get(block).map(|block| block.shape.instances().len().to_string());
            (instances.unwrap_or_default(), format!("{block}:{event}"), None)
        }
        Meaning::Derived { expression, .. } => {
            let group = Group::new(gpu, all, vec![Column::named(&definition.name)]);
            (String::new(), expression.clone(), group.err().filter(|_| !gpu.blocks.is_empty()))
        }
    };
    let about = match flaw {
        Some(flaw) => format!("cannot be counted: {flaw}"),
        None if shows_formula => formula,
        None => definition.description.clone(),
    };
    [definition.name.clone(), category(definition).to_owned(), instances, about]
}

pub fn run(arguments: Arguments) -> crate::Outcome {
    let mut environment = Request::default();
    if let Some(file) = &arguments.extra_counters {
        environment.set(vars::EXTRA_COUNTERS.name, file);
    }
    write(&arguments, &environment, &mut io::stdout().lock())?;
    Ok(ExitCode::SUCCESS)
}

fn visible_gpus(environment: &Request) -> (Vec<Node>, Vec<Gpu>) {
    let nodes = Node::gpus_of_hsa(|name| environment.raw(name));
    let gpus = nodes.iter().map(|node| best_known(gpu_of(node))).collect();
    (nodes, gpus)
}

fn write(
    arguments: &Arguments,
    environment: &Request,
    out: &mut impl Write,
) -> Result<(), Box<dyn Error>> {
    let (nodes, mut gpus) = visible_gpus(environment);
    let built_in = Gpu::typical_architectures().join(", ");
    if let Some(typical) = arguments.arch.as_deref().map(Gpu::typical) {
        gpus.retain(|gpu| gpu.architecture == typical.architecture);
        gpus.push(typical);
    } else if gpus.is_empty() {
        writeln!(out, "{NO_GPU} To list counters, give --arch one of {built_in}.")?;
    } else {
        print_gpus(out, &nodes, &gpus)?;
    }
    let is_first = |&(index, gpu): &(usize, &Gpu)| {
        gpus[..index].iter().all(|other| other.architecture != gpu.architecture)
    };
    for (index, gpu) in gpus.iter().enumerate().filter(is_first) {
        let (architecture, all) =
            (&gpu.architecture, Definitions::load(&gpu.architecture, environment)?);
        if all.is_empty() {
            let gap = format!(
                "no counter is defined for {architecture}: the built-in table has {built_in}; for others, set ROCM_PATH to a ROCm that has rocprofiler-sdk"
            );
            if arguments.arch.is_some() {
                return Err(gap.into());
            }
            writeln!(out, "{gap}")?;
            continue;
        }
        arguments.check_categories(&all)?;
        let last = if arguments.formulas { "FORMULA" } else { "DESCRIPTION" };
        let mut rows = vec![["COUNTER", "CATEGORY", "INSTANCES", last].map(String::from)];
        rows.extend(
            all.iter()
                .filter(|one| arguments.wants(one))
                .map(|one| row(one, gpu, &all, arguments.formulas)),
        );
        let (gap, shown, sources) = (
            if index > 0 { "\n" } else { "" },
            rows.len() - 1,
            crate::terminal::escaped(all.sources.join(" and ")),
        );
        writeln!(
            out,
            "{gap}{shown} of the {} counters of {architecture}, from {sources}\n",
            all.iter().count()
        )?;
        print_table(out, &rows)?;
    }
    Ok(())
}
