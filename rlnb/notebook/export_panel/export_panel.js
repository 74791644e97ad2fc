// The export panel. export_panel.py writes and checks the file, and sends its bytes for the download link.
import { choices, widget } from "../widgets/base.js";
import { add, addButton, addInput, addSelect, write } from "../widgets/dom.js";

function buildExportPanel(model, body) {
  const { title, formats } = model.get("_setup");
  const chosen = choices(model, { suffix: formats[0].suffix, name: "policy" });
  add(add(body, "div", "rlnb-header"), "b", "rlnb-title", title);
  const bar = add(body, "div", "rlnb-toolbar");
  const options = formats.map(({ name, suffix }) => [suffix, `${name} (${suffix})`]);
  const format = addSelect(bar, "format", options, (suffix) => chosen.set({ suffix }));
  const name = addInput(bar, "file name", { type: "text", onchange: () => chosen.set({ name: name.value }) });
  const button = addButton(bar, "Export", () => model.send({ do: "export", name: name.value, suffix: format.value }));
  button.className = "rlnb-primary";
  const about = add(body, "div", "rlnb-quiet");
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
    button.disabled = Boolean(result.busy);
    if (result !== shown) drawResult(result);
    shown = result;
  }
  return { draw, destroy: () => URL.revokeObjectURL(address) };
}

export default widget("rlnb-export", buildExportPanel);
