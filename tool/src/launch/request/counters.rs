//! Checks a request's counters before the program runs, and makes a run for each pass.

use super::flag::Flag;
use super::{MAX_RUNS, MAX_VALUE_BYTES, Request, v3};
use clap::{ArgMatches, ValueHint};
use rocprof_counters::aqlprofile::{best_known, gpu_of};
use rocprof_counters::variables::{self, MODE};
use rocprof_counters::{Choice, Gpu, Origin, Plan, Rotation, Settings};
use rocprof_settings::{Job, Variables};
use rocprof_topology::Node;
use std::collections::BTreeSet;

const MODES: [&str; 2] = ["rerun", "rotate"];
const MAX_ERRORS_SHOWN: usize = 20;

/// Those of the command line or of its input file, which outrank the environment's.
#[derive(Clone, Default)]
pub struct Counters {
    pub lists: Vec<Vec<Choice>>,
    /// They are rocprofv3's `pmc_groups`.
    pub rotate_by_device: bool,
    /// Legacy rocprof's `gpu:`, with its line. `None` is all.
    pub gpus: Option<(BTreeSet<usize>, Origin)>,
}

pub fn flags() -> Vec<Flag> {
    vec![
        Flag::value("pmc", "COUNTER", "Count these in each kernel; `rocprof-rs avail` lists them")
            .several(" ")
            .common(),
        Flag::value("pmc-mode", "MODE", "If they take several passes: rerun the program, or rotate over each kernel's dispatches")
            .checked(MODES)
            .sets(MODE),
        Flag::value("pmc-group-interval", "N", "Rotate after this many dispatches [default: 1]")
            .checked(clap::value_parser!(u64).range(1..))
            .sets(variables::INTERVAL),
        Flag::value("pmc-dispatches", "RANGE", "Count only the dispatches with these IDs, such as 10-20,30")
            .checked(super::flag::numbers)
            .sets(variables::DISPATCHES),
        Flag::value("extra-counters", "FILE", "Add the definitions of a counter_defs.yaml or a metrics.xml")
            .short('E')
            .hint(ValueHint::FilePath)
            .sets(variables::EXTRA),
    ]
}

impl Counters {
    /// Each `--pmc` is a list.
    pub fn of_flags(matches: &ArgMatches) -> Result<Self, String> {
        let (origin, mut lists) = (Origin::new("--pmc"), Vec::new());
        for words in matches.get_raw_occurrences("pmc").into_iter().flatten() {
            let text = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
            let found = rocprof_counters::Request::lists(&text, &origin)?;
            lists.extend(
                Some(found).filter(|found| !found.is_empty()).ok_or("--pmc names no counter")?,
            );
        }
        Ok(Self { lists, ..Self::default() })
    }

    /// Files that go round often name more GPUs than there are, so only one of them must be here.
    /// Returns a note on the others.
    fn confine_to_gpus(&mut self, visible: usize) -> Result<Option<String>, String> {
        let Some((mut gpus, origin)) = self.gpus.take() else { return Ok(None) };
        let mut note = None;
        if gpus.first().is_some_and(|&gpu| gpu < visible)
            && let Some(absent) = gpus.split_off(&visible).first()
        {
            let cause =
                format!("the GPUs from {absent} on are left out; the number of GPUs is {visible}");
            note = Some(origin.error(cause));
        }
        Choice::check_count(gpus.len() * self.lists.iter().map(Vec::len).sum::<usize>(), &origin)?;
        let on_each = |choice: &Choice| match choice.device {
            None => gpus.iter().map(|&gpu| choice.on_device(gpu)).collect(),
            Some(_) => vec![choice.clone()],
        };
        self.lists =
            self.lists.iter().map(|list| list.iter().flat_map(on_each).collect()).collect();
        Ok(note)
    }

    fn put_in(&self, request: &mut Request) -> Result<(), String> {
        variables::LISTS.into_iter().for_each(|name| _ = request.changes.insert(name, None));
        let name = if self.rotate_by_device { variables::GROUPS } else { variables::COUNTERS };
        let text = rocprof_counters::Request::spell(&self.lists);
        if let Some(last) = self.lists.iter().flatten().last() {
            Choice::check_count(self.lists.iter().map(Vec::len).sum(), &last.origin)?;
            if text.len() > MAX_VALUE_BYTES {
                let cause = format!("the counters' names come to over {MAX_VALUE_BYTES} bytes");
                return Err(last.origin.error(cause));
            }
        }
        request.set(name, text);
        request.turn(variables::COLLECTION, true);
        request.imply(v3::KERNELS);
        Ok(())
    }
}

