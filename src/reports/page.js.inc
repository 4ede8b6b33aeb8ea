R"js(
"use strict";
// Names come from the user's manifest, so they reach the page only as text nodes or canvas text.
const byId = (id) => document.getElementById(id);
const build = JSON.parse(byId("data").textContent);
const MIB = 2 ** 20;
const GIB = 2 ** 30;
const GUTTER = 64;
const AXIS_HEIGHT = 22;
const FONT = "12px system-ui, sans-serif";
const OUTCOMES = {
  done: "Built",
  failed: "Failed",
  evicted: "Evicted to make room",
  died: "Killed, then run again",
  unfinished: "Unfinished",
};

const most = (items, value) => items.reduce((best, item) => Math.max(best, value(item)), 0);
const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function size(bytes) {
  if (bytes >= GIB - MIB / 2) return `${+(bytes / GIB).toFixed(1)} GiB`;
  return `${Math.round(bytes / MIB)} MiB`;
}

function duration(seconds) {
  if (seconds < 9.95) return `${+seconds.toFixed(seconds < 0.1 ? 3 : seconds < 1 ? 2 : 1)}s`;
  const whole = Math.round(seconds);
  const pair = (n) => String(Math.floor(n) % 60).padStart(2, "0");
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m${pair(whole)}s`;
  return `${Math.floor(whole / 3600)}h${pair(whole / 60)}m`;
}

function append(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

// The build.

const jobs = build.jobs.map(([output, start, end, waited, peak, ending, lane, ...spans]) =>
  ({output, start, end, waited, peak, ending, lane,
    pauses: spans.filter((span) => !span[2]), parkings: spans.filter((span) => span[2])}));
const samples = build.samples.map(([time, used, budget, limit, waiting, paused, parked]) =>
  ({time, used, budget, limit, waiting, paused, parked}));
const setbacks = jobs.filter((job) => job.ending === "evicted" || job.ending === "died");
const length = Math.max(most(jobs, (job) => job.end), 0.001);
const heaviest = most(jobs, (job) => job.peak);
const peak = Math.max(most(samples, (sample) => sample.used), heaviest);
const limit = samples.length > 0 ? samples[samples.length - 1].limit : 0;
const lanes = most(jobs, (job) => job.lane) + 1;
const laneHeight = Math.max(2, Math.min(22, Math.floor(480 / lanes)));
samples.forEach((sample, i) => { sample.until = samples[i + 1]?.time ?? length; });
// A process that is exiting still holds its memory but no longer counts as a job's, so for an
// instant less seems available. Only a dip that lasts is worth drawing.
samples.forEach((sample, i) => {
  const best = (from, to) => most(samples.slice(Math.max(from, 0), to), (near) => near.budget);
  sample.steadyBudget = Math.min(best(i - 3, i + 1), best(i, i + 4));
});
// Where bars share a pixel, the one drawn last shows: so setbacks and heavy jobs come last.
jobs.sort((a, b) => (a.ending !== "done") - (b.ending !== "done") || a.peak - b.peak);

const view = {from: 0, to: length, search: "", hovered: null};
const matches = (job) => job.output.toLowerCase().includes(view.search);

// The totals come worded, so that they cannot differ from the terminal's.
function showFacts() {
  byId("directory").textContent = build.directory;
  for (const [name, value, note] of build.facts) {
    const card = append(byId("facts"), "div");
    append(card, "dt", name);
    append(append(card, "dd", value), "small", note.replace(/^\/.*\//, "cgroup ")).title = note;
  }
  if (build.forgotten > 0) {
    byId("hint").append(` The shortest ${counted(build.forgotten, "job")} are not shown.`);
  }
}

function showTable() {
  const rows = new Map();  // One for each output, about its last attempt.
  for (const job of jobs.filter(matches).sort((a, b) => a.start - b.start)) {
    const earlier = rows.get(job.output) ?? {waited: 0, attempts: 0};
    rows.set(job.output,
      {...job, waited: job.waited + earlier.waited, attempts: earlier.attempts + 1});
  }
  byId("heaviest").replaceChildren();
  for (const job of [...rows.values()].sort((a, b) => b.peak - a.peak).slice(0, 20)) {
    const row = append(byId("heaviest"), "tr");
    append(row, "td", job.output);
    append(row, "td", job.peak > 0 ? size(job.peak) : "–");
    append(append(row, "td"), "i").style.width = `${100 * job.peak / (heaviest || 1)}%`;
    append(row, "td", duration(job.end - job.start));
    append(row, "td", job.waited > 0 ? duration(job.waited) : "–");
    append(row, "td", OUTCOMES[job.ending] + (job.attempts > 1 ? `, attempt ${job.attempts}` : ""));
  }
}

// The charts.

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function blend(from, to, share) {
  const part = (hex, i) => parseInt(hex.slice(1 + 2 * i, 3 + 2 * i), 16);
  return `rgb(${[0, 1, 2].map((i) => part(from, i) + (part(to, i) - part(from, i)) * share)})`;
}

function tickStep(pixelsPerSecond) {
  const steps = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120,
    300, 600, 900, 1800, 3600, 7200, 21600];
  return steps.find((step) => step * pixelsPerSecond >= 80) ?? 86400;
}

// Clears a canvas, draws the time axis under a plot of this height, and returns the means to draw.
function beginChart(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = `${height + AXIS_HEIGHT}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = (height + AXIS_HEIGHT) * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  const scale = (width - GUTTER) / (view.to - view.from);
  const x = (time) => GUTTER + (time - view.from) * scale;
  const step = tickStep(scale);
  for (let tick = Math.ceil(view.from / step); tick * step <= view.to; tick++) {
    const time = tick * step;
    const fine = step < 1 || (step < 60 && time >= 3600);
    const label = fine ? `${+time.toFixed(3)}s` : duration(time).replace(/00[sm]$/, "");
    const half = pen.measureText(label).width / 2;
    pen.fillStyle = colour("rule");
    pen.fillRect(Math.round(x(time)), 0, 1, height + 4);
    pen.fillStyle = colour("faint");
    pen.fillText(label, Math.min(x(time) - half, width - 2 * half), height + 14);
  }
  const clip = () => {
    pen.beginPath();
    pen.rect(GUTTER, 0, width - GUTTER, height + 1);
    pen.clip();
  };
  return {pen, width, x, clip};
}

