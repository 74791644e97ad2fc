"""`rlnb.play`: stepping an env from the keyboard, at random, or with a policy.

A key press reaches the env in four steps:

1. `user_input.js` maps the key to an action, using the key bindings of `action_controls.py`.
2. It sends `{do: "act", ...}`, which `widgets/base.py` dispatches to `Player._do_act`.
3. `Player._advance` passes the action to `EnvRunner.step` (`stepping/env_runner.py`), which steps the env.
4. The result becomes a snapshot (`snapshots.py`), which `player.js` draws.
"""

import math
import threading
import time
from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.masks import MaskLayout
from rlnb.nets.ppo_variants.recurrent import RNNStates
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.palette import PALETTE
from rlnb.notebook.player.action_controls import describe_controls
from rlnb.notebook.player.recorder import EpisodeRecorder
from rlnb.notebook.player.snapshots import TRACED_NUMBERS, ObservationParts, SnapshotBuffer, make_snapshot
from rlnb.notebook.player.throttle import Throttle
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.notebook.stepping.action_sampler import ActionSampler, has_own_predict
from rlnb.notebook.stepping.env_copies import CannotCopyError
from rlnb.notebook.stepping.env_runner import EnvRunner
from rlnb.notebook.stepping.isolation import is_training
from rlnb.notebook.stepping.labels import MAX_ACTIONS, action_names, output_names
from rlnb.notebook.stepping.policy_outputs import carried_state, compute_policy_outputs, policy_version
from rlnb.notebook.stepping.rendering import Frame
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import NotebookWidget, synced
from rlnb.spaces import Obs, layout, map_arrays
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.policies import as_action, is_model, labelled, name_of, require_policy
from rlnb.vec.base import tile_images

# Screens cannot show snapshots faster than this.
MIN_SEND_INTERVAL = 1 / 70
PAUSE_AFTER_EPISODE = 0.8
OWN_PREDICT_NOTE = "Your predict() chooses the actions. The next action and value shown are the network's."
OLD_POLICY_NOTE = "The model has changed since this step. The next action and value shown are those that it had then."
CHECK_POLICY_SECONDS = 0.5


def play(env: Any, model: Any = None) -> "Player":
    """Show a widget that steps an env, with a model's action distribution and value beside it.

    Args:
        env: An id, a function that makes an env, an env or a vec env. A model's training env is copied.
        model: What chooses the actions: a model, a function from one raw observation to an action, an object with
            `predict`, or an exported file. A dict of labels and those lets you switch between them, on the same seed.
            Without one the actions are random, or yours.
    """
    if isinstance(env, BaseAlgorithm):
        raise UsageError("rlnb.play takes the env first and the model second: rlnb.play(model.env, model).")
    if isinstance(model, Mapping):
        policies = labelled("The policies", model)
    else:
        policies = {} if model is None or is_model(model) else {name_of(model): model}
    for label, policy in policies.items():
        require_policy(f"The policy {label!r}", policy)
    try:
        runner = EnvRunner(env, next(filter(is_model, [model, *policies.values()]), None))
    except CannotCopyError as reason:
        raise UsageError(
            f"A model trains on this env, so rlnb.play would play a copy, but {reason}. "
            "Pass its id, or a function that makes another one."
        ) from None
    return Player(runner, policies)._show()


