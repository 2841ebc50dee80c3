#!/usr/bin/env python3
"""Measures what tracing costs: each workload runs bare, under a floor and under rocprof-rs.

docs/performance.md explains the figures.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import benchmark_reading

ROOT = Path(__file__).resolve().parent.parent
BUILT = ROOT / "target/tests"
LIBRARY = str(BUILT / "prefix/lib/librocprof_rs.so")
ROCM = "6"

Environment = dict[str, str]
# The figures of one run in each mode.
Round = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Workload:
    name: str
    command: str
    iterations: int
    floor: Environment
    kinds: str = ""
    needs_gpu: bool = False
    stores_arguments: bool = True

    def words(self, iterations: int, threads: int) -> list[str]:
        program, *arguments = self.command.split()
        return [str(BUILT / program), *arguments, str(iterations), str(threads)]


@dataclass(frozen=True)
class Result:
    figures: dict[str, float]
    stderr: str
    seconds: float
    trace_bytes: int

    def records(self) -> int:
        found = re.search(r": ([\d,]+) records?, 0 dropped", self.stderr)
        if not found:
            raise SystemExit(f"records were dropped, or there is no summary:\n{self.stderr}")
        return int(found[1].replace(",", ""))


@dataclass(frozen=True)
class Instructions:
    """Per iteration."""

    first_thread: float
    # Of those, the ones inside our library.
    ours: float
    all_threads: float


OMPT_FLOOR = {"OMP_TOOL_LIBRARIES": str(BUILT / "libfloor_ompt.so")}
HSA_FLOOR = {"HSA_TOOLS_LIB": str(BUILT / "libfloor_hsa.so")}
PASS_THROUGH = {"HSA_TOOLS_LIB": str(BUILT / "libpass_through.so")}
RANGE = Workload(
    "ROCTx range", "roctx_loop", 3 * 10**6, {"LD_PRELOAD": str(BUILT / "libfloor_roctx.so")}
)
EVENTS = [
    RANGE,
    Workload("HSA call", "hsa_api_loop", 3 * 10**6, HSA_FLOOR, kinds="hsa", needs_gpu=True),
    Workload("OpenMP region", "omp_events parallel", 3 * 10**5, OMPT_FLOOR),
    Workload("OpenMP task", "omp_events task", 10**6, OMPT_FLOOR),
    Workload("OpenMP lock", "omp_events lock", 10**6, OMPT_FLOOR),
]
HIP_FLOOR = {"LD_PRELOAD": str(BUILT / "libfloor_hip.so")}
HIP_LOOP = f"hip_loop_{ROCM}"
HIP_CALLS = [
    Workload("HIP call", f"{HIP_LOOP} call", 10**6, HIP_FLOOR, "hip", True, stores_arguments=False),
    Workload("HIP call, 5 arguments", f"{HIP_LOOP} arguments", 10**6, HIP_FLOOR, "hip", True),
]
HIP_LAUNCHES = [
    Workload("HIP launch", f"{HIP_LOOP} launch", 10**5, PASS_THROUGH, needs_gpu=True),
    Workload("node of a graph of 4,096", f"{HIP_LOOP} graph", 10**5, PASS_THROUGH, needs_gpu=True),
]
CLIENT_MODES = ["idle", "callback", "buffer"]
CLIENT_EVENTS = [
    ("ROCTx push and pop", RANGE, "marker"),
    *zip([event.name for event in EVENTS], EVENTS, ["range", "hsa", *["ompt"] * 3], strict=True),
]
LAUNCHES = [
    Workload("launch", "hsa_dispatch_loop plain", 3 * 10**5, PASS_THROUGH, needs_gpu=True),
    Workload(
        "launch with a signal", "hsa_dispatch_loop signal", 3 * 10**5, PASS_THROUGH, needs_gpu=True
    ),
]


def traced(workload: Workload, **extra: str) -> Environment:
    arguments = {"ROCPROF_HIP_ARGUMENTS": str(workload.stores_arguments)}
    return {"LD_PRELOAD": LIBRARY, "ROCPROF_TRACE": workload.kinds, **arguments, **extra}


def run(
    words: list[str], environment: Environment, needs_gpu: bool = False, where: str | None = None
) -> Result:
    """Exporting comes after all that is measured, so it is left out."""
    directory = Path(tempfile.mkdtemp(dir=where))
    environment = environment | {
        "ROCPROF_OUTPUT_PATH": str(directory),
        "ROCPROF_OUTPUT_FORMAT": "none",
        "SIMGPU_KERNEL_NS": "1",
        "SIMGPU_WORKGROUP_NS": "0",
    }
    launcher = [str(ROOT / "tests/simgpu/run"), ROCM] if needs_gpu else ["env"]
    settings = [f"{name}={value}" for name, value in environment.items()]
    try:
        start = time.perf_counter()
        done = subprocess.run(
            [*launcher, *settings, *words], capture_output=True, text=True, timeout=600
        )
        seconds = time.perf_counter() - start
        trace_bytes = sum(file.stat().st_size for file in directory.iterdir())
    finally:
        shutil.rmtree(directory)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(words)}: status {done.returncode}\n{done.stderr}")
    figures = json.loads(done.stdout) if done.stdout.startswith("{") else {}
    return Result(figures, done.stderr, seconds, trace_bytes)


def own_instructions(profile: str) -> int:
    """Those that a callgrind profile has inside our library."""
    total, is_ours, is_call = 0, False, False
    for line in profile.splitlines():
        if line.startswith("ob="):
            is_ours = line.endswith("librocprof_rs.so")
        elif is_ours and not is_call and re.match(r"[-+*\d]", line):
            total += int(line.split()[-1])
        # The line after a call has the callee's cost.
        is_call = line.startswith("calls=")
    return total


def instructions(workload: Workload, environment: Environment) -> Instructions:
    """Two lengths cancel the start."""

    def count(iterations: int) -> list[int]:
        with tempfile.TemporaryDirectory() as directory:
            callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={directory}/out"]
            callgrind += ["--separate-threads=yes", "--fair-sched=yes", "--compress-strings=no"]
            callgrind += ["--collect-atstart=no"] if workload in LAUNCHES else []
            # Valgrind runs one thread at a time, so the rings must do without the drain.
            settings = environment | {"ROCPROF_RING_SIZE": "16M"}
            run([*callgrind, *workload.words(iterations, 1)], settings, workload.needs_gpu)
            profiles = [path.read_text() for path in sorted(Path(directory).glob("out-*"))]
        totals = [int(re.findall(r"^totals: (\d+)", text, re.MULTILINE)[0]) for text in profiles]
        return [totals[0], own_instructions(profiles[0]), sum(totals)]

    few, more = count(20_000), count(40_000)
    return Instructions(*((b - a) / 20_000 for a, b in zip(few, more, strict=True)))


def table(title: str, columns: list[str], rows: list[list[str]]) -> None:
    print(f"\n### {title}\n")
    for cells in [columns, ["---"] + ["--:"] * (len(columns) - 1), *rows]:
        print(f"| {' | '.join(cells)} |", flush=True)


def one_round(workload: Workload, threads: int) -> Round:
    """Runs that follow each other closely share the machine's state, so ratios are taken within."""
    words = workload.words(workload.iterations, threads)
    modes = {"bare": {}, "floor": workload.floor, "traced": traced(workload)}
    return {
        mode: run(words, variables, workload.needs_gpu).figures for mode, variables in modes.items()
    }


