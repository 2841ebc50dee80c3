"""Uses all of the package's markers. Only its last line depends on a profiler."""

import asyncio
import copy
import inspect
import pickle
import threading
from collections.abc import Callable, Generator

import rocprof_rs


@rocprof_rs.range()
def factorial(number: int) -> int:
    """Recurs."""
    return number * factorial(number - 1) if number > 1 else 1


@rocprof_rs.range("numbers")
def numbers() -> Generator[int, int, int]:
    return (yield 1) + (yield 2)


@rocprof_rs.range("task")
async def task(name: str, turns: int) -> str:
    for _ in range(turns):
        await asyncio.sleep(0)
    rocprof_rs.mark(name)
    return name


async def tasks() -> list[str]:
    return list(await asyncio.gather(task("short", 1), task("long", 3)))


def error_of(call: Callable[[], object]) -> str:
    try:
        call()
    except (TypeError, ValueError, OSError, ZeroDivisionError, StopIteration) as error:
        return f"{type(error).__name__}: {error}"
    raise AssertionError("no error")


rocprof_rs.name_thread("driver")
with rocprof_rs.range("outer"):
    print(factorial(3), factorial.__name__, factorial.__doc__, inspect.signature(factorial))
    print(error_of(rocprof_rs.range("raises")(lambda: 1 // 0)))
    generator = numbers()
    print(next(generator), generator.send(10), error_of(lambda: generator.send(20)))
    print(asyncio.run(tasks()))
    with rocprof_rs.paused():
        rocprof_rs.mark("paused")
    rocprof_rs.push(b"bytes \xff")
    rocprof_rs.mark("é \0 \ud800")
    rocprof_rs.pop(sync="device")
rocprof_rs.pop()

span = rocprof_rs.Span("handed over")
helper = threading.Thread(target=span.stop)
helper.start()
helper.join()
span.stop()

print(error_of(lambda: rocprof_rs.mark(None)))  # type: ignore[arg-type]
print(error_of(lambda: rocprof_rs.range("", sync="all")))  # type: ignore[arg-type]
print(error_of(lambda: rocprof_rs.mark("", stream="0")))  # type: ignore[arg-type]
print(error_of(lambda: rocprof_rs.range(factorial)))  # type: ignore[arg-type]

timer = copy.deepcopy(pickle.loads(pickle.dumps(rocprof_rs.StreamTimer())))
with timer.measure():
    pass
print(rocprof_rs.is_loaded(), timer.poll().count, timer.wait().failure)
