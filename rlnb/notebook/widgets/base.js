// The outer frame of every widget: redrawing, the error box, and the banner for a lost kernel. It pairs with base.py.
import { addBusySign } from "./busy_sign.js";
import { add, assign, write } from "./dom.js";
import { keepKeys } from "./keyboard.js";

// The user's selections are stored in the kernel too, so that they survive a page reload.
export function choices(model, defaults) {
  return {
    get: () => ({ ...defaults, ...model.get("_choices") }),
    set(changes) {
      model.set("_choices", { ...model.get("_choices"), ...changes });
      model.save_changes();
    },
  };
}

// A restarted kernel does not close the widgets that it has lost, so the kernel's status is watched instead.
function watchKernel(model, onChange) {
  const kernel = model.widget_manager?.kernel;
  let lost = false;
  const check = () => {
    lost ||= Boolean(kernel?.isDisposed) || /dead|restarting|terminating/.test(kernel?.status ?? "");
    onChange(lost, (kernel?.connectionStatus ?? "connected") !== "connected");
  };
  const lose = () => {
    lost = true;
    check();
  };
  const signals = [kernel?.statusChanged, kernel?.connectionStatusChanged, kernel?.disposed];
  for (const signal of signals) signal?.connect(check);
  model.on("comm:close", lose);
  check();
  return () => {
    for (const signal of signals) signal?.disconnect(check);
  };
}

function addErrorBox(parent, model) {
  const box = add(parent, "div", "rlnb-error");
  const headline = add(box, "b");
  const details = add(box, "details");
  add(details, "summary", "", "Traceback");
  const traceback = add(details, "pre");
  headline.setAttribute("role", "alert");
  return () => {
    const error = model.get("_error");
    assign(box, { hidden: !error.headline });
    assign(details, { hidden: !error.details });
    write(headline, error.headline ?? "");
    write(traceback, error.details ?? "");
  };
}

// Creates a widget's anywidget module. `build(model, body, redraw)` fills `body` and returns { draw, destroy }.
export function widget(className, build) {
  function render({ model, el }) {
    const root = add(el, "div", `rlnb-widget ${className}`);
    const banner = add(root, "div", "rlnb-banner");
    const cleanUps = [keepKeys(root), addBusySign(root, model)];
    const body = add(root, "fieldset", "rlnb-body");
    let frame = 0;

    // Draw at most once for each animation frame, so that a slow browser skips states instead of falling behind.
    const redraw = () => {
      frame ||= requestAnimationFrame(() => {
        frame = 0;
        drawError();
        view.draw();
      });
    };
    const view = build(model, body, redraw);
    const drawError = addErrorBox(root, model);
    banner.hidden = true;
    const unwatch = watchKernel(model, (lost, away) => {
      const text = lost ? "the kernel is gone. Run the cell again." : "waiting for the kernel.";
      write(banner, `Disconnected: ${text}`);
      if (body.disabled === (lost || away)) return;
      body.disabled = lost || away;
      banner.hidden = !body.disabled;
      redraw();
    });
    model.on("change", redraw);
    const resizes = new ResizeObserver(redraw);
    resizes.observe(root);
    const themes = new MutationObserver(redraw);
    for (const element of [document.body, document.documentElement]) themes.observe(element, { attributes: true });
    redraw();

    return () => {
      cancelAnimationFrame(frame);
      frame = -1;
      resizes.disconnect();
      themes.disconnect();
      for (const cleanUp of cleanUps) cleanUp();
      unwatch();
      view.destroy?.();
    };
  }
  return { render };
}