/// The runs that its counters take, which without any is itself. There may be `room` of them.
pub fn passes(mut request: Request, room: usize) -> Result<Vec<Request>, String> {
    let mut own = std::mem::take(&mut request.counters);
    if !own.lists.is_empty() {
        let note = own.confine_to_gpus(Node::gpus_of_hsa(|name| request.raw(name)).len())?;
        request.notes.extend(note);
        own.put_in(&mut request)?;
    }
    let Some(asked) = rocprof_counters::Request::read(&request)? else { return Ok(vec![request]) };
    rocprof_counters::Request::timeout(&request)?;
    if request.is_on("ROCPROF_TOTALS_ONLY") {
        return Err("--totals-only keeps no counters; --keep-last does".to_owned());
    }
    // The program may change its directory.
    let settings = Settings::read(&request)?;
    let mode = settings.text(MODE).map(|mode| mode.to_lowercase());
    for (name, path) in
        [variables::METRICS, variables::EXTRA].map(|name| (name, settings.get(name)))
    {
        if let Some(Ok(path)) = path.map(std::path::absolute) {
            request.set(name, path);
        }
    }
    let lists = if own.lists.is_empty() { asked.lists } else { own.lists };
    let origin = lists.iter().flatten().last().map(|last| last.origin.clone()).unwrap_or_default();
    let count = count_passes(lists, &mut request)?;
    let reruns = match mode.as_deref() {
        Some("rerun") => true,
        Some("rotate") => false,
        // Most MPIs let a rank start only once.
        None => Job::find(&request).rank_among_others().is_none(),
        Some(other) => {
            return Err(format!("{MODE}: unknown value {other:?}; valid values are rerun, rotate"));
        }
    };
    request.counts = true;
    if count <= 1 || !reruns || !matches!(asked.turns, Rotation::ByKernel(_)) {
        return Ok(vec![request]);
    }
    if count > room {
        return Err(origin.error(format_args!("the program would run more than {MAX_RUNS} times")));
    }
    let note = format!(
        "the counters take {count} passes, so the program runs {count} times; --pmc-mode rotate runs it once"
    );
    let pass = |number: usize| {
        let mut pass = request.clone();
        pass.set(variables::PASS, number.to_string());
        pass.set(variables::PASSES, count.to_string());
        pass.notes.retain(|_| number == 1);
        pass.notes.extend((number == 1).then(|| note.clone()));
        pass
    };
    Ok((1..=count).map(pass).collect())
}

/// The library plans again, and says so if it comes to more.
fn count_passes(mut lists: Vec<Vec<Choice>>, request: &mut Request) -> Result<usize, String> {
    let nodes = Node::gpus_of_hsa(|name| request.raw(name));
    let mut gpus: Vec<Gpu> = nodes.iter().map(|node| best_known(gpu_of(node))).collect();
    if nodes.is_empty() {
        // The program may be on its way to another machine, or to a container.
        gpus = Gpu::typical_architectures().map(Gpu::typical).into();
        lists.iter_mut().flatten().for_each(|choice| choice.device = None);
    } else if gpus.iter().all(|gpu| gpu.blocks.is_empty()) {
        request
            .notes
            .push("without aqlprofile, the counters are not checked before the run".to_owned());
        return Ok(lists.len());
    }
    let Plan { passes, mut errors, .. } = Plan::new(&lists, &gpus, request);
    if let Some(more @ 1..) = errors.len().checked_sub(MAX_ERRORS_SHOWN) {
        errors.truncate(MAX_ERRORS_SHOWN);
        errors.push(format!("and {more} more"));
    }
    if nodes.is_empty() && !errors.is_empty() {
        errors.push(format!(
            "no GPU is visible here, so they were tried on {}",
            Gpu::typical_architectures().join(", ")
        ));
    }
    if errors.is_empty() { Ok(passes.len()) } else { Err(errors.join("\n")) }
}
