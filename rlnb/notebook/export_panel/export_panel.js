// The export panel. export_panel.py writes and checks the file, and sends its bytes for the download link.
import { choices, widget } from "../widgets/base.js";
import { add, addButton, addInput, addSelect, assign, describe, onEnter, write } from "../widgets/dom.js";

// Asks before a file is replaced. `trigger` is the Export button, which gets the focus back afterwards.
function addQuestion(parent, model, trigger) {
  const bar = add(parent, "div", "rlnb-toolbar rlnb-question");
  const text = add(bar, "span");
  let asked;
  const answer = (replace) => () => {
    trigger.focus();
    model.send({ do: "answer", path: asked, replace });
  };
  addButton(bar, "Replace", answer(true));
  const cancel = addButton(bar, "Cancel", answer(false));
  return () => {
    const { path } = model.get("_question");
    assign(bar, { hidden: !path });
    if (path === asked) return;
    asked = path;
    if (!path) return;
    write(text, `${path} already exists.`);
    describe(bar, "alertdialog", text.textContent);
    // The focus goes to Cancel, so that a second Enter replaces nothing.
    if (parent.contains(document.activeElement)) cancel.focus();
  };
}

function buildExportPanel(model, body) {
  const { title, formats } = model.get("_setup");
  const chosen = choices(model, { suffix: formats[0].suffix, name: "policy" });
  describe(body, "group", title);
  add(add(body, "div", "rlnb-header"), "b", "rlnb-title", title);
  const bar = add(body, "div", "rlnb-toolbar");
  const options = formats.map(({ name, suffix }) => [suffix, `${name} (${suffix})`]);
  const format = addSelect(bar, "format", options, (suffix) => chosen.set({ suffix }));
  const name = addInput(bar, "file name", { type: "text", onchange: () => chosen.set({ name: name.value }) });
  const button = addButton(bar, "Export", () => {
    if (!model.get("_result").busy) model.send({ do: "export", name: name.value, suffix: format.value });
  });
  button.className = "rlnb-primary";
  onEnter(name, () => button.click());
  const about = add(body, "div", "rlnb-quiet");
  const drawQuestion = addQuestion(body, model, button);
  const status = add(body, "div", "rlnb-result");
  status.setAttribute("role", "status");
  let shown = null;
  let address = "";

  function drawResult(result) {
    URL.revokeObjectURL(address);
    status.replaceChildren(result.busy ? "Exporting and checking …" : "");
    if (!result.wrote) return;
    add(status, "b", "", `${result.wrote} `);
    if (result.file) {
      address = URL.createObjectURL(new Blob([result.file]));
      Object.assign(add(status, "a", "", "Download"), { href: address, download: result.name });
    } else status.append("It is too large for a link: right-click it in the file browser and choose Download.");
    add(status, "div", "", result.check);
    add(status, "pre", "", result.usage);
  }

  function draw() {
    const [choice, result] = [chosen.get(), model.get("_result")];
    format.value = choice.suffix;
    if (document.activeElement !== name) name.value = choice.name;
    write(about, formats.find(({ suffix }) => suffix === choice.suffix).about);
    button.ariaDisabled = Boolean(result.busy); // A button that is really disabled would lose the focus.
    drawQuestion();
    if (result !== shown) drawResult(result);
    shown = result;
  }
  return { draw, destroy: () => URL.revokeObjectURL(address) };
}

export default widget("rlnb-export", buildExportPanel);
