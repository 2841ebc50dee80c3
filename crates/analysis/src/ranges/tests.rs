//! Compares the passes with a program that knows its own paths.

use super::frame::{Frame, Role, Work};
use super::pass::Pass;
use super::totals::RangeTotals;
use super::tree::{Label, ROOT, RangeTree};
use crate::scan::span::Span;
use rocprof_record::TextId;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};

type Totals = BTreeMap<Vec<u64>, RangeTotals>;

#[derive(Clone, Copy)]
enum Stored {
    Frame(u32, Frame),
    Work(u64, Work),
}

#[derive(Default)]
struct Program {
    random: DefaultHasher,
    /// The clock, and the source of IDs.
    now: u64,
    /// Each with the time at which it reaches the file.
    stored: Vec<(u64, Stored)>,
    truth: Totals,
    is_serial: bool,
}

impl Program {
    fn below(&mut self, limit: u64) -> u64 {
        self.random.write_u8(0);
        self.random.finish() % limit
    }

    fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    fn store(&mut self, tid: u32, role: Role, start: u64, ancestor: u64) -> u64 {
        let end = self.tick();
        // The drain comes to each ring at another time.
        let written = (end + 20 * u64::from(tid)).next_multiple_of(50);
        let span = Span { tid, id: start, ancestor, start, end };
        self.stored.push((written, Stored::Frame(tid, Frame::new(&span, role))));
        end - start
    }

    /// Returns the time in the ranges that it pushed itself.
    fn run(&mut self, tid: u32, [range, ancestor]: [u64; 2], path: &[u64], steps: u64) -> u64 {
        let mut nested = 0;
        for _ in 0..steps {
            let (start, steps) = (self.tick(), self.below(5));
            match self.below(8) {
                0..4 if path.len() < 6 => {
                    let name = self.below(3);
                    let path = [path, &[name]].concat();
                    let inner = self.run(tid, [start; 2], &path, steps);
                    let inclusive = self.store(tid, Role::Range(TextId(name)), start, ancestor);
                    let call =
                        RangeTotals { calls: 1, inclusive, nested: inner, ..Default::default() };
                    self.truth.entry(path).or_default().merge(&call);
                    nested += inclusive;
                }
                4 if tid < 4 && !self.is_serial => {
                    for worker in [2 * tid, 2 * tid + 1] {
                        let joined = self.tick();
                        self.run(worker, [range, joined], path, steps);
                        self.store(worker, Role::Worker { region: start }, joined, start);
                    }
                    self.store(tid, Role::Region { range }, start, ancestor);
                }
                _ if range != 0 => {
                    let (kernels, copies, delay) = (self.below(99), self.below(9), self.below(14));
                    let work =
                        Work { name: TextId(path[path.len() - 1]), captured: 0, kernels, copies };
                    self.stored.push((start + (1 << delay), Stored::Work(range, work)));
                    let time = RangeTotals { kernels, copies, ..Default::default() };
                    self.truth.entry(path.to_vec()).or_default().merge(&time);
                }
                _ => {}
            }
        }
        nested
    }
}

fn tree_of(batch: usize, stored: impl Iterator<Item = Stored> + Clone) -> (RangeTree, usize) {
    let read = |known| {
        let mut pass = Pass::new(batch, known);
        stored.clone().for_each(|record| match record {
            Stored::Frame(tid, frame) => pass.add_frame(tid, frame),
            Stored::Work(range, work) => pass.add_work(range, work),
        });
        (pass.end(), pass)
    };
    let (learned, first) = read(None);
    let (mut tree, passes) = (RangeTree::default(), 1 + usize::from(learned.is_some()));
    let names = |path| vec![TextId(path)];
    learned.map_or(first, |learned| read(Some(learned)).1).merge_into(&mut tree, 1.0, names);
    (tree, passes)
}