def added(times: Round, mode: str, figure: str = "cpu_ns") -> float:
    return times[mode][figure] - times["bare"][figure]


def median_row(name: str, rounds: list[list[float]]) -> list[str]:
    medians = map(statistics.median, zip(*rounds, strict=True))
    return [name, *(f"{median:.3g}" for median in medians)]


def events(workloads: list[Workload], runs: int) -> None:
    def figures(workload: Workload) -> list[float]:
        one, two = one_round(workload, 1), one_round(workload, 2)
        floor, ours = added(one, "floor"), added(one, "traced")
        scaling = [added(two, mode) / added(one, mode) for mode in ("traced", "floor")]
        return [
            one["bare"]["cpu_ns"],
            floor,
            ours,
            ours / floor,
            added(one, "traced", "wall_ns"),
            *scaling,
        ]

    rows = [
        median_row(workload.name, [figures(workload) for _ in range(runs)])
        for workload in workloads
    ]
    columns = ["iteration", "bare", "floor adds", "we add", "ratio", "we add, wall"]
    table("CPU ns per iteration", [*columns, "2 threads / 1", "the floor's 2 / 1"], rows)


def launches(workloads: list[Workload], runs: int) -> None:
    def figures(workload: Workload) -> list[float]:
        times = one_round(workload, 1)
        bare, floor, ours = (mode["cpu_ns"] for mode in times.values())
        return [bare, floor, ours, ours / floor, times["traced"]["wall_ns"]]

    rows = [
        median_row(workload.name, [figures(workload) for _ in range(runs)])
        for workload in workloads
    ]
    table(
        "CPU ns per launch", ["", "bare", "pass-through", "traced", "ratio", "traced, wall"], rows
    )


