"""`rlnb.play`: stepping an env by hand, at random, or with a policy."""

import math
import threading
import time
from operator import itemgetter
from typing import Any

import numpy as np

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.notebook.arguments import require_model
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.palette import PALETTE
from rlnb.notebook.player.action_controls import describe_controls
from rlnb.notebook.player.snapshots import TRACED_NUMBERS, ObservationParts, Reel, make_scene
from rlnb.notebook.player.throttle import Flow
from rlnb.notebook.stepping.action_sampler import Chooser
from rlnb.notebook.stepping.env_copies import CannotCopyError
from rlnb.notebook.stepping.env_runner import Stage
from rlnb.notebook.stepping.isolation import is_training
from rlnb.notebook.stepping.labels import MOST_ACTIONS, action_names, output_names
from rlnb.notebook.stepping.policy_outputs import think
from rlnb.notebook.stepping.rendering import Frame
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import View, synced
from rlnb.spaces import Obs, layout, map_arrays
from rlnb.training.agent import BaseAlgorithm
from rlnb.vec.base import tile_images

# No screen shows scenes that come faster than this.
SHORTEST_GAP = 1 / 70
REST_AFTER_EPISODE = 0.8


def play(env: Any, model: Any = None) -> "Player":
    """Show a widget that steps an env, with what the policy thinks beside it.

    Args:
        env: An id, a function that makes an env, an env or a vec env. A model's training env is copied.
        model: A model to choose the actions. Without one they are random, or yours.
    """
    if isinstance(env, BaseAlgorithm):
        raise UsageError("rlnb.play takes the env first and the model second: rlnb.play(model.env, model).")
    if model is not None:
        require_model("rlnb.play", model)
    try:
        stage = Stage(env, model)
    except CannotCopyError as reason:
        raise UsageError(
            f"A model trains on this env, so rlnb.play would play a copy, but {reason}. "
            "Pass its id, or a function that makes another one."
        ) from None
    return Player(stage)._show()


