#!/usr/bin/env python3
"""Measures what slow storage costs a job that does no I/O of its own.

Eight threads make 100,000 ranges a second each. Each kind of storage is compared with a fast disk
in the same run. `tests/programs/libslow_storage.c` supplies the delays, so no mount is needed. The
script fails if a record is lost, or if the work takes over 5% longer. It takes about 45 s.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from workloads import BUILT, LIBRARY, ROOT, Environment

THREADS = 8
RANGES_PER_SECOND = 100_000
SECONDS = 6
MOST_SLOWDOWN = 1.05

SLOW = {"LD_PRELOAD": f"{LIBRARY} {BUILT / 'libslow_storage.so'}"}
FAST_DISK = {"LD_PRELOAD": LIBRARY}
SLOW_STORAGE = {
    "20 ms a write": SLOW | {"STORAGE_WRITE_US": "20000"},
    "an outage of 5 s": SLOW | {"STORAGE_OUTAGE": "0.5 5"},
    "the same, from the start": SLOW | {"STORAGE_OUTAGE": "0 5"},
}


@dataclass(frozen=True)
class Result:
    work_seconds: float
    process_seconds: float
    waited_seconds: float
    lost: int


def run(storage: Environment) -> Result:
    with tempfile.TemporaryDirectory() as directory:
        trace = f"{directory}/trace"
        quiet = {"ROCPROF_OUTPUT_FORMAT": "none", "ROCPROF_LOG": "off"}
        variables = {**os.environ, **storage, **quiet, "ROCPROF_OUTPUT_PATH": trace}
        job = [str(BUILT / "paced_ranges"), str(THREADS), str(RANGES_PER_SECOND), str(SECONDS)]
        start = time.monotonic()
        work_seconds = float(subprocess.check_output(job, cwd=directory, env=variables))
        process_seconds = time.monotonic() - start
        summary = [str(BUILT / "prefix/bin/rocprof-rs"), "summary", trace, "--json"]
        status = json.loads(subprocess.check_output(summary))
    waited_seconds = sum(wait["total_ns"] for wait in status["waits"]) / 1e9
    lost = THREADS * RANGES_PER_SECOND * SECONDS - status["records"]
    return Result(work_seconds, process_seconds, waited_seconds, lost)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    subprocess.run([ROOT / "scripts/build-tests"], check=True)
    # The disk is measured before and after, in case the machine's speed drifts.
    results = {"a fast disk": run(FAST_DISK)}
    results |= {name: run(storage) for name, storage in SLOW_STORAGE.items()}
    results["a fast disk, again"] = run(FAST_DISK)
    baseline = (
        results["a fast disk"].work_seconds + results["a fast disk, again"].work_seconds
    ) / 2

    print("| storage | work, s | to the fast disk | process, s | threads waited, ms | lost |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, result in results.items():
        print(
            f"| {name} | {result.work_seconds:.2f} | {result.work_seconds / baseline:.3f} "
            f"| {result.process_seconds:.2f} | {result.waited_seconds * 1000:.0f} | {result.lost} |"
        )
    if any(result.lost for result in results.values()):
        sys.exit("records were lost")
    if any(results[name].work_seconds > baseline * MOST_SLOWDOWN for name in SLOW_STORAGE):
        sys.exit("slow storage made the work over 5% slower")


if __name__ == "__main__":
    main()
