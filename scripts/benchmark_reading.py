#!/usr/bin/env python3
"""Measures the speed and the memory of `rocprof-rs summary`, `status` and `export`.

It reads traces of real runs, and synthetic traces of jobs with thousands of ranks.
docs/performance.md explains the figures. The files go to TMPDIR. Those of the real runs can take
30 GB, and those of the jobs take under 3 GB.
"""

import argparse
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILT = ROOT / "target/tests"
READERS = ["summary", "pftrace", "chrome", "json", "csv", "rocpd", "parquet", "rocprof"]
FAST_READERS = READERS[:2]
OPEN_FILES = 1024
MAX_RUNS = 3
JOB_RANKS = [1024, 10_000]
JOB_STEPS = 500
JOB_READERS = ["status", "summary", "dataset", "parquet"]


@dataclass(frozen=True)
class Source:
    name: str
    command: str
    readers: list[str]
    kinds: str = ""
    ranks: int = 1

    def record(self, trace: Path) -> None:
        program, *arguments = self.command.split()
        needs_gpu = program.startswith(("hip", "hsa"))
        launcher = [str(ROOT / "tests/simgpu/run"), "6"] if needs_gpu else ["env"]
        for rank in range(self.ranks):
            settings = {
                "LD_PRELOAD": BUILT / "prefix/lib/librocprof_rs.so",
                "OMPI_COMM_WORLD_RANK": rank,
                # These programs can make records faster than a disk takes them.
                "ROCPROF_BACKLOG_SIZE": "8G",
                "ROCPROF_MAX_SIZE": "100G",
                "ROCPROF_OUTPUT_FORMAT": "none",
                "ROCPROF_OUTPUT_PATH": trace,
                "ROCPROF_TRACE": self.kinds,
                "SIMGPU_KERNEL_NS": 1,
                "SIMGPU_WORKGROUP_NS": 0,
            }
            variables = [f"{name}={value}" for name, value in settings.items()]
            words = [*launcher, *variables, str(BUILT / program), *arguments]
            subprocess.run(words, check=True, capture_output=True)


SOURCES = {
    "ranges": Source("ranges", "roctx_loop 10000000", READERS),
    "texts": Source("marks, no two alike", "roctx_numbered 5000000", READERS),
    "openmp": Source("OpenMP regions", "omp_events parallel 2500000 1", FAST_READERS),
    "hip": Source("HIP launches and kernels", "hip_loop_6 launch 1000000", READERS, "hip,kernel"),
    "ranks": Source("ranges of 1,000 ranks", "roctx_loop 10000", READERS, ranks=1000),
    "long-ranges": Source("ranges", "roctx_loop 100000000", FAST_READERS),
    "long-texts": Source("marks, no two alike", "roctx_numbered 50000000", FAST_READERS),
}


@dataclass(frozen=True)
class Reading:
    wall_seconds: float
    cpu_seconds: float
    peak_mib: float
    output_bytes: int
    printed: str


def read(trace: Path, reader: str, cores: int | None = None) -> Reading:
    """Runs one reader, on that many cores or else on all."""
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    if cores and len(chosen) < cores:
        raise SystemExit(f"this benchmark needs {cores} cores")
    with tempfile.TemporaryDirectory() as directory:
        words = [reader] if reader in ("summary", "status") else ["export", "--format", reader]
        pinned = ["taskset", "--cpu-list", ",".join(map(str, chosen))]
        # A child of this process would start with its peak of memory.
        timed = ["/usr/bin/time", "--format", "%U %S %M", BUILT / "prefix/bin/rocprof-rs"]
        command = [*pinned, *map(str, timed), *words, str(trace)]
        start = time.monotonic()
        done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
        wall = time.monotonic() - start
        if done.returncode != 0:
            raise SystemExit(f"{reader}: status {done.returncode}\n{done.stderr}")
        user, system, kib = map(float, done.stderr.splitlines()[-1].split())
        size = bytes_under(Path(directory))
    return Reading(wall, user + system, kib / 1024, size, done.stdout)


def bytes_under(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def count_records(summary: str) -> int:
    found = re.search(r"([\d,]+) records, 0 dropped", summary)
    if not found:
        raise SystemExit(f"records were dropped, or the summary has no count:\n{summary}")
    return int(found[1].replace(",", ""))


def limit_open_files() -> None:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, limits[0]), limits[1]))


