"""Measures what a process on standby costs, and how soon it obeys a start."""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from workloads import (
    BUILT,
    EVENTS,
    HIP_CALLS,
    HIP_LAUNCHES,
    HIP_LOOP,
    LAUNCHES,
    LIBGOMP_EVENTS,
    LIBRARY,
    MPI_CALLS,
    ROCM,
    ROOT,
    Environment,
    Workload,
    instructions,
    run,
)

COLUMNS = ["figure", "bare", "on standby", "difference"]
STANDBY = {"LD_PRELOAD": LIBRARY, "ROCPROF_STANDBY": "1"}
ON_A_STREAM = Workload("HIP call on a stream", f"{HIP_LOOP} stream", 10**6, {}, needs_gpu=True)
COMMAND = str(BUILT / "prefix/bin/rocprof-rs")


def compared(name: str, runs: int, measure: Callable[[Environment], float]) -> list[str]:
    """The two modes take turns at being first. The difference is the median of the rounds'."""
    rounds = []
    for turn in range(runs):
        step = 1 if turn % 2 else -1
        bare, ours = [measure(mode) for mode in [{}, STANDBY][::step]][::step]
        rounds.append([bare, ours, ours - bare])
    return [name, *(f"{statistics.median(column):.4g}" for column in zip(*rounds, strict=True))]


def counted(workload: Workload) -> list[str]:
    def measure(mode: Environment) -> float:
        # Standby begins at the first event, so the workload's own kind must be traced.
        kinds = {"ROCPROF_TRACE": f"default,{workload.kinds}"} if mode and workload.kinds else {}
        return round(instructions(workload, mode | kinds).first_thread)

    return compared(f"{workload.name}, instructions", 1, measure)


def timed(workload: Workload, runs: int) -> list[str]:
    def measure(mode: Environment) -> float:
        return run(workload.words(workload.iterations, 1), mode, needs_gpu=True).figures["cpu_ns"]

    return compared(f"{workload.name}, CPU ns", runs, measure)


def launch_bound_microseconds(mode: Environment) -> float:
    words = [str(BUILT / f"hip_steps_{ROCM}"), "4000", "1"]
    return run(words, mode | {"SIMGPU_KERNEL_NS": "1000"}, needs_gpu=True).figures["wall_ns"] / 1e3


def percent_of_a_core(mode: Environment) -> float:
    words = [str(BUILT / "hip_loop_7"), "sleep", "1000"]
    figures = run(words, mode, needs_gpu=True, rocm="7").figures
    return 100 * figures["cpu_ns"] / figures["wall_ns"]


def milliseconds_to_first_record() -> float:
    """From the moment of `start --at` to the first record of a program that takes short steps."""
    with tempfile.TemporaryDirectory() as directory:
        settings = STANDBY | {"ROCPROF_OUTPUT_PATH": directory}
        words = [str(ROOT / "tests/simgpu/run"), ROCM]
        words += [f"{name}={value}" for name, value in settings.items()]
        words += [str(BUILT / f"hip_service_{ROCM}"), "loop 0", "sleep 1500", "halt"]
        with subprocess.Popen(words):
            time.sleep(0.7)
            at, boottime = time.time() + 0.3, time.clock_gettime(time.CLOCK_BOOTTIME) + 0.3
            start = [COMMAND, "start", directory, "--for", "50ms", "--at", f"@{at}"]
            subprocess.run(start, check=True, stdout=subprocess.DEVNULL)
        export = Path(directory) / "capture.json"
        words = [COMMAND, "export", directory, "--format", "chrome", "-o", str(export)]
        subprocess.run(words, check=True, capture_output=True)
        events = json.loads(export.read_text())["traceEvents"]
    return float(min(it["ts"] for it in events if it["ph"] == "X")) / 1e3 - boottime * 1e3


def rows(runs: int) -> list[list[str]]:
    launches = [LAUNCHES[0], *HIP_LAUNCHES]
    delay = statistics.median(milliseconds_to_first_record() for _ in range(runs))
    return [
        *map(counted, [*EVENTS, *LIBGOMP_EVENTS, *HIP_CALLS, ON_A_STREAM, *MPI_CALLS]),
        *map(counted, launches[:2]),
        *(timed(workload, 3 * runs) for workload in launches),
        compared("launch-bound HIP, µs per step", 6 * runs, launch_bound_microseconds),
        compared("a sleeping HIP program, % of a core", runs, percent_of_a_core),
        ["ms from a start to the first record", "", f"{delay:.2f}", ""],
    ]
