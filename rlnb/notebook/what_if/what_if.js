// Sliders, a band of learning curves for each of their positions, and the latest policy. It pairs with what_if.py.
import { addSlider } from "../dashboard/controls.js";
import { addClip } from "../dashboard/preview.js";
import { widget } from "../widgets/base.js";
import { addChart, addLegend } from "../widgets/charts.js";
import { add, write } from "../widgets/dom.js";

function drawBands(plot, { lines, colors }) {
  const { ctx } = plot;
  const to = (x, y) => ctx.lineTo(plot.valToPos(x, "x", true), plot.valToPos(y, "y", true));
  ctx.save();
  for (const [index, { xs, low, high, slot }] of lines.entries()) {
    Object.assign(ctx, { fillStyle: colors[slot], globalAlpha: index === lines.length - 1 ? 0.28 : 0.13 });
    ctx.beginPath();
    for (const [i, x] of xs.entries()) to(x, low[i]);
    for (let i = xs.length - 1; i >= 0; i--) to(xs[i], high[i]);
    ctx.fill();
  }
  ctx.restore();
}

function bandRange({ lines }) {
  const values = lines.flatMap((line) => [...line.low, ...line.high]);
  return values.length ? uPlot.rangeNum(Math.min(...values), Math.max(...values), 0.1, true) : [0, 1];
}

function buildWhatIf(model, body) {
  const now = () => model.get("_state");
  const header = add(body, "div", "rlnb-header");
  const [title, state] = [add(header, "b", "rlnb-title"), add(header, "span", "rlnb-state")];
  const controls = add(body, "div", "rlnb-sliders");
  const sliders = model.get("_sliders").sliders.map(({ name }) => addSlider(controls, model, name));
  const row = add(body, "div", "rlnb-outcome");
  const slots = now().colors.map((color) => ({ color, label: "" }));
  const chart = addChart(row, {
    title: `Episode return: mean and range of ${now().seeds} seeds`,
    lines: slots,
    height: 230,
    xLabel: "steps",
    lineWidth: 2.2,
    xRange: () => [0, now().total],
    yRange: () => bandRange(now()),
    onDraw: (plot) => drawBands(plot, now()),
  });
  const clip = addClip(row, model, body);
  const [legend, note] = [add(body, "div"), add(body, "div", "rlnb-quiet")];

  function draw() {
    const { lines, colors } = now();
    write(title, now().title);
    write(state, now().state);
    write(note, model.get("_clip").note ?? "");
    for (const [i, slider] of model.get("_sliders").sliders.entries()) sliders[i](slider);
    clip.draw();
    const bySlot = slots.map((_, slot) => lines.find((line) => line.slot === slot));
    for (const [slot, line] of bySlot.entries()) slots[slot].label = line?.label ?? "";
    chart.draw(bySlot.map((line) => [line?.xs ?? [], line?.mean ?? []]));
    legend.replaceChildren();
    addLegend(
      legend,
      lines.map(({ label, slot }) => ({ label, color: colors[slot] })),
    );
  }

  function destroy() {
    chart.destroy();
    clip.destroy();
  }
  return { draw, destroy };
}

export default widget("rlnb-what-if", buildWhatIf);