class Player(View):
    """What `rlnb.play` returns.

    Attributes:
        observation: The latest raw observation, or the batch of them for a vec env.
        frame: The latest rendering: an RGB array, a text, or None. A vec env's pictures are tiled.
    """

    _esm, _css = load_js(__file__), load_css(__file__)
    _setup, _controls, _scene = synced(), synced(), synced()

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self._stage, self._model, self._space = stage, stage.model, stage.env.action_space
        self._parts, self._reel, self._chooser = ObservationParts(stage), Reel(), Chooser(self._space)
        self._frames: list[Frame] = []
        self._watched, self._flow = 0, Flow()
        self._held_action: Any = None
        self._news, self._showing = threading.Condition(), threading.RLock()
        self._autoplay: threading.Thread | None = None
        self._controls = {"playing": False, "speed": 1, "actor": "random" if self._model is None else "deterministic"}
        actions = action_names(stage.core, self._space)
        scaled = getattr(self._model and self._model.get_vec_normalize_env(), "norm_reward", False)
        self._setup = {
            "title": stage.name if self._model is None else f"{type(self._model).__name__} on {stage.name}",
            "envs": stage.num_envs,
            "has_policy": self._model is not None,
            "value_label": "value, in scaled rewards" if scaled else "value",
            "observations": self._parts.names,
            "observation_total": self._parts.total,
            "pictures": self._parts.picture_names,
            "outputs": output_names(actions, self._space)[:MOST_ACTIONS],
            "colors": PALETTE[:TRACED_NUMBERS],
            **describe_controls(actions, self._space),
        }
        try:
            self.reset()
        except Exception:
            if notebook_shell() is None or self._still:
                self.close()
                raise

    @property
    def observation(self) -> Obs:
        obs = self._stage.obs
        return obs if obs is None or self._stage.batched else map_arrays(itemgetter(0), obs)

    @property
    def frame(self) -> Frame:
        frames: list[Any] = self._frames
        if len(frames) < 2:
            return frames[0] if frames else None
        return "\n".join(frames) if isinstance(frames[0], str) else tile_images(frames)

    def reset(self, seed: int | None = None) -> None:
        """Start a new episode. A seed fixes it, and the random and sampled actions in it."""
        with self._reporting(), self._stage.turn():
            self._begin(checks.optional(checks.seed)("seed", seed))
            self._publish()

    def step(self, action: Any = None) -> None:
        """Take this action, one for each env of a vec env, or else the chosen actor's. An ended episode is reset."""
        actions = None if action is None else self._checked(action if self._stage.batched else [action])
        with self._reporting(), self._stage.turn():
            if self._stage.over:
                self._begin(None)
            self._advance(actions)
            self._publish()

    def _checked(self, actions: Any) -> Any:
        space, count = self._space, self._stage.num_envs
        if not hasattr(actions, "__len__") or len(actions) != count:
            raise UsageError(f"step needs one action for each of the {count} envs, in a list. It got {actions!r}.")
        converted = [_as_member(action, space) for action in actions]
        return converted if space.shape is None else np.array(converted)

    def _begin(self, seed: int | None) -> None:
        if seed is not None:
            self._chooser = Chooser(self._space, seed)
        self._stage.reset(seed)
        self._record(Reel())

    def _advance(self, actions: Any = None) -> None:
        stage, actor = self._stage, self._controls["actor"]
        if actions is None and actor == "person" and self._held_action is not None:
            actions = self._checked([self._held_action] * stage.num_envs)
        elif actions is None and actor in ("deterministic", "sampled"):
            actions = self._chooser.by_policy(self._model, self._inputs()[0], actor == "deterministic")
        stage.step(self._chooser.at_random(stage.num_envs) if actions is None else actions)
        self._record(self._reel)

    def _inputs(self) -> tuple[Obs, bool]:
        """The observations as the policy gets them, and whether statistics have changed them."""
        obs, model, own = self._stage.obs, self._model, self._stage.normalizer
        if model is not None and (statistics := model.get_vec_normalize_env()) is not None:
            return model._observe(obs), statistics.norm_obs
        if (
            own is not None
            and own.norm_obs
            and layout(own.observation_space) == layout(self._stage.env.observation_space)
        ):
            return own.normalize_obs(obs), True
        return obs, False

    def _record(self, reel: Reel) -> None:
        inputs, normalised = self._inputs()
        self._frames = self._stage.frames()
        thoughts = None if self._model is None else think(self._model, inputs)
        scene = make_scene(self._stage, self._parts, self._frames, inputs if normalised else None, thoughts)
        with self._showing:
            reel.add(scene)
            self._reel = reel

    def _publish(self, position: int | None = None) -> None:
        with self._showing:
            if self._reel.last >= 0:
                view = self._reel.view(self._reel.last if position is None else position, self._watched)
                with self._news:
                    stamp = self._flow.stamp(time.monotonic())
                self._scene = view | stamp | {"note": self._stage.drawing_error}

    def _adjust(self, **changes: Any) -> None:
        with self._news:
            self._controls = self._controls | changes
            self._news.notify_all()

    def _do_step(self) -> None:
        self._do_pause()
        self.step()

    def _do_reset(self, seed: int | None) -> None:
        self.reset(seed)

    def _do_set(self, **changes: Any) -> None:
        self._adjust(**changes)

    def _do_act(self, action: Any, step: bool, take_over: bool) -> None:
        """The person's action holds until the next. While playing, it is taken at the pace of the episode."""
        self._held_action = action
        if take_over:
            self._adjust(actor="person")
        if step and not self._controls["playing"]:
            self.step()

    def _do_scrub(self, position: int) -> None:
        self._do_pause()
        self._publish(position)

    def _do_watch(self, env: int) -> None:
        self._watched = env
        self._publish(None if self._controls["playing"] else self._scene["position"])

    def _do_seen(self, number: int, sent: float) -> None:
        with self._news:
            self._flow.answered(number, sent, time.monotonic())
            self._news.notify_all()

    def _do_play(self) -> None:
        self._do_pause()
        self._problem = {}
        self._flow.start()
        self._adjust(playing=True)
        self._autoplay = threading.Thread(target=self._keep_playing, name="rlnb-player", daemon=True)
        self._autoplay.start()

    def _do_pause(self) -> None:
        self._adjust(playing=False)
        if self._autoplay is not None:
            self._autoplay.join()
            self._autoplay = None

    def _wait(self, until: float) -> bool:
        """Wait for this time and for the browser, and say whether to play on."""
        with self._news:
            while self._controls["playing"]:
                now = time.monotonic()
                left = max(until, self._flow.next_at) - now
                if left <= 0 and not self._flow.is_stalled(now):
                    return True
                self._news.wait(left if left > 0 else None)
        return False

    def _keep_playing(self) -> None:
        stage, due, published = self._stage, time.monotonic(), -math.inf
        try:
            while self._wait(due):
                with stage.turn(unattended=True):
                    began = time.monotonic()
                    self._begin(None) if stage.over else self._advance()
                now = time.monotonic()
                if stage.over or now - published >= SHORTEST_GAP or self._gap() >= SHORTEST_GAP:
                    published = now
                    self._publish()
                # A little lateness is made up, so the mean rate is right. A stall is not.
                due = max(due, now - 0.1) + self._gap() + REST_AFTER_EPISODE * stage.over
                if self._model is not None and is_training(self._model):
                    due = max(due, now + (now - began))  # Training gets at least half the time.
        except Exception as error:
            self._report(error)
            self._adjust(playing=False)
        self._publish()

    def _gap(self) -> float:
        return 1 / (self._stage.fps * self._controls["speed"])

    def _picture(self) -> bytes:
        from rlnb.notebook.player.picture import draw_scene

        return draw_scene(self._setup, self._scene)

    def _release(self) -> None:
        self._do_pause()
        self._stage.close()
        self._reel = Reel()

    def __repr__(self) -> str:
        return f"<Player of {self._setup['title']}, at step {self._scene.get('step', 0)}>"


def _as_member(action: Any, space: Any) -> Any:
    """The action in the space's own shape and type. Nothing is rounded or clipped to make it fit."""
    member = action
    try:
        if space.shape is not None:
            member = np.reshape(action, space.shape).astype(space.dtype)
        if space.contains(member) and (space.shape is None or np.allclose(np.ravel(member), np.ravel(action))):
            return member
    except (TypeError, ValueError):
        pass
    raise UsageError(f"{action!r} is not in the env's action space, {space}. Give one that is, or leave it out.")
