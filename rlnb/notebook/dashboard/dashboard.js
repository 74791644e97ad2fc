// The live dashboard. dashboard.py sends every metric, and this file decides which ones to draw.
import { choices, widget } from "../widgets/base.js";
import { addChart, addLegend, CHART_FONT, lastAtMost, plottable } from "../widgets/charts.js";
import { add, addInput, addSelect, describe, typed, write } from "../widgets/dom.js";
import { addRunControls } from "./controls.js";
import { addClip } from "./preview.js";

function unpack(part, column) {
  if (!part) return [[], []];
  const values = typed(part.values);
  const steps = Array.from(typed(part.steps, Float64Array));
  return [steps, plottable(steps.map((_, i) => values[i * part.width + column]))];
}

// A series is the base up to where the tail starts, followed by the tail. history_sync.py sends both.
function lineData(model, { name, column }) {
  const tail = model.get("_tail")[name];
  const older = unpack(model.get("_base")[name], column);
  if (!tail) return older;
  return unpack(tail, column).map((newer, axis) => older[axis].slice(0, tail.start).concat(newer));
}

// An exponential moving average, with bias correction.
function smoothed(values, weight) {
  let [sum, total] = [0, 0];
  return values.map((value) => {
    if (value === null) return null;
    [sum, total] = [weight * sum + value, weight * total + 1];
    return sum / total;
  });
}

// Converts steps to the selected x axis. Steps from before this run have no time, and give a negative number.
function converter(model, axis) {
  const { clock, episodes } = model.get("_status");
  if (axis === "steps") return (step) => step;
  let [steps, targets] = [0, 1].map((column) => clock.map((pair) => pair[column]));
  if (axis === "episodes") {
    const [count, stride] = episodes;
    steps = [0, ...lineData(model, { name: "episode/return", column: 0 })[0]];
    targets = steps.map((_, i) => (i ? Math.min((i - 1) * stride + 1, count) : 0));
  }
  return (step) => {
    const i = lastAtMost(steps, step);
    if (step < steps[0]) return -1;
    if (i === steps.length - 1) return targets[i];
    return targets[i] + ((targets[i + 1] - targets[i]) * (step - steps[i])) / (steps[i + 1] - steps[i]);
  };
}

function drawChanges(plot, changes, labelled) {
  const { ctx, bbox } = plot;
  const ratio = uPlot.pxRatio;
  ctx.save();
  ctx.strokeStyle = getComputedStyle(plot.root).color;
  Object.assign(ctx, { fillStyle: ctx.strokeStyle, lineWidth: ratio, font: CHART_FONT.replace("11", 11 * ratio) });
  ctx.setLineDash([4 * ratio, 3 * ratio]);
  let row = 0;
  for (const [value, text] of changes) {
    const x = plot.valToPos(value, "x", true);
    ctx.stroke(new Path2D(`M${x} ${bbox.top}v${bbox.height}`));
    ctx.textAlign = x > bbox.left + 0.6 * bbox.width ? "right" : "left";
    if (labelled && text) ctx.fillText(` ${text} `, x, bbox.top + bbox.height - ratio * (8 + 14 * row++));
  }
  ctx.restore();
  plot.root.dataset.changes = changes.flatMap(([, text]) => text || []).join("; ");
}

// The mean return must stand out from the episodes: it is the darker blue, or the lighter one in a dark theme.
function swappedOnDark(line, index, lines) {
  return index < 2 ? { ...line, onDark: lines[1 - index].color } : line;
}

function addOptions(parent, chosen) {
  const bar = add(parent, "div", "rlnb-toolbar rlnb-options");
  const axes = ["steps", "episodes", "seconds"].map((name) => [name, name]);
  const axis = addSelect(bar, "x axis", axes, (value) => chosen.set({ axis: value }));
  const smoothing = addInput(bar, "smoothing", { type: "range", min: 0, max: 0.99, step: 0.01 });
  smoothing.oninput = () => chosen.set({ smoothing: Number(smoothing.value) });
  const toggle = add(bar, "details", "rlnb-metrics");
  add(toggle, "summary", "", "metrics");
  const list = add(parent, "div", "rlnb-metric-list");
  toggle.ontoggle = () => list.classList.toggle("rlnb-open", toggle.open);
  let listed = "";
  return (panels, isShown) => {
    axis.value = chosen.get().axis;
    smoothing.value = chosen.get().smoothing;
    if (listed === JSON.stringify(panels.map((panel) => panel.title))) return;
    listed = JSON.stringify(panels.map((panel) => panel.title));
    list.replaceChildren();
    for (const panel of panels) {
      const box = addInput(list, panel.title, { type: "checkbox", checked: isShown(panel) });
      box.onchange = () => chosen.set({ shown: { ...chosen.get().shown, [panel.title]: box.checked } });
    }
  };
}

