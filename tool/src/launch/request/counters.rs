//! Checks a request's counters before the program runs, skips those that cannot be counted, and makes
//! a run for each pass.

use super::flag::Flag;
use super::{MAX_RUNS, MAX_VALUE_BYTES, Request};
use clap::{ArgMatches, ValueHint};
use rocprof_counters::aqlprofile::{best_known, gpu_of};
use rocprof_counters::{
    COUNTER_LISTS, Choice, CounterSettings, Gpu, InputLocation, PassPlan, Rotation,
};
use rocprof_settings::{CounterMode, Job, Variables, vars};
use rocprof_topology::Node;
use std::collections::BTreeSet;

const MAX_ERRORS_SHOWN: usize = 20;

/// Holds the counters of the command line or of its input file, which replace the environment's.
#[derive(Clone, Default)]
pub struct Counters {
    pub lists: Vec<Vec<Choice>>,
    /// Whether the lists are rocprofv3's `pmc_groups`, which rotate over all of a GPU's dispatches.
    pub rotate_by_device: bool,
    /// The GPUs on legacy rocprof's `gpu:` line, and where that line is. `None` means all GPUs.
    pub gpus: Option<(BTreeSet<usize>, InputLocation)>,
}

pub fn flags() -> Vec<Flag> {
    vec![
        Flag::value(
            "pmc",
            "COUNTER",
            "Collect these counters for each kernel; `rocprof-rs avail` lists them",
        )
        .several(" ")
        .common(),
        Flag::keyword_for("pmc-mode", "MODE", vars::COUNTER_MODE),
        Flag::value_for("pmc-group-interval", "N", vars::COUNTER_INTERVAL),
        Flag::value_for("pmc-dispatches", "RANGE", vars::COUNTER_DISPATCHES),
        Flag::value_for("extra-counters", "FILE", vars::EXTRA_COUNTERS)
            .short('E')
            .hint(ValueHint::FilePath),
        Flag::switch("list-avail", "List the counters as rocprofv3 does; with -d or -o, in a file")
            .short('L'),
    ]
}

impl Counters {
    /// Reads the `--pmc` flags. Each of them begins a list.
    pub fn of_flags(matches: &ArgMatches) -> Result<Self, String> {
        let (origin, mut lists) = (InputLocation::new("--pmc"), Vec::new());
        for words in matches.get_raw_occurrences("pmc").into_iter().flatten() {
            let text = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
            let found = rocprof_counters::Request::lists(&text, &origin)?;
            lists.extend(
                Some(found).filter(|found| !found.is_empty()).ok_or("--pmc names no counter")?,
            );
        }
        Ok(Self { lists, ..Self::default() })
    }

