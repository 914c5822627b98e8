"use strict";
// Axes and lines in SVG, for the slider.
const BOX = { left: 84, right: 620, top: 66, bottom: 376 };

function short(value) {
  const rounded = Number(value.toPrecision(3));
  return rounded && Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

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

// Draws the axes and a key of [name, stroke] pairs, and returns the area inside the axes, which clips what leaves it.
function chart(id, x, y, xLabel, keys) {
  const svg = document.getElementById(id);
  const tickText = (tick) => (Math.abs(tick) < 1e-3 ? short(tick) : String(Number(tick.toPrecision(7))));
  svg.replaceChildren();
  for (const tick of y.ticks) {
    element(svg, "line", { x1: BOX.left, x2: BOX.right, y1: y(tick), y2: y(tick), stroke: "var(--line)" });
    element(svg, "text", { x: BOX.left - 10, y: y(tick) + 6, "text-anchor": "end", class: "y-tick" }, tickText(tick));
  }
  for (const tick of x.ticks) element(svg, "text", { x: x(tick), y: BOX.bottom + 26, "text-anchor": "middle" }, tickText(tick));
  element(svg, "path", { d: `M${BOX.left} ${BOX.top}V${BOX.bottom}H${BOX.right}`, fill: "none", stroke: "var(--grey)" });
  element(svg, "text", { x: (BOX.left + BOX.right) / 2, y: BOX.bottom + 56, "text-anchor": "middle" }, xLabel);
  const across = keys.length > 3 ? 2 : 3;
  keys.forEach(([name, stroke], i) => {
    const [left, top] = [BOX.left + (520 / across) * (i % across), 16 + 26 * Math.floor(i / across)];
    element(svg, "path", { d: `M${left} ${top}h36`, ...stroke });
    element(svg, "text", { x: left + 44, y: top + 6 }, name);
  });
  const area = { x: BOX.left, y: BOX.top, width: BOX.right - BOX.left, height: BOX.bottom - BOX.top };
  return element(svg, "svg", { ...area, viewBox: Object.values(area).join(" ") });
}

function line(area, xs, ys, attributes) {
  const points = xs.map((x, i) => `${x.toFixed(1)},${ys[i].toFixed(1)}`).join(" ");
  element(area, "polyline", { points, fill: "none", "stroke-linejoin": "round", ...attributes });
}

function dots(area, xs, ys, size, attributes) {
  const d = xs.map((x, i) => `M${x.toFixed(1)} ${ys[i].toFixed(1)}h0.01`).join("");
  element(area, "path", { d, ...attributes, "stroke-width": size, "stroke-linecap": "round", "stroke-dasharray": "" });
}
