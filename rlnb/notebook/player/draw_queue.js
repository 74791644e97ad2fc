// Decodes the player's snapshots and draws each within one animation frame. throttle.py is the kernel's side.
import { decodePicture } from "../widgets/dom.js";

// Snapshots arrive unevenly, so a few are queued. One that has waited too long is skipped for a newer one.
const [MAX_QUEUED, MAX_WAIT_MS] = [8, 120];
// A latency this far above the lowest one seen means a backlog, which is reported to the kernel at once.
const BEHIND_MS = 180;

// A picture that cannot be decoded is skipped, because it would block all later ones.
async function decodeSnapshot(snapshot) {
  const all = (views) => Promise.all(views.map((view) => view && decodePicture(view).catch(() => null)));
  const frames = snapshot.tiles.map((tile) => tile.picture);
  const [tiles, observations] = await Promise.all([all(frames), all(snapshot.pictures)]);
  return { tiles, observations };
}

function release(shown) {
  for (const bitmap of Object.values(shown?.bitmaps ?? {}).flat()) bitmap?.close();
}

function createAcknowledger(model, isConnected) {
  let [acked, ackedAt, previous, lowestAge] = [0, 0, 0, Number.POSITIVE_INFINITY];
  return ({ number, ack_requested, sent }) => {
    const now = performance.now();
    // The two clocks differ by an unknown amount, which may drift.
    const age = now - 1000 * sent;
    lowestAge = Math.min(lowestAge + 0.1, age);
    const isBehind = number > previous + 1 && age > lowestAge + BEHIND_MS && now > ackedAt + 500;
    previous = number;
    if (!(ack_requested > acked || isBehind) || !isConnected()) return;
    [acked, ackedAt] = [number, now];
    model.send({ do: "acknowledge", number, sent });
  };
}

// Calls `draw(snapshot, bitmaps)`. `refresh` redraws the current snapshot, unless another is about to be drawn.
export function createDrawQueue(model, draw, isConnected) {
  // A snapshot is `latest` until its decoding starts, then `ready`, then `shown`.
  let [latest, ready, shown] = [null, [], null];
  let [decodings, lastDecoding, frame, stopped] = [0, null, 0, false];
  const acknowledge = createAcknowledger(model, isConnected);

  function show() {
    draw(shown.snapshot, shown.bitmaps);
    acknowledge(shown.snapshot);
  }

  function showNext() {
    while (ready.length > 1 && performance.now() - ready[0].since > MAX_WAIT_MS) release(ready.shift());
    release(shown);
    shown = ready.shift();
    frame = ready.length ? requestAnimationFrame(showNext) : 0;
    show();
  }

  async function decodeLatest() {
    if (!latest || decodings >= MAX_QUEUED) return;
    const { snapshot, since } = latest;
    [latest, decodings] = [null, decodings + 1];
    // Several decode at once, and each waits for the one before it, so that they stay in order.
    lastDecoding = Promise.all([decodeSnapshot(snapshot), lastDecoding]).then(([bitmaps]) => bitmaps);
    const decoded = { snapshot, since, bitmaps: await lastDecoding };
    decodings--;
    if (stopped) return release(decoded);
    if (ready.push(decoded) > MAX_QUEUED) release(ready.shift());
    frame ||= requestAnimationFrame(showNext);
    decodeLatest();
  }

  function arrive() {
    if (stopped || !model.get("_snapshot").tiles) return;
    latest = { snapshot: model.get("_snapshot"), since: performance.now() };
    decodeLatest();
  }

  model.on("change:_snapshot", arrive);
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
