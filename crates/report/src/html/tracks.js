// Draws the events of each stream and thread, and lets the reader zoom and pan. Times are
// nanoseconds from the start of the timeline.

const ROW_PIXELS = 18;
const MAX_ROWS = 10;
const LEAST_WINDOW = 100;

async function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate-raw"))).json();
}

// Puts each item in the first row that is free, so nested and overlapping events lie below each
// other. What overlaps too deeply shares the last row, where each item is drawn up to the next.
function layOut({ delay, length, name, merged }) {
  const groups = new Map(merged.map(([index, count, total]) => [index, { count, total }]));
  const rows = [];
  let start = 0;
  delay.forEach((delta, index) => {
    start += delta;
    const free = rows.findIndex((row) => row.at(-1).end <= start);
    const row = (rows[free < 0 ? Math.min(rows.length, MAX_ROWS - 1) : free] ??= []);
    const previous = row.at(-1);
    if (previous?.end > start) Object.assign(previous, { end: start, busy: Math.min(previous.busy, start - previous.start) });
    const { count, total } = groups.get(index) ?? { count: 1, total: length[index] };
    const [busy, busyBefore] = [Math.min(total, length[index]), previous ? previous.busyBefore + previous.busy : 0];
    row.push({ start, end: start + length[index], name: name[index], count, total, busy, busyBefore });
  });
  return rows;
}

// Returns the index of the first item from `low` on that ends after that moment.
function firstAfter(row, moment, low = 0) {
  for (let high = row.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (row[middle].end > moment) high = middle;
    else low = middle + 1;
  }
  return low;
}

// A name has the same colour in every run, and in the ranges above.
function hue(name) {
  return (new TextEncoder().encode(name).reduce((hash, byte) => (Math.imul(hash, 31) + byte) >>> 0, 0) % 12) * 30;
}

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

class Timeline {
  constructor(frame, { names, tracks }) {
    this.frame = frame;
    this.names = names;
    this.hues = names.map(hue);
    this.matches = names.map(() => true);
    [this.origin, this.length] = [chart.dataset.start, chart.dataset.length].map(Number);
    this.list = frame.querySelector("#tracks");
    this.axis = frame.querySelector(".axis");
    this.tracks = tracks.map((track, index) => {
      if (track.process !== (tracks[index - 1]?.process ?? "")) this.list.append(element("h3", "", track.process));
      const [line, label, canvas] = [element("div", "track"), element("span", "label", track.label), element("canvas", "")];
      const rows = layOut(track);
      label.title = track.label;
      canvas.style.height = `${rows.length * ROW_PIXELS}px`;
      line.append(label, canvas);
      this.list.append(line);
      return { canvas, rows };
    });
    frame.hidden = this.tracks.length === 0;
    this.listen();
    this.show(0, this.length);
  }

  // Moves the window, as near to the one asked for as the run allows.
  show(from, span) {
    this.span = Math.min(Math.max(span, LEAST_WINDOW), this.length);
    this.from = Math.min(Math.max(from, 0), this.length - this.span);
    this.drawSoon();
  }

  // Zooms so that the moment at that share of the width stays in its place.
  zoom(factor, share = 0.5) {
    const span = Math.max(this.span * factor, LEAST_WINDOW);
    this.show(this.from + (this.span - span) * share, span);
  }

  pan(share) {
    this.show(this.from + this.span * share, this.span);
  }

  drawSoon() {
    this.frame.ariaBusy = "true";
    this.request ||= requestAnimationFrame(() => {
      this.request = 0;
      this.draw();
      this.frame.ariaBusy = "false";
    });
  }

  draw() {
    const [from, to] = [this.from, this.from + this.span].map((moment) => moment + this.origin);
    const view = this.list.getBoundingClientRect();
    this.showsMerged = false;
    for (const track of this.tracks) {
      const { top, bottom } = track.canvas.getBoundingClientRect();
      if (bottom > view.top && top < view.bottom) this.drawTrack(track);
    }
    this.drawAxis(from, to);
    const style = chart.querySelector("#selection").style;
    style.setProperty("--from", this.from / this.length);
    style.setProperty("--span", this.span < this.length ? this.span / this.length : 0);
    this.frame.querySelector("#window").value = `${duration(this.span)} from ${duration(from)}`;
    this.frame.querySelector("#merged").hidden = !this.showsMerged;
    this.frame.querySelector("#merged code").textContent = `--from ${Math.floor(from)}ns --to ${Math.ceil(to)}ns`;
  }

  // The first label is a moment of the run, and the others count from it.
  drawAxis(from, to) {
    const power = 10 ** Math.floor(Math.log10(this.span / 8));
    const step = [1, 2, 5, 10].map((times) => times * power).find((step) => this.span / step <= 8);
    const first = Math.ceil(from / step) * step;
    const labels = [];
    for (let offset = 0; first + offset < to; offset += step) {
      const label = element("span", "", offset ? `+${duration(offset)}` : duration(first, step));
      label.style.left = `${(100 * (first + offset - from)) / this.span}%`;
      labels.push(label);
    }
    this.axis.replaceChildren(...labels);
  }

  drawTrack({ canvas, rows }) {
    const { width, height } = canvas.getBoundingClientRect();
    [canvas.width, canvas.height] = [width, height].map((pixels) => Math.round(pixels * devicePixelRatio));
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
    rows.forEach((row, index) => this.drawRow(pen, row, index * ROW_PIXELS, width));
  }

