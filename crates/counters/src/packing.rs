//! Finds the fewest passes in which each column has all its registers at once.
//!
//! This is bin packing in which items share their parts. A greedy answer comes first, and then a
//! bounded search for one with fewer passes.

use crate::{Accumulation, Gpu, Group};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Limits the registers that all the searches together look at, so that they take under a second.
const SEARCH_BUDGET: usize = 50_000_000;

/// One event in one instance of a block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    /// The set of registers from which it takes one.
    pool: usize,
    id: usize,
}

/// States the problem in numbers: pools of registers, and items that need some of them.
struct Problem<'a> {
    /// The name of each pool's block, and its number of registers.
    pools: Vec<(&'a str, usize)>,
    /// What each column needs.
    items: Vec<Vec<Use>>,
    use_count: usize,
}

impl<'a> Problem<'a> {
    fn new(gpu: &Gpu, columns: &[&'a Group]) -> Self {
        let (mut pools, mut pool_ids, mut use_ids) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
        let mut uses_of = |column: &&'a Group| {
            let mut uses = Vec::new();
            let mut add = |pool: (&'a str, u32, usize), event: (u32, Accumulation)| {
                let pool = *pool_ids.entry(pool).or_insert_with(|| {
                    pools.push((pool.0, pool.2));
                    pools.len() - 1
                });
                let next = use_ids.len();
                uses.push(Use { pool, id: *use_ids.entry((pool, event)).or_insert(next) });
            };
            for counter in &column.counters {
                let registers = gpu.blocks.get(&counter.block).map_or(0, |block| block.registers);
                for &instance in counter.shape.instances() {
                    // An accumulator adds up the register before its own.
                    for accumulation in [Accumulation::None, counter.accumulation] {
                        let pool = (&*counter.block, instance.into(), registers);
                        add(pool, (counter.event, accumulation));
                    }
                }
                if counter.accumulation != Accumulation::None {
                    add(("accumulator", counter.event, 1), (counter.event, counter.accumulation));
                }
            }
            uses.sort_unstable();
            uses.dedup();
            uses
        };
        let items = columns.iter().map(&mut uses_of).collect();
        Self { pools, items, use_count: use_ids.len() }
    }

    /// Returns how many different events each pool must count.
    fn demand(&self) -> Vec<usize> {
        let mut uses = self.items.concat();
        uses.sort_unstable();
        uses.dedup();
        let mut demand = vec![0; self.pools.len()];
        uses.iter().for_each(|one| demand[one.pool] += 1);
        demand
    }
}

/// A partial solution, in which some columns have been given their passes.
struct Packing<'a> {
    problem: &'a Problem<'a>,
    /// For each pass, how many columns need each use, and how many of each pool's registers are
    /// taken.
    passes: Vec<(Vec<u32>, Vec<usize>)>,
    /// How many passes have each use.
    copies: Vec<u32>,
    /// For each pool, the registers that are taken in any pass, plus those that are still needed.
    demand: Vec<usize>,
}

impl<'a> Packing<'a> {
    fn new(problem: &'a Problem, passes: usize) -> Self {
        let mut packing = Self {
            problem,
            passes: Vec::new(),
            copies: vec![0; problem.use_count],
            demand: problem.demand(),
        };
        (0..passes).for_each(|_| packing.add_pass());
        packing
    }

    fn add_pass(&mut self) {
        self.passes.push((vec![0; self.problem.use_count], vec![0; self.problem.pools.len()]));
    }

    /// Returns how many more registers the item would take in that pass, or `None` if it does not
    /// fit.
    fn cost(&self, item: usize, pass: usize) -> Option<usize> {
        let (users, taken) = &self.passes[pass];
        self.problem.items[item].chunk_by(|a, b| a.pool == b.pool).try_fold(0, |cost, uses| {
            let (pool, new) = (uses[0].pool, uses.iter().filter(|one| users[one.id] == 0).count());
            (taken[pool] + new <= self.problem.pools[pool].1).then_some(cost + new)
        })
    }

    fn put(&mut self, item: usize, pass: usize) {
        let (users, taken) = &mut self.passes[pass];
        for &Use { pool, id } in &self.problem.items[item] {
            if users[id] == 0 {
                taken[pool] += 1;
                self.demand[pool] += usize::from(self.copies[id] > 0);
                self.copies[id] += 1;
            }
            users[id] += 1;
        }
    }

    fn take_back(&mut self, item: usize, pass: usize) {
        let (users, taken) = &mut self.passes[pass];
        for &Use { pool, id } in &self.problem.items[item] {
            users[id] -= 1;
            if users[id] == 0 {
                taken[pool] -= 1;
                self.copies[id] -= 1;
                self.demand[pool] -= usize::from(self.copies[id] > 0);
            }
        }
    }

