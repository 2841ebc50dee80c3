//! Finds the rows of two runs that stand for the same code, however each run has named them.

use crate::Section;
use crate::answers::Row;
use rocprof_symbols::{KernelNames, kernel_name};
use std::collections::BTreeMap;

/// What follows the function in the name of an offloaded region, before its line.
const REGION_MARKS: [&str; 2] = [" [omp target, line ", " [offload, line "];

/// Holds the rows that have been paired, and those of each run that are left.
struct Pairing<'a> {
    pairs: Vec<[Option<&'a Row>; 2]>,
    left: [Vec<&'a Row>; 2],
}

impl<'a> Pairing<'a> {
    /// Pairs the remaining rows that have equal keys, where `accepts` takes the two runs' rows.
    fn by(
        &mut self,
        key: impl Fn(&Row) -> Option<String>,
        accepts: impl Fn(&[Vec<&Row>; 2]) -> bool,
    ) {
        let mut groups = BTreeMap::<Option<String>, [Vec<&Row>; 2]>::new();
        for (side, rows) in std::mem::take(&mut self.left).into_iter().enumerate() {
            rows.into_iter().for_each(|row| groups.entry(key(row)).or_default()[side].push(row));
        }
        for (key, mut group) in groups {
            let is_accepted = key.is_some() && accepts(&group);
            // Counts tell alike rows apart better than times do, unless one run has more such rows.
            let has_all = group[0].len() == group[1].len();
            for rows in &mut group {
                rows.sort_by_key(|row| (has_all.then_some(row.times.count), row.times.total_ns));
            }
            while is_accepted && group.iter().all(|rows| !rows.is_empty()) {
                self.pairs.push(group.each_mut().map(Vec::pop));
            }
            self.left.iter_mut().zip(group).for_each(|(left, rows)| left.extend(rows));
        }
    }
}

fn are_single(group: &[Vec<&Row>; 2]) -> bool {
    group.iter().all(|rows| rows.len() == 1)
}

/// Returns whether all that one of the runs knows of these kernels is their truncated name.
fn are_truncated(group: &[Vec<&Row>; 2]) -> bool {
    let is_truncated =
        |row: &&Row| row.symbol.is_none() && restyled(row, KernelNames::Truncated) == row.name;
    group.iter().any(|rows| rows.iter().all(is_truncated))
}

/// Pairs the rows of two runs. A row that only one run has is paired with `None`.
///
/// An edit moves code, so at last a row pairs with the only one that differs from it in nothing but
/// its position.
pub(super) fn pairs(section: Section, runs: [&[Row]; 2]) -> Vec<[Option<&Row>; 2]> {
    let mut pairing = Pairing { pairs: Vec::new(), left: runs.map(Vec::from_iter) };
    if section == Section::Kernels {
        let [full, truncated] = [KernelNames::Full, KernelNames::Truncated]
            .map(|style| move |row: &Row| Some(restyled(row, style)));
        let moved = |name: Option<String>| Some(split_region(&name?).0.to_owned());
        pairing.by(|row| row.symbol.clone(), |_| true);
        pairing.by(full, |_| true);
        pairing.by(truncated, are_truncated);
        pairing.by(|row| moved(full(row)), are_single);
        pairing.by(|row| moved(truncated(row)), |it| are_single(it) && are_truncated(it));
    } else {
        pairing.by(|row| Some(row.name.clone()), |_| true);
        pairing.by(|row| Construct::of(row).map(|it| it.key(it.file)), are_single);
        // One of the two builds may have had no debug info.
        pairing.by(
            |row| Construct::of(row).filter(|it| !it.function.is_empty()).map(|it| it.key("")),
            are_single,
        );
    }
    let Pairing { mut pairs, left: [before, after] } = pairing;
    pairs.extend(before.into_iter().map(|row| [Some(row), None]));
    pairs.extend(after.into_iter().map(|row| [None, Some(row)]));
    pairs
}

/// Splits a kernel's name before the part that locates an offloaded region, which may be empty.
fn split_region(name: &str) -> (&str, &str) {
    name.split_at(REGION_MARKS.iter().find_map(|mark| name.find(mark)).unwrap_or(name.len()))
}

/// Returns a kernel's name in that style, as far as the row allows. A summary of release 0.1 has no
/// symbols, but only names in a style that it does not state.
fn restyled(row: &Row, style: KernelNames) -> String {
    if let Some(symbol) = &row.symbol {
        return kernel_name(symbol, style);
    }
    let (function, region) = split_region(&row.name);
    let name = kernel_name(function, style);
    let is_full = name == function && style == KernelNames::Truncated;
    bare_name(function).filter(|_| is_full).unwrap_or(name) + region
}

/// Returns the bare name of a function from its demangled signature.
fn bare_name(signature: &str) -> Option<String> {
    let (mut outside, mut depth) = (String::new(), 0usize);
    for character in signature.chars() {
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 => outside.push(character),
            _ => {}
        }
    }
    let name = outside.trim_end().rsplit([' ', ':']).next()?;
    signature.contains('(').then(|| name.to_owned())
}

