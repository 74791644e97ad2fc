// Helpers for building and updating the page. Text only enters it through textContent, so it is never parsed as HTML.

export function add(parent, tag, className = "", text = "") {
  const child = document.createElement(tag);
  if (className) child.className = className;
  child.textContent = text;
  parent.append(child);
  return child;
}

// Rewriting the same text would cause a layout and clear the user's selection. A new text node would cause a restyle.
export function write(element, text) {
  if (element.textContent === text) return;
  const node = element.firstChild;
  if (text && node?.nodeType === Node.TEXT_NODE && !node.nextSibling) node.data = text;
  else element.textContent = text;
}

// Sets only the properties that differ. It is for those that are set at every redraw but rarely change.
export function assign(element, properties) {
  for (const [name, value] of Object.entries(properties)) if (element[name] !== value) element[name] = value;
}

// Gives a part of a widget a role and a name for screen readers.
export function describe(element, role, label) {
  assign(element, { role, ariaLabel: label });
  return element;
}

// Lets Enter in a text field do what the button beside it does. Shift+Enter and the like are the notebook's.
export function onEnter(input, action) {
  input.addEventListener("keydown", ({ key, shiftKey, ctrlKey, metaKey, altKey, isComposing, repeat }) => {
    if (key === "Enter" && !(shiftKey || ctrlKey || metaKey || altKey || isComposing || repeat)) action();
  });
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

// The bytes are copied, because their offset in the buffer need not be a multiple of the element size.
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