    fn may_still_fit(&self) -> bool {
        let room = self.problem.pools.iter().map(|pool| pool.1 * self.passes.len());
        self.demand.iter().zip(room).all(|(&demand, room)| demand <= room)
    }

    /// Returns those of the first `passes` that the item fits in, with the cheapest last.
    fn options(&self, item: usize, passes: usize) -> Vec<usize> {
        let priced = (0..passes).filter_map(|pass| Some((self.cost(item, pass)?, pass)));
        let mut priced: Vec<_> = priced.collect();
        priced.sort_unstable_by_key(|&option| Reverse(option));
        priced.into_iter().map(|option| option.1).collect()
    }
}

/// Returns a pass for each item in `order`, choosing the cheapest each time.
fn greedily(problem: &Problem, order: &[usize]) -> Vec<usize> {
    let mut packing = Packing::new(problem, 0);
    let place = |&item: &usize| {
        let count = packing.passes.len();
        let pass = packing.options(item, count).pop().unwrap_or(count);
        if pass == count {
            packing.add_pass();
        }
        packing.put(item, pass);
        pass
    };
    order.iter().map(place).collect()
}

/// Returns a pass for each item with only that many passes, if the search finds a way within the
/// budget.
fn search(
    problem: &Problem,
    order: &[usize],
    passes: usize,
    budget: &mut usize,
) -> Option<Vec<usize>> {
    let mut packing = Packing::new(problem, passes);
    // For each item so far, its pass and the others that are left to try.
    let mut path: Vec<(usize, Vec<usize>)> = Vec::new();
    while path.len() < order.len() || !packing.may_still_fit() {
        // Empty passes are all alike, so only the first is tried.
        let in_use = path.iter().map(|step| step.0 + 1).max().unwrap_or(0);
        let mut options = Vec::new();
        if let Some(&item) = order.get(path.len()).filter(|_| packing.may_still_fit()) {
            options = packing.options(item, passes.min(in_use + 1));
            *budget = budget.checked_sub(problem.items[item].len() * passes)?;
        }
        *budget = budget.checked_sub(100 + path.len() + problem.pools.len())?;
        let pass = loop {
            if let Some(pass) = options.pop() {
                break pass;
            }
            let (pass, others) = path.pop()?;
            packing.take_back(order[path.len()], pass);
            options = others;
        };
        packing.put(order[path.len()], pass);
        path.push((pass, options));
    }
    Some(path.into_iter().map(|step| step.0).collect())
}

/// Returns the indices of each pass's columns in rising order, with the passes in the order of
/// their first columns. Each column is a group that fits in a pass by itself.
pub(crate) fn pack(gpu: &Gpu, columns: &[&Group]) -> Vec<Vec<usize>> {
    let problem = Problem::new(gpu, columns);
    let mut order: Vec<usize> = (0..columns.len()).collect();
    order.sort_by_key(|&item| Reverse((columns[item].counters.len(), problem.items[item].len())));
    let count = |passes: &[usize]| passes.iter().max().map_or(0, |last| last + 1);
    let (mut best, mut budget) = (greedily(&problem, &order), SEARCH_BUDGET);
    while let Some(fewer @ 1..) = count(&best).checked_sub(1)
        && let Some(better) = search(&problem, &order, fewer, &mut budget)
    {
        best = better;
    }
    let mut passes = vec![Vec::new(); count(&best)];
    order.iter().zip(best).for_each(|(&item, pass)| passes[pass].push(item));
    passes.iter_mut().for_each(|pass| pass.sort_unstable());
    passes.sort_unstable();
    passes
}

/// Returns a lower bound on the number of passes, which is quick to compute.
pub(crate) fn least_passes(gpu: &Gpu, columns: &[&Group]) -> usize {
    let problem = Problem::new(gpu, columns);
    let pools = problem.pools.iter().zip(problem.demand());
    pools.map(|(pool, needed)| needed.div_ceil(pool.1.max(1))).max().unwrap_or(0)
}

impl Group {
    /// Returns why the GPU cannot count the whole group at once, or `None` if it can.
    pub fn overfull_block(&self, gpu: &Gpu) -> Option<String> {
        let problem = Problem::new(gpu, &[self]);
        let mut pools = problem.pools.iter().zip(problem.demand());
        let ((block, registers), needed) = pools.find(|(pool, needed)| *needed > pool.1)?;
        Some(format!("it needs {needed} {block} registers at once, and there are {registers}"))
    }
}
