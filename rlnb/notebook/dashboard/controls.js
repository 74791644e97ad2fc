// The parts of the dashboard that are not charts: the policy's clip, and a background run's buttons and sliders.
import { add, addButton, addInput, decodePicture, formatNumber, paint, write } from "../widgets/base.js";

export function addClip(parent, model, body) {
  const figure = add(parent, "figure", "rlnb-clip");
  add(figure, "b", "", "The policy");
  const canvas = add(figure, "canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", "The current policy playing");
  const caption = add(figure, "figcaption");
  let shown = null;
  let timer = 0;

  async function loop(clip) {
    const bitmaps = await Promise.all(clip.frames.map(decodePicture));
    if (clip !== shown) return;
    let index = 0;
    const next = () => {
      if (!body.disabled && !document.hidden) paint(canvas, bitmaps[index]);
      index = (index + 1) % bitmaps.length;
      timer = setTimeout(next, index ? 1000 / clip.fps : 600);
    };
    clearTimeout(timer);
    write(caption, clip.caption);
    next();
  }

  return {
    draw() {
      const clip = model.get("_clip");
      figure.hidden = !clip.frames;
      if (clip === shown) return;
      shown = clip;
      if (clip.frames?.length) loop(clip);
    },
    destroy() {
      shown = null;
      clearTimeout(timer);
    },
  };
}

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
