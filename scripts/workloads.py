"""The programs of tests/workloads, and how to run them and count their instructions."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILT = ROOT / "target/tests"
LIBRARY = str(BUILT / "prefix/lib/librocprof_rs.so")
ROCM = "6"
INSTANT_KERNELS = {"SIMGPU_KERNEL_NS": "1", "SIMGPU_WORKGROUP_NS": "0"}

Environment = dict[str, str]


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
    # Of those, the ones inside our library and its calls of libc.
    ours: float
    all_threads: float


OMPT_FLOOR = {"OMP_TOOL_LIBRARIES": str(BUILT / "libfloor_ompt.so")}
HSA_FLOOR = {"HSA_TOOLS_LIB": str(BUILT / "libfloor_hsa.so")}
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
# The same program as gcc builds it. Its runtime has no OMPT, and so no floor.
LIBGOMP_EVENTS = [
    Workload("libgomp region", "omp_events_libgomp parallel", 3 * 10**5, {}),
    Workload("libgomp task", "omp_events_libgomp task", 10**6, {}),
    Workload("libgomp lock", "omp_events_libgomp lock", 10**6, {}),
]
HIP_FLOOR = {"LD_PRELOAD": str(BUILT / "libfloor_hip.so")}
HIP_LOOP = f"hip_loop_{ROCM}"
HIP_CALLS = [
    Workload("HIP call", f"{HIP_LOOP} call", 10**6, HIP_FLOOR, "hip", True, stores_arguments=False),
    Workload("HIP call, 5 arguments", f"{HIP_LOOP} arguments", 10**6, HIP_FLOOR, "hip", True),
]
HIP_LAUNCHES = [
    Workload("HIP launch", f"{HIP_LOOP} launch", 10**5, {}, needs_gpu=True),
    Workload("node of a graph of 4,096", f"{HIP_LOOP} graph", 10**5, {}, needs_gpu=True),
]
MPI_FLOOR = {"LD_PRELOAD": str(BUILT / "open_mpi/libfloor_mpi.so")}
MPI_CALLS = [
    Workload("MPI_Send and MPI_Recv", "open_mpi/mpi_bench blocking", 10**6, MPI_FLOOR),
    Workload("MPI_Irecv, Isend and Waitall", "open_mpi/mpi_bench nonblocking", 10**6, MPI_FLOOR),
    Workload("MPI_Allreduce", "open_mpi/mpi_bench collective", 10**6, MPI_FLOOR),
    Workload("MPI_Test that finds nothing", "open_mpi/mpi_bench polling", 10**6, MPI_FLOOR),
]
CLIENT_MODES = ["idle", "callback", "buffer"]
CLIENT_EVENTS = [
    ("ROCTx push and pop", RANGE, "marker"),
    *zip([event.name for event in EVENTS], EVENTS, ["range", "hsa", *["ompt"] * 3], strict=True),
]
LAUNCHES = [
    Workload("launch", "hsa_dispatch_loop plain", 3 * 10**5, {}, needs_gpu=True),
    Workload("launch with a signal", "hsa_dispatch_loop signal", 3 * 10**5, {}, needs_gpu=True),
    Workload("packet of a batch", "hsa_dispatch_loop batch", 3 * 10**5, {}, needs_gpu=True),
]


def traced(workload: Workload, **extra: str) -> Environment:
    arguments = {"ROCPROF_HIP_ARGUMENTS": str(workload.stores_arguments)}
    return {"LD_PRELOAD": LIBRARY, "ROCPROF_TRACE": workload.kinds, **arguments, **extra}


class Progress:
    """Says on standard error what is being measured. On a terminal it rewrites one line."""

    def __init__(self) -> None:
        self.part, self.runs, self.start = "", 0, time.monotonic()

    def begin(self, part: str) -> None:
        self.part, self.runs = part, 0
        if not sys.stderr.isatty():
            print(f"{part}, after {time.monotonic() - self.start:.0f} s", file=sys.stderr)

    def count(self, program: str) -> None:
        self.runs += 1
        if self.part and sys.stderr.isatty():
            line = f"{self.part}, run {self.runs}: {program}, {time.monotonic() - self.start:.0f} s"
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


PROGRESS = Progress()


def run(
    words: list[str],
    environment: Environment,
    needs_gpu: bool = False,
    where: str | None = None,
    rocm: str = ROCM,
) -> Result:
    """Exporting comes after all that is measured, so it is left out."""
    PROGRESS.count(Path(words[0]).name)
    directory = Path(tempfile.mkdtemp(dir=where))
    environment = (
        INSTANT_KERNELS
        | environment
        | {
            "ROCPROF_OUTPUT_PATH": str(directory),
            "ROCPROF_OUTPUT_FORMAT": "none",
        }
    )
    launcher = [str(ROOT / "tests/simgpu/run"), rocm] if needs_gpu else ["env"]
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
    figures = json.loads(done.stdout) if done.stdout.startswith('{"workload"') else {}
    return Result(figures, done.stderr, seconds, trace_bytes)


def with_client(mode: str, domains: str, **extra: str) -> Environment:
    client = {"ROCP_TOOL_LIBRARIES": str(BUILT / "libcount_client.so"), "COUNT_CHECK": "0"}
    return {"LD_PRELOAD": LIBRARY, "COUNT_MODE": mode, "COUNT_DOMAINS": domains} | client | extra


def own_instructions(profile: str, within: str = "") -> int:
    """Returns those that a callgrind profile has inside our library, and in its calls of libc.

    Only the functions that have `within` in their name are counted.
    """
    total, is_ours, function, callee, is_call = 0, False, "", "", False
    for line in profile.splitlines():
        if line.startswith("ob="):
            is_ours = line.endswith("librocprof_rs.so")
        elif line.startswith("fn="):
            function = line
        elif line.startswith("cob="):
            callee = line
        elif re.match(r"[-+*\d]", line):
            # The line after a call has the callee's cost.
            if is_ours and within in function and (not is_call or callee.endswith("/libc.so.6")):
                total += int(line.split()[-1])
            callee = ""
        is_call = line.startswith("calls=")
    return total


def instructions(workload: Workload, environment: Environment) -> Instructions:
    """The programs say where counting begins and ends."""
    # The program has readied signals for one burst. With more, the thread may have to collect some.
    iterations = 1000 if workload in LAUNCHES + HIP_LAUNCHES else 50_000
    with tempfile.TemporaryDirectory() as directory:
        callgrind = ["valgrind", "--tool=callgrind", f"--callgrind-out-file={directory}/out"]
        callgrind += ["--separate-threads=yes", "--fair-sched=yes", "--compress-strings=no"]
        callgrind += ["--instr-atstart=no"]
        # Valgrind runs one thread at a time, so the rings must do without the drain.
        settings = environment | {"ROCPROF_RING_SIZE": "32M"}
        run([*callgrind, *workload.words(iterations, 1)], settings, workload.needs_gpu)
        profiles = [path.read_text() for path in sorted(Path(directory).glob("out-*"))]
    totals = [int(re.findall(r"^totals: (\d+)", text, re.MULTILINE)[0]) for text in profiles]
    counts = [totals[0], own_instructions(profiles[0]), sum(totals)]
    return Instructions(*(count / iterations for count in counts))
