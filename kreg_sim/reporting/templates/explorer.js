const conditions = JSON.parse(document.getElementById("explorer-data").textContent);
const [picker, slider, readout] = ["condition", "tuning", "readout"].map((id) => document.getElementById(id));
const PARTS = [
  ["bias2", "bias²", { stroke: "var(--bias)", "stroke-width": 4 }],
  ["variance", "variance", { stroke: "var(--variance)", "stroke-width": 4, "stroke-dasharray": "12 6" }],
  ["mse", "mse", { stroke: "var(--mse)", "stroke-width": 4, "stroke-dasharray": "18 5 3 5" }],
];
const TRUTH = { stroke: "var(--ink)", "stroke-width": 2.5, "stroke-dasharray": "10 6" };
const FIT = { stroke: "var(--fit)", "stroke-width": 4 };
const MEAN = { stroke: "var(--variance)", "stroke-width": 2 };
const DATA = { stroke: "var(--grey)", opacity: 0.45 };

// Curves come as the steps from each point to the next.
function addedUp(steps) {
  let total = 0;
  return steps.map((step) => (total += step));
}

function drawFit(condition, step) {
  if (!condition.picture) {
    const svg = document.getElementById("fit-chart");
    svg.replaceChildren();
    element(svg, "text", { x: 320, y: 220, "text-anchor": "middle" }, "No sample was kept for this condition.");
    return;
  }
  const { x, y, steps, curves } = condition.picture;
  const [across, up] = [scale(0, steps, BOX.left, BOX.right), scale(0, steps, BOX.bottom, BOX.top)];
  const placed = ([xs, ys]) => [addedUp(xs).map(across), addedUp(Array.isArray(ys[0]) ? ys[step] : ys).map(up)];
  const keys = [["truth", TRUTH]];
  if (curves.fit) keys.push(["this sample's fit", FIT]);
  if (curves.data?.[0].length) keys.push(["its data", { ...DATA, "stroke-width": 7, "stroke-dasharray": "0 14", "stroke-linecap": "round" }]);
  if (curves.mean) keys.push(["mean fit ± 2 sd", MEAN]);
  const xLabel = condition.p > 1 ? `x₁, with the other ${condition.p > 2 ? "columns" : "column"} held fixed` : "x";
  const area = chart("fit-chart", scale(...x, BOX.left, BOX.right), scale(...y, BOX.bottom, BOX.top), xLabel, keys);
  if (curves.data) dots(area, ...placed(curves.data), 6, { id: "sample", ...DATA });
  if (curves.mean) drawMean(area, ...["mean", "low", "high"].map((name) => placed(curves[name])));
  if (curves.fit) line(area, ...placed(curves.fit), { id: "own-fit", ...FIT });
  if (curves.truth[0].length > 1) line(area, ...placed(curves.truth), { id: "truth", ...TRUTH });
  else dots(area, ...placed(curves.truth), 12, TRUTH);
}

// A band along x or, if error was measured at one point, a bar there.
function drawMean(area, [xs, means], [, lows], [, highs]) {
  const outline = [[...xs, ...[...xs].reverse()], [...highs, ...[...lows].reverse()]];
  if (xs.length > 1) {
    line(area, ...outline, { id: "spread", fill: MEAN.stroke, opacity: 0.2 });
    line(area, xs, means, { id: "mean-fit", ...MEAN });
  } else {
    line(area, ...outline, { id: "spread", ...MEAN, "stroke-width": 5 });
    dots(area, xs, means, 14, { id: "mean-fit", ...MEAN });
  }
}

function drawError({ errors, tunings, labels, best, meaning, symbol }, step) {
  const high = Math.max(...errors.mse, 1e-30) * 1.5;
  const low = Math.max(errors.mse[best] / 100, high / 1e8);
  const x = scale(tunings[0], tunings.at(-1), BOX.left + 12, BOX.right - 12, tunings[0] > 0);
  const y = scale(low, high, BOX.bottom, BOX.top, true);
  const keys = PARTS.map(([, name, stroke]) => [name, stroke]);
  const area = chart("error-chart", x, y, `${meaning} ${symbol}`.trim(), keys);
  const here = x(tunings[step]);
  line(area, [here, here], [BOX.top, BOX.bottom], { id: "marker", stroke: "var(--ink)", "stroke-width": 2 });
  for (const [part, , stroke] of PARTS) {
    const shown = [...tunings.keys()].filter((at) => errors[part][at] >= low);
    line(area, shown.map((at) => x(tunings[at])), shown.map((at) => y(errors[part][at])), stroke);
    if (shown.includes(step)) dots(area, [here], [y(errors[part][step])], 16, stroke);
  }
  const star = { id: "best-mark", x: x(tunings[best]), y: y(errors.mse[best]) + 10, "font-size": 32, "text-anchor": "middle" };
  element(area, "text", star, "★");
  const words = `★ least mse, at ${symbol} = ${labels[best]}`;
  element(area.parentNode, "text", { x: BOX.left, y: 48 }, words);
}

function draw() {
  const [condition, step] = [conditions[picker.selectedIndex], Number(slider.value)];
  const text = `${condition.symbol} = ${condition.labels[step]}${step === condition.best ? " ★" : ""}`;
  document.getElementById("tuning-label").textContent = text;
  document.getElementById("whole-condition").textContent = condition.whole;
  slider.setAttribute("aria-valuetext", text);
  drawFit(condition, step);
  drawError(condition, step);
  readout.replaceChildren();
  for (const [part, name, { stroke }] of [...PARTS, ["test_error", "test error", TRUTH]]) {
    element(readout, "span", { style: `color: ${stroke}`, "data-part": part }, `${name} ${short(condition.errors[part][step])}`);
  }
}

function show(index, step = conditions[index].best) {
  picker.selectedIndex = index;
  slider.max = conditions[index].tunings.length - 1;
  slider.value = step;
  draw();
}

// The choice is kept in the browser's history, so that Back returns to it.
const remember = () => history.replaceState({ index: picker.selectedIndex, step: Number(slider.value) }, "");
const toBest = () => (show(picker.selectedIndex), remember());
picker.addEventListener("change", toBest);
document.getElementById("to-best").addEventListener("click", toBest);
slider.addEventListener("input", draw);
slider.addEventListener("change", remember);
addEventListener("hashchange", remember);
document.getElementById("fill-screen").addEventListener("click", () => {
  if (document.fullscreenElement) document.exitFullscreen();
  else document.getElementById("explorer").requestFullscreen();
  slider.focus();
});
if (conditions[history.state?.index]) show(history.state.index, history.state.step);
else show(0);