class Player(NotebookWidget):
    """What `rlnb.play` returns.

    Attributes:
        observation: The latest raw observation, or the batch of them for a vec env.
        frame: The latest rendering: an RGB array, a text, or None. A vec env's frames are tiled.
        episodes: Those that were kept, each a dict of "observations", "actions" and "rewards", as `imitate` takes them.
    """

    _esm, _css = load_js(__file__), load_css(__file__)
    _setup, _controls, _snapshot = synced(), synced(), synced()

    def __init__(self, runner: EnvRunner, policies: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        # By the name of each one's actor. The model whose outputs are shown is the "deterministic" one.
        given = {
            label: each for label, each in (policies or {}).items() if not (isinstance(each, str) and each == "random")
        }
        self._others = {f"policy {label}": each for label, each in given.items() if each is not runner.model}
        self._recorder, self._seed = EpisodeRecorder(runner), 0
        self.episodes = self._recorder.kept
        self._runner, self._model, self._space = runner, runner.model, runner.env.action_space
        self._parts, self._buffer = ObservationParts(runner), SnapshotBuffer()
        self._sampler = ActionSampler(self._space)
        self._frames: list[Frame] = []
        self._selected_env, self._throttle = 0, Throttle()
        self._held_action: Any = None
        # What the policy made of the latest observations, and a recurrent one's state before them.
        self._policy_outputs: Any = None
        self._memory: RNNStates | None = None
        self._changed, self._buffer_lock = threading.Condition(), threading.RLock()
        self._autoplay: threading.Thread | None = None
        self._timer: RefreshTimer | None = None
        self._polled_version: int | None = None
        own = next((label for label, each in given.items() if each is runner.model), "policy")
        actors = [[name, f"{own}, {name}"] for name in ("deterministic", "sampled") if self._model is not None]
        actors += [*([name, name.removeprefix("policy ")] for name in self._others), ["random", "random"]]
        self._controls = {"playing": False, "speed": 1, "actor": actors[0][0], "kept": 0}
        actions = action_names(runner.base_env, self._space)
        scaled = getattr(self._model and self._model.get_vec_normalize_env(), "norm_reward", False)
        self._setup = {
            "title": runner.name if self._model is None else f"{type(self._model).__name__} on {runner.name}",
            "envs": runner.num_envs,
            "actors": actors,
            "value_label": "value, in scaled rewards" if scaled else "value",
            "observations": self._parts.names,
            "observation_total": self._parts.total,
            "pictures": self._parts.picture_names,
            "outputs": output_names(actions, self._space)[:MAX_ACTIONS],
            "colors": PALETTE[:TRACED_NUMBERS],
            **describe_controls(actions, self._space),
        }
        try:
            self.reset()
        except Exception:
            if notebook_shell() is None or self._static:
                self.close()
                raise
        if self._model is not None and not self._static and notebook_shell() is not None:
            self._timer = RefreshTimer(self._poll_policy, CHECK_POLICY_SECONDS)

    @property
    def observation(self) -> Obs:
        obs = self._runner.obs
        return obs if obs is None or self._runner.batched else map_arrays(itemgetter(0), obs)

    @property
    def frame(self) -> Frame:
        frames: list[Any] = self._frames
        if len(frames) < 2:
            return frames[0] if frames else None
        return "\n".join(frames) if isinstance(frames[0], str) else tile_images(frames)

    def reset(self, seed: int | None = None) -> None:
        """Start a new episode. A seed fixes it, and the random and sampled actions in it."""
        with self._showing_errors(), self._runner.exclusive():
            self._start_episode(checks.optional(checks.seed)("seed", seed))
            self._publish()

    def step(self, action: Any = None) -> None:
        """Take one step, with this action or else with that of the selected actor.

        A vec env needs one action for each of its envs. If the episode has ended, the env is reset first.
        """
        actions = None if action is None else self._checked_actions(action if self._runner.batched else [action])
        with self._showing_errors(), self._runner.exclusive():
            if self._runner.needs_reset:
                self._start_episode(None)
            self._advance(actions)
            self._publish()

    def keep(self) -> None:
        """Add the present episode, as far as it has got, to `episodes`."""
        with self._showing_errors(), self._runner.exclusive():
            self._recorder.keep()
        self._update_controls(kept=len(self.episodes))

    def _checked_actions(self, actions: Any) -> Any:
        space, count = self._space, self._runner.num_envs
        if not hasattr(actions, "__len__") or len(actions) != count:
            raise UsageError(f"step needs one action for each of the {count} envs, in a list. It got {actions!r}.")
        converted = [_convert_action(action, space) for action in actions]
        return converted if space.shape is None else np.array(converted)

    def _start_episode(self, seed: int | None) -> None:
        if self._others:  # Each episode then has a seed, so that another policy can play it too.
            self._seed = seed = int(np.random.default_rng().integers(2**30)) if seed is None else seed
        if seed is not None:
            self._sampler = ActionSampler(self._space, seed)
        self._sampler.state = self._memory = None
        is_unplayed = self._runner.obs is not None and self._runner.actions is None
        self._runner.reset(seed)
        self._recorder.restart()
        self._frames = self._runner.frames()
        self._take_snapshot(replace_last=is_unplayed)

    def _advance(self, actions: Any = None) -> None:
        runner, actor, model = self._runner, self._controls["actor"], self._model
        if actions is None and actor == "user" and self._held_action is not None:
            actions = self._checked_actions([self._held_action] * runner.num_envs)
            if runner.masks is not None and not MaskLayout(self._space).allows(runner.masks, actions).all():
                return  # The game waits for a legal move.
        is_policys_turn = actions is None and actor in ("deterministic", "sampled")
        # A policy with memory must see every observation, whoever acts.
        if model is not None and (is_policys_turn or self._policy_outputs.next_state is not None):
            inputs, starts = self._policy_inputs()[0], runner.episode_starts
            chosen = self._sampler.policy_actions(model, inputs, actor != "sampled", starts, runner.masks)
            actions = chosen if is_policys_turn else actions
        if actions is None and actor in self._others:
            actions = self._sampler.actions_of(self._others[actor], runner)
        self._recorder.step(self._sampler.random_actions(runner.num_envs, runner.masks) if actions is None else actions)
        self._memory = carried_state(self._policy_outputs, runner.episode_starts & (not runner.needs_reset))
        self._frames = runner.frames()
        self._take_snapshot()

    def _policy_inputs(self) -> tuple[Obs, bool]:
        """The observations as the policy receives them, and whether they were normalised."""
        obs, model, env_normalizer = self._runner.obs, self._model, self._runner.normalizer
        if model is not None and (statistics := model.get_vec_normalize_env()) is not None:
            return model._observe(obs), statistics.norm_obs
        if (
            env_normalizer is not None
            and env_normalizer.norm_obs
            and layout(env_normalizer.observation_space) == layout(self._runner.env.observation_space)
        ):
            return env_normalizer.normalize_obs(obs), True
        return obs, False

    def _take_snapshot(self, replace_last: bool = False) -> None:
        inputs, normalised = self._policy_inputs()
        model, masks = self._model, self._runner.masks
        outputs = None if model is None else compute_policy_outputs(model, inputs, masks, self._memory)
        self._policy_outputs = outputs
        snapshot = make_snapshot(self._runner, self._parts, self._frames, inputs if normalised else None, outputs)
        snapshot["policy_version"] = None if self._model is None else policy_version(self._model)
        with self._buffer_lock:
            self._buffer.add(snapshot, replace_last)

    def _poll_policy(self) -> None:
        self._refresh_outputs(wait_for_rest=True)

    def _refresh_outputs(self, wait_for_rest: bool) -> None:
        """Compute the latest snapshot again if the model has changed since.

        Only rlnb's training can be held at a safe point. A loop of the user's own is left to finish first.
        """
        if self._model is None or self._buffer.last < 0:
            return
        try:
            version, earlier = policy_version(self._model), self._polled_version
            self._polled_version = version
            with self._buffer_lock:
                is_current = version == self._buffer[self._buffer.last]["policy_version"]
            if is_current or (wait_for_rest and version != earlier and not is_training(self._model)):
                return
            with self._runner.exclusive(background=True), self._buffer_lock:
                self._take_snapshot(replace_last=True)
                self._publish_again()
        except Exception as error:
            self._show_error(error)

    def _publish_again(self) -> None:
        with self._buffer_lock:
            self._publish(None if self._controls["playing"] else self._snapshot.get("position"))

    def _publish(self, position: int | None = None) -> None:
        with self._buffer_lock:
            if self._buffer.last >= 0:
                view = self._buffer.view(self._buffer.last if position is None else position, self._selected_env)
                with self._changed:
                    stamp = self._throttle.stamp(time.monotonic())
                shown, latest = (self._buffer[view[which]]["policy_version"] for which in ("position", "last"))
                overridden = self._model is not None and has_own_predict(self._model)
                note = self._runner.render_error or OLD_POLICY_NOTE * (shown != latest) or OWN_PREDICT_NOTE * overridden
                self._snapshot = view | stamp | {"note": note}

    def _update_controls(self, **changes: Any) -> None:
        with self._changed:
            self._controls = self._controls | changes
            self._changed.notify_all()

    def _do_step(self) -> None:
        self._do_pause()
        self.step()

    def _do_reset(self, seed: int | None) -> None:
        self.reset(seed)

    def _do_set(self, **changes: Any) -> None:
        self._update_controls(**changes)
        if self._others and changes.get("actor", "user") != "user":
            self.reset(self._seed)

    def _do_keep(self) -> None:
        self.keep()

    def _do_act(self, action: Any, step: bool, take_over: bool) -> None:
        """Handle a key press, an action button or an action slider.

        The action is held until the next one arrives. During autoplay, the autoplay thread takes it at its next step.
        """
        self._held_action = action
        if take_over:
            self._update_controls(actor="user")
        if step and not self._controls["playing"]:
            self.step()

    def _do_rewind(self, position: int) -> None:
        self._do_pause()
        self._publish(position)

    def _do_select_env(self, env: int) -> None:
        self._selected_env = env
        self._publish_again()

    def _do_acknowledge(self, number: int, sent: float) -> None:
        with self._changed:
            self._throttle.acknowledge(number, sent, time.monotonic())
            self._changed.notify_all()

    def _do_play(self) -> None:
        self._do_pause()
        self._error = {}
        self._throttle.start()
        self._update_controls(playing=True)
        self._autoplay = threading.Thread(target=self._autoplay_loop, name="rlnb-player", daemon=True)
        self._autoplay.start()

    def _do_pause(self) -> None:
        self._update_controls(playing=False)
        if self._autoplay is not None:
            self._autoplay.join()
            self._autoplay = None

    def _wait(self, until: float) -> bool:
        """Wait until this time and until the browser has caught up. Return whether autoplay should continue."""
        with self._changed:
            while self._controls["playing"]:
                now = time.monotonic()
                left = max(until, self._throttle.next_at) - now
                if left <= 0 and not self._throttle.is_stalled(now):
                    return True
                self._changed.wait(left if left > 0 else None)
        return False

    def _autoplay_loop(self) -> None:
        runner, due, published = self._runner, time.monotonic(), -math.inf
        try:
            while self._wait(due):
                with runner.exclusive(background=True):
                    began = time.monotonic()
                    if runner.needs_reset:
                        self._start_episode(None)
                    else:
                        self._advance()
                now = time.monotonic()
                if runner.needs_reset or max(now - published, self._step_interval()) >= MIN_SEND_INTERVAL:
                    published = now
                    self._publish()
                # Catch up on at most 0.1 s, so that the mean rate is right but a long stall causes no burst of steps.
                due = max(due, now - 0.1) + self._step_interval() + PAUSE_AFTER_EPISODE * runner.needs_reset
                if self._model is not None and is_training(self._model):
                    due = max(due, now + (now - began))  # Training gets at least half the time.
        except Exception as error:
            self._show_error(error)
            self._update_controls(playing=False)
        self._publish()

    def _step_interval(self) -> float:
        return 1 / (self._runner.fps * self._controls["speed"])

    def _picture(self) -> bytes:
        from rlnb.notebook.player.picture import draw_snapshot

        return draw_snapshot(self._setup, self._snapshot)

    def _release(self) -> None:
        self._do_pause()
        if self._timer is not None:
            self._timer.stop()
        if self._outputs:
            self._refresh_outputs(wait_for_rest=False)  # For the picture that replaces the widget.
        self._runner.close()
        self._buffer = SnapshotBuffer()

    def __repr__(self) -> str:
        return f"<Player of {self._setup['title']}, at step {self._snapshot.get('step', 0)}>"


def _convert_action(action: Any, space: Any) -> Any:
    if (member := as_action(action, space)) is not None:
        return member
    raise UsageError(f"{action!r} is not in the env's action space, {space}. Give one that is, or leave it out.")
