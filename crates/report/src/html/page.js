"use strict";

function sortBy(heading) {
  const descending = heading.ariaSort !== "descending";
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  const body = heading.closest("table").tBodies[0];
  const value = (row) => Number(row.cells[heading.cellIndex].dataset.value);
  const rows = [...body.rows].sort((one, other) => (value(one) - value(other)) * (descending ? -1 : 1));
  for (const row of rows) body.append(row);
}

for (const heading of document.querySelectorAll(".sortable thead th")) {
  const button = document.createElement("button");
  button.append(...heading.childNodes);
  button.addEventListener("click", () => sortBy(heading));
  heading.append(button);
}

const names = document.querySelectorAll("tbody th");
for (const name of names) name.addEventListener("click", () => name.classList.toggle("open"));

const filter = document.getElementById("filter");
filter.hidden = false;
filter.addEventListener("input", () => {
  const wanted = filter.value.toLowerCase();
  for (const name of names) name.parentElement.hidden = !name.textContent.toLowerCase().includes(wanted);
  for (const table of document.querySelectorAll("table")) {
    table.closest("section").hidden = !table.querySelector("tbody tr:not([hidden])");
  }
});

for (const box of document.querySelectorAll(".flame span")) {
  box.addEventListener("click", () => {
    box.parentElement.style.setProperty("--from", box.style.getPropertyValue("--start"));
    box.parentElement.style.setProperty("--span", box.style.getPropertyValue("--width"));
  });
}

// Formats a time, with enough digits to tell apart two that differ by `step`.
function duration(nanos, step = nanos) {
  const [size, unit] = [[1e9, "s"], [1e6, "ms"], [1e3, "us"]].find(([size]) => nanos >= size) ?? [1, "ns"];
  const decimals = Math.min(Math.max(Math.ceil(Math.log10(size / Math.max(step, 1))), 3), Math.log10(size));
  return `${Number((nanos / size).toFixed(decimals))} ${unit}`;
}

const chart = document.querySelector(".chart");
const cursor = document.getElementById("cursor");
chart?.addEventListener("pointerleave", () => (cursor.hidden = true));
chart?.addEventListener("pointermove", (event) => {
  const axis = chart.querySelector(".axis").getBoundingClientRect();
  const part = (event.clientX - axis.left) / axis.width;
  cursor.hidden = part < 0;
  cursor.style.left = `${event.clientX - chart.getBoundingClientRect().left}px`;
  cursor.dataset.time = duration(Number(chart.dataset.start) + part * Number(chart.dataset.length));
});
