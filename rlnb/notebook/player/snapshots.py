"""Snapshots, each holding what the player shows for one env step, and a bounded buffer of them for rewinding."""

import math
import pickle
import reprlib
from collections import deque
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.notebook.stepping.env_runner import MAX_RENDERED_ENVS, EnvRunner
from rlnb.notebook.stepping.images import encode_frame
from rlnb.notebook.stepping.labels import MAX_ACTIONS, dimension_names, leaf_name
from rlnb.notebook.stepping.policy_outputs import PolicyOutputs
from rlnb.notebook.stepping.rendering import Frame
from rlnb.spaces import Obs, is_image_space, is_image_space_channels_first, leaves, pick

MAX_NUMBERS = 512
MAX_SNAPSHOTS, MAX_BYTES = 1000, 32 * 2**20
FRAME_PIXELS, RETURN_BINS = 640, 24
TRACED_STEPS, TRACED_NUMBERS = 100, 6
_MAX_TEXT_LENGTH, _MAX_INFO_ENTRIES = 8000, 30


def format_value(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        return "[" + ", ".join(map(format_value, value.flat[:6])) + (", …]" if value.size > 6 else "]")
    return str(value)[:200] if isinstance(value, str | np.generic) else reprlib.repr(value)


class ObservationParts:
    """Splits observations into named numbers, images, and text for anything else."""

    def __init__(self, runner: EnvRunner) -> None:
        every = dict(leaves(runner.env.observation_space))
        self._pictures = {path: leaf for path, leaf in every.items() if is_image_space(leaf)}
        self._others = [path for path, leaf in every.items() if leaf.shape is None]
        self._numbers = {p: leaf for p, leaf in every.items() if p not in self._pictures and p not in self._others}
        self._numbers_per_leaf = max(1, MAX_NUMBERS // max(1, len(self._numbers)))
        self.names = [
            name
            for p, leaf in self._numbers.items()
            for name in dimension_names(runner.base_env, p, leaf.shape, self._numbers_per_leaf)
        ]
        self.total = sum(math.prod(leaf.shape) for leaf in self._numbers.values())
        self.picture_names = [leaf_name(path) for path in self._pictures]

    def numbers(self, obs: Obs, index: int) -> bytes:
        return b"".join(
            np.ravel(pick(obs, p)[index])[: self._numbers_per_leaf].astype("<f4").tobytes() for p in self._numbers
        )

    def pictures(self, obs: Obs, index: int) -> list[np.ndarray]:
        """Stacked frames are laid side by side."""
        found = []
        for path, leaf in self._pictures.items():
            image = pick(obs, path)[index]
            image = np.moveaxis(image, 0, -1) if is_image_space_channels_first(leaf) else image
            channels = image.shape[2]
            frames = np.split(image, channels if channels % 3 else channels // 3, axis=2)[-8:]
            gap = np.full_like(frames[0][:, :2], 255)
            found.append(np.hstack([part for frame in frames for part in (gap, frame)][1:]))
        return found

    def texts(self, obs: Obs, index: int) -> list[list[str]]:
        return [[leaf_name(path), format_value(pick(obs, path)[index])] for path in self._others]


def make_snapshot(
    runner: EnvRunner, parts: ObservationParts, frames: list[Frame], inputs: Obs, outputs: PolicyOutputs | None
) -> dict[str, Any]:
    """The current step, as a tile and details for each env. `inputs` are the normalised observations, or None."""
    count = min(runner.num_envs, MAX_RENDERED_ENVS)
    pixels = FRAME_PIXELS // math.ceil(math.sqrt(count))
    details, tiles = [], []
    for index in range(count):
        pictures = [encode_frame(picture, FRAME_PIXELS) for picture in parts.pictures(runner.obs, index)]
        hidden = ("TimeLimit.truncated", "terminal_observation")
        info = [[str(key)[:80], format_value(value)] for key, value in runner.infos[index].items() if key not in hidden]
        step, total, ending = int(runner.lengths[index]), format_value(runner.returns[index]), runner.endings[index]
        tile: dict[str, Any] = {"return": total, "ending": ending}
        if ending and not runner.needs_reset:
            # A vec env has already reset this env, so the frame and the observation begin the next episode.
            step, tile = 0, {"return": "0", "ending": "", "previous": tile}
        if frames and isinstance(frame := frames[index], np.ndarray):
            tile["picture"] = encode_frame(frame, pixels)
        elif frames:
            tile["text"] = str(frames[index])[:_MAX_TEXT_LENGTH]
        elif pictures:
            tile["picture"] = pictures[0]
        tiles.append(tile)
        detail = {
            "step": step,
            "reward": format_value(runner.rewards[index]),
            "action": None if runner.actions is None else _format_action(runner.actions[index]),
            "raw": parts.numbers(runner.obs, index),
            "normalised": None if inputs is None else parts.numbers(inputs, index),
            "pictures": pictures,
            "texts": parts.texts(runner.obs, index),
            "info": info[:_MAX_INFO_ENTRIES],
            "illegal": _illegal_choices(runner, index),
        }
        details.append(detail if outputs is None else detail | {"policy": _pack_outputs(outputs, index)})
    return {"tiles": tiles, "details": details}


def _illegal_choices(runner: EnvRunner, index: int) -> list[int]:
    """By their places among the policy's outputs. A MultiBinary switch is listed if it may not be 1."""
    if runner.masks is None:
        return []
    mask = runner.masks[index, 1::2] if isinstance(runner.env.action_space, spaces.MultiBinary) else runner.masks[index]
    return np.flatnonzero(~mask[:MAX_ACTIONS]).tolist()


def _histograms(quantiles: np.ndarray) -> dict[str, Any] | None:
    """Each row's share of its quantiles in each bin of one common range."""
    if not np.isfinite(quantiles).all():
        return None
    edges = np.histogram_bin_edges(quantiles.astype(float), RETURN_BINS)
    shares = [np.histogram(row, edges)[0] / len(row) for row in quantiles[:MAX_ACTIONS]]
    return {"low": edges[0], "high": edges[-1], "bins": RETURN_BINS, "shares": np.array(shares, "<f4").tobytes()}


def _format_action(action: Any) -> int | str:
    return int(action) if isinstance(action, int | np.integer) else format_value(action)


def _pack_outputs(outputs: PolicyOutputs, index: int) -> dict[str, Any]:
    # Sent as bytes, because JSON cannot represent NaN.
    def packed(table: np.ndarray | None) -> bytes | None:
        return None if table is None else table[index, :MAX_ACTIONS].astype("<f4").tobytes()

    value = format_value(outputs.values[index])
    return {
        "kind": outputs.kind,
        "value": value,
        "numbers": packed(outputs.numbers),
        "spreads": packed(outputs.spreads),
        "returns": None if outputs.quantiles is None else _histograms(outputs.quantiles[index]),
    }


class SnapshotBuffer:
    """The most recent snapshots, across episodes. Their positions count from the first that was ever added."""

    def __init__(self) -> None:
        self._snapshots: deque[tuple[dict[str, Any], int]] = deque()
        self.first, self.last, self.size = 0, -1, 0

    def __getitem__(self, position: int) -> dict[str, Any]:
        return self._snapshots[position - self.first][0]

    def add(self, snapshot: dict[str, Any], replace_last: bool = False) -> None:
        if replace_last and self._snapshots:
            self.last, self.size = self.last - 1, self.size - self._snapshots.pop()[1]
        self._snapshots.append((snapshot, len(pickle.dumps(snapshot))))
        self.last, self.size = self.last + 1, self.size + self._snapshots[-1][1]
        while len(self._snapshots) > MAX_SNAPSHOTS or (self.size > MAX_BYTES and len(self._snapshots) > 1):
            self.first, self.size = self.first + 1, self.size - self._snapshots.popleft()[1]

    def view(self, position: int, env: int) -> dict[str, Any]:
        """Every env's tile and one env's details. An env that cannot render gets a trace of its observations."""
        position = min(max(position, self.first), self.last)
        snapshot = self[position]
        view = {"tiles": snapshot["tiles"], **snapshot["details"][env]}
        if not snapshot["tiles"][env].keys() & {"picture", "text"}:
            past = range(max(self.first, position - min(view["step"], TRACED_STEPS - 1)), position + 1)
            rows = (self[earlier]["details"][env]["raw"] for earlier in past)
            view["trace"] = b"".join(row[: 4 * TRACED_NUMBERS] for row in rows)
        return view | {"position": position, "first": self.first, "last": self.last, "env": env}
