// No message reaches a kernel while it runs a cell, so a click waits until the cell ends. This sign says so.
import { add, write } from "./dom.js";

const BUSY_TEXT = "A cell is running. Clicks and keys wait for it.";
// A short cell shows no sign, and the gaps between the cells of Run All do not hide it.
const [SHOW_AFTER_MS, HIDE_AFTER_MS] = [400, 150];

// Returns a function that stops watching the kernel.
export function addBusySign(parent, model) {
  const sign = add(parent, "div", "rlnb-busy");
  const kernel = model.widget_manager?.kernel;
  let [showing, hiding] = [0, 0];

  function setRunning(running) {
    clearTimeout(hiding);
    if (running) showing ||= setTimeout(() => write(sign, BUSY_TEXT), SHOW_AFTER_MS);
    else hiding = setTimeout(hide, HIDE_AFTER_MS);
  }

  function hide() {
    clearTimeout(showing);
    showing = 0;
    write(sign, "");
  }

  // The kernel is busy for a moment at each of a widget's own messages too, so only cells count. A view that appears
  // in the middle of one has missed its start, and goes by the kernel's status until the next message.
  let isGuess = kernel?.status === "busy";
  function onMessage(_, { header, parent_header, content }) {
    if (header.msg_type !== "status") return;
    const isCell = parent_header.msg_type === "execute_request";
    if (isCell || isGuess) setRunning(isCell && content.execution_state === "busy");
    isGuess = false;
  }

  setRunning(isGuess);
  kernel?.iopubMessage?.connect(onMessage);
  return () => {
    kernel?.iopubMessage?.disconnect(onMessage);
    hide();
  };
}