  // The work is bounded by the width: all items that end within one pixel are drawn as one, and are
  // as opaque as that pixel is busy.
  drawRow(pen, row, top, width) {
    const perPixel = this.span / width;
    for (let index = firstAfter(row, this.from); row[index]?.start < this.from + this.span; ) {
      const item = row[index];
      let left = Math.max((item.start - this.from) / perPixel, 0);
      let pixels = Math.min((item.end - this.from) / perPixel, width) - left;
      let [next, fullness] = [index + 1, item.busy / (item.end - item.start)];
      if (pixels < 1) {
        [left, pixels] = [Math.floor(left), 1];
        next = firstAfter(row, this.from + (left + 1) * perPixel, index + 1);
        fullness = (row[next - 1].busyBefore + row[next - 1].busy - item.busyBefore) / perPixel;
      }
      pen.globalAlpha = this.matches[item.name] ? Math.min(0.3 + 0.7 * fullness, 1) : 0.1;
      pen.fillStyle = `hsl(${this.hues[item.name]} 60% 70%)`;
      pen.fillRect(left, top, pixels > 4 ? pixels - 1 : pixels, ROW_PIXELS - 1);
      this.showsMerged ||= item.count > 1;
      if (pixels > 24) this.drawName(pen, item, left, top, pixels);
      index = next;
    }
  }

  drawName(pen, item, left, top, pixels) {
    pen.save();
    pen.beginPath();
    pen.rect(left, top, pixels - 3, ROW_PIXELS);
    pen.clip();
    Object.assign(pen, { fillStyle: "#14161a", globalAlpha: this.matches[item.name] ? 1 : 0.3 });
    const name = this.names[item.name];
    pen.fillText(item.count > 1 ? `${item.count} events, the longest ${name}` : name, left + 4, top + ROW_PIXELS / 2);
    pen.restore();
  }

  // Returns where an event of the pointer is, as a share of an element's width.
  static shareAt(event, area) {
    const { left, width } = area.getBoundingClientRect();
    return (event.clientX - left) / width;
  }

  itemAt(event) {
    const row = this.tracks.find((track) => track.canvas === event.target)?.rows[Math.floor(event.offsetY / ROW_PIXELS)];
    if (!row) return undefined;
    const moment = this.from + this.span * Timeline.shareAt(event, event.target);
    const reach = (2 * this.span) / event.target.clientWidth;
    const near = [moment, moment - reach].map((after) => row[firstAfter(row, after)]);
    return near.find((item) => item?.start <= moment) ?? near.find((item) => item?.start <= moment + reach);
  }

  describe(item) {
    if (!item) return "";
    const [name, start] = [this.names[item.name], duration(this.origin + item.start, item.end - item.start)];
    if (item.count === 1) return `${duration(item.total)} at ${start}: ${name}`;
    return `${item.count} events of ${duration(item.total)} in all at ${start}, the longest: ${name}`;
  }

  listen() {
    const [list, overview] = [this.list, chart.querySelector(".axis")];
    const shareAt = (event) => Timeline.shareAt(event, list.querySelector("canvas"));
    const onDrag = (area, begin) =>
      area.addEventListener("pointerdown", (first) => {
        if (first.button !== 0 || !first.target.closest("canvas, .lane, .phases, .axis")) return;
        const [move, end] = [begin(first), new AbortController()];
        addEventListener("pointermove", move, { signal: end.signal });
        for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => end.abort(), { signal: end.signal });
      });
    onDrag(list, (first) => {
      const from = this.from;
      return (event) => this.show(from + this.span * (shareAt(first) - shareAt(event)), this.span);
    });
    onDrag(chart, (first) => (event) => {
      const ends = [first, event].map((end) => this.length * Math.min(Math.max(Timeline.shareAt(end, overview), 0), 1));
      if (Math.abs(event.clientX - first.clientX) > 2) this.show(Math.min(...ends), Math.abs(ends[1] - ends[0]));
    });
    const onWheel = (event) => {
      // A browser reports a pinch as the wheel with Ctrl.
      if (event.ctrlKey || event.metaKey) this.zoom(2 ** (Math.min(Math.max(event.deltaY, -50), 50) / 50), shareAt(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.pan(event.deltaX / list.clientWidth);
      else return;
      event.preventDefault();
    };
    list.addEventListener("wheel", onWheel, { passive: false });
    list.addEventListener("dblclick", (event) => {
      const item = this.itemAt(event);
      if (item) this.show(2 * item.start - item.end, 3 * (item.end - item.start));
      else this.zoom(0.25, shareAt(event));
    });
    list.addEventListener("pointermove", (event) => (this.frame.querySelector("#hovered").value = this.describe(this.itemAt(event))));
    list.addEventListener("scroll", () => this.drawSoon());
    const keys = { KeyW: () => this.zoom(0.7), KeyS: () => this.zoom(1 / 0.7), KeyA: () => this.pan(-0.2), KeyD: () => this.pan(0.2) };
    this.frame.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || keys[event.code]?.());
    for (const [id, factor] of [["zoom-in", 0.5], ["zoom-out", 2], ["zoom-reset", this.length]]) {
      document.getElementById(id).addEventListener("click", () => this.zoom(factor));
    }
    filter.addEventListener("input", () => {
      this.matches = this.names.map((name) => name.toLowerCase().includes(filter.value.toLowerCase()));
      this.drawSoon();
    });
    new ResizeObserver(() => this.drawSoon()).observe(list);
  }
}

const frame = document.getElementById("events");
if (frame) unpack(frame.dataset.tracks).then((data) => new Timeline(frame, data));
