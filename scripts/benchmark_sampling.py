#!/usr/bin/env python3
"""Measures what `--sample` adds to a program's wall time, and the CPU time of the sampler's thread.

The default rate costs less than runs vary, so a rate 20 times as high is measured too.
"""

import argparse
import statistics
import subprocess

from benchmark import median_row, table
from workloads import BUILT, PROGRESS, ROCM, ROOT, Environment, run

MODES = ["--sample=0", "--sample", "--sample=1980"]
# The shell's parent is the launcher. The first number of `schedstat` is a thread's CPU time.
THEN_PRINT_SAMPLER_TIME = """ "$@" && for task in /proc/$PPID/task/*; do
    [ "$(cat $task/comm)" != sampler ] || echo sampler $(cat $task/schedstat) >&2; done"""


def seconds(mode: str, words: list[str], settings: Environment) -> tuple[float, float]:
    """Returns the wall time of the program's loop, and the CPU time of the sampler's thread."""
    launcher = [str(BUILT / "prefix/bin/rocprof-rs"), mode, "--"]
    shell = ["sh", "-c", THEN_PRINT_SAMPLER_TIME, "sh"]
    result = run(launcher + shell + words, settings, needs_gpu="SIMGPU_KERNEL_NS" in settings)
    own = [line.split() for line in result.stderr.splitlines() if line.startswith("sampler ")]
    if bool(own) == (mode == MODES[0]):
        raise SystemExit(f"{mode} did not sample as it should:\n{result.stderr}")
    wall_ns = result.figures["wall_ns"] * result.figures["n"]
    return wall_ns / 1e9, sum(int(line[1]) for line in own) / 1e9


def row(name: str, words: list[str], settings: Environment, runs: int) -> list[str]:
    """The order of the modes turns, so that none is favoured."""
    PROGRESS.begin(name)
    rounds = []
    for turn in range(runs):
        order = MODES[turn % 3 :] + MODES[: turn % 3]
        results = {mode: seconds(mode, words, settings) for mode in order}
        (bare, _), (usual, sampler), (fast, _) = (results[mode] for mode in MODES)
        shares = [usual / bare - 1, (fast / bare - 1) / 20, sampler / usual]
        rounds.append([bare, *(100 * share for share in shares)])
    lower, _, upper = statistics.quantiles(figures[1] for figures in rounds)
    cells = median_row(name, rounds)
    return [*cells[:3], f"{lower:.1f} to {upper:.1f}", *cells[3:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--steps", type=int, default=100_000, help="of the OpenMP program")
    arguments = parser.parse_args()
    if arguments.runs < 2:
        parser.error("--runs: quartiles need at least 2")
    subprocess.run([ROOT / "scripts/build-tests"], check=True)
    stencil = [str(BUILT / "omp_stencil"), str(arguments.steps)]
    hip = [str(BUILT / f"hip_steps_{ROCM}"), str(max(arguments.steps // 400, 1)), "1"]
    untraced = {"ROCPROF_TRACE": "none"}
    programs = [
        ("one busy thread", stencil, untraced | {"OMP_NUM_THREADS": "1"}),
        ("fine-grained OpenMP on all cores", stencil, untraced),
        ("typical HIP, default kinds", hip, {"SIMGPU_KERNEL_NS": "200000"}),
    ]
    columns = ["program", "without, s", "--sample adds, %", "its quartiles"]
    columns += ["a 20th of what 1,980 Hz adds, %", "the sampler's thread, % of a core"]
    rows = [row(name, words, settings, arguments.runs) for name, words, settings in programs]
    table("CPU sampling, wall time", columns, rows)


if __name__ == "__main__":
    main()
