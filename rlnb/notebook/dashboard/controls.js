// The Pause, Resume and Stop buttons and the hyperparameter sliders of a background run.
import { add, addButton, addInput, formatNumber, write } from "../widgets/dom.js";

function addKnob(parent, model, name) {
  const input = addInput(parent, name, { type: "range", step: "any" });
  const output = add(input.parentElement, "output");
  let knob = {};
  const chosen = () => Number((knob.log ? 10 ** input.value : Number(input.value)).toPrecision(2));
  input.oninput = () => write(output, formatNumber(chosen()));
  input.onchange = () => model.send({ do: "turn", name, value: chosen() });
  return (latest) => {
    if (input.matches(":active") || JSON.stringify(latest) === JSON.stringify(knob)) return;
    knob = latest;
    const place = (value) => (knob.log ? Math.log10(Math.max(value, knob.low)) : value);
    Object.assign(input, { min: place(knob.low), max: place(knob.high), value: place(knob.value) });
    write(output, formatNumber(knob.value) + (knob.scheduled ? " (schedule)" : ""));
  };
}

export function addSteering(parent, model) {
  const bar = add(parent, "div", "rlnb-toolbar rlnb-steering");
  const [pause, resume] = ["Pause", "Resume", "Stop"].map((button) =>
    addButton(bar, button, () => model.send({ do: "press", button })),
  );
  const holder = add(bar, "div", "rlnb-knobs");
  let names = "";
  let knobs = [];
  return () => {
    const { sliders } = model.get("_knobs");
    bar.hidden = !sliders;
    if (!sliders) return;
    pause.disabled = model.get("_status").state !== "running";
    resume.disabled = model.get("_status").state !== "paused";
    if (names !== sliders.map((slider) => slider.name).join()) {
      names = sliders.map((slider) => slider.name).join();
      holder.replaceChildren();
      knobs = sliders.map((slider) => addKnob(holder, model, slider.name));
    }
    for (const [index, slider] of sliders.entries()) knobs[index](slider);
  };
}