/// Holds the parts of a name such as `omp_parallel at heat.c:11 in diffuse`.
struct Construct<'a> {
    title: &'a str,
    file: &'a str,
    function: &'a str,
}

impl<'a> Construct<'a> {
    fn of(row: &'a Row) -> Option<Self> {
        let (title, place) =
            row.name.split_once(" at ").filter(|_| row.name.starts_with("omp_"))?;
        let (position, function) = place.split_once(" in ").unwrap_or((place, ""));
        let file = position.rsplit_once([':', '+']).map_or("", |(file, _)| file);
        Some(Self { title, file, function })
    }

    fn key(&self, file: &str) -> String {
        // A baseline may have the symbol of a Fortran procedure.
        let function = kernel_name(self.function, KernelNames::Full);
        format!("{} at {file} in {}", self.title, function.trim_end_matches('_'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the names of the rows that both runs have.
    fn paired(section: Section, names: [&[&str]; 2]) -> Vec<[String; 2]> {
        let row = |name: &&str| Row { name: (*name).into(), ..Row::default() };
        let [before, after] = names.map(|names| Vec::from_iter(names.iter().map(row)));
        let pairs = pairs(section, [&before, &after]);
        assert_eq!(pairs.iter().flatten().flatten().count(), before.len() + after.len());
        pairs
            .iter()
            .filter_map(|[old, new]| Some([(*old)?, (*new)?].map(|row| row.name.clone())))
            .collect()
    }

    #[test]
    fn code_that_moved_is_compared_unless_it_could_be_either_of_two() {
        let before = ["omp_work at a.c:7 in f", "omp_work at a.c:20 in g", "step at 12:00"];
        let after = [
            "omp_work at a.c:9 in f",
            "omp_work at a.c:22 in g",
            "omp_work at a.c:25 in g",
            "step at 12:01",
        ];
        assert_eq!(paired(Section::Constructs, [&before, &after]), [[before[0], after[0]]]);
        let (old, new) = ("omp_work at app+0x12 in __m_MOD_f", "omp_work at a.f90:9 in m::f");
        assert_eq!(paired(Section::Constructs, [&[old], &[new]]), [[old, new]]);
    }

    #[test]
    fn saved_names_of_a_kernel_are_paired_in_any_two_styles() {
        for symbol in [
            "_ZN12_GLOBAL__N_14stepEv",
            "_ZN1a1kINS_1bIiEEEEvT_",
            "_Z1kB5cxx11v",
            "_ZL1kv.intern.1f",
            "__omp_offloading_fe00_1a2b__Z8run_loopi_l12",
        ] {
            let names = [KernelNames::Full, KernelNames::Truncated, KernelNames::Mangled]
                .map(|style| kernel_name(symbol, style));
            for (old, new) in names.iter().flat_map(|old| names.iter().map(move |new| (old, new))) {
                assert_eq!(
                    paired(Section::Kernels, [&[old, "a::other(int)"], &[new, "b::other(int)"]]),
                    [[&**old, &**new]]
                );
            }
        }
    }
}
