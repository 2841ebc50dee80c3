//! `synthetic_job DIRECTORY RANKS STEPS`: writes the traces of a large job that has hung, for
//! `scripts/benchmark_reading.py`.

mod job;

use job::SyntheticJob;

fn main() {
    let [_, directory, ranks, steps] = &Vec::from_iter(std::env::args())[..] else {
        panic!("usage: synthetic_job DIRECTORY RANKS STEPS");
    };
    let (ranks, steps) = (ranks.parse().unwrap(), steps.parse().unwrap());
    SyntheticJob { ranks, steps, hangs: true }.store(directory.as_ref());
}
