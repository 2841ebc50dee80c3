#!/usr/bin/env python3
"""Fails if an event takes over 5% more instructions than tests/workloads/instructions.json says.

It judges the library that scripts/build-tests has installed, which must be the shipped build.
"""

import argparse
import json
import os
import re
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from workloads import (
    BUILT,
    CLIENT_EVENTS,
    EVENTS,
    HIP_CALLS,
    HIP_LAUNCHES,
    LAUNCHES,
    LIBGOMP_EVENTS,
    LIBRARY,
    MPI_CALLS,
    ROOT,
    Environment,
    Workload,
    instructions,
    own_instructions,
    run,
    traced,
    with_client,
)

BASELINE = ROOT / "tests/workloads/instructions.json"
TOLERANCE = 0.05
# Another release of the compiler inlines differently, and that is nobody's regression.
TOLERANCE_FOR_ANOTHER_COMPILER = 0.15
PRELOAD = {"LD_PRELOAD": f"{LIBRARY}:{BUILT / 'libclock_source.so'}"}
# Events take another path without the TSC, which Valgrind offers on any machine.
ON_THE_TSC = PRELOAD | {"CLOCK_SOURCE": "tsc"}
# A longer time takes more work to pack, so these runs get the same times on any machine.
ON_FIXED_STEPS = PRELOAD | {"CLOCK_SOURCE": "steps", "OMP_NUM_THREADS": "1"}
# These stand for the other events of libgomp and of MPI. The collective has a stack.
FURTHER = [LIBGOMP_EVENTS[0], MPI_CALLS[2]]
WITH_CLIENT = ["ROCTx range", "OpenMP region"]

Counts = dict[str, float]


def on_the_programs_thread(workload: Workload, environment: Environment) -> float:
    return instructions(workload, environment | ON_THE_TSC).ours


def packing(program: str, iterations: int, *arguments: str) -> float:
    """Counts over the whole run, so it does not matter when or how often the drain runs."""
    with tempfile.NamedTemporaryFile("r") as profile:
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={profile.name}"]
        callgrind += ["--fair-sched=yes", "--compress-strings=no"]
        words = [*callgrind, str(BUILT / program), str(iterations), *arguments]
        run(words, ON_FIXED_STEPS | {"ROCPROF_RING_SIZE": "32M"})
        return own_instructions(profile.read(), within="rocprof_trace::codec::") / iterations


def measure() -> Counts:
    cases: dict[str, Callable[[], float]] = {
        workload.name: partial(on_the_programs_thread, workload, traced(workload))
        for workload in [HIP_LAUNCHES[0], *HIP_CALLS, *LAUNCHES, *EVENTS, *FURTHER]
    }
    for name, workload, domain in CLIENT_EVENTS:
        for mode in ("callback", "buffer") if name in WITH_CLIENT else ():
            count = partial(on_the_programs_thread, workload, with_client(mode, domain))
            cases[f"{name}, a client's {mode}"] = count
    cases["packing a ROCTx range"] = partial(packing, "drain_rate", 100_000)
    cases["packing an OpenMP parallel loop"] = partial(packing, "omp_stencil", 20_000, "16")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        counts = pool.map(lambda count: round(count(), 1), cases.values())
    return dict(zip(cases, counts, strict=True))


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
    limits = {name: count * (1 + tolerance) for name, count in baseline.items()}
    counts = measure()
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
        baseline = {"rustc": compiler(), "counts": measure()}
        BASELINE.write_text(json.dumps(baseline, indent=2) + "\n")
    else:
        check()


if __name__ == "__main__":
    main()