def measure(runs: int, sources: Iterable[str] = SOURCES, readers: Iterable[str] = ()) -> None:
    limit_open_files()
    print("\n### Summary and export\n")
    print("| trace | records | to | million per CPU s | peak MiB | bytes per record |")
    print("| --- | --: | --- | --: | --: | --: |")
    for source in map(SOURCES.__getitem__, sources):
        with tempfile.TemporaryDirectory() as directory:
            trace = Path(directory)
            source.record(trace)
            records = count_records(read(trace, "summary").printed)
            for reader in readers or source.readers:
                repeats = min(runs, MAX_RUNS) if reader in FAST_READERS else 1
                readings = [read(trace, reader) for _ in range(repeats)]
                seconds = statistics.median(reading.cpu_seconds for reading in readings)
                cells = [
                    source.name,
                    f"{records:,}",
                    reader,
                    f"{records / seconds / 1e6:.3g}",
                    f"{max(reading.peak_mib for reading in readings):.0f}",
                    f"{readings[0].output_bytes / records:.0f}",
                ]
                print(f"| {' | '.join(cells)} |", flush=True)


def store_job(trace: Path, ranks: int, steps: int) -> None:
    """Writes the traces of a job with RCCL and MPI that has hung."""
    script = '. scripts/environment && cargo run -q --locked -p rocprof-tests --example "$@"'
    words = ["synthetic_job", str(trace), str(ranks), str(steps)]
    subprocess.run(["sh", "-c", script, "sh", *words], cwd=ROOT, check=True)


def measure_jobs(runs: int, sizes: Iterable[int], steps: int, readers: Iterable[str]) -> None:
    """Time grows linearly if a reader's CPU time for each rank is the same at all sizes."""
    limit_open_files()
    print(f"\n### Jobs with many ranks, of {steps} steps\n")
    headings = "ranks | records | trace MB | to | s on one core | s on two | speed-up"
    print(f"| {headings} | CPU ms per rank | peak MiB on two |")
    print("| --: | --: | --: | --- | --: | --: | --: | --: | --: |")
    for ranks in sizes:
        with tempfile.TemporaryDirectory() as directory:
            trace = Path(directory)
            store_job(trace, ranks, steps)
            # Writing the files back must not take a core from the readers.
            os.sync()
            records, size = count_records(read(trace, "summary").printed), bytes_under(trace)
            for reader in readers:
                repeats = min(runs, MAX_RUNS) if reader in ("status", "summary") else 1
                pairs = [[read(trace, reader, cores) for cores in (1, 2)] for _ in range(repeats)]
                if len({reading.printed for pair in pairs for reading in pair}) > 1:
                    raise SystemExit(f"{reader} does not print the same on one core as on two")
                one, two = (
                    statistics.median(pair[index].wall_seconds for pair in pairs)
                    for index in (0, 1)
                )
                cpu_seconds = statistics.median(pair[0].cpu_seconds for pair in pairs)
                cells = [
                    f"{ranks:,}",
                    f"{records:,}",
                    f"{size / 1e6:,.0f}",
                    reader,
                    f"{one:.2f}",
                    f"{two:.2f}",
                    f"{one / two:.2f}×",
                    f"{cpu_seconds / ranks * 1e3:.2f}",
                    f"{max(pair[1].peak_mib for pair in pairs):.0f}",
                ]
                print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", choices=SOURCES, action="append", help="just this trace")
    parser.add_argument("--jobs", action="store_true", help="just the jobs with many ranks")
    parser.add_argument("--ranks", type=int, action="append", help="just a job of so many ranks")
    parser.add_argument("--steps", type=int, default=JOB_STEPS, help="the length of each job")
    readers = list(dict.fromkeys(READERS + JOB_READERS))
    parser.add_argument("--to", choices=readers, action="append", help="this, for every trace")
    parser.add_argument("--runs", type=int, default=MAX_RUNS)
    arguments = parser.parse_args()
    subprocess.run([ROOT / "scripts/build-tests"], check=True)
    wants_jobs = arguments.jobs or arguments.ranks
    if arguments.trace or not wants_jobs:
        measure(arguments.runs, arguments.trace or SOURCES, arguments.to or ())
    if wants_jobs or not arguments.trace:
        sizes = arguments.ranks or JOB_RANKS
        measure_jobs(arguments.runs, sizes, arguments.steps, arguments.to or JOB_READERS)


if __name__ == "__main__":
    main()