function buildDashboard(model, body) {
  const chosen = choices(model, { axis: "steps", smoothing: 0, shown: {} });
  describe(body, "group", `Training of ${model.get("_status").title}`);
  const header = add(body, "div", "rlnb-header");
  const title = add(header, "b", "rlnb-title");
  const engine = add(header, "span", "rlnb-quiet");
  const state = add(header, "span", "rlnb-state");
  state.ariaLive = "polite";
  const bar = add(body, "progress", "rlnb-progress");
  bar.setAttribute("aria-label", "Training progress");
  const facts = add(body, "div", "rlnb-facts");
  const drawRunControls = addRunControls(body, model);
  const top = add(body, "div", "rlnb-top");
  const main = add(top, "div", "rlnb-main");
  const clip = addClip(top, model, body);
  const drawOptions = addOptions(body, chosen);
  const grid = add(body, "div", "rlnb-grid");
  const note = add(body, "div", "rlnb-quiet");
  let charts = [];
  let layout = "";
  let end = 1;
  let changes = [];

  function layOut(panels, xLabel) {
    for (const { chart } of charts) chart.destroy();
    main.replaceChildren();
    grid.replaceChildren();
    charts = panels.map((panel, index) => {
      const look = index ? { height: 135 } : { height: 215, lineWidth: 2.2 };
      const onDraw = (plot) => drawChanges(plot, changes, !index);
      const lines = index ? panel.lines : panel.lines.map(swappedOnDark);
      const options = { ...panel, ...look, lines, xLabel, xRange: () => [0, end], onDraw };
      const chart = addChart(index ? grid : main, options);
      if (!index) addLegend(chart.caption, lines);
      return { chart, lines };
    });
    // Only the normaliser's panels have several lines, and they are the same ones.
    const several = panels.slice(1).find((panel) => panel.lines.length > 1);
    const others = model.get("_panels").others.filter((panel) => panels.includes(panel)).length;
    if (several) grid.insertBefore(addLegend(grid, several.lines), grid.children[panels.length - 1 - others]);
  }

  function drawCharts(status) {
    const { axis, smoothing, shown } = chosen.get();
    const { usual, others } = model.get("_panels");
    const isShown = (panel) => shown[panel.title] ?? usual.includes(panel);
    const optional = [...usual.slice(1), ...others];
    const panels = [usual[0], ...optional.filter(isShown)];
    drawOptions(optional, isShown);
    if (JSON.stringify([panels, axis]) !== layout) {
      layout = JSON.stringify([panels, axis]);
      layOut(panels, axis);
    }
    const convert = converter(model, axis);
    end = convert(axis === "steps" ? status.total : status.steps) || 1;
    changes = status.changes.map(([step, text]) => [convert(step), text]).filter(([x]) => x >= 0);
    const points = (line) => {
      const [steps, values] = lineData(model, line);
      const xs = steps.map(convert);
      const earlier = xs.filter((x) => x < 0).length;
      return [xs.slice(earlier), (line.dots || line.marked ? values : smoothed(values, smoothing)).slice(earlier)];
    };
    for (const { chart, lines } of charts) chart.draw(lines.map(points));
  }

  function draw() {
    const status = model.get("_status");
    write(title, status.title);
    write(engine, status.engine);
    write(state, status.state);
    write(facts, status.facts);
    write(note, model.get("_clip").note ?? "");
    body.dataset.state = status.state;
    Object.assign(bar, { max: status.total, value: status.steps });
    drawRunControls();
    clip.draw();
    drawCharts(status);
  }

  function destroy() {
    clip.destroy();
    for (const { chart } of charts) chart.destroy();
  }
  return { draw, destroy };
}

export default widget("rlnb-dashboard", buildDashboard);
