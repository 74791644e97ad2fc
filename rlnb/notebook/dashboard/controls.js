// The Pause, Resume and Stop buttons and the hyperparameter sliders of a background run.
import { add, addButton, addInput, formatNumber, write } from "../widgets/dom.js";

function addSlider(parent, model, name) {
  const input = addInput(parent, name, { type: "range", step: "any" });
  const output = add(input.parentElement, "output");
  let slider = {};
  const chosen = () => Number((slider.log ? 10 ** input.value : Number(input.value)).toPrecision(2));
  input.oninput = () => write(output, formatNumber(chosen()));
  input.onchange = () => model.send({ do: "set_hyperparameter", name, value: chosen() });
  return (latest) => {
    if (input.matches(":active") || JSON.stringify(latest) === JSON.stringify(slider)) return;
    slider = latest;
    const place = (value) => (slider.log ? Math.log10(Math.max(value, slider.low)) : value);
    Object.assign(input, { min: place(slider.low), max: place(slider.high), value: place(slider.value) });
    write(output, formatNumber(slider.value) + (slider.scheduled ? " (schedule)" : ""));
  };
}

export function addRunControls(parent, model) {
  const bar = add(parent, "div", "rlnb-toolbar rlnb-run-controls");
  const [pause, resume] = ["Pause", "Resume", "Stop"].map((button) =>
    addButton(bar, button, () => model.send({ do: "press", button })),
  );
  const holder = add(bar, "div", "rlnb-hyperparameters");
  let names = "";
  let drawSliders = [];
  return () => {
    const { sliders } = model.get("_sliders");
    bar.hidden = !sliders;
    if (!sliders) return;
    pause.disabled = model.get("_status").state !== "running";
    resume.disabled = model.get("_status").state !== "paused";
    if (names !== sliders.map((slider) => slider.name).join()) {
      names = sliders.map((slider) => slider.name).join();
      holder.replaceChildren();
      drawSliders = sliders.map((slider) => addSlider(holder, model, slider.name));
    }
    for (const [index, slider] of sliders.entries()) drawSliders[index](slider);
  };
}
