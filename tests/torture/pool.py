"""pool.py START_METHOD SEED: a pool of workers that record, started while a thread does too."""

import ctypes
import multiprocessing
import os
import random
import sys
import threading

LIBRARY = ctypes.CDLL(os.environ["TORTURE_LIBRARY"])


def work(records: int) -> int:
    LIBRARY.torture_work(ctypes.c_long(records))
    return 1


def main() -> None:
    method, seed = sys.argv[1:]
    chance = random.Random(seed)
    work(chance.randrange(2))
    busy = threading.Thread(target=work, args=[chance.randrange(10_000)])
    busy.start()
    # Leaving the block ends the workers with SIGTERM.
    with multiprocessing.get_context(method).Pool(2) as pool:
        print(sum(pool.map(work, [chance.randrange(300) for _ in range(6)])))
        if chance.randrange(2):
            pool.close()
            pool.join()
    busy.join()


if __name__ == "__main__":
    main()
