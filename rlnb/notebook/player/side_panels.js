// The panels beside the player's picture: the policy's outputs and returns, the observation and `info`.
import { add, describe, formatNumber, paint, typed, write } from "../widgets/dom.js";

// Makes `parent` hold one row of `columns` cells for each of `count`, and returns the rows.
function rowsOf(parent, count, columns) {
  while (parent.children.length > count) parent.lastChild.remove();
  while (parent.children.length < count) {
    const row = add(parent, "div", "rlnb-line");
    for (let i = 0; i < columns; i++) add(row, "span");
  }
  return [...parent.children];
}

function writeRows(parent, texts) {
  for (const [index, row] of rowsOf(parent, texts.length, 2).entries()) {
    for (const [column, text] of texts[index].entries()) write(row.children[column], text);
    row.title = texts[index].join(": ");
  }
}

function addSection(parent, className, ...headings) {
  const section = add(parent, "section", className);
  const head = add(section, "div", "rlnb-line rlnb-heading");
  return [section, ...headings.map((text, index) => add(head, index ? "span" : "b", "", text))];
}

// A long list scrolls, and browsers then let Tab reach it, so it needs a name.
function addList(section, label) {
  return describe(add(section, "div", "rlnb-scroll"), "group", label);
}

// Where each bar starts and ends, from 0 to 1, and for a Box action where its mean is.
function extents({ kind }, numbers, spreads, sliders) {
  if (kind === "probabilities") return numbers.map((p) => [0, p]);
  if (kind === "Q-values") {
    const [low, high] = [Math.min(...numbers), Math.max(...numbers)];
    return numbers.map((q) => [0, 0.1 + (0.9 * (q - low)) / (high - low || 1)]);
  }
  return numbers.map((mean, i) => {
    const { low, high } = sliders[i] ?? { low: -1, high: 1 };
    return [-1, 1, 0].map((side) => Math.min(Math.max((mean + side * (spreads[i] ?? 0) - low) / (high - low), 0), 1));
  });
}

export function addPolicyOutputs(parent, setup) {
  const [section, kind] = addSection(parent, "rlnb-policy-outputs", "");
  const rows = rowsOf(addList(section, "The policy's outputs"), setup.outputs.length, 3);
  const bars = rows.map((row, index) => {
    row.title = setup.outputs[index];
    write(row.children[0], setup.outputs[index]);
    row.children[1].className = "rlnb-track";
    return [add(row.children[1], "i"), add(row.children[1], "i")];
  });
  const value = add(section, "div", "rlnb-value");
  return ({ policy, illegal }) => {
    section.hidden = !policy;
    if (!policy) return;
    for (const [index, row] of rows.entries()) row.classList.toggle("rlnb-illegal", illegal.includes(index));
    const [numbers, spreads] = [policy.numbers, policy.spreads].map((view) => Array.from(typed(view)));
    write(kind, `Next action: ${policy.kind}`);
    writeRows(value, [[setup.value_label, policy.value]]);
    for (const [i, [start, end, middle]] of extents(policy, numbers, spreads, setup.sliders).entries()) {
      const [bar, tick] = bars[i];
      Object.assign(bar.style, {
        left: `${100 * start}%`,
        width: `${100 * (end - start)}%`,
        opacity: middle === undefined ? 1 : 0.35,
      });
      Object.assign(tick.style, {
        left: `calc(${100 * (middle ?? 0)}% - 1.5px)`,
        width: middle === undefined ? 0 : "3px",
      });
      const short = (number) => (Math.abs(number) < 100 ? number.toFixed(2) : formatNumber(number));
      let text = spreads.length ? `${short(numbers[i])} ± ${short(spreads[i])}` : formatNumber(numbers[i]);
      if (policy.kind === "probabilities") text = `${(100 * numbers[i]).toFixed(1)}%`;
      write(rows[i].children[2], text);
    }
  };
}

export function addReturnDistributions(parent, setup) {
  const [section, , range] = addSection(parent, "rlnb-returns", "Return distribution", "");
  const list = addList(section, "The predicted distributions of the return");
  return ({ policy }) => {
    section.hidden = !policy?.returns;
    if (section.hidden) return;
    const { low, high, bins } = policy.returns;
    const shares = typed(policy.returns.shares);
    const tallest = Math.max(...shares);
    write(range, `${formatNumber(low)} to ${formatNumber(high)}`);
    for (const [index, row] of rowsOf(list, shares.length / bins, 2).entries()) {
      const [name, bars] = row.children;
      write(name, policy.kind === "Q-values" ? setup.outputs[index] : "the mean action");
      while (bars.children.length < bins) add(bars, "i");
      for (let bin = 0; bin < bins; bin++)
        bars.children[bin].style.height = `${(100 * shares[index * bins + bin]) / tallest}%`;
    }
  };
}

export function addObservation(parent, setup, redraw) {
  const count = setup.observations.length;
  const part = count < setup.observation_total ? ` (${count} of ${setup.observation_total})` : "";
  const [section, , , normalisedHead] = addSection(
    parent,
    "rlnb-observation",
    `Observation${part}`,
    count ? "raw" : "",
    "",
  );
  const list = addList(section, "The observation's numbers");
  const rows = rowsOf(list, count, 3);
  for (const [index, row] of rows.entries()) {
    row.title = setup.observations[index];
    write(row.children[0], setup.observations[index]);
  }
  // There may be hundreds of rows, so only the visible ones are updated.
  let first = 0;
  list.onscroll = () => {
    first = Math.floor((count * list.scrollTop) / list.scrollHeight) || 0;
    redraw();
  };
  const texts = add(section, "div");
  const canvases = setup.pictures.map((name) => {
    if (name !== "obs") add(section, "div", "rlnb-quiet", name);
    return describe(add(section, "canvas"), "img", `The observation ${name}`);
  });
  const drawNumbers = (snapshot) => {
    const [raw, normalised] = [typed(snapshot.raw), typed(snapshot.normalised)];
    section.classList.toggle("rlnb-raw-only", !normalised.length);
    write(normalisedHead, normalised.length ? "normalised" : "");
    for (let index = first; index < Math.min(first + 20, count); index++) {
      write(rows[index].children[1], formatNumber(raw[index]));
      write(rows[index].children[2], normalised.length ? formatNumber(normalised[index]) : "");
    }
    writeRows(texts, snapshot.texts);
  };
  const drawPictures = (bitmaps) => {
    for (const [index, bitmap] of bitmaps.entries()) if (bitmap) paint(canvases[index], bitmap);
  };
  return { drawNumbers, drawPictures };
}

export function addInfo(parent) {
  const [section] = addSection(parent, "rlnb-info", "info");
  const list = addList(section, "The step's info");
  return ({ info }) => writeRows(list, info.length ? info : [["empty", ""]]);
}