function drawMemory() {
  const height = 220;
  const {pen, width, x, clip} = beginChart(byId("memory"), height);
  // A distant limit would flatten the curve to nothing.
  const nearLimit = most(samples, (sample) => sample.limit <= 4 * peak ? sample.limit : 0);
  const top = 1.12 * Math.max(peak, nearLimit, 4 * MIB);
  const y = (bytes) => height * (1 - bytes / top);

  pen.save();
  clip();
  pen.beginPath();
  const strip = new Path2D();
  for (const sample of samples.filter((sample) => sample.waiting + sample.paused > 0)) {
    pen.rect(x(sample.time), 0, x(sample.until) - x(sample.time), height);
    strip.rect(x(sample.time), height - 3, x(sample.until) - x(sample.time), 4);
  }
  pen.fillStyle = colour("short");
  pen.globalAlpha = 0.7;
  pen.fill();
  pen.restore();

  const step = 2 ** Math.ceil(Math.log2(top / 6));
  pen.textAlign = "right";
  for (let bytes = 0; y(bytes) > 6; bytes += step) {
    pen.fillStyle = colour("rule");
    pen.fillRect(GUTTER, Math.round(y(bytes)), width, 1);
    pen.fillStyle = colour("faint");
    pen.fillText(bytes > 0 ? size(bytes) : "0", GUTTER - 8, y(bytes));
  }
  if (limit > top) pen.fillText(`The limit, ${size(limit)}, is far above`, width - 4, 10);

  clip();
  const stroke = (points, name, dashes = []) => {
    pen.beginPath();
    for (const [time, bytes] of points) pen.lineTo(x(time), y(bytes));
    pen.setLineDash(dashes);
    pen.strokeStyle = pen.fillStyle = colour(name);
    pen.lineWidth = 1.5;
    pen.lineJoin = "round";
    pen.stroke();
  };
  const level = (field) => samples.filter((sample) => sample[field] > 0).flatMap((sample, i) =>
    [[i === 0 ? 0 : sample.time, sample[field]], [sample.until, sample[field]]]);
  stroke(level("steadyBudget"), "faint", [2, 3]);
  stroke(level("limit"), "died");
  stroke([[0, 0], ...samples.map((sample) => [sample.time, sample.used]), [length, 0]], "used");
  pen.fillStyle = colour("light");
  pen.fill();
  pen.stroke();
  pen.fillStyle = colour("wait");
  pen.fill(strip);
  for (const job of setbacks) {
    pen.beginPath();
    for (const [dx, dy] of [[-5, 2], [5, 2], [0, 11]]) pen.lineTo(x(job.end) + dx, dy);
    pen.fillStyle = colour(job.ending);
    pen.fill();
  }
}

