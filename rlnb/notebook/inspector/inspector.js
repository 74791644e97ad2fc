// The normaliser inspector: a table of all dimensions, and charts of the selected one. The last row is the return.
import { choices, widget } from "../widgets/base.js";
import { addChart, plottable } from "../widgets/charts.js";
import { add, addButton, addInput, addSelect, formatNumber, typed, write } from "../widgets/dom.js";

const MEAN_COLOURS = { color: "#0072b2", onDark: "#56b4e9" };
const [RAW_COLOUR, NORMALISED_COLOUR] = ["#e69f00", "#009e73"];
const HEADINGS = ["dimension", "running mean", "running std", "clipped", "flag"];

function addTable(parent, names, chosen) {
  const table = add(add(parent, "div", "rlnb-table"), "table");
  const head = add(add(table, "thead"), "tr");
  for (const heading of HEADINGS) add(head, "th", "", heading);
  const body = add(table, "tbody");
  return names.map((name, row) => {
    const line = add(body, "tr");
    line.onclick = () => chosen.set({ row });
    add(add(line, "td"), "button", "", name);
    for (const _ of HEADINGS.slice(1, -1)) add(line, "td");
    add(add(line, "td"), "span", "rlnb-flag");
    return line;
  });
}

function addCharts(parent, isReturn) {
  const [top, bottom] = [add(parent, "div"), add(parent, "div", "rlnb-histograms")];
  const lines = ["mean", "mean + std", "mean − std"].map((label, i) => ({ label, ...MEAN_COLOURS, edge: i > 0 }));
  const look = { title: "Running mean", height: 170, lineWidth: 2, xLabel: "steps", yLabel: "mean ± std" };
  const band = addChart(top, { ...look, lines, xRange: (_, __, high) => [0, high || 1] });
  const histogram = (kind, color) => {
    let limits = [0, 1];
    const chart = addChart(bottom, {
      title: kind,
      lines: [{ label: "share", color, bars: true }],
      height: 135,
      xLabel: `${kind.toLowerCase()} ${isReturn ? "reward" : "value"}`,
      yLabel: "share",
      xRange: () => limits,
      yRange: (_, __, high) => [0, 1.05 * high || 1],
    });
    const draw = (shares, [low, high]) => {
      limits = [low, high];
      chart.draw([
        [Array.from(shares, (_, i) => low + ((i + 0.5) * (high - low)) / shares.length), Array.from(shares)],
      ]);
    };
    return { ...chart, draw };
  };
  return { band, raw: histogram("Raw", RAW_COLOUR), normalised: histogram("Normalised", NORMALISED_COLOUR) };
}

function drawCharts(charts, report, row, clipped) {
  const count = report.names.length;
  const bands = typed(report.bands);
  const line = (side) =>
    report.steps.map((_, i) => bands[2 * i * count + row] + side * bands[(2 * i + 1) * count + row]);
  charts.band.draw([0, 1, -1].map((side) => [report.steps, plottable(line(side))]));
  for (const kind of ["raw", "normalised"]) {
    const shares = typed(report[kind]);
    const bins = shares.length / count;
    charts[kind].draw(shares.subarray(row * bins, (row + 1) * bins), typed(report[`${kind}_limits`]).subarray(2 * row));
  }
  write(charts.band.heading, row === count - 1 ? "Discounted return" : report.names[row]);
  write(
    charts.raw.heading,
    report.samples ? `Raw: ${report.samples.toLocaleString("en")} samples` : "Raw: press Step for samples",
  );
  write(charts.normalised.heading, report.samples ? `Normalised: ${clipped} clipped` : "Normalised");
}

function buildInspector(model, body) {
  const chosen = choices(model, { row: 0, count: 100, text: "", flagged: false });
  const header = add(body, "div", "rlnb-header");
  add(header, "b", "rlnb-title", "Normaliser");
  const facts = add(header, "span", "rlnb-facts");
  const state = add(header, "span", "rlnb-state");
  const bar = add(body, "div", "rlnb-toolbar");
  addButton(bar, "Step", () => model.send({ do: "step", count: chosen.get().count })).className = "rlnb-primary";
  const counts = [1, 10, 100, 1000].map((count) => [count, String(count)]);
  const count = addSelect(bar, "times", counts, (value) => chosen.set({ count: Number(value) }));
  const freeze = addButton(bar, "Freeze", () => model.send({ do: "freeze", frozen: !model.get("_statistics").frozen }));
  const follow = addButton(bar, "Back to the model", () => model.send({ do: "follow" }));
  add(bar, "span", "rlnb-spacer");
  const text = addInput(bar, "find", { type: "search", oninput: () => chosen.set({ text: text.value }) });
  const flagged = addInput(bar, "flagged", {
    type: "checkbox",
    onchange: () => chosen.set({ flagged: flagged.checked }),
  });
  const rows = addTable(body, model.get("_statistics").names, chosen);
  const none = add(body, "div", "rlnb-quiet rlnb-none", "No dimension matches.");
  const holder = add(body, "div");
  let charts = {};
  let showsReturn = null;

  function destroy() {
    for (const chart of Object.values(charts)) chart.destroy();
    holder.replaceChildren();
  }

  function draw() {
    const [report, choice] = [model.get("_statistics"), chosen.get()];
    const numbers = typed(report.numbers, Float64Array);
    const clipped = (row) => (report.samples ? `${(100 * numbers[2 * rows.length + row]).toFixed(1)}%` : "");
    for (const [row, line] of rows.entries()) {
      const [mean, std] = [numbers[row], numbers[rows.length + row]];
      for (const [i, cell] of [formatNumber(mean), formatNumber(std), clipped(row)].entries())
        write(line.cells[i + 1], cell);
      [line.cells[1].title, line.cells[2].title] = [mean, std];
      write(line.cells[4].firstChild, report.flags[row]);
      line.classList.toggle("rlnb-chosen", row === choice.row);
      const notable = report.flags[row] || numbers[2 * rows.length + row] > 0;
      const matches = report.names[row].toLowerCase().includes(choice.text.toLowerCase());
      line.hidden = !matches || (choice.flagged && !notable);
    }
    none.hidden = rows.some((line) => !line.hidden);
    const size = rows.length - 1 < report.total ? `${rows.length - 1} of ${report.total}` : report.total;
    const flags = report.flags.filter(Boolean).length;
    write(facts, `${size} dimensions · ${flags} flagged · ${report.steps.at(-1).toLocaleString("en")} steps`);
    const whose = report.of_model ? (report.following ? "following the model" : "a copy") : "live";
    write(state, report.frozen ? `${whose}, frozen`.replace("live, ", "") : whose);
    write(freeze, report.frozen ? "Unfreeze" : "Freeze");
    body.dataset.state = report.frozen ? "paused" : "running";
    follow.hidden = report.following;
    count.value = choice.count;
    flagged.checked = choice.flagged;
    if (document.activeElement !== text) text.value = choice.text;
    if (showsReturn !== (choice.row === rows.length - 1)) {
      showsReturn = choice.row === rows.length - 1;
      destroy();
      charts = addCharts(holder, showsReturn);
    }
    drawCharts(charts, report, choice.row, clipped(choice.row));
  }
  return { draw, destroy };
}

export default widget("rlnb-inspector", buildInspector);
