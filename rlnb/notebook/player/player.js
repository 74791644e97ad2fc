// The player. player.py steps the env, and this draws its latest scene and reports how far it has got.
import { addChart, addLegend, plottable } from "../widgets/charts.js";
import { widget } from "../widgets/base.js";
import { add, addButton, addInput, addSelect, assign, paint, typed, write } from "../widgets/dom.js";
import { addPersonControls } from "./user_input.js";
import { addInfo, addObservation, addThoughts } from "./side_panels.js";
import { projector } from "./draw_queue.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4];
// Painting a canvas is cheap, but any change of text has the whole page laid out and painted again. So in play,
// the numbers change only about as often as they can be read.
const NUMBERS_EVERY_MS = 90;
const TERMINAL_COLOUR = new RegExp(`${String.fromCharCode(27)}\\[([\\d;]*)m`);

// Text envs mark the agent's place with terminal colours, which become highlights.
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
    if (count > 1) tile.onclick = () => model.send({ do: "watch", env });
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
        // Four to a row leave no room for the word.
        write(caption, `env ${env}: ${shown.ending || (count > 9 ? "" : "return ") + shown.return}`);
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
  const draw = (scene) => {
    holder.hidden = !scene.trace;
    const values = typed(scene.trace);
    const length = values.length / lines.length;
    const steps = Array.from({ length }, (_, i) => scene.position - length + 1 + i);
    if (length)
      chart.draw(lines.map((_, column) => [steps, plottable(steps.map((_, i) => values[i * lines.length + column]))]));
  };
  return { draw, destroy: chart.destroy };
}

function addTransport(parent, model, person) {
  const bar = add(parent, "div", "rlnb-toolbar");
  const play = addButton(bar, "Play", () => model.send({ do: model.get("_controls").playing ? "pause" : "play" }));
  play.className = "rlnb-primary";
  addButton(bar, "Step", () => model.send({ do: "step" }));
  addButton(bar, "Reset", () => model.send({ do: "reset", seed: seed.value === "" ? null : Number(seed.value) }));
  const seed = addInput(bar, "seed", { type: "number", min: 0, placeholder: "any" });
  const speeds = SPEEDS.map((speed) => [speed, `${speed}×`]);
  const speed = addSelect(bar, "speed", speeds, (value) => model.send({ do: "set", speed: Number(value) }));
  const policies = ["deterministic", "sampled"].map((name) => [name, `policy, ${name}`]);
  const actors = [...(model.get("_setup").has_policy ? policies : []), ["random", "random"]];
  const choose = (value) => (value === "person" ? person.takeOver() : model.send({ do: "set", actor: value }));
  const actor = addSelect(bar, "who acts", person ? [...actors, ["person", "you"]] : actors, choose);
  let shown = null;
  return () => {
    const controls = model.get("_controls");
    if (controls === shown) return;
    shown = controls;
    write(play, controls.playing ? "Pause" : "Play");
    speed.value = controls.speed;
    actor.value = controls.actor;
  };
}

function buildPlayer(model, body, redraw) {
  const setup = model.get("_setup");
  const header = add(body, "div", "rlnb-header");
  add(header, "b", "rlnb-title", setup.title + (setup.envs > 1 ? ` × ${setup.envs}` : ""));
  const facts = add(header, "span", "rlnb-facts");
  const ending = add(header, "span", "rlnb-state");
  const transport = add(body, "div");
  const columns = add(body, "div", "rlnb-columns");
  const [left, right] = [add(columns, "div", "rlnb-left"), add(columns, "div", "rlnb-right")];
  const screen = add(left, "div", "rlnb-screen");
  screen.setAttribute("role", "application");
  screen.setAttribute("aria-label", `${setup.title}. Keys act while this has the focus.`);
  const scrubber = addInput(left, "rewind", { type: "range", max: 0, className: "rlnb-scrubber" });
  scrubber.oninput = () => model.send({ do: "scrub", position: Number(scrubber.value) });
  const lastAction = add(left, "div", "rlnb-action");
  const drawTransport = addTransport(transport, model, addPersonControls(left, screen, model));
  const drawThoughts = addThoughts(right, setup);
  const observation = addObservation(right, setup, redraw);
  const drawInfo = addInfo(right);
  const note = add(body, "div", "rlnb-quiet");
  let [tiles, trace, numbersAt] = [null, null, 0];

  function drawNumbers(scene) {
    const tile = scene.tiles[scene.env];
    const which = setup.envs > 1 ? `env ${scene.env} · ` : "";
    write(facts, `${which}step ${scene.step} · reward ${scene.reward} · return ${tile.return}`);
    write(ending, tile.ending);
    const action = setup.buttons.find(({ value }) => value === scene.action)?.name ?? scene.action;
    write(lastAction, `last action: ${action ?? "none yet"}`);
    write(note, scene.note);
    if (!scrubber.matches(":active"))
      Object.assign(scrubber, { min: scene.first, max: scene.last, value: scene.position });
    for (const [env, { drawCaption }] of tiles.entries()) drawCaption(scene.tiles[env], scene.env);
    for (const drawPanel of [drawThoughts, observation.drawNumbers, drawInfo]) drawPanel(scene);
    numbersAt = performance.now();
  }

  function drawScene(scene, bitmaps) {
    tiles ??= addTiles(screen, model, scene.tiles.length);
    if (scene.trace) trace ??= addTrace(screen, setup);
    trace?.draw(scene);
    for (const [env, { drawPicture }] of tiles.entries()) drawPicture(scene.tiles[env], bitmaps.tiles[env]);
    observation.drawPictures(bitmaps.observations);
    const passing = model.get("_controls").playing && !scene.tiles[scene.env].ending;
    if (!passing || performance.now() - numbersAt >= NUMBERS_EVERY_MS) drawNumbers(scene);
    screen.dataset.scene = scene.number;
  }

  const scenes = projector(model, drawScene, () => !body.disabled);
  return {
    draw() {
      drawTransport();
      scenes.refresh();
    },
    destroy() {
      scenes.stop();
      trace?.destroy();
    },
  };
}

export default widget("rlnb-player", buildPlayer);
