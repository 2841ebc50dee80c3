"""timers.py WORK [LIBRARY]: the `measure` case of timers.c, with HIP in a scope of its own."""

import ctypes
import sys
from types import SimpleNamespace

import rocprof_rs

work = ctypes.CDLL(sys.argv[1])
work.make_stream.restype = ctypes.c_void_p
if sys.argv[2:]:
    rocprof_rs.load(sys.argv[2])
address: int = work.make_stream()
stream = ctypes.c_void_p(address)

timer = rocprof_rs.StreamTimer()
work.launch(stream, 1)
as_torch, as_cupy = SimpleNamespace(cuda_stream=address), SimpleNamespace(ptr=address)
for workgroups, held in [(30, as_torch), (10, as_cupy), (20, as_torch)]:
    with timer.measure(held):
        work.launch(stream, workgroups)
    work.launch(stream, 5)
read = timer.wait()
print(read.count, read.pending, read.failed, read.total_ns, read.min_ns, read.max_ns, read.last_ns)

with rocprof_rs.range("pop after stream", sync="stream", stream=stream):
    work.launch(stream, 21)
with rocprof_rs.Span("stop after device", sync="device"):
    work.launch(stream, 22)
work.launch(stream, 23)
rocprof_rs.mark("mark after stream", sync="stream", stream=address)