function drawJobs() {
  const {pen, width, x, clip} = beginChart(byId("jobs"), lanes * laneHeight);
  clip();
  const ramp = Array.from({length: 17}, (_, i) => blend(colour("light"), colour("heavy"), i / 16));
  const fills = {evicted: colour("evicted"), died: colour("died"), failed: colour("died")};
  const [wait, text, card, paused, parked] = ["wait", "text", "card", "paused", "parked"].map(colour);
  const barHeight = laneHeight - (laneHeight > 8 ? 2 : laneHeight > 3 ? 1 : 0);
  const box = (job) => {
    const left = Math.max(x(job.start), GUTTER - 5);
    const span = Math.min(x(job.end), width) - left;
    return [left, job.lane * laneHeight, span > 4 ? span - 1 : Math.max(span, 1), barHeight];
  };
  for (const job of jobs) {
    if (job.end < view.from || job.start > view.to) continue;
    const [left, top, span] = box(job);
    const weight = Math.round(16 * job.peak / (heaviest || 1));
    pen.globalAlpha = matches(job) ? 1 : 0.12;
    pen.fillStyle = fills[job.ending] ?? ramp[weight];
    pen.fillRect(left, top, span, barHeight);
    for (const [fill, spans] of [[paused, job.pauses], [parked, job.parkings]]) {
      pen.fillStyle = fill;
      for (const [from, to] of spans) pen.fillRect(x(from), top, Math.max(x(to) - x(from), 1), barHeight);
    }
    if (job.waited > 0 && span > 5) {
      pen.fillStyle = wait;
      pen.fillRect(left, top, 3, barHeight);
    }
    if (barHeight < 12 || span < 56) continue;
    let label = job.output.slice(job.output.lastIndexOf("/") + 1).slice(0, 80);
    while (label.length > 2 && pen.measureText(label).width > span - 12) {
      label = `${label.slice(0, -2)}…`;
    }
    pen.fillStyle = job.ending in fills || weight > 8 ? card : text;
    pen.fillText(label, Math.max(left, GUTTER) + 7, top + barHeight / 2 + 1);
  }
  pen.globalAlpha = 1;
  if (view.hovered) {
    const {start, waited} = view.hovered;
    const [left, top, span] = box(view.hovered);
    pen.fillStyle = wait;
    pen.fillRect(x(start - waited), top + barHeight / 2 - 1.5, x(start) - x(start - waited), 3);
    pen.strokeStyle = text;
    pen.strokeRect(left, top + 0.5, span, barHeight - 1);
  }
}

function draw() {
  drawMemory();
  drawJobs();
}

// Pointing and zooming.

