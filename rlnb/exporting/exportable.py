"""A model's whole path from raw observation to env-ready action, as one torch module."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb.spaces import is_image_space, leaves, map_leaves, map_space
from rlnb.vec.wrappers.frozen_normalizer import Scaling, scalings


class Input(nn.Module):
    """One array of the raw observation: its name, its space as the env gives it, and how the policy gets it."""

    def __init__(self, path: tuple[Any, ...], space: Any, channels_last: bool, scaling: Scaling | None) -> None:
        super().__init__()
        self.path, self.space, self.channels_last, self.scaling = path, space, channels_last, scaling
        name = "/".join(map(str, path))
        # "action" is the output's name.
        self.name = "obs" if not path else f"obs_{name}" if name == "action" or isinstance(path[0], int) else name
        if scaling is not None:
            mean, dtype = torch.tensor(scaling.mean), torch.float64 if space.dtype == np.float64 else torch.float32
            # The mean is stored as two terms: with a tiny deviation, rounding it to float32 would move the result.
            self.mean, self.mean_rest = nn.Buffer(mean.to(dtype)), nn.Buffer((mean - mean.to(dtype)).to(dtype))
            self.std = nn.Buffer(torch.tensor(scaling.std, dtype=dtype))

    def forward(self, batch: Tensor) -> Tensor:
        if self.channels_last:
            return batch.permute(0, 3, 1, 2)
        if self.scaling is None:
            return batch
        scaled, frames = (
            [],
            batch.to(self.mean.dtype).chunk(self.scaling.frames, self.scaling.axis)
            if self.scaling.frames > 1
            else [batch.to(self.mean.dtype)],
        )
        seen = torch.zeros((), dtype=self.mean.dtype)
        for frame in frames:
            values = ((frame - self.mean - self.mean_rest) / self.std).clamp(-self.scaling.clip, self.scaling.clip)
            if frame is not frames[-1]:  # See `Scaling`: zeros before an episode's first frame stay zeros.
                seen = seen + frame.abs().sum(list(range(1, frame.ndim)), keepdim=True)
                values = values * (seen > 0)
            scaled.append(values.float())
        return torch.cat(scaled, self.scaling.axis)


def inputs_of(model: Any) -> list[Input]:
    normalizer, inputs = model._normalizer, []
    by_key = scalings(normalizer, model.observation_space)
    transposed = [tuple(path) for path in (model._env_recipe or {}).get("channels_last", ())]
    for path, space in leaves(model.observation_space):
        scaling, channels_last = by_key.get(path[0] if path else None), path in transposed and is_image_space(space)
        if channels_last:
            space = spaces.Box(0, 255, (*space.shape[1:], space.shape[0]), np.uint8)
        elif scaling is not None:
            raw = normalizer._raw_space[path[0]] if path else normalizer._raw_space
            low, high = (scaling.repeated(bound) for bound in (raw.low, raw.high))
            space = spaces.Box(low, high, dtype=raw.dtype)
        inputs.append(Input(path, space, channels_last, scaling))
    return inputs


class Exportable(nn.Module):
    """Takes a batch, in the structure of the observation space, and gives the deterministic actions."""

    low: Tensor
    high: Tensor
    start: Tensor

    def __init__(self, model: Any) -> None:
        super().__init__()
        # A copy, on the CPU, whose tensors own their memory: the fused engine's are views into one vector.
        policy = model._stateful_parts()["policy"]
        own_tensors = {id(p): nn.Parameter(p.detach().cpu().clone(), False) for p in policy.parameters()}
        self.policy = deepcopy(policy, own_tensors | dict.fromkeys(map(id, policy._optimizers().values()))).cpu()
        inputs = inputs_of(model)
        self.inputs: Any = nn.ModuleList(inputs)
        raw_leaves = (each.space for each in inputs)
        self.raw_space = map_space(lambda _: next(raw_leaves), model.observation_space)
        self.action_space = space = model.action_space
        self.action_dtype = torch.from_numpy(np.zeros(0, space.dtype)).dtype
        for name in ("low", "high", "start"):
            setattr(self, name, nn.Buffer(torch.tensor(np.asarray(getattr(space, name, 0), space.dtype))))
        self.eval()

    def forward(self, obs: Any) -> Tensor:
        inputs = iter(self.inputs)
        actions = self.policy._predict(map_leaves(lambda _, batch: next(inputs)(batch), self.raw_space, obs), True)
        actions = actions.reshape(-1, *self.action_space.shape).to(self.action_dtype)
        if isinstance(self.action_space, spaces.MultiBinary):
            return actions
        if not isinstance(self.action_space, spaces.Box):
            return actions + self.start
        low, high = self.low, self.high
        actions = low + 0.5 * (actions + 1) * (high - low) if self.policy.squash_output else actions
        return torch.minimum(torch.maximum(actions, low), high)
