#!/usr/bin/env python3
"""Measures what tracing costs: each workload runs bare, under a floor and under rocprof-rs.

docs/performance.md explains the figures. The default parts and runs end in five minutes.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import benchmark_python
import benchmark_rccl
import benchmark_reading
import benchmark_stacks
import benchmark_standby
from workloads import (
    BUILT,
    CLIENT_EVENTS,
    CLIENT_MODES,
    EVENTS,
    HIP_CALLS,
    HIP_LAUNCHES,
    LAUNCHES,
    LIBGOMP_EVENTS,
    LIBRARY,
    MPI_CALLS,
    MPI_FLOOR,
    OMPT_FLOOR,
    PROGRESS,
    RANGE,
    ROCM,
    ROOT,
    Environment,
    Result,
    Workload,
    instructions,
    run,
    traced,
    with_client,
)

EVERYTHING = {"ROCPROF_TRACE": "all"}

# The figures of one run in each mode.
Round = dict[str, dict[str, float]]


def table(title: str, columns: list[str], rows: list[list[str]]) -> None:
    PROGRESS.clear()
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


def libgomp(runs: int) -> None:
    """Compares what we add to the same constructs on each OpenMP runtime."""

    def cost(workload: Workload, threads: int) -> float:
        words = workload.words(workload.iterations, threads)
        bare, ours = (run(words, mode).figures["cpu_ns"] for mode in ({}, traced(workload)))
        return ours - bare

    def figures(on_libomp: Workload, on_libgomp: Workload, threads: int) -> list[float]:
        libomp, libgomp = cost(on_libomp, threads), cost(on_libgomp, threads)
        return [libomp, libgomp, libgomp / libomp]

    rows = [
        median_row(f"{pair[0].name}, team of {team}", [figures(*pair, team) for _ in range(runs)])
        for pair in zip(EVENTS[-3:], LIBGOMP_EVENTS, strict=True)
        for team in (1, 2)
    ]
    table("CPU ns that we add", ["iteration", "on libomp", "on libgomp", "ratio"], rows)


def mpi_calls(runs: int) -> None:
    """One process talks to itself, so a call costs the same in every round."""

    def figures(workload: Workload) -> list[float]:
        times = one_round(workload, 1)
        words = workload.words(workload.iterations, 1)
        times["no stacks"] = run(words, traced(workload, ROCPROF_STACKS="0")).figures
        floor, ours, plain = (added(times, mode) for mode in ("floor", "traced", "no stacks"))
        return [times["bare"]["cpu_ns"], floor, ours, ours / floor, plain, plain / floor]

    rows = [median_row(it.name, [figures(it) for _ in range(runs)]) for it in MPI_CALLS]
    columns = ["iteration", "bare", "floor adds", "we add", "ratio", "without stacks", "ratio"]
    table("CPU ns per iteration of MPI calls", columns, rows)


def ping_pong(runs: int) -> None:
    """Two ranks pass 8 bytes back and forth through shared memory, each bound to a core."""
    mpirun = [str(BUILT / "open_mpi/mpirun"), "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    mpirun += ["--mca", "plm", "isolated", "--mca", "oob_tcp_if_include", "lo"]
    mpirun += ["--bind-to", "hwthread", "--mca", "mpi_yield_when_idle", "0"]
    words = [*mpirun, str(BUILT / "open_mpi/mpi_bench"), "ping-pong", str(10**6)]

    def figures() -> list[float]:
        modes = [{}, {"LD_PRELOAD": LIBRARY}, MPI_FLOOR]
        bare, *others = (run(words, mode).figures["wall_ns"] for mode in modes)
        return [bare, *(100 * (nanos / bare - 1) for nanos in others)]

    row = median_row("8 bytes", [figures() for _ in range(runs)])
    columns = ["message", "bare, ns per round trip", "we add, %", "the floor adds, %"]
    table("MPI ping-pong, wall time", columns, [row])


def launches(workloads: list[Workload], runs: int) -> None:
    def figures(workload: Workload) -> list[float]:
        words = workload.words(workload.iterations, 1)
        modes = [{}, traced(workload), traced(workload, BENCH_PAUSED="1")]
        bare, ours, paused = (run(words, mode, needs_gpu=True).figures["cpu_ns"] for mode in modes)
        return [bare, ours - bare, paused - bare, paused / bare]

    rows = [
        median_row(workload.name, [figures(workload) for _ in range(runs)])
        for workload in workloads
    ]
    table("CPU ns per launch", ["", "bare", "we add", "paused, we add", "paused / bare"], rows)


def stacks(runs: int) -> None:
    table("CPU ns per HIP call", benchmark_stacks.COLUMNS, benchmark_stacks.rows(runs))


def waits(runs: int) -> None:
    """What tracing costs while the GPU waits for itself, and while the program sleeps."""

    def microseconds_after_a_copy(environment: Environment) -> float:
        with tempfile.NamedTemporaryFile("r") as log:
            words = [str(BUILT / "hsa_signal_habits"), "chained"]
            settings = {"SIMGPU_LOG": log.name, "SIMGPU_KERNEL_NS": "2000"}
            run(words, environment | settings, needs_gpu=True)
            work = sorted(map(json.loads, log), key=lambda piece: piece["start"])
        gaps = [b["start"] - a["end"] for a, b in pairwise(work) if a["kind"] == "copy"]
        return float(statistics.median(gaps)) / 1e3

    def percent_of_a_core(environment: Environment) -> float:
        words = [str(BUILT / "hip_loop_7"), "sleep", "1000"]
        figures = run(words, environment, needs_gpu=True, rocm="7").figures
        return 100 * figures["cpu_ns"] / figures["wall_ns"]

    # The chain's program links ROCTx, which is our library. With no kind it traces nothing.
    modes = [{"ROCPROF_TRACE": "none"}, {"LD_PRELOAD": LIBRARY}]
    rows = [
        median_row(name, [[measure(mode) for mode in modes] for _ in range(runs)])
        for name, measure in [
            ("µs from a copy's end to the kernel that waits for it", microseconds_after_a_copy),
            ("% of a core while a HIP program sleeps, on ROCm 7", percent_of_a_core),
        ]
    ]
    table("Waiting", ["", "bare", "traced"], rows)


def instruction_counts(_runs: int) -> None:
    rows = []
    for workload in EVENTS + LIBGOMP_EVENTS + HIP_CALLS + MPI_CALLS + LAUNCHES:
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


def drain_scaling(runs: int) -> None:
    """Threads that do nothing but record. With every record stored, their rate is the drain's."""
    cores = sorted(os.sched_getaffinity(0))

    def million_a_second(threads: int, core_count: int) -> tuple[float, float]:
        """Returns the rate, and that which the work of our own threads would allow."""
        pinned = ["taskset", "-c", ",".join(map(str, cores[:core_count]))]
        words = [*pinned, str(BUILT / "drain_rate"), str(3 * 10**7), str(threads)]
        result = run(words, {"LD_PRELOAD": LIBRARY}, where="/dev/shm")
        records = result.records() / result.figures["n"]
        return 1e3 * records / result.figures["wall_ns"], 1e3 * records / result.figures["cpu_ns"]

    def figures() -> list[float]:
        (alone, _), (with_spare_core, _) = million_a_second(1, 1), million_a_second(1, 2)
        two, ceiling = million_a_second(2, 2)
        return [
            alone,
            with_spare_core,
            two,
            two / alone,
            two / with_spare_core,
            min(64 * two, ceiling),
        ]

    columns = ["", "1 thread, 1 core", "1 thread, 2 cores", "2 threads, 2 cores"]
    columns += ["ratio to 1 core", "ratio to 2 cores", "128 threads, projected"]
    row = median_row("ranges", [figures() for _ in range(runs)])
    table("Million records stored in a second", columns, [row])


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