function timeAt(canvas, clientX) {
  const {left, width} = canvas.getBoundingClientRect();
  const share = Math.min(1, Math.max(0, (clientX - left - GUTTER) / (width - GUTTER)));
  return view.from + share * (view.to - view.from);
}

function describeJob(job) {
  return [job.output,
    OUTCOMES[job.ending] + (job.peak > 0 ? `, peak ${size(job.peak)}` : ""),
    `Started at ${duration(job.start)} and ran for ${duration(job.end - job.start)}`,
    job.waited > 0 && `Waited ${duration(job.waited)} for memory first`,
    job.pauses.length > 0 && `Paused for ${duration(sum(job.pauses, ([from, to]) => to - from))}`,
    job.parkings.length > 0 &&
      `Parked on disk for ${duration(sum(job.parkings, ([from, to]) => to - from))} of that`];
}

function describeMoment(time) {
  const sample = samples.find((sample) => sample.until >= time);
  if (!sample) return [];
  const running = jobs.filter((job) => job.start <= time && time <= job.end).length;
  return [`At ${duration(time)}`,
    `${size(sample.used)} used${sample.budget > 0 ? ` of ${size(sample.budget)} available` : ""}`,
    `${counted(running, "job")} running, ${sample.waiting} waiting for memory`,
    sample.paused > 0 && `${sample.paused} paused`,
    sample.parked > 0 && `${size(sample.parked)} parked on disk`];
}

function showTip(lines, event) {
  const tip = byId("tip");
  tip.replaceChildren();
  for (const line of lines.filter(Boolean)) append(tip, "div", line);
  tip.hidden = lines.length === 0;
  const below = event.clientY + 16 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + (below ? 16 : -12 - tip.offsetHeight)}px`;
}

function hover(job) {
  if (job === view.hovered) return;
  view.hovered = job;
  drawJobs();
}

function point(canvas, event) {
  const time = timeAt(canvas, event.clientX);
  const pixel = (view.to - view.from) / canvas.clientWidth;
  const depth = event.clientY - canvas.getBoundingClientRect().top;
  if (canvas.id === "jobs") {
    const lane = Math.floor(depth / laneHeight);
    hover(jobs.findLast((job) =>
      job.lane === lane && job.start - pixel <= time && time <= job.end + pixel));
  } else {
    hover(depth < 16 ? setbacks.find((job) => Math.abs(job.end - time) < 6 * pixel) : null);
  }
  const moment = canvas.id === "memory" ? describeMoment(time) : [];
  showTip(view.hovered ? describeJob(view.hovered) : moment, event);
}

function zoom(from, to) {
  Object.assign(view, {from, to: Math.max(to, from + 0.001)});
  byId("reset").hidden = from === 0 && to === length;
  draw();
}

for (const canvas of document.querySelectorAll("canvas")) {
  const selection = byId("selection");
  let anchor = null;
  const dragged = (event) => [anchor, event.clientX].sort((a, b) => a - b);
  canvas.onpointerdown = (event) => {
    anchor = event.clientX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    point(canvas, event);
    if (anchor === null) return;
    const [left, right] = dragged(event);
    const {top, height} = canvas.getBoundingClientRect();
    selection.style = `left:${left}px;width:${right - left}px;top:${top}px;height:${height}px`;
    selection.hidden = false;
  };
  canvas.onpointerup = (event) => {
    const [left, right] = dragged(event);
    if (anchor !== null && right - left > 4) zoom(timeAt(canvas, left), timeAt(canvas, right));
  };
  canvas.onlostpointercapture = () => {
    anchor = null;
    selection.hidden = true;
  };
  canvas.onpointerleave = (event) => {
    hover(null);
    showTip([], event);
  };
  canvas.ondblclick = () => zoom(0, length);
}
byId("reset").onclick = () => zoom(0, length);
byId("search").oninput = (event) => {
  view.search = event.target.value.trim().toLowerCase();
  drawJobs();
  showTable();
};
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

showFacts();
showTable();
draw();
)js"
