// The player. player.py steps the env and sends snapshots, and this file draws them.
import { widget } from "../widgets/base.js";
import { addChart, addLegend, plottable } from "../widgets/charts.js";
import { add, addButton, addInput, addSelect, assign, describe, onEnter, paint, typed, write } from "../widgets/dom.js";
import { createDrawQueue } from "./draw_queue.js";
import { addInfo, addObservation, addPolicyOutputs, addReturnDistributions } from "./side_panels.js";
import { addUserControls } from "./user_input.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4];
// Painting a canvas is cheap, but any change of text makes the browser lay out and paint the whole page. So during
// autoplay the numbers are updated only about as often as they can be read.
const NUMBERS_EVERY_MS = 90;
const TERMINAL_COLOUR = new RegExp(`${String.fromCharCode(27)}\\[([\\d;]*)m`);

// Text envs mark the agent's position with ANSI colours, which are shown as highlights.
function showText(pre, text) {
  const parts = text.split(TERMINAL_COLOUR);
  pre.replaceChildren(parts[0]);
  for (let i = 1; i < parts.length; i += 2) add(pre, /^0*$/.test(parts[i]) ? "span" : "mark", "", parts[i + 1]);
}

function addTiles(screen, model, count) {
  screen.style.gridTemplateColumns = `repeat(${Math.ceil(Math.sqrt(count))}, minmax(0, 1fr))`;
  return Array.from({ length: count }, (_, env) => {
    const tile = add(screen, "div", "rlnb-tile");
    const [canvas, pre, caption] = [add(tile, "canvas"), add(tile, "pre"), add(tile, "div", "rlnb-quiet")];
    if (count > 1) tile.onclick = () => model.send({ do: "select_env", env });
    caption.hidden = count === 1;
    return {
      drawPicture({ text }, bitmap) {
        assign(canvas, { hidden: !bitmap });
        assign(pre, { hidden: text === undefined });
        if (text !== undefined) showText(pre, text);
        if (bitmap) paint(canvas, bitmap);
      },
      drawCaption(shown, watched) {
        if (count === 1) return;
        tile.classList.toggle("rlnb-watched", env === watched);
        // With four tiles in a row there is no room for the word "return".
        const text = shown.previous ? "reset" : (count > 9 ? "" : "return ") + shown.return;
        write(caption, `env ${env}: ${text}`);
      },
    };
  });
}

function addTrace(screen, setup) {
  const lines = setup.observations.slice(0, setup.colors.length).map((label, i) => ({ label, color: setup.colors[i] }));
  const holder = add(screen, "div", "rlnb-trace");
  const title = "This env draws nothing. Its observations:";
  const chart = addChart(holder, { title, lines, height: 210, xLabel: "step" });
  addLegend(holder, lines);
  const draw = (snapshot) => {
    holder.hidden = !snapshot.trace;
    const values = typed(snapshot.trace);
    const length = values.length / lines.length;
    const steps = Array.from({ length }, (_, i) => snapshot.step - length + 1 + i);
    if (length)
      chart.draw(lines.map((_, column) => [steps, plottable(steps.map((_, i) => values[i * lines.length + column]))]));
  };
  return { draw, destroy: chart.destroy };
}

function addRewind(parent, model) {
  const slider = addInput(parent, "rewind", { type: "range", max: 0, className: "rlnb-rewind" });
  // Until the requested step arrives, earlier snapshots must not move the slider back, or quick key presses are lost.
  let requested = null;
  slider.oninput = () => {
    requested = Number(slider.value);
    model.send({ do: "rewind", position: requested });
  };
  slider.onblur = () => {
    requested = null;
  };
  return ({ first, last, position, step }) => {
    if (requested !== null && position === Math.max(requested, first)) requested = null;
    if (requested !== null || slider.matches(":active")) return;
    Object.assign(slider, { min: first, max: last, value: position, ariaValueText: `step ${step}` });
  };
}

// A click on a tile does the same.
function addEnvChoice(parent, model, count) {
  if (count === 1) return () => {};
  const envs = Array.from({ length: count }, (_, env) => [env, `env ${env}`]);
  const select = addSelect(parent, "details of", envs, (env) => model.send({ do: "select_env", env: Number(env) }));
  let shown = 0;
  return ({ env }) => {
    if (env !== shown) select.value = shown = env;
  };
}

