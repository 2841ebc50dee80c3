#!/usr/bin/env python3
"""Fails if an event takes over 5% more instructions than tests/workloads/instructions.json says.

It judges the library that scripts/build-tests has installed, which must be the shipped build.
"""

import argparse
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from workloads import (
    BUILT,
    CLIENT_EVENTS,
    EVENTS,
    HIP_CALLS,
    HIP_LAUNCHES,
    LAUNCHES,
    LIBRARY,
    ROOT,
    Environment,
    Workload,
    instructions,
    traced,
    with_client,
)

BASELINE = ROOT / "tests/workloads/instructions.json"
TOLERANCE = 0.05
# Another release of the compiler inlines differently, and that is nobody's regression.
TOLERANCE_FOR_ANOTHER_COMPILER = 0.15
# The scheduler can put work that is done once, or an idle sweep, among what is counted.
TRIES = 3
# Events take another way without the TSC, which Valgrind offers on any machine.
ON_THE_TSC = {"LD_PRELOAD": f"{LIBRARY}:{BUILT / 'libclock_source.so'}", "CLOCK_SOURCE": "tsc"}
# The drain's count includes its idle sweeps, which only these have records enough to hide.
WITH_DRAIN = ["ROCTx range", "OpenMP region"]
# It also spends more on a longer time, and so on a slower machine.
DRAIN, MORE_FOR_THE_DRAIN = ", the drain", 0.2
WITH_CLIENT = ["ROCTx range", "OpenMP region"]

Counts = dict[str, float]


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    environment: Environment

    def count(self) -> Counts:
        counted = instructions(self.workload, self.environment | ON_THE_TSC)
        counts = {self.name: counted.ours}
        if self.name in WITH_DRAIN:
            counts[self.name + DRAIN] = counted.ours_on_other_threads
        return {name: round(count, 1) for name, count in counts.items()}

    def least_count(self, limits: Counts) -> Counts:
        """It stops at the first try that is within the limits."""
        least = self.count()
        for _ in range(TRIES - 1):
            if all(count <= limits.get(name, 0) for name, count in least.items()):
                break
            least = {name: min(count, least[name]) for name, count in self.count().items()}
        return least


def measure(limits: Counts) -> Counts:
    workloads = [HIP_LAUNCHES[0], *HIP_CALLS, *LAUNCHES, *EVENTS]
    cases = [Case(workload.name, workload, traced(workload)) for workload in workloads]
    cases += [
        Case(f"{name}, a client's {mode}", workload, with_client(mode, domain))
        for name, workload, domain in CLIENT_EVENTS
        for mode in ("callback", "buffer")
        if name in WITH_CLIENT
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        parts = pool.map(lambda case: case.least_count(limits), cases)
    return {name: count for part in parts for name, count in part.items()}


def compiler() -> str:
    """The release of Rust that built the library."""
    found = re.search(rb"rustc version (\d+\.\d+)", Path(LIBRARY).read_bytes())
    return found[1].decode() if found else "unknown"


def fault_of(before: float | None, now: float | None, limit: float) -> str | None:
    if before is None or now is None:
        return "is not in both"
    if now > limit:
        return f"has risen by {now / before - 1:.1%}"
    # Otherwise a count that has stopped seeing our library would pass for ever.
    return "has fallen by over half" if now < before / 2 else None


def check() -> None:
    stored, rustc = json.loads(BASELINE.read_text()), compiler()
    baseline: Counts = stored["counts"]
    tolerance = TOLERANCE if rustc == stored["rustc"] else TOLERANCE_FOR_ANOTHER_COMPILER
    limits = {
        name: count * (1 + tolerance + MORE_FOR_THE_DRAIN * name.endswith(DRAIN))
        for name, count in baseline.items()
    }
    counts = measure(limits)
    faults = {
        name: fault_of(baseline.get(name), counts.get(name), limits.get(name, 0))
        for name in baseline | counts
    }
    print(f"Rust {stored['rustc']}'s baseline and Rust {rustc}'s counts, within {tolerance:.0%}:")
    for name, fault in faults.items():
        print(f"{name:40} {baseline.get(name)!s:>7} {counts.get(name)!s:>7}  {fault or 'ok'}")
    if any(faults.values()):
        raise SystemExit("instructions per event have changed; if that is meant, pass --update")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="make these counts the baseline")
    if parser.parse_args().update:
        baseline = {"rustc": compiler(), "counts": measure({})}
        BASELINE.write_text(json.dumps(baseline, indent=2) + "\n")
    else:
        check()


if __name__ == "__main__":
    main()
