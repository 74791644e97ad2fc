// What every widget's view is built from. Text only ever enters the page through textContent.

export function add(parent, tag, className = "", text = "") {
  const child = document.createElement(tag);
  if (className) child.className = className;
  child.textContent = text;
  parent.append(child);
  return child;
}

// Writing the same text again would cost a layout, and drop the reader's selection. A new node would cost a restyle.
export function write(element, text) {
  if (element.textContent === text) return;
  const node = element.firstChild;
  if (text && node?.nodeType === Node.TEXT_NODE && !node.nextSibling) node.data = text;
  else element.textContent = text;
}

// For attributes that are set at every drawing and seldom change.
export function assign(element, properties) {
  for (const [name, value] of Object.entries(properties)) if (element[name] !== value) element[name] = value;
}

export function addButton(parent, text, onClick) {
  const button = add(parent, "button", "", text);
  button.type = "button";
  button.addEventListener("click", onClick);
  return button;
}

export function addInput(parent, text, properties, tag = "input") {
  const label = add(parent, "label", "rlnb-field");
  add(label, "span", "", text);
  const input = Object.assign(add(label, tag), properties);
  input.setAttribute("aria-label", text);
  return input;
}

// `options` holds [value, text] pairs.
export function addSelect(parent, text, options, onChange) {
  const select = addInput(parent, text, { onchange: () => onChange(select.value) }, "select");
  for (const [value, name] of options) add(select, "option", "", name).value = value;
  return select;
}

export function formatNumber(value) {
  if (!Number.isFinite(value) || value === 0) return String(value);
  const size = Math.abs(value);
  if (size < 1e-3 || size >= 1e7) return value.toExponential(2).replace(/\.?0+e/, "e");
  return size >= 1e4 ? value.toFixed(0) : String(Number(value.toPrecision(4)));
}

// Copied, because a buffer need not start on a multiple of the type's size.
export function typed(view, Type = Float32Array) {
  return new Type(view ? view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength) : 0);
}

export function decodePicture(view) {
  return createImageBitmap(new Blob([view]));
}

export function paint(canvas, bitmap) {
  if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
    Object.assign(canvas, { width: bitmap.width, height: bitmap.height });
    canvas.classList.toggle("rlnb-pixels", bitmap.width * bitmap.height <= 130 * 130);
  }
  canvas.getContext("2d", { alpha: false }).drawImage(bitmap, 0, 0);
}

export function isDark(element) {
  const [red, green, blue] = getComputedStyle(element).color.match(/[\d.]+/g) ?? [0, 0, 0];
  return Number(red) + Number(green) + Number(blue) > 384;
}

// What the reader has picked lives in the kernel too, so that it outlasts a reload of the page.
export function choices(model, defaults) {
  return {
    get: () => ({ ...defaults, ...model.get("_choices") }),
    set(changes) {
      model.set("_choices", { ...model.get("_choices"), ...changes });
      model.save_changes();
    },
  };
}

// A restarted kernel sends no word of the widgets that it has lost, so the kernel itself is watched.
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

function addProblem(parent, model) {
  const box = add(parent, "div", "rlnb-problem");
  const headline = add(box, "b");
  const details = add(box, "details");
  add(details, "summary", "", "Traceback");
  const traceback = add(details, "pre");
  headline.setAttribute("role", "alert");
  return () => {
    const problem = model.get("_problem");
    assign(box, { hidden: !problem.headline });
    assign(details, { hidden: !problem.details });
    write(headline, problem.headline ?? "");
    write(traceback, problem.details ?? "");
  };
}

// Makes a widget's `render`. `build(model, body, redraw)` fills `body` and returns { draw, destroy }.
export function widget(className, build) {
  function render({ model, el }) {
    const root = add(el, "div", `rlnb-widget ${className}`);
    const banner = add(root, "div", "rlnb-banner");
    const body = add(root, "fieldset", "rlnb-body");
    let frame = 0;

    // At most one drawing for each frame, so a slow browser skips states instead of falling behind.
    const redraw = () => {
      frame ||= requestAnimationFrame(() => {
        frame = 0;
        drawProblem();
        view.draw();
      });
    };
    const view = build(model, body, redraw);
    const drawProblem = addProblem(root, model);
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
    themes.observe(document.body, { attributes: true });
    redraw();

    return () => {
      cancelAnimationFrame(frame);
      frame = -1;
      resizes.disconnect();
      themes.disconnect();
      unwatch();
      view.destroy?.();
    };
  }
  return { render };
}