function addPlaybackControls(parent, model, user, keep) {
  const bar = add(parent, "div", "rlnb-toolbar");
  const play = addButton(bar, "Play", () => model.send({ do: model.get("_controls").playing ? "pause" : "play" }));
  play.className = "rlnb-primary";
  addButton(bar, "Step", () => model.send({ do: "step" }));
  const reset = () => model.send({ do: "reset", seed: seed.value === "" ? null : Number(seed.value) });
  addButton(bar, "Reset", reset);
  const seed = addInput(bar, "seed", { type: "number", min: 0, placeholder: "any" });
  onEnter(seed, reset);
  const speeds = SPEEDS.map((speed) => [speed, `${speed}×`]);
  const speed = addSelect(bar, "speed", speeds, (value) => model.send({ do: "set", speed: Number(value) }));
  const { actors } = model.get("_setup");
  const choose = (value) => (value === "user" ? user.takeOver() : model.send({ do: "set", actor: value }));
  const actor = addSelect(bar, "who acts", user ? [...actors, ["user", "you"]] : actors, choose);
  let shown = null;
  return () => {
    const controls = model.get("_controls");
    if (controls === shown) return;
    shown = controls;
    write(play, controls.playing ? "Pause" : "Play");
    write(keep, controls.kept ? `Keep episode (${controls.kept})` : "Keep episode");
    speed.value = controls.speed;
    actor.value = controls.actor;
  };
}

function buildPlayer(model, body, redraw) {
  const setup = model.get("_setup");
  describe(body, "group", `Player of ${setup.title}`);
  const header = add(body, "div", "rlnb-header");
  add(header, "b", "rlnb-title", setup.title + (setup.envs > 1 ? ` × ${setup.envs}` : ""));
  const facts = add(header, "span", "rlnb-facts");
  const ending = add(header, "span", "rlnb-state");
  const playbackControls = add(body, "div");
  const columns = add(body, "div", "rlnb-columns");
  const [left, right] = [add(columns, "div", "rlnb-left"), add(columns, "div", "rlnb-right")];
  const screen = describe(add(left, "div", "rlnb-screen"), "group", setup.title);
  const drawRewind = addRewind(left, model);
  const lastAction = add(left, "div", "rlnb-action");
  const user = addUserControls(left, screen, model);
  const keep = addButton(add(left, "div", "rlnb-toolbar"), "Keep episode", () => model.send({ do: "keep" }));
  const drawPlaybackControls = addPlaybackControls(playbackControls, model, user, keep);
  const envChoice = add(right, "div", "rlnb-toolbar rlnb-env-choice");
  const drawPolicyOutputs = addPolicyOutputs(right, setup);
  const drawReturns = addReturnDistributions(right, setup);
  const observation = addObservation(right, setup, redraw);
  const drawInfo = addInfo(right);
  const note = add(body, "div", "rlnb-quiet");
  let [tiles, trace, drawEnvChoice, numbersAt] = [null, null, null, 0];

  function drawNumbers(snapshot) {
    const tile = snapshot.tiles[snapshot.env];
    const which = setup.envs > 1 ? `env ${snapshot.env} · ` : "";
    write(facts, `${which}step ${snapshot.step} · reward ${snapshot.reward} · return ${tile.return}`);
    write(ending, tile.ending);
    const action = setup.buttons.find(({ value }) => value === snapshot.action)?.name ?? snapshot.action;
    const ended = tile.previous && `last episode: ${tile.previous.ending}, return ${tile.previous.return}`;
    write(lastAction, ended ?? `last action: ${action ?? "none yet"}`);
    write(note, snapshot.note);
    drawRewind(snapshot);
    drawEnvChoice(snapshot);
    for (const [env, { drawCaption }] of tiles.entries()) drawCaption(snapshot.tiles[env], snapshot.env);
    for (const drawPanel of [drawPolicyOutputs, drawReturns, observation.drawNumbers, drawInfo]) drawPanel(snapshot);
    user?.drawLegal?.(snapshot);
    numbersAt = performance.now();
  }

  function drawSnapshot(snapshot, bitmaps) {
    tiles ??= addTiles(screen, model, snapshot.tiles.length);
    drawEnvChoice ??= addEnvChoice(envChoice, model, tiles.length);
    if (snapshot.trace) trace ??= addTrace(screen, setup);
    trace?.draw(snapshot);
    for (const [env, { drawPicture }] of tiles.entries()) drawPicture(snapshot.tiles[env], bitmaps.tiles[env]);
    observation.drawPictures(bitmaps.observations);
    const passing = model.get("_controls").playing && !snapshot.tiles[snapshot.env].ending;
    if (!passing || performance.now() - numbersAt >= NUMBERS_EVERY_MS) drawNumbers(snapshot);
    screen.dataset.snapshot = snapshot.number;
  }

  const snapshots = createDrawQueue(model, drawSnapshot, () => !body.disabled);
  return {
    draw() {
      // A screen reader announces each step that is taken by hand, but could not keep up with autoplay.
      assign(header, { ariaLive: model.get("_controls").playing ? "off" : "polite" });
      drawPlaybackControls();
      snapshots.refresh();
    },
    destroy() {
      snapshots.stop();
      trace?.destroy();
    },
  };
}

export default widget("rlnb-player", buildPlayer);
