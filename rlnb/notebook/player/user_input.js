// Turns key presses, button clicks and slider moves into actions, and sends them to Player._do_act in player.py.
import { add, addButton, addInput, assign, describe, formatNumber, write } from "../widgets/dom.js";

const KEY_SIGNS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓", " ": "space" };
const SLIDER_KEYS = [
  ["ArrowLeft", "ArrowRight"],
  ["ArrowDown", "ArrowUp"],
];

function addActionButtons(parent, { buttons, idle }, act) {
  const defaultAction = idle ?? buttons[0].value;
  const row = describe(add(parent, "div", "rlnb-toolbar"), "group", "Actions");
  for (const [index, { name, value, keys }] of buttons.entries()) {
    const button = addButton(row, name, () => act(value, { step: true }));
    const hint = keys.map((key) => KEY_SIGNS[key]).join(" ") || (index < 10 ? String(index) : "");
    if (hint) button.ariaKeyShortcuts = keys.map((key) => (key === " " ? "Space" : key)).join("+") || hint;
    if (hint) add(button, "kbd", "", hint).setAttribute("aria-hidden", "true");
  }
  return {
    defaultAction,
    // A disabled button would lose the focus as soon as its move is made. The kernel ignores an illegal one.
    drawLegal({ illegal }) {
      for (const [index, button] of [...row.children].entries())
        assign(button, { ariaDisabled: illegal.includes(index) ? "true" : null });
    },
    // Returns the action bound to exactly the held keys, or else to the latest key. With no key held, returns the no-op
    // action if there is one.
    actionForKeys(held) {
      if (!held.length) return idle ?? undefined;
      const exactly = (wanted) =>
        buttons.find(({ keys }) => keys.length === wanted.length && keys.every((key) => wanted.includes(key)));
      const digit = /^\d$/.test(held.at(-1)) ? buttons[held.at(-1)] : undefined;
      return (digit ?? exactly(held) ?? exactly(held.slice(-1)))?.value;
    },
    handlesKey: (key) => (/^\d$/.test(key) && key < buttons.length) || buttons.some(({ keys }) => keys.includes(key)),
  };
}

function addActionSliders(parent, { sliders }, act) {
  const holder = add(parent, "div", "rlnb-sliders");
  const defaultValues = sliders.map(({ low, high }) => Math.min(Math.max(0, low), high));
  const values = [...defaultValues];
  const setters = sliders.map(({ name, low, high, whole }, index) => {
    const input = addInput(holder, name, { type: "range", min: low, max: high, step: whole ? 1 : "any" });
    const output = add(input.parentElement, "output");
    input.parentElement.title = name;
    const set = (value) => {
      values[index] = value;
      input.value = value;
      input.ariaValueText = formatNumber(value);
      write(output, formatNumber(value));
    };
    input.oninput = () => {
      set(Math.min(Math.max(Number(input.value), low), high));
      act([...values], { step: false });
    };
    set(values[index]);
    return set;
  });
  const pairs = (sliders[0].upward ? SLIDER_KEYS.toReversed() : SLIDER_KEYS).slice(0, sliders.length);
  const hints = pairs.map((keys, i) => `${keys.map((key) => KEY_SIGNS[key]).join(" ")} ${sliders[i].name}`);
  add(parent, "div", "rlnb-quiet", `Keys: ${hints.join(", ")}`);
  return {
    defaultAction: defaultValues,
    actionForKeys(held, changed) {
      const index = pairs.findIndex((keys) => keys.includes(changed));
      const side = pairs[index].indexOf(held.findLast((key) => pairs[index].includes(key)));
      setters[index]([defaultValues[index], sliders[index].low, sliders[index].high][side + 1]);
      return [...values];
    },
    handlesKey: (key) => pairs.flat().includes(key),
  };
}

export function addUserControls(parent, screen, model) {
  const setup = model.get("_setup");
  if (!setup.buttons.length && !setup.sliders.length) return null;
  let latest;
  const act = (action, { step, takeOver = true }) => {
    latest = action;
    if (!screen.closest("fieldset").disabled) model.send({ do: "act", action, step, take_over: takeOver });
  };
  const controls = (setup.buttons.length ? addActionButtons : addActionSliders)(parent, setup, act);
  add(parent, "div", "rlnb-quiet", "To act by keys, click the picture or Tab to it.");
  let held = [];

  function release(key) {
    if (!held.includes(key)) return;
    held = held.filter((other) => other !== key);
    const action = controls.actionForKeys(held, key);
    if (action !== undefined) act(action, { step: false, takeOver: false });
  }

  screen.tabIndex = 0;
  describe(screen, "application", `${setup.title}. Keys act while this has the focus.`);
  screen.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !controls.handlesKey(event.key)) return;
    event.preventDefault();
    held = [...held.filter((key) => key !== event.key), event.key];
    const action = controls.actionForKeys(held, event.key);
    // A repeating key steps again only after the last step has arrived, so that a slow env builds up no queue.
    const { number } = model.get("_snapshot");
    if (action === undefined || (event.repeat && screen.dataset.steppedFrom === String(number))) return;
    screen.dataset.steppedFrom = number;
    act(action, { step: true });
  };
  screen.onkeyup = (event) => release(event.key);
  screen.onblur = () => held.forEach(release);
  return { takeOver: () => act(latest ?? controls.defaultAction, { step: false }), drawLegal: controls.drawLegal };
}
