// The live view of compare and tune. progress.py decides what is shown, and this file only draws it.
import { widget } from "../widgets/base.js";
import { addChart, addLegend } from "../widgets/charts.js";
import { add, describe, write } from "../widgets/dom.js";

// Individual runs are drawn directly rather than as series, to keep them out of the legend and the tooltip.
function drawFaint(plot, curves) {
  const { ctx } = plot;
  ctx.save();
  ctx.setLineDash([]);
  for (const { color, strong, xs, ys } of curves) {
    const width = (strong ? 1.8 : 1) * uPlot.pxRatio;
    Object.assign(ctx, { strokeStyle: color, globalAlpha: strong ? 1 : 0.4, lineWidth: width });
    ctx.beginPath();
    for (const [i, x] of xs.entries()) ctx.lineTo(plot.valToPos(x, "x", true), plot.valToPos(ys[i], "y", true));
    ctx.stroke();
  }
  ctx.restore();
}

function valueRange({ lines, faint }) {
  const values = [...lines, ...faint].flatMap((line) => line.ys);
  return values.length ? uPlot.rangeNum(Math.min(...values), Math.max(...values), 0.1, true) : [0, 1];
}

function addPanel(parent, first, withLegend) {
  let panel = first;
  const chart = addChart(parent, {
    ...first,
    lines: first.lines.map((line) => ({ ...line, marked: line.dots })),
    height: 215,
    lineWidth: 2.4,
    xRange: () => panel.xRange,
    yRange: () => valueRange(panel),
    onDraw(plot) {
      drawFaint(plot, panel.faint);
      // addChart has no dashed lines or large dots, so they are set here and take effect at the next redraw.
      for (const [i, line] of panel.lines.entries()) {
        if (line.dashed) plot.series[i + 1].dash = [6 * uPlot.pxRatio, 4 * uPlot.pxRatio];
        if (line.dots) Object.assign(plot.series[i + 1].points, { size: 7, fill: () => line.color });
      }
    },
  });
  if (withLegend) addLegend(chart.caption.parentElement, first.lines);
  return {
    destroy: chart.destroy,
    draw(newer) {
      panel = newer;
      chart.draw(panel.lines.map((line) => [line.xs, line.ys]));
    },
  };
}

function drawRows(parent, rows) {
  for (const [r, row] of rows.entries()) {
    const line = parent.children[r] ?? add(parent, "div", "rlnb-runs");
    if (!line.children.length) {
      line.style.setProperty("--rlnb-variant", row.color);
      const label = add(line, "span", "rlnb-variant", row.label);
      label.hidden = !row.label;
      add(line, "div", row.label ? "rlnb-cells" : "rlnb-cells rlnb-unnamed");
    }
    const cells = line.lastChild;
    for (const [c, { state, share, text, name }] of row.cells.entries()) {
      const cell = cells.children[c] ?? add(cells, "span", "rlnb-cell");
      write(cell, text);
      describe(cell, "img", name).title = name;
      cell.dataset.state = state;
      cell.style.setProperty("--rlnb-share", `${100 * share}%`);
    }
  }
}

// Existing entries are updated in place, so that an open traceback stays open.
function drawFailures(parent, failures) {
  for (const [i, { headline, details }] of failures.entries()) {
    const box = parent.children[i] ?? add(parent, "div", "rlnb-error");
    if (!box.children.length) {
      add(box, "b").setAttribute("role", "alert");
      add(add(box, "details"), "summary", "", "Traceback");
      add(box.lastChild, "pre");
    }
    write(box.firstChild, headline);
    write(box.lastChild.lastChild, details);
    box.lastChild.hidden = !details;
  }
}

function buildScoreboard(model, body) {
  const header = add(body, "div", "rlnb-header");
  const [title, state] = [add(header, "b", "rlnb-title"), add(header, "span", "rlnb-state")];
  const bar = add(body, "div", "rlnb-overall");
  bar.setAttribute("role", "progressbar");
  bar.setAttribute("aria-label", "Progress of all runs");
  const [facts, holder, rows, note, failures] = ["facts", "panels", "rows", "quiet", "failures"].map((name) =>
    add(body, "div", `rlnb-${name}`),
  );
  const { panels } = model.get("_progress");
  const charts = panels.map((panel) => addPanel(holder, panel, panels.length > 1));

  function draw() {
    const now = model.get("_progress");
    const percent = (100 * now.done) / now.total;
    write(title, now.title);
    write(state, now.state);
    write(facts, now.facts);
    write(note, now.note);
    bar.style.setProperty("--rlnb-share", `${percent}%`);
    bar.setAttribute("aria-valuenow", percent.toFixed(0));
    for (const [i, chart] of charts.entries()) chart.draw(now.panels[i]);
    drawRows(rows, now.rows);
    drawFailures(failures, model.get("_failures").failures);
  }

  function destroy() {
    for (const chart of charts) chart.destroy();
  }
  return { draw, destroy };
}

export default widget("rlnb-scoreboard", buildScoreboard);
