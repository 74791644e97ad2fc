// Writes an output into its cell, in a page that Jupyter does not send it to. It pairs with live_output.py.
const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";
const markOf = (output) => output.metadata?.rlnb ?? {};

function standIn(output, text) {
  const note = "The live view cannot be restored while the kernel is busy. A picture will appear here at the end.";
  return { ...output, data: { "text/plain": `${text}\nAs of ${new Date().toLocaleTimeString()}. ${note}` } };
}

// The notebook was saved before this output appeared. It may still hold those of the cell's previous execution.
function insert(cell, output) {
  const { execution, number } = markOf(output);
  const isCurrent = (each) => markOf(each).execution === execution;
  if (cell.executionCount !== null && !cell.outputs.toJSON().some(isCurrent)) cell.clearExecution();
  const outputs = cell.outputs.toJSON();
  // As when a cell is run, outputs that all came from this kernel are trusted. An untrusted cell shows no widgets.
  if (!outputs.length) cell.trusted = true;
  const later = outputs.findIndex((each) => isCurrent(each) && markOf(each).number > number);
  if (later < 0) cell.outputs.add(output);
  else cell.outputs.fromJSON([...outputs.slice(0, later), output, ...outputs.slice(later)]);
}

function initialize({ model }) {
  const manager = model.widget_manager;
  const { cell: cellId, page, output: sent, text } = model.get("_update");
  const cell = [...(manager?.context?.model?.cells ?? [])].find((each) => each.id === cellId);
  if (!cell?.outputs) return;

  const { execution, number, final } = markOf(sent);
  const isLive = !final && manager.has_model(sent.data[WIDGET_VIEW]?.model_id);
  const output = final || isLive ? structuredClone(sent) : standIn(sent, text);
  const outputs = cell.outputs.toJSON();
  const index = outputs.findIndex((each) => markOf(each).execution === execution && markOf(each).number === number);
  const isReloaded = manager.kernel?.clientId !== page;
  // An output that the user has cleared does not come back.
  globalThis.rlnbShownOutputs ??= new Set();
  const key = `${manager.kernel?.clientId} ${execution} ${number}`;

  if (index < 0) {
    if (isReloaded && !model.get("_seen") && !rlnbShownOutputs.has(key)) insert(cell, output);
  } else if (!markOf(outputs[index]).final && (final || isReloaded)) {
    if (!(isLive && outputs[index].data[WIDGET_VIEW])) cell.outputs.set(index, output);
  }
  rlnbShownOutputs.add(key);
  if (final && !model.get("_seen")) {
    model.set("_seen", true);
    model.save_changes();
  }
}

export default { initialize };
