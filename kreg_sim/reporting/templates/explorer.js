"use strict";
const conditions = JSON.parse(document.getElementById("explorer-data").textContent);
const [picker, slider, readout] = ["condition", "tuning", "readout"].map((id) => document.getElementById(id));
const BOX = { left: 84, right: 620, top: 46, bottom: 366 };
const PARTS = [
  ["bias2", "bias²", "var(--bias)", ""],
  ["variance", "variance", "var(--variance)", "12 6"],
  ["mse", "mse", "var(--mse)", "18 5 3 5"],
];
const short = (value) => (value && Math.abs(value) < 1e-3 ? Number(value.toPrecision(3)).toExponential() : String(Number(value.toPrecision(3))));

function element(parent, name, attributes, text) {
  const node = document.createElementNS(parent.namespaceURI, name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  if (text !== undefined) node.textContent = text;
  return parent.appendChild(node);
}

function scale(low, high, from, to, log) {
  if (!(high > low)) [low, high] = log ? [low / 2, low * 2] : [low - 0.5, low + 0.5];
  const warp = log ? (value) => Math.log10(Math.max(value, low)) : (value) => value;
  const place = (value) => from + ((warp(value) - warp(low)) / (warp(high) - warp(low))) * (to - from);
  const ticks = [];
  if (log) {
    const decades = warp(high) - warp(low);
    const steps = decades > 2.5 ? [1] : decades > 0.7 ? [1, 2, 5] : [1, 1.5, 2, 3, 4, 5, 7];
    for (let power = Math.floor(warp(low)); power <= warp(high); power += Math.ceil(decades / 7)) {
      ticks.push(...steps.map((step) => step * 10 ** power));
    }
  } else {
    const unit = 10 ** Math.floor(Math.log10((high - low) / 6));
    const step = [1, 2, 5, 10].map((size) => size * unit).find((size) => (high - low) / size <= 6);
    for (let i = Math.ceil(low / step); i * step <= high; i++) ticks.push(i * step);
  }
  return Object.assign(place, { ticks: ticks.filter((tick) => tick >= low * (1 - 1e-9 * Math.sign(low)) && tick <= high) });
}

function chart(id, x, y, xLabel, keys) {
  const svg = document.getElementById(id);
  svg.replaceChildren();
  for (const tick of y.ticks) {
    element(svg, "line", { x1: BOX.left, x2: BOX.right, y1: y(tick), y2: y(tick), stroke: "#e4e4e4" });
    element(svg, "text", { x: BOX.left - 10, y: y(tick) + 6, "text-anchor": "end" }, short(tick));
  }
  for (const tick of x.ticks) element(svg, "text", { x: x(tick), y: BOX.bottom + 26, "text-anchor": "middle" }, short(tick));
  element(svg, "path", { d: `M${BOX.left} ${BOX.top}V${BOX.bottom}H${BOX.right}`, fill: "none", stroke: "#444" });
  element(svg, "text", { x: (BOX.left + BOX.right) / 2, y: BOX.bottom + 56, "text-anchor": "middle" }, xLabel);
  keys.forEach(([name, stroke], i) => {
    element(svg, "path", { d: `M${BOX.left + 175 * i} 20h42`, ...stroke });
    element(svg, "text", { x: BOX.left + 175 * i + 50, y: 26 }, name);
  });
  return (xs, ys, attributes) => {
    const points = xs.map((value, i) => `${x(value).toFixed(1)},${y(ys[i]).toFixed(1)}`).join(" ");
    element(svg, "polyline", { points, fill: "none", ...attributes });
  };
}

function drawFit(c, step) {
  // A single query is drawn as a short level line.
  const wide = (values) => (values.length > 1 ? values : [values[0], values[0]]);
  const xs = c.x.length > 1 ? c.x : [c.x[0] - 0.2, c.x[0] + 0.2];
  const edge = (at, sign) => wide(c.mean[at].map((mean, i) => mean + 2 * sign * c.sd[at][i]));
  // The axis stays still as the slider moves, and ignores the wildest fits.
  const reach = c.mean.flatMap((_, at) => [...edge(at, -1), ...edge(at, 1)]).sort((a, b) => a - b);
  const cut = Math.floor(reach.length * 0.003);
  const [low, high] = [Math.min(reach[cut], ...c.truth), Math.max(reach[reach.length - 1 - cut], ...c.truth)];
  const [bottom, top] = [low - (high - low) * 0.06, high + (high - low) * 0.06];
  const x = c.x.length > 1 ? scale(xs[0], xs.at(-1), BOX.left, BOX.right) : scale(c.x[0], c.x[0], BOX.left, BOX.right);
  const truth = { stroke: "var(--ink)", "stroke-width": 3, "stroke-dasharray": "10 6" };
  const mean = { stroke: "var(--fit)", "stroke-width": 5 };
  const keys = [["truth", truth], ["mean fit", mean], ["± 2 sd", { stroke: "var(--variance)", "stroke-width": 16, opacity: 0.25 }]];
  const line = chart("fit-chart", x, scale(bottom, top, BOX.bottom, BOX.top), "x", keys);
  const kept = (values) => values.map((value) => Math.min(Math.max(value, bottom), top));
  line([...xs, ...[...xs].reverse()], kept([...edge(step, 1), ...edge(step, -1).reverse()]), { id: "spread", fill: "var(--variance)", opacity: 0.25 });
  line(xs, kept(wide(c.mean[step])), { id: "mean-fit", ...mean });
  line(xs, wide(c.truth), truth);
}

function drawError(c, step) {
  const high = Math.max(...c.mse, 1e-30) * 1.3;
  const low = Math.max(Math.min(...c.mse) / 100, high / 1e8);
  const x = scale(c.tunings[0], c.tunings.at(-1), BOX.left, BOX.right, c.tunings[0] > 0);
  const strokes = PARTS.map(([, name, stroke, dash]) => [name, { stroke, "stroke-width": 4, "stroke-dasharray": dash }]);
  const line = chart("error-chart", x, scale(low, high, BOX.bottom, BOX.top, true), `${c.meaning} ${c.symbol}`.trim(), strokes);
  const here = [c.tunings[step], c.tunings[step]];
  line(here, [low, high], { id: "marker", stroke: "var(--ink)", "stroke-width": 2 });
  PARTS.forEach(([key], i) => {
    const shown = c[key].map((_, at) => at).filter((at) => c[key][at] >= low);
    line(shown.map((at) => c.tunings[at]), shown.map((at) => c[key][at]), strokes[i][1]);
    if (shown.includes(step)) line(here, [c[key][step], c[key][step]], { stroke: strokes[i][1].stroke, "stroke-width": 18, "stroke-linecap": "round" });
  });
}

function draw() {
  const [c, step] = [conditions[picker.selectedIndex], Number(slider.value)];
  const text = `${c.symbol} = ${c.labels[step]}`;
  document.getElementById("tuning-label").textContent = text;
  slider.setAttribute("aria-valuetext", text);
  drawFit(c, step);
  drawError(c, step);
  readout.replaceChildren();
  for (const [key, name, colour] of [...PARTS, ["test_error", "test error", "var(--ink)"]]) {
    element(readout, "span", { style: `color: ${colour}`, "data-part": key }, `${name} ${short(c[key][step])}`);
  }
}

function choose() {
  const c = conditions[picker.selectedIndex];
  slider.max = c.tunings.length - 1;
  slider.value = c.best;
  draw();
}

picker.addEventListener("change", choose);
slider.addEventListener("input", draw);
document.getElementById("fill-screen").addEventListener("click", () => {
  if (document.fullscreenElement) document.exitFullscreen();
  else document.getElementById("explorer").requestFullscreen();
  slider.focus();
});
choose();
