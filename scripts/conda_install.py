"""conda_install.py PREFIX SPEC...: installs conda-forge packages, with no conda on the machine."""

import asyncio
import os
import sys

from rattler import VirtualPackage, install, solve


async def main(prefix: str, specs: list[str]) -> None:
    packages = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(packages, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], sys.argv[2:]))
    # rattler's worker threads can crash the interpreter while it shuts down.
    os._exit(0)
