"""Puts the prefix of scripts/install into the wheel. docs/installing.md has the rules."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).resolve().parents[2]
# In the environment's own lib/, our drop-in libraries would replace those of a conda ROCm.
PREFIX = "opt/rocprof-rs"
COMMAND, LIBRARY = "bin/rocprof-rs", "lib/librocprof_rs.so"
# These also go in the environment's share/, where `man` and the shells look.
SHARED = ["man", "bash-completion", "zsh", "fish"]


def shell(script: str, *words: str | Path) -> str:
    """Runs a script with the compilers and the sysroot of scripts/install; returns its output."""
    command = ["sh", "-ec", f". scripts/environment; {script}", "sh", *map(str, words)]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def why_unbuildable() -> str | None:
    """Returns why the command and the library cannot be built here, or None if they can."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "they are for Linux on x86-64"
    wanted = re.findall(r'rust-version = "1\.(\d+)', (ROOT / "Cargo.toml").read_text())[0]
    found = re.match(r"cargo 1\.(\d+)", shell("cargo --version 2>/dev/null || true"))
    if not found or int(found[1]) < int(wanted):
        return f"they need Rust 1.{wanted} or later"
    return None if shutil.which("cc") else "they need a C compiler"


def install(prefix: Path) -> str | None:
    """Builds the prefix, and returns why that failed or None. Cargo may have no network."""
    try:
        shell('scripts/install "$1"', prefix)
    except subprocess.CalledProcessError:
        return "their build failed"
    return None


def replace_links(prefix: Path) -> None:
    """Replaces symbolic links, which a wheel cannot hold, by copies.

    A copy of the library would be a second profiler, so a link to it becomes a forwarder. A copy of
    the command would not find the library, so a link to it becomes a launcher.
    """
    targets = {path: path.resolve() for path in prefix.rglob("*") if path.is_symlink()}
    for link, target in targets.items():
        link.unlink()
        if target == prefix / COMMAND:
            build_launcher(link, os.path.relpath(target, link.parent))
        elif target == prefix / LIBRARY:
            shutil.copy(prefix / "lib" / f"{link.name.split('.')[0]}.so.1", link)
        else:
            shutil.copy(target, link)


def build_launcher(output: Path, command: str) -> None:
    """Builds a program that runs `command`, a path from where that program is installed."""
    sysroot = shell('printf %s "${ROCPROF_SYSROOT-}"')
    flags = [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64"] if sysroot else []
    flags += ["-O2", "-Wall", "-Wextra", "-Werror", f'-DCOMMAND="/{command}"']
    shell('"${CC:-cc}" "$@"', *flags, "packaging/wheel/launcher.c", "-o", output)


def platform_tag(files: list[Path]) -> str:
    needs = re.findall(
        r"Name: GLIBC_2\.(\d+)", shell('LC_ALL=C readelf --version-info "$@"', *files)
    )
    return f"manylinux_2_{max(17, *map(int, needs))}_x86_64" if needs else "linux_x86_64"


class PrefixHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        wanted = os.environ.get("ROCPROF_WHEEL", "")
        if wanted not in ("", "full", "python"):
            self.app.abort(f'ROCPROF_WHEEL is "full" or "python", not {wanted!r}')
        if wanted == "python" or version == "editable":
            return
        scratch = Path(self.scratch.name).resolve()
        prefix, launcher = scratch / "prefix", scratch / "rocprof-rs"
        if reason := why_unbuildable() or install(prefix):
            report = self.app.abort if wanted == "full" else self.app.display_warning
            report(f"rocprof-rs: the wheel cannot have the command and the library: {reason}")
            return
        replace_links(prefix)
        build_launcher(launcher, f"../{PREFIX}/{COMMAND}")

        build_data["shared_scripts"][str(launcher)] = launcher.name
        build_data["shared_data"][str(prefix)] = PREFIX
        for name in SHARED:
            build_data["shared_data"][str(prefix / "share" / name)] = f"share/{name}"
        programs = [launcher, prefix / COMMAND, prefix / LIBRARY]
        build_data.update(pure_python=False, tag=f"py3-none-{platform_tag(programs)}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
