#!/usr/bin/env python3
"""Opens a page of `rocprof-rs report` in Chromium, uses it, and prints what it saw as JSON."""

import argparse
import json
import shutil
from pathlib import Path
from typing import Any

from playwright.sync_api import Page, sync_playwright

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]

# The visible rows by title. A bar is given as a share of its column.
TABLES = """() => {
  const width = (element) => element?.getBoundingClientRect().width ?? 0;
  const describe = (row) => ({
    name: row.querySelector(".name").textContent,
    cells: [...row.querySelectorAll("td[data-value]")].map((cell) => cell.innerText.trim()),
    bar: [...row.querySelectorAll(".bar i")].reduce((sum, part) => sum + width(part), 0)
      / (width(row.querySelector(".bar div")) || 1),
  });
  const visible = (all) => [...all].filter((element) => element.checkVisibility());
  return Object.fromEntries(visible(document.querySelectorAll("table")).map((table) => [
    table.closest("section").querySelector("h2").textContent,
    visible(table.tBodies[0].rows).map(describe),
  ]));
}"""

# The share of each lane's width in which it is at least half full.
LANES = """() => Object.fromEntries([...document.querySelectorAll(".lane")].map((lane) => {
  const { width, height } = lane.querySelector("svg").viewBox.baseVal;
  const isFilled = (x) => lane.querySelector("path").isPointInFill({ x: x + 0.5, y: height / 2 });
  const filled = [...Array(width).keys()].filter(isFilled).length;
  return [lane.previousElementSibling.textContent, filled / width];
}))"""

PHASES = """() => [...document.querySelectorAll(".phases span")].map((phase) => ({
  name: phase.textContent,
  width: phase.getBoundingClientRect().width / phase.parentElement.getBoundingClientRect().width,
}))"""


def look(page: Page) -> dict[str, Any]:
    return {
        "title": page.title(),
        "tables": page.evaluate(TABLES),
        "lanes": page.evaluate(LANES),
        "phases": page.evaluate(PHASES),
        "overflows": page.evaluate("document.documentElement.scrollWidth > innerWidth"),
        "active_elements": page.locator("script, img, iframe, [onerror]").count(),
    }


def use(page: Page, wanted: str) -> dict[str, Any]:
    page.locator(".axis").hover()
    cursor = page.locator("#cursor").get_attribute("data-time")
    for button in page.get_by_role("button", name="total").all():
        button.dblclick()
    sorted_up = page.evaluate(TABLES)
    page.get_by_role("searchbox").fill(wanted)
    return {"cursor": cursor, "sorted_up": sorted_up, "filtered": page.evaluate(TABLES)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--filter", default="", help="what to type into the page's filter")
    parser.add_argument("--screenshot", type=Path, help="a PNG file to write")
    arguments = parser.parse_args()
    chromium = shutil.which("chromium")
    if chromium is None:
        raise SystemExit("there is no chromium on PATH; run scripts/setup test")

    errors: list[str] = []
    requests: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS, timeout=0)
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(0)
        page.on("pageerror", lambda error: errors.append(error.message))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(arguments.page.resolve().as_uri())
        if arguments.screenshot:
            page.screenshot(path=arguments.screenshot, full_page=True)
        seen = look(page) | use(page, arguments.filter)
        browser.close()
    print(json.dumps(seen | {"errors": errors, "requests": requests}))


if __name__ == "__main__":
    main()
