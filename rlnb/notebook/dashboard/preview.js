// Loops the latest clip of the policy, which preview.py records.
import { add, decodePicture, paint, write } from "../widgets/dom.js";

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
