"""Launches kernels from every sort of Python frame, and prints the stack of each."""

import asyncio
import ctypes
import sys
import threading
from collections.abc import Iterator

from gpu import PATH, expect, library

launch = library.launch


def leaf(case: str) -> None:
    expect(case, launch())


def left() -> None:
    leaf("two paths")


def right() -> None:
    leaf("two paths")


def recurse(depth: int) -> None:
    return recurse(depth - 1) if depth else leaf("recursion")


def two_lines() -> None:
    expect("two lines", launch())
    expect("two lines", launch())


def generator() -> Iterator[None]:
    yield leaf("generator")
    yield from (leaf("generator") for _ in range(2))


async def coroutine() -> None:
    await asyncio.sleep(0)
    leaf("coroutine")


async def awaits() -> None:
    await asyncio.gather(coroutine(), coroutine())
    await coroutine()


class Model:
    def __init__(self) -> None:
        leaf("constructor")

    @property
    def weight(self) -> None:
        leaf("property")

    def __getitem__(self, index: int) -> None:
        leaf("subscript")


def called_back() -> None:
    leaf("callback")


def calls_back() -> None:
    library.call_back(ctypes.CFUNCTYPE(None)(called_back))


def raises() -> None:
    try:
        raise ValueError
    except ValueError:
        leaf("handler")


def run(source: str, file: str) -> int:
    """Returns the address of the function's code, which is freed on the return."""
    names = {"expect": expect, "launch": launch}
    exec(compile(source, file, "exec"), names)
    function = names.pop("function")
    function()
    return id(function.__code__)


def recompile() -> None:
    """Only the file, only the name or only the line differs from one round to the next."""
    addresses = []
    for turn in range(60):
        file, name, blanks = (
            f"file{(turn + 2) // 3 % 7}.py",
            f"f{(turn + 1) // 3 % 5}",
            turn // 3 % 4,
        )
        body = "\n" * blanks + " expect('recompiled', launch())"
        addresses.append(run(f"def {name}():\n{body}\nfunction = {name}\ndel {name}", file))
    assert len(set(addresses)) < len(addresses) / 2, "the addresses were not reused"


class Path(str):
    pass


def odd_names() -> None:
    source = "def {0}():\n expect('names', launch())\nfunction = {0}"
    for name, file in [
        ("é", "ü.py"),
        ("函数", "文件.py"),
        ("𠀀", '🐍 a\\b".py'),
        ("f", "\udcff.py"),
    ]:
        run(source.format(name), file)
    run(source.format("f"), Path("subclass.py"))


def far_lines() -> None:
    """The lines leap forwards and back, by more than a byte of the line table holds."""
    call, gap = "expect('far lines', launch())", "\n" * 5000
    run(
        f"def function():\n for _ in range(2):\n  {call}{gap}  x = [{gap}{call}]\n {call}", "far.py"
    )


def beside_a_thread_that_keeps_the_gil() -> None:
    thread = threading.Thread(target=lambda: expect("no GIL", library.launch_when_told(0)))
    thread.start()
    library.await_launcher()
    ctypes.PyDLL(PATH).tell_to_launch()
    thread.join()


def captured() -> None:
    library.begin_capture()
    leaf("graph")
    library.end_capture()


def main() -> None:
    # The interpreter specializes what it has run often.
    for _ in range(40):
        for function in (left, right, two_lines, raises):
            function()
        model = Model()
        _ = model.weight, model[0]
    for depth in (0, 1, 2, 150, 2, 1):
        recurse(depth)
    list(generator())
    asyncio.run(awaits())
    sorted([1], key=lambda _: leaf("builtin"))
    calls_back()
    recompile()
    odd_names()
    far_lines()
    beside_a_thread_that_keeps_the_gil()
    sys.settrace(lambda *_: sys.gettrace())
    two_lines()
    sys.settrace(None)
    captured()
    library.replay()
    library.finish()


main()