    /// Restricts the lists to the GPUs of the `gpu:` line, and returns one line for all those that
    /// are absent. Shared input files often name more GPUs than a machine has.
    fn restrict_to_gpus(&mut self, visible: usize) -> Result<Option<String>, String> {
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

    /// Writes the lists into the variables of `request`.
    fn put_in(&self, request: &mut Request) -> Result<(), String> {
        request.unset_counter_lists();
        let setting = if self.rotate_by_device { vars::COUNTER_GROUPS } else { vars::COUNTERS };
        let text = rocprof_counters::Request::spell(&self.lists);
        if let Some(last) = self.lists.iter().flatten().last() {
            Choice::check_count(self.lists.iter().map(Vec::len).sum(), &last.origin)?;
            if text.len() > MAX_VALUE_BYTES {
                let cause = format!("the counters' names come to over {MAX_VALUE_BYTES} bytes");
                return Err(last.origin.error(cause));
            }
        }
        request.set(setting.name, text);
        request.set_switch(vars::COUNTER_COLLECTION.name, true);
        Ok(())
    }
}

/// Returns one request for each run of the program that the counters need, at most `room` of them.
/// A request without counters is returned as it is.
pub fn passes(mut request: Request, room: usize) -> Result<Vec<Request>, String> {
    let mut own = std::mem::take(&mut request.counters);
    if !own.lists.is_empty() {
        let note = own.restrict_to_gpus(Node::gpus_of_hsa(|name| request.raw(name)).len())?;
        request.skipped.extend(note);
        own.put_in(&mut request)?;
    }
    let Some(asked) = rocprof_counters::Request::read(&request)? else { return Ok(vec![request]) };
    rocprof_counters::Request::timeout(&request)?;
    if vars::TOTALS_ONLY.is_on(&request) {
        return Err("--totals-only keeps no counters; --keep-last does".to_owned());
    }
    let settings = CounterSettings::read(&request)?;
    let (mode, ignored) = (settings.checked(vars::COUNTER_MODE)?, settings.ignored());
    // The program may change its directory, so these paths are made absolute.
    for (name, path) in [vars::METRICS, vars::EXTRA_COUNTERS].map(|it| (it.name, it.get(&settings)))
    {
        if let Some(Ok(path)) = path.map(std::path::absolute) {
            request.set(name, path);
        }
    }
    // The library prints these lines, but `--strict` fails before it runs.
    if vars::STRICT.is_on(&request) {
        request.skipped.extend(ignored);
    }
    let is_own = !own.lists.is_empty();
    let mut lists = if is_own { own.lists } else { asked.lists.clone() };
    let origin = lists.iter().flatten().last().map(|last| last.origin.clone()).unwrap_or_default();
    let (count, skipped) = count_passes(&mut lists, &mut request)?;
    if !skipped.is_empty() {
        request.skipped.extend(skipped);
        request.has_skipped_data = true;
        replace_lists(&asked, &lists, &mut request);
        if lists.is_empty() {
            return Ok(vec![request]);
        }
    }
    if is_own {
        request.imply(vars::KERNEL_TRACE);
    }
    let reruns = match mode {
        Some(mode) => mode == CounterMode::Rerun,
        // Most MPIs let a rank start only once.
        None => Job::find(&request).rank_among_others().is_none(),
    };
    request.counts = true;
    if count <= 1 || !reruns || !matches!(asked.rotation, Rotation::ByKernel(_)) {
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
        pass.set(vars::COUNTER_PASS.name, number.to_string());
        pass.set(vars::COUNTER_PASSES.name, count.to_string());
        pass.notes.retain(|_| number == 1);
        pass.notes.extend((number == 1).then(|| note.clone()));
        pass
    };
    Ok((1..=count).map(pass).collect())
}

/// Makes the program count `lists` in place of those of `asked`, wherever those came from.
fn replace_lists(asked: &rocprof_counters::Request, lists: &[Vec<Choice>], request: &mut Request) {
    request.unset_counter_lists();
    for (_, switch) in COUNTER_LISTS {
        request.set_switch(switch.name, !lists.is_empty());
    }
    let setting = match asked.rotation {
        _ if asked.is_omnitraces => vars::OMNITRACE_EVENTS,
        Rotation::ByDevice(_) => vars::COUNTER_GROUPS,
        _ => vars::COUNTERS,
    };
    if !lists.is_empty() {
        request.set(setting.name, rocprof_counters::Request::spell(lists));
    }
}

/// Removes the counters that no GPU can count. Returns how many passes the others need, and a line
/// for each that was removed. The library plans the passes again, and warns if it needs more.
fn count_passes(
    lists: &mut Vec<Vec<Choice>>,
    request: &mut Request,
) -> Result<(usize, Vec<String>), String> {
    let nodes = Node::gpus_of_hsa(|name| request.raw(name));
    let mut gpus: Vec<Gpu> = nodes.iter().map(|node| best_known(gpu_of(node))).collect();
    if nodes.is_empty() {
        // The program may be on its way to another machine, or to a container.
        gpus = Gpu::typical_architectures().map(Gpu::typical).into();
    } else if gpus.iter().all(|gpu| gpu.blocks.is_empty()) {
        request
            .notes
            .push("without aqlprofile, the counters are not checked before the run".to_owned());
        return Ok((lists.len(), Vec::new()));
    }
    let plan = |mut lists: Vec<Vec<Choice>>| {
        if nodes.is_empty() {
            lists.iter_mut().flatten().for_each(|choice| choice.device = None);
        }
        PassPlan::new(&lists, &gpus, request)
    };
    let PassPlan { passes, errors, is_counted, .. } = plan(lists.clone());
    if errors.is_empty() {
        return Ok((passes.len(), Vec::new()));
    }
    let mut is_counted = is_counted.into_iter();
    lists.iter_mut().for_each(|list| list.retain(|_| is_counted.next().unwrap_or(true)));
    lists.retain(|list| !list.is_empty());
    // An error that remains is not one counter's, but a file's or a whole list's.
    let rest = plan(lists.clone());
    let is_fatal = !rest.errors.is_empty();
    let mut errors = shortened(if is_fatal { rest.errors } else { errors });
    if let Some(last) = errors.last_mut().filter(|_| nodes.is_empty()) {
        let tried = Gpu::typical_architectures().join(", ");
        *last += &format!("; no GPU is visible here, so the counters were tried on {tried}");
    }
    if is_fatal { Err(errors.join("\n")) } else { Ok((rest.passes.len(), errors)) }
}

fn shortened(mut errors: Vec<String>) -> Vec<String> {
    if let Some(more @ 1..) = errors.len().checked_sub(MAX_ERRORS_SHOWN) {
        errors.truncate(MAX_ERRORS_SHOWN);
        errors.push(format!("and {more} more"));
    }
    errors
}
