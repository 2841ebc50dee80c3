"""Uses every function of AMD's module `roctx`, and prints what they return."""

import threading

import roctx
from roctx.context_decorators import RoctxProfiler  # type: ignore[import-not-found]


@roctx.context_decorators.RoctxRange("decorated")
def divide(divisor: int) -> int:
    return 6 // divisor


print(roctx.rangePush("outer"), roctx.rangePush(msg="inner"), roctx.rangePop(), roctx.rangePop())
print(roctx.rangePop(), roctx.rangeStart(None), roctx.getThreadId() == threading.get_native_id())
print(roctx.nameOsThread("driver"), roctx.nameHipDevice("first", device_id=0))

started = roctx.rangeStart("started")
assert started and started != roctx.rangeStart(None)
stopper = threading.Thread(target=roctx.rangeStop, args=[started])
stopper.start()
stopper.join()
roctx.rangeStop(None)
roctx.mark(None)

Range = roctx.context_decorators.RoctxRange
with Range("block") as level, Range():
    try:
        print(level, divide(2), divide.__name__)
        divide(0)
    except ZeroDivisionError:
        roctx.mark("raised")

print(roctx.profilerPause())
roctx.mark("paused")
with RoctxProfiler():
    roctx.mark("resumed")
roctx.mark("paused again")
