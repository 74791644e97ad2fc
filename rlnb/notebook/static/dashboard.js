// The live charts. dashboard.py puts vendor/uPlot.iife.min.js in front of this file, which defines `uPlot`.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

function tickLabel(value) {
  if (value !== 0 && Math.abs(value) < 1e-3) return value.toExponential(1).replace(".0e", "e");
  return compact.format(value).replace("K", "k");
}

function add(parent, tag, className, text = "") {
  const child = document.createElement(tag);
  child.className = className;
  child.textContent = text;
  parent.append(child);
  return child;
}

function unpack(part, column) {
  const count = part ? part.steps.byteLength / 8 : 0;
  const steps = Array.from({ length: count }, (_, i) => part.steps.getFloat64(8 * i, true));
  const values = steps.map((_, i) => part.values.getFloat32(4 * (i * part.width + column), true));
  return [steps, values.map((value) => (Number.isFinite(value) ? value : null))];
}

// A line is the base up to where the tail starts, and then the tail. feed.py makes both.
function lineData(model, line) {
  const tail = model.get("tail")[line.name];
  const older = unpack(model.get("base")[line.name], line.column);
  if (!tail) return older;
  return unpack(tail, line.column).map((newer, axis) => older[axis].slice(0, tail.start).concat(newer));
}

function seriesOptions(line, wide) {
  const fill = line.dots ? `${line.color}99` : line.color;
  const points = { show: line.dots || ((plot) => plot.data[0].length === 1), size: 3.5, width: 0, fill };
  const options = { stroke: line.color, width: wide ? 2.2 : 1.4, spanGaps: true, points };
  return line.dots ? { ...options, paths: () => null } : options;
}

function addLegend(parent, lines) {
  const legend = add(parent, "div", "rlnb-legend");
  for (const line of lines) {
    const entry = add(legend, "span", "");
    add(entry, "i", line.dots ? "rlnb-dot" : "rlnb-dash").style.background = line.color;
    entry.append(line.label);
  }
}

function addChart(model, parent, panel, { wide, height }) {
  const figure = add(parent, "figure", "rlnb-panel");
  const caption = add(figure, "figcaption", "");
  add(caption, "b", "", panel.title);
  if (wide && panel.lines.length > 1) addLegend(caption, panel.lines);
  const holder = add(figure, "div", "rlnb-plot");
  holder.setAttribute("role", "img");
  holder.setAttribute("aria-label", `${panel.title}, against steps`);

  const font = "11px system-ui, sans-serif";
  const axis = {
    font,
    stroke: () => getComputedStyle(holder).color,
    grid: { stroke: "rgba(128, 128, 128, 0.22)", width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map(tickLabel),
    gap: 4,
  };
  const options = {
    width: holder.clientWidth || 200,
    height,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: { x: { time: false, range: () => [0, model.get("status").total] } },
    axes: [
      { ...axis, size: 18, space: 55, label: "steps", labelSize: 14, labelFont: font },
      { ...axis, size: 50, space: wide ? 32 : 24 },
    ],
    series: [{}, ...panel.lines.map((line) => seriesOptions(line, wide))],
  };
  const plot = new uPlot(options, [[], ...panel.lines.map(() => [])], holder);

  const draw = () => {
    const lines = panel.lines.map((line) => lineData(model, line));
    if (holder.clientWidth && holder.clientWidth !== plot.width) plot.setSize({ width: holder.clientWidth, height });
    plot.setData(uPlot.join(lines));
    holder.dataset.points = lines.reduce((sum, [steps]) => sum + steps.length, 0);
  };
  return { draw, destroy: () => plot.destroy() };
}

function render({ model, el }) {
  const root = add(el, "div", "rlnb-dashboard");
  const header = add(root, "div", "rlnb-header");
  const title = add(header, "b", "rlnb-title");
  const engine = add(header, "span", "rlnb-engine");
  const state = add(header, "span", "rlnb-state");
  const bar = add(root, "progress", "rlnb-progress");
  bar.setAttribute("aria-label", "Training progress");
  const facts = add(root, "div", "rlnb-facts");
  const body = add(root, "div", "");
  let charts = [];
  let layout = "";
  let frame = 0;

  function layOut(rows) {
    for (const chart of charts) chart.destroy();
    body.replaceChildren();
    charts = rows.flatMap((panels, index) => {
      const row = add(body, "div", "rlnb-row");
      const wide = panels.length === 1;
      if (!wide && panels[0].lines.length > 1) addLegend(body, panels[0].lines);
      return panels.map((panel) => addChart(model, row, panel, { wide, height: index ? 135 : 225 }));
    });
  }

  function draw() {
    frame = 0;
    const status = model.get("status");
    title.textContent = status.title;
    engine.textContent = status.engine;
    state.textContent = status.state;
    root.dataset.state = status.state;
    facts.textContent = status.facts;
    bar.max = status.total;
    bar.value = status.steps;
    const rows = model.get("rows");
    if (JSON.stringify(rows) !== layout) {
      layout = JSON.stringify(rows);
      layOut(rows);
    }
    for (const chart of charts) chart.draw();
  }

  // At most one drawing for each frame, so a slow browser skips states instead of falling behind.
  const schedule = () => {
    frame ||= requestAnimationFrame(draw);
  };
  for (const name of ["status", "rows", "base", "tail"]) model.on(`change:${name}`, schedule);
  const resizes = new ResizeObserver(schedule);
  resizes.observe(root);
  const themes = new MutationObserver(schedule);
  themes.observe(document.body, { attributes: true });
  schedule();

  return () => {
    cancelAnimationFrame(frame);
    resizes.disconnect();
    themes.disconnect();
    for (const chart of charts) chart.destroy();
  };
}

export default { render };
