"""proton_launches.py CODE_OBJECT: has Proton profile launches, and prints the kernels it names."""

import ctypes
import json
import sys
from pathlib import Path

import triton.profiler as proton

hip = ctypes.CDLL("libamdhip64.so")


def call(function, *arguments):
    status = getattr(hip, function)(*arguments)
    assert status == 0, (function, status)


def launch(module, name, memory):
    kernel, factor = ctypes.c_void_p(), ctypes.c_float(2)
    call("hipModuleGetFunction", ctypes.byref(kernel), module, name)
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(memory), ctypes.addressof(factor))
    call("hipModuleLaunchKernel", kernel, 4, 1, 1, 64, 1, 1, 0, None, arguments, None)


def print_kernels(node, path):
    path = [*path, node["frame"]["name"]]
    if node["metrics"].get("count"):
        print("/".join(path[1:]), node["metrics"]["count"], node["metrics"]["time (ns)"])
    for child in sorted(node["children"], key=lambda child: child["frame"]["name"]):
        print_kernels(child, path)


proton.start("profile", backend="rocprofiler")
module, memory = ctypes.c_void_p(), ctypes.c_void_p()
call("hipModuleLoad", ctypes.byref(module), sys.argv[1].encode())
call("hipMalloc", ctypes.byref(memory), ctypes.c_size_t(4096))
for scope, name, count in [("backward", b"offset", 2), ("forward", b"scale", 3)]:
    with proton.scope(scope):
        for _ in range(count):
            launch(module, name, memory)
call("hipDeviceSynchronize")
proton.finalize()
print_kernels(json.loads(Path("profile.hatchet").read_text())[0], [])