def slowdown(
    name: str, words: list[str], floor: Environment, runs: int, settings: Environment
) -> list[str]:
    """The order of the modes turns, so that none is favoured. A HIP program has no floor."""

    def loop_seconds(result: Result) -> float:
        """A program that does not time its own loop is timed from start to exit."""
        figures = result.figures
        return figures["wall_ns"] * figures["n"] / 1e9 if figures else result.seconds

    modes = [{}, {"LD_PRELOAD": LIBRARY}, *([floor] if floor else [])]
    needs_gpu = "SIMGPU_KERNEL_NS" in settings
    rounds = []
    for turn in range(runs):
        order = [(turn + index) % len(modes) for index in range(len(modes))]
        results = {index: run(words, modes[index] | settings, needs_gpu) for index in order}
        bare, *others = (loop_seconds(results[index]) for index in range(len(modes)))
        rate = results[1].records() / bare / 1e3
        outside_ms = 1e3 * (results[1].seconds - others[0] - (results[0].seconds - bare))
        rounds.append([bare, rate, outside_ms, *(100 * (seconds / bare - 1) for seconds in others)])
    lower, _, upper = statistics.quantiles(figures[3] for figures in rounds)
    cells = median_row(name, rounds)
    return [*cells[:5], f"{lower:.1f} to {upper:.1f}", cells[5] if floor else ""]


