#!/usr/bin/env python3
"""Measures the speed and the memory of `rocprof-rs summary` and `export`, on traces of real runs.

docs/performance.md explains the figures. The files go to TMPDIR, and can take 30 GB.
"""

import argparse
import os
import re
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILT = ROOT / "target/tests"
READERS = ["summary", "pftrace", "chrome", "json", "csv", "rocpd", "parquet", "rocprof"]
FAST_READERS = READERS[:2]
OPEN_FILES = 1024
MAX_RUNS = 3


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
    cpu_seconds: float
    peak_mib: float
    output_bytes: int
    printed: str


def read(trace: Path, reader: str) -> Reading:
    with tempfile.TemporaryDirectory() as directory:
        words = ["summary"] if reader == "summary" else ["export", "--format", reader]
        # A child of this process would start with its peak of memory.
        timed = ["/usr/bin/time", "--format", "%U %S %M", BUILT / "prefix/bin/rocprof-rs"]
        done = subprocess.run(
            [*map(str, timed), *words, trace], cwd=directory, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise SystemExit(f"{reader}: status {done.returncode}\n{done.stderr}")
        user, system, kib = map(float, done.stderr.splitlines()[-1].split())
        size = sum(entry.stat().st_size for entry in os.scandir(directory))
    return Reading(user + system, kib / 1024, size, done.stdout)


def count_records(summary: str) -> int:
    found = re.search(r"([\d,]+) records, 0 dropped", summary)
    if not found:
        raise SystemExit(f"records were dropped, or the summary has no count:\n{summary}")
    return int(found[1].replace(",", ""))


def measure(runs: int, sources: Iterable[str] = SOURCES, readers: Iterable[str] = ()) -> None:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, limits[0]), limits[1]))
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trace", choices=SOURCES, action="append", help="just this trace")
    parser.add_argument("--to", choices=READERS, action="append", help="this, for every trace")
    parser.add_argument("--runs", type=int, default=MAX_RUNS)
    arguments = parser.parse_args()
    subprocess.run([ROOT / "scripts/build-tests"], check=True)
    measure(arguments.runs, arguments.trace or SOURCES, arguments.to or ())


if __name__ == "__main__":
    main()
