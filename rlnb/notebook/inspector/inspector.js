// The normaliser inspector: a table of all dimensions, and charts of the selected one. The last row is the return.
import { choices, widget } from "../widgets/base.js";
import { addChart, plottable } from "../widgets/charts.js";
import { add, addButton, addInput, addSelect, assign, describe, formatNumber, onEnter, typed, write } from "../widgets/dom.js";

const MEAN_COLOURS = { color: "#0072b2", onDark: "#56b4e9" };
const [RAW_COLOUR, NORMALISED_COLOUR] = ["#e69f00", "#009e73"];
const HEADINGS = ["dimension", "running mean", "running std", "clipped", "flag"];

const ROW_KEYS = { ArrowUp: -1, ArrowDown: 1, PageUp: -7, PageDown: 7, Home: -1e9, End: 1e9 };

// The table is a single stop for Tab, since it may have hundreds of rows. The arrow keys move within it.
function addTable(parent, names, chosen) {
  const table = add(add(parent, "div", "rlnb-table"), "table");
  table.ariaLabel = "Dimensions. The up and down arrows choose one.";
  const head = add(add(table, "thead"), "tr");
  for (const heading of HEADINGS) add(head, "th", "", heading);
  const body = add(table, "tbody");
  body.onkeydown = (event) => {
    if (!(event.key in ROW_KEYS)) return;
    event.preventDefault();
    const visible = [...body.rows].filter((line) => !line.hidden);
    const wanted = visible.indexOf(event.target.closest("tr")) + ROW_KEYS[event.key];
    visible[Math.min(Math.max(wanted, 0), visible.length - 1)].click();
  };
  return names.map((name, row) => {
    const line = add(body, "tr");
    const button = add(add(line, "td"), "button", "", name);
    line.onclick = () => {
      button.focus();
      chosen.set({ row });
    };
    for (const _ of HEADINGS.slice(1, -1)) add(line, "td");
    add(add(line, "td"), "span", "rlnb-flag");
    return line;
  });
}

// A few steps on top of very many are counted from where they begin, or every tick would have the same label.
function originOf(steps) {
  return steps.at(-1) - steps[0] < 0.02 * steps[0] && steps.length > 1 ? steps[0] : 0;
}

function addCharts(parent, isReturn, origin) {
  const [top, bottom] = [add(parent, "div"), add(parent, "div", "rlnb-histograms")];
  const lines = ["mean", "mean + std", "mean − std"].map((label, i) => ({ label, ...MEAN_COLOURS, edge: i > 0 }));
  const xLabel = origin ? `steps after ${origin.toLocaleString("en")}` : "steps";
  const look = { title: "Running mean", height: 170, lineWidth: 2, xLabel, yLabel: "mean ± std" };
  // The curve may begin long after step 0, and then it still fills the axis.
  const xRange = ({ data: [steps] }) => (steps.length > 1 ? [steps[0], steps.at(-1)] : [0, steps[0] || 1]);
  const band = addChart(top, { ...look, lines, xRange });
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
  const steps = report.steps.map((step) => step - originOf(report.steps));
  charts.band.draw([0, 1, -1].map((side) => [steps, plottable(line(side))]));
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
  describe(body, "group", "Normaliser");
  const header = add(body, "div", "rlnb-header");
  add(header, "b", "rlnb-title", "Normaliser");
  const facts = add(header, "span", "rlnb-facts");
  const state = add(header, "span", "rlnb-state");
  state.ariaLive = "polite";
  const bar = add(body, "div", "rlnb-toolbar");
  const step = addButton(bar, "Step", () => model.send({ do: "step", count: chosen.get().count }));
  step.className = "rlnb-primary";
  const counts = [1, 10, 100, 1000].map((count) => [count, String(count)]);
  const count = addSelect(bar, "times", counts, (value) => chosen.set({ count: Number(value) }));
  const freeze = addButton(bar, "Freeze", () => model.send({ do: "freeze", frozen: !model.get("_statistics").frozen }));
  const follow = addButton(bar, "Back to the model", () => {
    step.focus(); // This button is about to be hidden.
    model.send({ do: "follow" });
  });
  add(bar, "span", "rlnb-spacer");
  const text = addInput(bar, "find", { type: "search", oninput: () => chosen.set({ text: text.value }) });
  const flagged = addInput(bar, "flagged", {
    type: "checkbox",
    onchange: () => chosen.set({ flagged: flagged.checked }),
  });
  const rows = addTable(body, model.get("_statistics").names, chosen);
  onEnter(text, () => rows.find((_, row) => isListed(row))?.click());
  const none = add(body, "div", "rlnb-quiet rlnb-none", "No dimension matches.");
  const holder = add(body, "div");
  let charts = {};
  let chartsFor = "";

  function isListed(row) {
    const [report, choice] = [model.get("_statistics"), chosen.get()];
    const isClipped = report.numbers.getFloat64(8 * (2 * rows.length + row), true) > 0;
    const matches = report.names[row].toLowerCase().includes(choice.text.toLowerCase());
    return matches && (!choice.flagged || isClipped || Boolean(report.flags[row]));
  }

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
      line.hidden = !isListed(row);
    }
    const tabStop = rows[choice.row].hidden ? rows.find((line) => !line.hidden) : rows[choice.row];
    for (const [row, line] of rows.entries())
      assign(line.cells[0].firstChild, { tabIndex: line === tabStop ? 0 : -1, ariaPressed: String(row === choice.row) });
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
    const labels = [choice.row === rows.length - 1, originOf(report.steps)];
    if (chartsFor !== String(labels)) {
      chartsFor = String(labels);
      destroy();
      charts = addCharts(holder, ...labels);
    }
    drawCharts(charts, report, choice.row, clipped(choice.row));
  }
  return { draw, destroy };
}

export default widget("rlnb-inspector", buildInspector);