def slowdowns(rows: list[list[str]]) -> None:
    columns = ["program", "bare, s", "thousand records a second", "ms added to start and exit"]
    columns += ["we add, %", "its quartiles", "the floor adds, %"]
    table("Whole programs, wall time", columns, rows)


def programs(runs: int) -> None:
    def hip(name: str, steps: int, kernel_nanos: int, kinds: Environment) -> list[str]:
        """The simulated GPU needs a core too, which makes these runs vary, so they get more."""
        words = [str(BUILT / f"hip_steps_{ROCM}"), str(steps), "1"]
        settings = kinds | {"SIMGPU_KERNEL_NS": str(kernel_nanos)}
        return slowdown(name, words, {}, 3 * runs, settings)

    stencil, by_gcc = ([str(BUILT / name)] for name in ("omp_stencil", "omp_stencil_libgomp"))
    slowdowns(
        [
            slowdown("fine-grained OpenMP", stencil, OMPT_FLOOR, runs, EVERYTHING),
            slowdown("fine-grained OpenMP on libgomp", by_gcc, {}, runs, EVERYTHING),
            hip("launch-bound HIP, all kinds", 4000, 1000, EVERYTHING),
            hip("launch-bound HIP, default kinds", 4000, 1000, {}),
            hip("launch-bound HIP, no stacks", 4000, 1000, benchmark_stacks.NO_STACKS),
            hip("typical HIP, default kinds", 250, 200_000, {}),
        ]
    )


def standby(runs: int) -> None:
    table("On standby", benchmark_standby.COLUMNS, benchmark_standby.rows(runs))


PARTS: dict[str, Callable[[int], None]] = {
    "events": partial(events, EVENTS),
    "libgomp": libgomp,
    "launches": partial(launches, LAUNCHES),
    "hip-calls": partial(events, HIP_CALLS),
    "hip-launches": partial(launches, HIP_LAUNCHES),
    "mpi-calls": mpi_calls,
    "ping-pong": ping_pong,
    "programs": programs,
    "waits": waits,
    "stacks": stacks,
    "drain": drain,
    "drain-scaling": drain_scaling,
    "start-up": start_up,
}
# These run only when they are asked for.
LONG_PARTS: dict[str, Callable[[int], None]] = {
    "instructions": instruction_counts,
    "client-instructions": client_instructions,
    "client-times": client_times,
    "client-footprint": client_footprint,
    "memory": memory,
    "python": lambda runs: table(
        "CPU ns for Python and PyTorch", benchmark_python.COLUMNS, benchmark_python.rows(runs)
    ),
    "rccl": benchmark_rccl.measure,
    "standby": standby,
    "reading": benchmark_reading.measure,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    every_part = PARTS | LONG_PARTS
    parser.add_argument("--only", choices=every_part, action="append", help="run just this part")
    parser.add_argument("--all", action="store_true", help=f"also run {', '.join(LONG_PARTS)}")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("program", nargs="*", help="after --: time this OpenMP program instead")
    arguments = parser.parse_args()
    if arguments.runs < 2:
        parser.error("--runs: quartiles need at least 2")
    subprocess.run([ROOT / "scripts/build-tests"], check=True)
    if arguments.program:
        name = Path(arguments.program[0]).name
        PROGRESS.begin(name)
        slowdowns([slowdown(name, arguments.program, OMPT_FLOOR, arguments.runs, EVERYTHING)])
        return
    parts = arguments.only or list(every_part if arguments.all else PARTS)
    for number, part in enumerate(parts, 1):
        PROGRESS.begin(f"part {number} of {len(parts)}, {part}")
        every_part[part](arguments.runs)


if __name__ == "__main__":
    main()
