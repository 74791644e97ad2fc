// The Pause, Resume and Stop buttons and the hyperparameter sliders of a background run.
import { add, addButton, addInput, formatNumber, write } from "../widgets/dom.js";

// The slider's positions are round values, so that each press of an arrow key makes a change that can be read.
function stopsOf({ low, high, log, value }) {
  const at = (share) => (log ? low * (high / low) ** share : low + (high - low) * share);
  const inner = Array.from({ length: 99 }, (_, i) => Number(at((i + 1) / 100).toPrecision(2)));
  return [...new Set([low, ...inner.filter((stop) => low < stop && stop < high), high, value])].sort((a, b) => a - b);
}

export function addSlider(parent, model, name) {
  const input = addInput(parent, name, { type: "range" });
  const output = add(input.parentElement, "output");
  output.ariaLive = "off"; // The slider itself announces its value.
  let [stops, shown] = [[], ""];
  // Until the kernel has the latest value, its older ones must not move the slider back, or quick key presses are lost.
  let requested = null;
  const show = (text) => write(output, Object.assign(input, { ariaValueText: text }).ariaValueText);
  input.oninput = () => show(formatNumber(stops[input.value]));
  input.onchange = () => {
    requested = stops[input.value];
    model.send({ do: "set_hyperparameter", name, value: requested });
  };
  input.onblur = () => {
    [requested, shown] = [null, ""];
  };
  return (slider) => {
    if (slider.value === requested) requested = null;
    if (requested !== null || input.matches(":active") || JSON.stringify(slider) === shown) return;
    shown = JSON.stringify(slider);
    if (!stops.includes(slider.value)) stops = slider.stops ?? stopsOf(slider);
    Object.assign(input, { max: stops.length - 1, value: stops.indexOf(slider.value) });
    show(formatNumber(slider.value) + (slider.scheduled ? " (schedule)" : ""));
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
    const focused = document.activeElement;
    pause.disabled = model.get("_status").state !== "running";
    resume.disabled = model.get("_status").state !== "paused";
    // A disabled button would drop the focus out of the widget.
    if ([pause, resume].includes(focused) && focused.disabled) (focused === pause ? resume : pause).focus();
    if (names !== sliders.map((slider) => slider.name).join()) {
      names = sliders.map((slider) => slider.name).join();
      holder.replaceChildren();
      drawSliders = sliders.map((slider) => addSlider(holder, model, slider.name));
    }
    for (const [index, slider] of sliders.entries()) drawSliders[index](slider);
  };
}
