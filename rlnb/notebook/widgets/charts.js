// Charts in a shared style. assets.py puts vendor/uPlot.iife.min.js before this file, which defines the global `uPlot`.
import { add, formatNumber, isDark } from "./dom.js";

export const CHART_FONT = "11px system-ui, sans-serif";
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

function tickLabel(value) {
  if (value !== 0 && Math.abs(value) < 1e-3) return value.toExponential(1).replace(".0e", "e");
  return compact.format(value).replace("K", "k");
}

export function plottable(values) {
  return Array.from(values, (value) => (Number.isFinite(value) ? value : null));
}

// The index of the last of `sorted` that is at most `value`, or 0.
export function lastAtMost(sorted, value) {
  let [low, high] = [0, sorted.length - 1];
  while (low < high) {
    const middle = Math.ceil((low + high) / 2);
    if (sorted[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

export function addLegend(parent, lines) {
  const legend = add(parent, "div", "rlnb-legend");
  for (const line of lines) {
    const entry = add(legend, "span");
    const { style } = add(entry, "i", line.dots ? "rlnb-dot" : "rlnb-dash");
    style.background = line.color;
    if (line.onDark) style.background = `light-dark(${line.color}, ${line.onDark})`;
    entry.append(line.label);
  }
  return legend;
}

function seriesOptions(line, width, holder) {
  const stroke = () => (line.onDark && isDark(holder) ? line.onDark : line.color);
  const fill = () => stroke() + (line.dots ? "99" : "");
  if (line.bars) return { fill, width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.9, 100] }) };
  const show = line.dots || line.marked || ((plot) => plot.data[0].length === 1);
  const points = { show, size: line.dots ? 3.5 : 6, width: 0, fill };
  const options = { stroke, width: line.edge ? 0 : width, spanGaps: true, points };
  return line.dots ? { ...options, paths: () => null } : options;
}

function showTip(tip, plot, lines, data, xLabel) {
  const { left } = plot.cursor;
  tip.hidden = !(left >= 0) || !data.some(([xs]) => xs.length);
  if (tip.hidden) return;
  const wanted = plot.posToVal(left, "x");
  const nearest = (xs) => {
    const index = lastAtMost(xs, wanted);
    return xs[index + 1] - wanted < wanted - xs[index] ? index + 1 : index;
  };
  const found = data.flatMap(([xs, ys], i) =>
    xs.length ? [{ ...lines[i], x: xs[nearest(xs)], y: ys[nearest(xs)] }] : [],
  );
  const at = (x) =>
    Math.abs(x) >= 1000 || xLabel === "episodes" ? Math.round(x).toLocaleString("en") : formatNumber(x);
  const { x } = found.find((line) => !line.dots) ?? found[0];
  tip.replaceChildren();
  add(tip, "b", "", `${xLabel} ${at(x)}`);
  const entry = (line) =>
    `${line.label}: ${formatNumber(line.y ?? Number.NaN)}${at(line.x) === at(x) ? "" : ` (at ${at(line.x)})`}`;
  addLegend(
    tip,
    found.map((line) => ({ ...line, label: entry(line) })),
  );
  const onLeft = left > plot.over.clientWidth / 2;
  Object.assign(tip.style, { left: `${left + (onLeft ? -10 : 10)}px`, transform: onLeft ? "translateX(-100%)" : "" });
}

// `draw` takes an [xs, ys] pair for each line. Two lines that are each an `edge` have a band between them.
// A line may have another colour, `onDark`, for a dark theme.
export function addChart(parent, { title, lines, height, xLabel, yLabel, xRange, yRange, lineWidth = 1.4, onDraw }) {
  const figure = add(parent, "figure", "rlnb-panel");
  const caption = add(figure, "figcaption");
  const heading = add(caption, "b", "", title);
  const holder = add(figure, "div", "rlnb-plot");
  holder.setAttribute("role", "img");
  holder.setAttribute("aria-label", `${title}, against ${xLabel}`);

  const axis = {
    font: CHART_FONT,
    labelFont: CHART_FONT,
    labelSize: 14,
    stroke: () => getComputedStyle(holder).color,
    grid: { stroke: "rgba(128, 128, 128, 0.22)", width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map(tickLabel),
    gap: 4,
  };
  const edges = lines.flatMap((line, index) => (line.edge ? [index + 1] : []));
  let data = [];
  const options = {
    width: holder.clientWidth || 200,
    height,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: { x: { time: false, ...(xRange && { range: xRange }) }, y: yRange ? { range: yRange } : {} },
    axes: [
      { ...axis, size: 18, space: 55, label: xLabel },
      { ...axis, size: yLabel ? 42 : 56, space: height > 180 ? 32 : 24, ...(yLabel && { label: yLabel }) },
    ],
    series: [{}, ...lines.map((line) => seriesOptions(line, lineWidth, holder))],
    bands: edges.length ? [{ series: edges, fill: `${lines[0].color}40` }] : [],
    hooks: { setCursor: [(self) => showTip(tip, self, lines, data, xLabel)], draw: onDraw ? [onDraw] : [] },
  };
  const tip = Object.assign(document.createElement("div"), { className: "rlnb-tip", hidden: true });
  const plot = new uPlot(options, [[], ...lines.map(() => [])], holder);
  plot.over.append(tip);

  function draw(pairs) {
    data = pairs;
    if (holder.clientWidth && holder.clientWidth !== plot.width) plot.setSize({ width: holder.clientWidth, height });
    plot.setData(uPlot.join(pairs));
    holder.dataset.points = pairs.reduce((sum, [xs]) => sum + xs.length, 0);
  }
  return { draw, caption, heading, destroy: () => plot.destroy() };
}
