"""One moment of an episode as the browser shows it, and a bounded reel of them to scrub through."""

import math
import pickle
import reprlib
from collections import deque
from typing import Any

import numpy as np

from rlnb.notebook.stepping.env_runner import MOST_DRAWN, Stage
from rlnb.notebook.stepping.images import encode
from rlnb.notebook.stepping.labels import MOST_ACTIONS, dimension_names, leaf_name
from rlnb.notebook.stepping.policy_outputs import Thoughts
from rlnb.notebook.stepping.rendering import Frame
from rlnb.spaces import Obs, is_image_space, is_image_space_channels_first, leaves, pick

MOST_NUMBERS = 512
MOST_SCENES, MOST_BYTES = 1000, 32 * 2**20
FRAME_PIXELS = 640
TRACED_STEPS, TRACED_NUMBERS = 100, 6
_LONGEST_TEXT, _MOST_INFO = 8000, 30


def brief(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        return "[" + ", ".join(map(brief, value.flat[:6])) + (", …]" if value.size > 6 else "]")
    return str(value)[:200] if isinstance(value, str | np.generic) else reprlib.repr(value)


class ObservationParts:
    """Splits observations into named numbers, pictures, and anything else as text."""

    def __init__(self, stage: Stage) -> None:
        every = dict(leaves(stage.env.observation_space))
        self._pictures = {path: leaf for path, leaf in every.items() if is_image_space(leaf)}
        self._others = [path for path, leaf in every.items() if leaf.shape is None]
        self._numbers = {p: leaf for p, leaf in every.items() if p not in self._pictures and p not in self._others}
        self._each = max(1, MOST_NUMBERS // max(1, len(self._numbers)))
        self.names = [
            name for p, leaf in self._numbers.items() for name in dimension_names(stage.core, p, leaf.shape, self._each)
        ]
        self.total = sum(math.prod(leaf.shape) for leaf in self._numbers.values())
        self.picture_names = [leaf_name(path) for path in self._pictures]

    def numbers(self, obs: Obs, index: int) -> bytes:
        return b"".join(np.ravel(pick(obs, p)[index])[: self._each].astype("<f4").tobytes() for p in self._numbers)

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
        return [[leaf_name(path), brief(pick(obs, path)[index])] for path in self._others]


def make_scene(
    stage: Stage, parts: ObservationParts, frames: list[Frame], inputs: Obs, thoughts: Thoughts | None
) -> dict[str, Any]:
    """`inputs` are the normalised observations, or None."""
    count = min(stage.num_envs, MOST_DRAWN)
    pixels = FRAME_PIXELS // math.ceil(math.sqrt(count))
    details, tiles = [], []
    for index in range(count):
        pictures = [encode(picture, FRAME_PIXELS) for picture in parts.pictures(stage.obs, index)]
        hidden = ("TimeLimit.truncated", "terminal_observation")
        info = [[str(key)[:80], brief(value)] for key, value in stage.infos[index].items() if key not in hidden]
        tile: dict[str, Any] = {"return": brief(stage.returns[index]), "ending": stage.endings[index]}
        if frames and isinstance(frame := frames[index], np.ndarray):
            tile["picture"] = encode(frame, pixels)
        elif frames:
            tile["text"] = str(frames[index])[:_LONGEST_TEXT]
        elif pictures:
            tile["picture"] = pictures[0]
        tiles.append(tile)
        detail = {
            "step": int(stage.lengths[index]),
            "reward": brief(stage.rewards[index]),
            "action": None if stage.actions is None else _plain(stage.actions[index]),
            "raw": parts.numbers(stage.obs, index),
            "normalised": None if inputs is None else parts.numbers(inputs, index),
            "pictures": pictures,
            "texts": parts.texts(stage.obs, index),
            "info": info[:_MOST_INFO],
        }
        details.append(detail if thoughts is None else detail | {"thoughts": _thoughts_of(thoughts, index)})
    return {"tiles": tiles, "details": details}


def _plain(action: Any) -> int | str:
    return int(action) if isinstance(action, int | np.integer) else brief(action)


def _thoughts_of(thoughts: Thoughts, index: int) -> dict[str, Any]:
    # As bytes, since JSON has no NaN.
    def packed(table: np.ndarray | None) -> bytes | None:
        return None if table is None else table[index, :MOST_ACTIONS].astype("<f4").tobytes()

    value = brief(thoughts.values[index])
    return {
        "kind": thoughts.kind,
        "value": value,
        "numbers": packed(thoughts.numbers),
        "spreads": packed(thoughts.spreads),
    }


class Reel:
    """The latest scenes of an episode, numbered from its start."""

    def __init__(self) -> None:
        self._scenes: deque[tuple[dict[str, Any], int]] = deque()
        self.first, self.last, self.size = 0, -1, 0

    def add(self, scene: dict[str, Any]) -> None:
        self._scenes.append((scene, len(pickle.dumps(scene))))
        self.last, self.size = self.last + 1, self.size + self._scenes[-1][1]
        while len(self._scenes) > MOST_SCENES or (self.size > MOST_BYTES and len(self._scenes) > 1):
            self.first, self.size = self.first + 1, self.size - self._scenes.popleft()[1]

    def view(self, position: int, env: int) -> dict[str, Any]:
        """Every env's tile, and one env's details. An env with nothing to draw gets its latest observations."""
        position = min(max(position, self.first), self.last)
        scene = self._scenes[position - self.first][0]
        view = {"tiles": scene["tiles"], **scene["details"][env]}
        if not scene["tiles"][env].keys() & {"picture", "text"}:
            past = range(max(self.first, position - TRACED_STEPS + 1), position + 1)
            rows = (self._scenes[earlier - self.first][0]["details"][env]["raw"] for earlier in past)
            view["trace"] = b"".join(row[: 4 * TRACED_NUMBERS] for row in rows)
        return view | {"position": position, "first": self.first, "last": self.last, "env": env}
