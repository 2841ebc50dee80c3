#!/usr/bin/env python3
"""Renews the output and the picture in docs/walkthrough.md, by running its commands.

The commands run on the simulated GPU, as they do in the manual's test. A `text` block that follows
a block of commands is replaced with their output. The picture is the report in headless Chromium.
Run it on an idle machine, since a busy one starves the simulated GPU and changes the findings.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent
COMMANDS_AND_OUTPUT = re.compile(r"```sh\n(.*?)```\n(\n```text\n.*?```\n)?", re.DOTALL)
FLAGS = ["--disable-gpu", "--disable-lcd-text", "--host-resolver-rules=MAP * ~NOTFOUND"]


def run(commands: str, stage: Path) -> str:
    """Runs commands of the manual, and returns what rocprof-rs printed."""
    script = f". tests/manual/shell\n{commands}"
    done = subprocess.run(["bash", "-ec", script], cwd=stage, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{commands}{done.stdout}{done.stderr}")
    # The launcher prints on stderr. The stage's name would change with every run.
    return (done.stderr or done.stdout).replace(f"{stage}/", "")


def renew(page: str, stage: Path) -> str:
    def renew_block(block: re.Match[str]) -> str:
        output = run(block[1], stage)
        return f"```sh\n{block[1]}```\n\n```text\n{output}```\n" if block[2] else block[0]

    return COMMANDS_AND_OUTPUT.sub(renew_block, page)


def photograph(report: Path, picture: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        page = browser.new_page(viewport={"width": 1300, "height": 764})
        page.goto(report.as_uri())
        page.screenshot(path=picture)
        browser.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where to write walkthrough.md and report.png")
    directory = parser.parse_args().directory
    subprocess.run([ROOT / "scripts/build-tests"], check=True)
    with tempfile.TemporaryDirectory() as name:
        stage = Path(name).resolve()
        prepare = [ROOT / "tests/manual/prepare", ROOT / "target/tests"]
        subprocess.run(prepare, cwd=stage, check=True, capture_output=True)
        page = renew((ROOT / "docs/walkthrough.md").read_text(), stage)
        photograph(stage / "report.html", directory / "report.png")
        (directory / "walkthrough.md").write_text(page)


if __name__ == "__main__":
    main()