fn by_path(tree: &RangeTree) -> Totals {
    let mut paths = vec![Vec::new()];
    for node in &tree.nodes[1..] {
        let name = if let Label::Name(name) = node.label { name.0 } else { u64::MAX };
        paths.push([&paths[node.parent as usize][..], &[name]].concat());
    }
    paths.into_iter().zip(tree.nodes.iter().map(|node| node.totals)).skip(1).collect()
}

fn range(id: u64, name: u64, end: u64) -> Stored {
    let span = Span {
        tid: 1,
        id,
        ancestor: if id.is_multiple_of(10) { 0 } else { id - 1 },
        start: id,
        end,
    };
    Stored::Frame(1, Frame::new(&span, Role::Range(TextId(name))))
}

#[test]
fn the_tree_is_exact_wherever_batches_end() {
    let mut program = Program::default();
    program.run(1, [0; 2], &[], 1000);
    program.stored.sort_by_key(|record| record.0);
    assert!(program.truth.len() > 300);
    for batch in [3, 17, 200, usize::MAX] {
        let (tree, _) = tree_of(batch, program.stored.iter().map(|record| record.1));
        assert!(by_path(&tree) == program.truth, "in batches of {batch}");
    }
}

#[test]
fn a_serial_program_in_one_long_range_takes_one_pass() {
    let mut program = Program { is_serial: true, now: 1, ..Program::default() };
    let nested = program.run(1, [1; 2], &[9], 3000);
    let inclusive = program.store(1, Role::Range(TextId(9)), 1, 0);
    let call = RangeTotals { calls: 1, inclusive, nested, ..Default::default() };
    program.truth.entry(vec![9]).or_default().merge(&call);
    // Unsorted, each piece of work comes before its range.
    for batch in [3, 17, 200] {
        let (tree, passes) = tree_of(batch, program.stored.iter().map(|record| record.1));
        assert!(passes == 1 && by_path(&tree) == program.truth, "{passes} in batches of {batch}");
    }
}

#[test]
fn work_whose_range_was_dropped_keeps_that_ranges_name() {
    let work = Stored::Work(5, Work { name: TextId(7), captured: 0, kernels: 30, copies: 0 });
    let totals = by_path(&tree_of(100, [range(1, 2, 9), work].into_iter()).0);
    assert_eq!((totals[&vec![2]].kernels, totals[&vec![u64::MAX, 7]].kernels), (0, 30));
}

#[test]
fn work_keeps_its_captured_path_however_far_from_its_range_it_is_stored() {
    let work =
        |captured| Stored::Work(10, Work { name: TextId(1), captured, kernels: 3, copies: 0 });
    let others = (2..40).map(|number| range(10 * number, 2, 10 * number + 1));
    let stored = [range(10, 1, 11)].into_iter().chain(others).chain([0, 7, 7, 8, 1].map(work));
    for batch in [3, 100] {
        let totals = by_path(&tree_of(batch, stored.clone()).0);
        let kernels = [&[1][..], &[1, 7], &[1, 8]].map(|path| totals[path].kernels);
        assert_eq!(kernels, [6, 6, 3]);
    }
}

#[test]
fn names_beyond_the_limit_are_summed_and_no_time_is_lost() {
    let steps = (1..=200_000).flat_map(|step| {
        let (id, work) =
            (10 * step, Work { name: TextId(step), captured: 0, kernels: 3, copies: 0 });
        let nest = (0..5).rev().map(move |depth| range(id + depth, step, id + 9 - depth));
        nest.chain([Stored::Work(id + 4, work)])
    });
    let (tree, _) = tree_of(1 << 12, steps);
    assert!(tree.nodes.len() <= 1 << 18);
    let sum =
        |of: fn(&RangeTotals) -> u64| tree.nodes.iter().map(|node| of(&node.totals)).sum::<u64>();
    assert_eq!([sum(|totals| totals.kernels), sum(RangeTotals::exclusive)], [600_000, 1_800_000]);
    let outermost = tree.nodes.iter().filter(|node| node.parent == ROOT);
    assert_eq!(outermost.map(|node| node.totals.calls).sum::<u64>(), 200_000);
}
