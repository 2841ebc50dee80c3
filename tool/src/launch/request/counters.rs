//! Checks a request's counters before the program runs, and makes a run for each pass.

use super::flag::Flag;
use super::{Request, v3};
use clap::{ArgMatches, ValueHint};
use rocprof_aqlprofile::{best_known, gpu_of};
use rocprof_metrics::{Choice, Gpu, Origin, Plan, Turns, variables};
use rocprof_settings::{Job, Variables};
use rocprof_topology::Node;

const MODE: &str = "ROCPROF_COUNTER_MODE";
const MODES: [&str; 2] = ["rerun", "rotate"];

/// Those of the command line or of its input file, which outrank the environment's.
#[derive(Clone, Default)]
pub struct Counters {
    pub lists: Vec<Vec<Choice>>,
    /// They are rocprofv3's `pmc_groups`.
    pub rotate_by_device: bool,
    /// Legacy rocprof's `gpu:`. None is all.
    pub gpus: Vec<usize>,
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
            let found = rocprof_metrics::Request::lists(&text, &origin)?;
            lists.extend(
                Some(found).filter(|found| !found.is_empty()).ok_or("--pmc names no counter")?,
            );
        }
        Ok(Self { lists, ..Self::default() })
    }

    /// Files that go round often name more GPUs than there are, so only one of them must be here.
    fn confine_to_gpus(&mut self, visible: usize) {
        if self.gpus.iter().any(|&gpu| gpu < visible) {
            self.gpus.retain(|&gpu| gpu < visible);
        }
        let on_each = |choice: &Choice| match choice.device {
            None if !self.gpus.is_empty() => {
                self.gpus.iter().map(|&gpu| choice.on_device(gpu)).collect()
            }
            _ => vec![choice.clone()],
        };
        self.lists =
            self.lists.iter().map(|list| list.iter().flat_map(on_each).collect()).collect();
    }

    fn put_in(&self, request: &mut Request) {
        variables::LISTS.into_iter().for_each(|name| _ = request.changes.insert(name, None));
        let name = if self.rotate_by_device { variables::GROUPS } else { variables::COUNTERS };
        request.set(name, rocprof_metrics::Request::spell(&self.lists));
        request.turn(variables::COLLECTION, true);
        request.turn(v3::KERNELS, true);
    }
}

/// The runs that its counters take, which without any is itself.
pub fn passes(mut request: Request) -> Result<Vec<Request>, String> {
    let mut own = std::mem::take(&mut request.counters);
    if !own.lists.is_empty() {
        own.confine_to_gpus(Node::gpus_of_hsa(|name| request.raw(name)).len());
        own.put_in(&mut request);
    }
    let Some(asked) = rocprof_metrics::Request::read(&request)? else { return Ok(vec![request]) };
    rocprof_metrics::Request::patience(&request)?;
    if request.is_on("ROCPROF_TOTALS_ONLY") {
        return Err("--totals-only keeps no counters; --keep-last does".to_owned());
    }
    // The program may change its directory.
    for name in [variables::METRICS, variables::EXTRA] {
        if let Some(Ok(path)) = request.get(name).map(std::path::absolute) {
            request.set(name, path);
        }
    }
    let count =
        count_passes(if own.lists.is_empty() { asked.lists } else { own.lists }, &mut request)?;
    let reruns = match request.text(MODE).map(|mode| mode.to_lowercase()).as_deref() {
        Some("rerun") => true,
        Some("rotate") => false,
        // Most MPIs let a rank start only once.
        None => Job::find(&request).rank_among_others().is_none(),
        Some(other) => {
            return Err(format!("{MODE}: unknown value {other:?}; valid values are rerun, rotate"));
        }
    };
    request.counts = true;
    if count <= 1 || !reruns || !matches!(asked.turns, Turns::ByKernel(_)) {
        return Ok(vec![request]);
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
    if nodes.is_empty() && !errors.is_empty() {
        errors.push(format!(
            "no GPU is visible here, so they were tried on {}",
            Gpu::typical_architectures().join(", ")
        ));
    }
    if errors.is_empty() { Ok(passes.len()) } else { Err(errors.join("\nrocprof-rs: ")) }
}
