//! Where the sampled threads spent their time.

use super::Top;
use crate::FlameGraph;
use rocprof_trace::ThreadState;
use serde::Serialize;

/// Holds what the CPU samples of a run say.
#[derive(Serialize)]
pub struct Samples {
    /// How long a thread ran from one sample to the next.
    pub period_ns: u64,
    /// Whether all threads were also sampled while they ran in the kernel.
    pub has_kernel_time: bool,
    /// The number of samples of running threads.
    pub count: u64,
    /// The number of samples and context switches that were lost.
    pub lost: u64,
    /// The time for which all threads together ran.
    pub running_ns: u64,
    /// The threads that wanted a core for longest.
    pub threads: Top<SampledThread>,
    /// The running time of all threads, by function.
    pub functions: Top<SampledTime>,
    /// The time for which a process's GPUs waited for a sampled thread to launch work, summed over
    /// processes.
    pub starved_ns: u64,
    /// What those threads did meanwhile.
    pub starved: Top<SampledTime>,
    /// Only the report shows these.
    #[serde(skip)]
    pub stacks: SampledStacks,
}

/// Holds the sampled time of all threads under each path of calls.
#[derive(Default)]
pub struct SampledStacks {
    pub running: FlameGraph,
    pub blocked: FlameGraph,
}

/// Splits one thread's time by its state.
#[derive(Serialize)]
pub struct SampledThread {
    /// An index into [`Answers::processes`](super::Answers::processes).
    pub process: usize,
    pub thread: u32,
    pub name: String,
    pub running_ns: u64,
    pub preempted_ns: u64,
    pub blocked_ns: u64,
    /// Where it ran and where it was blocked, the longest first.
    pub functions: Vec<SampledTime>,
}

/// Gives the time that threads spent in one state and one function, without its callees.
#[derive(Clone, Serialize)]
pub struct SampledTime {
    pub state: ThreadState,
    /// The function, or its library if it has no name. It is `None` for time that no sample has.
    pub function: Option<String>,
    /// The innermost function of the user's own code, if `function` is a library's.
    pub caller: Option<String>,
    pub time_ns: u64,
}

impl SampledTime {
    /// Returns the function with its caller. `fit` shortens a name.
    pub fn place(&self, fit: impl Fn(&str) -> String) -> Option<String> {
        let function = fit(self.function.as_deref()?);
        Some(match &self.caller {
            Some(caller) => format!("{function}, under {}", fit(caller)),
            None => function,
        })
    }

    /// Returns words that go on from "the thread was". `fit` shortens a name.
    pub fn describe(&self, fit: impl Fn(&str) -> String) -> String {
        match (self.state, self.place(fit)) {
            (ThreadState::Preempted, _) => "preempted".to_owned(),
            (state, Some(place)) => format!("{} in {place}", state.name()),
            (state, None) => format!("{}, with no sample", state.name()),
        }
    }
}