def instruction_counts(_runs: int) -> None:
    rows = []
    for workload in EVENTS + HIP_CALLS + LAUNCHES:
        bare, floor = (instructions(workload, mode).first_thread for mode in ({}, workload.floor))
        traced_run = instructions(workload, traced(workload))
        recorded, recording = traced_run.first_thread, traced_run.ours
        stopped = instructions(workload, traced(workload, BENCH_PAUSED="1")).ours
        unselected = instructions(workload, traced(workload, ROCPROF_TRACE="memory")).ours
        few, more = (
            run(workload.words(n, 1), traced(workload), workload.needs_gpu)
            for n in (10**4, 2 * 10**4)
        )
        records = round((more.records() - few.records()) / 10**4)
        figures = [records, bare, floor - bare, recorded - bare, recording, stopped, unselected]
        rows.append([workload.name, *(f"{round(figure)}" for figure in figures)])
    columns = ["iteration", "records", "bare", "floor adds", "we add", "in our library"]
    table("Instructions per iteration", [*columns, "if stopped", "if not selected"], rows)


def with_client(mode: str, domains: str, **extra: str) -> Environment:
    client = {"ROCP_TOOL_LIBRARIES": str(BUILT / "libcount_client.so"), "COUNT_CHECK": "0"}
    return {"LD_PRELOAD": LIBRARY, "COUNT_MODE": mode, "COUNT_DOMAINS": domains} | client | extra


def client_instructions(_runs: int) -> None:
    rows = []
    for name, workload, domain in CLIENT_EVENTS:
        bare = instructions(workload, {}).first_thread
        idle, callback, buffer = (
            instructions(workload, with_client(mode, domain)) for mode in CLIENT_MODES
        )
        counts = [idle.all_threads, callback.all_threads, buffer.first_thread, buffer.all_threads]
        figures = [round(idle.ours), *(round(count - bare) for count in counts)]
        rows.append([name, *map(str, figures)])
    columns = ["iteration", "idle, ours", "idle", "callback", "buffer", "buffer, all threads"]
    table("Instructions that a counting client adds", columns, rows)


def client_times(runs: int) -> None:
    def figures(workload: Workload, domain: str) -> list[float]:
        words = workload.words(workload.iterations, 1)
        modes = [{}, workload.floor, *(with_client(mode, domain) for mode in CLIENT_MODES[1:])]
        bare, *others = (run(words, mode, workload.needs_gpu).figures["cpu_ns"] for mode in modes)
        floor, callback, buffer = (time - bare for time in others)
        return [floor, callback, callback / floor, buffer, buffer / floor]

    rows = [
        median_row(name, [figures(workload, domain) for _ in range(runs)])
        for name, workload, domain in CLIENT_EVENTS
    ]
    columns = ["iteration", "floor", "callback", "ratio", "buffer", "ratio"]
    table("CPU ns that a counting client adds", columns, rows)


