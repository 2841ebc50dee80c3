"""Measures what a launch stack costs, by the same traced HIP call with stacks on and off."""

import statistics

from workloads import Environment, Workload, run, traced

CASES = [
    Workload(name, f"stack_loop {stacks}", calls, {}, "hip", needs_gpu=True)
    for name, stacks, calls in [
        ("one stack", 1, 10**6),
        ("1,024 stacks in turn", 1024, 10**6),
        ("each stack new", 2**28, 10**5),
    ]
]
NO_STACKS: Environment = {"ROCPROF_STACKS": "0"}
COLUMNS = ["30 native frames", "without stacks", "a stack adds", "ratio", "bytes added"]


def figures(workload: Workload) -> list[float]:
    words = workload.words(workload.iterations, 1)
    off, on = (run(words, traced(workload) | mode, needs_gpu=True) for mode in (NO_STACKS, {}))
    before, after = off.figures["cpu_ns"], on.figures["cpu_ns"]
    added_bytes = (on.trace_bytes - off.trace_bytes) / workload.iterations
    return [before, after - before, after / before, added_bytes]


def rows(runs: int) -> list[list[str]]:
    """Returns the medians of each case, in CPU nanoseconds for each call."""

    def medians(workload: Workload) -> list[str]:
        columns = zip(*(figures(workload) for _ in range(runs)), strict=True)
        return [f"{statistics.median(column):.4g}" for column in columns]

    return [[workload.name, *medians(workload)] for workload in CASES]
