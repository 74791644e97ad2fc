"""A trained policy that needs only NumPy: `action = act(obs)`, for one raw observation or a batch.

`METADATA` describes the spaces. The weights are at the end of the file.
"""

import base64
import math
from collections.abc import Callable
from typing import Any

import numpy as np

METADATA: dict[str, Any] = {}
POLICY: dict[str, Any] = {}
LAYERS: dict[str, Callable[..., np.ndarray]] = {
    "Linear": lambda x, weight, bias: x @ weight.T + (0 if bias is None else bias),
    "Tanh": np.tanh,
    "ReLU": lambda x: np.maximum(x, 0),
    "LeakyReLU": lambda x, negative_slope: np.where(x > 0, x, negative_slope * x),
    "ELU": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0))),
    "Hardtanh": lambda x, min_val, max_val: np.clip(x, min_val, max_val),
    "Sigmoid": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "SiLU": lambda x: x * (0.5 + 0.5 * np.tanh(0.5 * x)),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "GELU": lambda x: 0.5 * x * (1 + np.vectorize(math.erf, [np.float32])(x / math.sqrt(2))),
    "BatchRenorm1d": lambda x, ra_mean, ra_var, eps, scale, bias: (x - ra_mean) / np.sqrt(ra_var + eps) * scale + bias,
    "QuantileMean": lambda x, n_quantiles: x.reshape(len(x), n_quantiles, -1).mean(axis=1),
}


def array(dtype: str, shape: tuple[int, ...], text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)


def _normalized(
    batch: np.ndarray, mean: np.ndarray, std: np.ndarray, clip: float, frames: int, axis: int
) -> np.ndarray:
    parts, started = np.split(batch, frames, axis) if frames > 1 else [batch], np.zeros(len(batch), bool)
    for index, frame in enumerate(parts):
        # In a stack, the zeros before an episode's first frame stay zeros.
        started |= index == frames - 1 or frame.reshape(len(frame), -1).any(axis=1)
        parts[index] = np.clip((frame - mean) / std, -clip, clip)
        parts[index][~started] = 0
    return np.concatenate(parts, axis)


def _features(obs: Any, part: dict[str, Any]) -> tuple[np.ndarray, bool]:
    for key in part["path"]:
        obs = obs[key]
    values, shape = np.asarray(obs), part["shape"]
    if shape not in (values.shape, values.shape[1:]):
        raise ValueError(f"{part['name']} has the shape {values.shape}. Give {shape}, or a batch of those.")
    batch = values.reshape(-1, *shape)
    if part["choices"]:
        columns = batch.reshape(len(batch), -1) - part["start"]
        batch = np.concatenate([columns[:, [i]] == np.arange(n) for i, n in enumerate(part["choices"])], axis=1)
    elif part["scaling"]:
        batch = _normalized(batch, **part["scaling"])
    elif part["channels_last"]:
        batch = np.moveaxis(batch, -1, 1)
    return batch.reshape(len(batch), -1).astype(np.float32) / part["divisor"], values.shape != shape


def _through_lstm(x: np.ndarray, state: Any) -> tuple[np.ndarray, np.ndarray]:
    """The state is (batch, hidden or cell, layers, width)."""
    shape, sigmoid = (len(x), *METADATA["state_shape"]), LAYERS["Sigmoid"]
    state = np.zeros(shape, np.float32) if state is None else np.array(state, np.float32).reshape(shape)
    for layer, (from_input, from_hidden, bias) in enumerate(POLICY["lstm"]):
        write, forget, candidate, output = np.hsplit(x @ from_input.T + state[:, 0, layer] @ from_hidden.T + bias, 4)
        state[:, 1, layer] = sigmoid(forget) * state[:, 1, layer] + sigmoid(write) * np.tanh(candidate)
        x = state[:, 0, layer] = sigmoid(output) * np.tanh(state[:, 1, layer])
    return x, state


def _masked(logits: np.ndarray, action_mask: Any) -> np.ndarray:
    (size,) = METADATA["action_mask_shape"]
    if action_mask is None or np.size(action_mask) not in (size, len(logits) * size):
        raise ValueError(f"This policy needs action_mask: {size} entries for each observation, true where legal.")
    legal = np.asarray(action_mask, bool).reshape(-1, size)
    if POLICY["action"]["choices"]:
        return np.where(legal, logits, -np.inf)
    return np.where(legal[:, 1::2], np.where(legal[:, 0::2], logits, 1), -1)  # One logit for each switch.


def act(obs: Any, action_mask: Any = None, state: Any = None) -> Any:
    """The action to give to the env. A policy with memory returns `(action, state)`, and starts from `state=None`."""
    for name, given in (("action_mask", action_mask), ("state", state)):
        if given is not None and f"{name}_shape" not in METADATA:
            raise ValueError(f"This policy takes no {name}. Leave it out.")
    features, are_batches = zip(*(_features(obs, part) for part in POLICY["inputs"]), strict=True)
    x, action = np.concatenate(features, axis=1), POLICY["action"]
    if "lstm" in POLICY:
        x, state = _through_lstm(x, state)
    for name, arguments in POLICY["layers"]:
        x = LAYERS[name](x, **arguments)
    if "action_mask_shape" in METADATA:
        x = _masked(x, action_mask)
    if action["choices"]:
        x = np.stack([part.argmax(axis=1) for part in np.split(x, np.cumsum(action["choices"])[:-1], axis=1)], axis=1)
        x = x + action["start"]
    x = x.reshape(-1, *action["shape"])
    if "low" in action:
        x = np.clip(action["offset"] + action["scale"] * x, action["low"], action["high"])
        x = x if action["dtype"].startswith("float") else np.rint(x)
    elif not action["choices"]:
        x = x > 0
    x = x.astype(action["dtype"]) if are_batches[0] else x.astype(action["dtype"])[0]
    return x if state is None else (x, state)