def client_footprint(runs: int) -> None:
    def peak_kib(buffer_kib: int) -> float:
        # Retirements are the smallest records, and so need the most headers.
        settings = {"COUNT_BUFFER_KB": str(buffer_kib), "COUNT_CHECK": "1"}
        return run(RANGE.words(10**6, 1), with_client("buffer", "marker", **settings)).figures[
            "rss_kib"
        ]

    def seconds(environment: Environment) -> float:
        words, start = RANGE.words(1, 1), time.perf_counter()
        quiet = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_WRONLY, 0) for fd in (1, 2)]
        os.waitpid(os.posix_spawn(words[0], words, environment, file_actions=quiet), 0)
        return time.perf_counter() - start

    large = 16 << 10
    added_ms = statistics.median(
        1e3 * (seconds(with_client("buffer", "ompt,marker,hsa,dispatch")) - seconds({}))
        for _ in range(10 * runs)
    )
    rows = [
        [
            "peak RSS of a 16 MiB buffer, by its size",
            f"{(peak_kib(large) - peak_kib(4)) / large:.2f}",
        ],
        ["ms added from start to exit, with one range", f"{added_ms:.2f}"],
    ]
    table("A client's footprint", ["", "figure"], rows)


def drain(runs: int) -> None:
    """On one core with its producer, so that it has no time to spend on waiting."""
    core = str(min(os.sched_getaffinity(0)))
    words = ["taskset", "-c", core, str(BUILT / "drain_rate"), str(10**7)]
    results = [run(words, {"LD_PRELOAD": LIBRARY}, where="/dev/shm") for _ in range(runs)]
    rate = statistics.median(1e3 / result.figures["cpu_ns"] for result in results)
    size = results[0].trace_bytes / results[0].records()
    columns = ["", "million records per CPU second", "bytes per record"]
    table("The drain", columns, [["to tmpfs", f"{rate:.0f}", f"{size:.1f}"]])


def memory(_runs: int) -> None:
    rows = []
    for count in (10**7, 10**8):
        bare, ours = (
            run(RANGE.words(count, 1), mode).figures["rss_kib"] for mode in ({}, traced(RANGE))
        )
        rows.append([f"{count:,}", f"{(ours - bare) / 1024:.1f}"])
    table("Peak RSS", ["ranges", "MiB added"], rows)


def start_up(runs: int) -> None:
    def seconds(environment: Environment) -> float:
        start = time.perf_counter()
        os.waitpid(os.posix_spawn("/bin/true", ["true"], environment), 0)
        return time.perf_counter() - start

    pairs = [(seconds({}), seconds({"LD_PRELOAD": LIBRARY})) for _ in range(100 * runs)]
    bare, ours = (statistics.median(times) * 1e3 for times in zip(*pairs, strict=True))
    table(
        "Start-up",
        ["", "bare, ms", "ms added"],
        [["/bin/true", f"{bare:.2f}", f"{ours - bare:.2f}"]],
    )


def whole_program(command: list[str], runs: int) -> None:
    modes = {"bare": {}, "floor": OMPT_FLOOR, "traced": {"LD_PRELOAD": LIBRARY}}
    rounds = [[run(command, mode).seconds for mode in modes.values()] for _ in range(runs)]
    rows = []
    for index, mode in enumerate(modes):
        seconds = statistics.median(times[index] for times in rounds)
        ratio = statistics.median(times[index] / times[0] for times in rounds)
        rows.append([mode, f"{seconds:.2f}", f"{ratio:.3f}"])
    table(Path(command[0]).name, ["", "wall s", "ratio"], rows)


PARTS: dict[str, Callable[[int], None]] = {
    "events": partial(events, EVENTS),
    "launches": partial(launches, LAUNCHES),
    "hip-calls": partial(events, HIP_CALLS),
    "hip-launches": partial(launches, HIP_LAUNCHES),
    "instructions": instruction_counts,
    "client-instructions": client_instructions,
    "client-times": client_times,
    "client-footprint": client_footprint,
    "drain": drain,
    "memory": memory,
    "start-up": start_up,
    "reading": benchmark_reading.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    parser.add_argument("--runs", type=int, default=21)
    parser.add_argument("program", nargs="*", help="after --: time this OpenMP program instead")
    arguments = parser.parse_args()
    subprocess.run([ROOT / "scripts/build-tests"], check=True)
    if arguments.program:
        whole_program(arguments.program, arguments.runs)
        return
    for part in arguments.only or PARTS:
        PARTS[part](arguments.runs)


if __name__ == "__main__":
    main()
