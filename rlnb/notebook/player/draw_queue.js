// When the player's scenes are drawn: each whole within one frame of the screen. flow.py is the kernel's side.
import { decodePicture } from "../widgets/dom.js";

// Scenes arrive unevenly, so a few may wait for their turn. One that has waited longer gives way to a newer one.
const [MOST_WAITING, PATIENCE_MS] = [8, 120];
// A scene that is so much older than the quickest one was shows a queue, of which the kernel is told at once.
const BEHIND_MS = 180;

// A picture that cannot be decoded is left out, or it would hold up every later one.
async function decodeScene(scene) {
  const all = (views) => Promise.all(views.map((view) => view && decodePicture(view).catch(() => null)));
  const [tiles, observations] = await Promise.all([all(scene.tiles.map((tile) => tile.picture)), all(scene.pictures)]);
  return { tiles, observations };
}

function release(shown) {
  for (const bitmap of Object.values(shown?.bitmaps ?? {}).flat()) bitmap?.close();
}

function answerer(model, isConnected) {
  let [answered, answeredAt, previous, quickest] = [0, 0, 0, Number.POSITIVE_INFINITY];
  return ({ number, asked, sent }) => {
    const now = performance.now();
    // The two clocks differ by an unknown amount, which may drift.
    const age = now - 1000 * sent;
    quickest = Math.min(quickest + 0.1, age);
    const isBehind = number > previous + 1 && age > quickest + BEHIND_MS && now > answeredAt + 500;
    previous = number;
    if (!(asked > answered || isBehind) || !isConnected()) return;
    [answered, answeredAt] = [number, now];
    model.send({ do: "seen", number, sent });
  };
}

// Calls `draw(scene, bitmaps)`. `refresh` draws the present scene again, unless another is about to be drawn.
export function projector(model, draw, isConnected) {
  // A scene is `latest` until its decoding starts, then `ready`, then `shown`.
  let [latest, ready, shown] = [null, [], null];
  let [decodings, lastDecoding, frame, stopped] = [0, null, 0, false];
  const answer = answerer(model, isConnected);

  function show() {
    draw(shown.scene, shown.bitmaps);
    answer(shown.scene);
  }

  function showNext() {
    while (ready.length > 1 && performance.now() - ready[0].since > PATIENCE_MS) release(ready.shift());
    release(shown);
    shown = ready.shift();
    frame = ready.length ? requestAnimationFrame(showNext) : 0;
    show();
  }

  async function decodeLatest() {
    if (!latest || decodings >= MOST_WAITING) return;
    const { scene, since } = latest;
    [latest, decodings] = [null, decodings + 1];
    // Several decode at once, and each waits for the one before it, so that they stay in order.
    lastDecoding = Promise.all([decodeScene(scene), lastDecoding]).then(([bitmaps]) => bitmaps);
    const decoded = { scene, since, bitmaps: await lastDecoding };
    decodings--;
    if (stopped) return release(decoded);
    if (ready.push(decoded) > MOST_WAITING) release(ready.shift());
    frame ||= requestAnimationFrame(showNext);
    decodeLatest();
  }

  function arrive() {
    if (stopped || !model.get("_scene").tiles) return;
    latest = { scene: model.get("_scene"), since: performance.now() };
    decodeLatest();
  }

  model.on("change:_scene", arrive);
  arrive();
  return {
    refresh() {
      if (shown && !decodings && !ready.length) show();
    },
    stop() {
      stopped = true;
      cancelAnimationFrame(frame);
      for (const each of [shown, ...ready]) release(each);
      [shown, ready] = [null, []];
    },
  };
}
