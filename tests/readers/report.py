#!/usr/bin/env python3
"""Opens a page of `rocprof-rs report` in Chromium, uses it, and prints what it saw as JSON."""

import argparse
import json
import re
import shutil
from collections.abc import Callable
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

# The boxes of each flame graph, by its section's ID.
FLAMES = """() => Object.fromEntries([...document.querySelectorAll(".flame div")].map((graph) => {
  const all = graph.getBoundingClientRect();
  return [graph.closest("section").id, [...graph.children].map((box) => {
    const { left, top, width } = box.getBoundingClientRect();
    const [start, level] = [(left - all.left) / all.width, (top - all.top) / 20];
    return { name: box.textContent, start, level, width: width / all.width };
  })];
}))"""

# Each row of the heat map, with the mean opacity of its cells.
HEAT_MAP = """() => [...document.querySelectorAll("#heat-map .label")].map((label, y) => {
  const { width } = document.querySelector("#heat-map svg").viewBox.baseVal;
  const paths = [...document.querySelectorAll("#heat-map path")];
  const pathAt = (x) => paths.find((path) => path.isPointInFill({ x: x + 0.5, y: y + 0.5 }));
  const opacities = [...Array(width).keys()].map((x) => pathAt(x)?.getAttribute("fill-opacity"));
  const sum = opacities.reduce((sum, opacity) => sum + Number(opacity ?? 0), 0);
  return { name: label.textContent, shade: sum / width };
})"""

# Notes the names that the timeline draws, since a canvas keeps no text.
NOTE_NAMES = """(() => {
  window.drawn = [];
  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const track = this.canvas.previousSibling.textContent;
    drawn.push({ name: text, track, x: left + x, y: top + y });
    fillText.call(this, text, x, y);
  };
})()"""

# Each kernel's place in the roofline, and the height of each flat roof.
ROOFLINE = """() => ({
  kernels: [...document.querySelectorAll("#roofline g")].map((kernel) => ({
    name: kernel.querySelector("title").textContent,
    y: kernel.querySelector("circle").cy.baseVal.value,
  })),
  roofs: [...document.querySelectorAll(".roof")].slice(1).map((roof) => roof.y1.baseVal.value),
})"""


def timeline_after(page: Page, action: Callable[[], None]) -> dict[str, Any]:
    """Does something to the timeline, and returns what it then shows."""
    action()
    page.wait_for_selector("#events[aria-busy=false]")
    # Scrolling draws the timeline again, so that these are the names of one picture.
    page.evaluate("drawn = []; window.tracks.dispatchEvent(new Event('scroll'))")
    page.wait_for_selector("#events[aria-busy=false]")
    start, end = map(int, re.findall(r"\d+", page.locator("#merged code").text_content() or ""))
    return {
        "window": [start, end],
        "drawn": page.evaluate("drawn"),
        "says_merged": page.locator("#merged").is_visible(),
    }


def explore(page: Page, window: tuple[float, float]) -> dict[str, Any]:
    """Chooses a window in the overview, zooms in until the first track has names, and pans."""

    def point(selector: str, share: float) -> tuple[float, float]:
        box = page.locator(selector).first.bounding_box()
        assert box is not None
        return box["x"] + share * box["width"], box["y"] + 8

    def drag(selector: str, start: float, end: float) -> None:
        page.mouse.move(*point(selector, start))
        page.mouse.down()
        page.mouse.move(*point(selector, end))
        page.mouse.up()

    def zoom_in() -> None:
        page.mouse.move(*point("canvas", 0.5))
        page.keyboard.down("Control")
        page.mouse.wheel(0, -100)
        page.keyboard.up("Control")

    show = "document.getElementById('timeline').scrollIntoView()"
    seen = {"whole": timeline_after(page, lambda: page.evaluate(show))}
    view = seen["chosen"] = timeline_after(page, lambda: drag(".chart .axis", *window))
    track = page.locator("#tracks .label").first.text_content()
    for _ in range(20):
        view = seen["zoomed"] = timeline_after(page, zoom_in)
        if names := [name for name in view["drawn"] if name["track"] == track]:
            page.mouse.move(names[-1]["x"], names[-1]["y"])
            view["hovered"] = page.locator("#hovered").inner_text()
            break
    seen["panned"] = timeline_after(page, lambda: drag("canvas", 0.75, 0.25))
    seen["reset"] = timeline_after(page, page.get_by_role("button", name="Whole run").click)
    return seen


def look(page: Page) -> dict[str, Any]:
    return {
        "title": page.title(),
        "tables": page.evaluate(TABLES),
        "lanes": page.evaluate(LANES),
        "phases": page.evaluate(PHASES),
        "heat_map": page.evaluate(HEAT_MAP),
        "flames": page.evaluate(FLAMES),
        "tiles": page.locator(".tiles dt").all_inner_texts(),
        "roofline": page.evaluate(ROOFLINE),
        "overflows": page.evaluate("document.documentElement.scrollWidth > innerWidth"),
        "active_elements": page.locator("script, img, iframe, [onerror]").count(),
    }


def use(page: Page, wanted: str) -> dict[str, Any]:
    page.locator(".chart .axis").hover()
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
    parser.add_argument(
        "--window", type=float, nargs=2, help="the shares of the run between which to zoom in"
    )
    parser.add_argument("--box", help="the text of a flame graph's box to click")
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
        page.add_init_script(NOTE_NAMES)
        page.goto(arguments.page.resolve().as_uri())
        if page.locator("#events").count():
            page.wait_for_selector("#events[aria-busy=false]", state="attached")
        if arguments.screenshot:
            page.screenshot(path=arguments.screenshot, full_page=True)
        seen = look(page)
        if arguments.window:
            seen["timeline"] = explore(page, arguments.window)
        if arguments.box:
            page.locator(".flame span", has_text=arguments.box).first.click()
            seen["zoomed_flames"] = page.evaluate(FLAMES)
        seen |= use(page, arguments.filter)
        browser.close()
    print(json.dumps(seen | {"errors": errors, "requests": requests}))


if __name__ == "__main__":
    main()
