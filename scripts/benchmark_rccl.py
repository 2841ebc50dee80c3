#!/usr/bin/env python3
"""Measures what tracing adds to RCCL's cheapest calls, as a multiple of what the floor adds."""

import argparse
import statistics

from workloads import BUILT, LIBRARY, Environment, Workload, run

FLOOR = {"LD_PRELOAD": str(BUILT / "libfloor_rccl.so")}
TRACED = {"LD_PRELOAD": LIBRARY, "ROCPROF_TRACE": "rccl"}
LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_RAS_ENABLE": "0"}
SIMULATED = {"HSA_NO_SCRATCH_RECLAIM": "1", "DEBUG_HIP_MEM_POOL_VMHEAP": "0"}
CALLS = [
    Workload("RCCL call", "rccl_loop query", 3 * 10**6, FLOOR, needs_gpu=True),
    Workload("RCCL collective, 2 records", "rccl_loop collective", 10**6, FLOOR, needs_gpu=True),
]


def cpu_nanos(workload: Workload, mode: Environment) -> float:
    words = workload.words(workload.iterations, 1)
    return run(words, mode | LOOPBACK | SIMULATED, needs_gpu=True, rocm="7").figures["cpu_ns"]


def measure(runs: int) -> None:
    print("\n### CPU ns per RCCL call\n")
    print("| call | bare | floor adds | we add | ratio |\n| --- | --: | --: | --: | --: |")
    for workload in CALLS:
        rounds = []
        for _ in range(runs):
            bare, floor, ours = (cpu_nanos(workload, mode) for mode in ({}, FLOOR, TRACED))
            rounds.append([bare, floor - bare, ours - bare, (ours - bare) / (floor - bare)])
        medians = [f"{statistics.median(column):.3g}" for column in zip(*rounds, strict=True)]
        print(f"| {' | '.join([workload.name, *medians])} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    measure(parser.parse_args().runs)
