"""A model's whole path from raw observation to env-ready action, as one torch module."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb.exporting.action_output import box_output
from rlnb.exporting.wrappers import wrappers_of
from rlnb.masks import MaskLayout
from rlnb.nets.ppo_variants.recurrent import RecurrentActorCriticPolicy
from rlnb.spaces import is_image_space, leaves, map_leaves, map_space, pick
from rlnb.vec.wrappers.frozen_normalizer import Scaling, scalings

if TYPE_CHECKING:
    from rlnb.training.agent.base import BaseAlgorithm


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


def inputs_of(model: "BaseAlgorithm") -> list[Input]:
    normalizer, inputs = model._normalizer, []
    by_key = scalings(normalizer, model.observation_space)
    transposed = [tuple(path) for path in (model._env_recipe or {}).get("channels_last", ())]
    for path, space in leaves(model.observation_space):
        scaling, channels_last = by_key.get(path[0] if path else None), path in transposed and is_image_space(space)
        if channels_last:
            space = spaces.Box(0, 255, (*space.shape[1:], space.shape[0]), np.uint8)
        elif scaling is not None and normalizer is not None:
            raw = pick(normalizer._raw_space, path[:1])
            low, high = (scaling.repeated(bound) for bound in (raw.low, raw.high))
            space = spaces.Box(low, high, dtype=raw.dtype)
        inputs.append(Input(path, space, channels_last, scaling))
    return inputs


class Exportable(nn.Module):
    """Takes a batch, in the structure of the observation space, and gives the deterministic actions.

    Attributes:
        other_inputs: What follows the observations, with an example for a batch of two: "action_mask", then "state".
        has_state: Whether the next state is a second output. It is (batch, hidden or cell, layers, width).
    """

    offset: Tensor
    scale: Tensor
    low: Tensor
    high: Tensor
    start: Tensor

    def __init__(self, model: "BaseAlgorithm") -> None:
        super().__init__()
        # A copy, on the CPU, whose tensors own their memory: the fused engine's are views into one vector.
        policy = model._stateful_parts()["policy"]
        own_tensors = {id(p): nn.Parameter(p.detach().cpu().clone(), False) for p in policy.parameters()}
        self.policy = deepcopy(policy, own_tensors | dict.fromkeys(map(id, policy._optimizers().values()))).cpu()
        self.other_inputs: dict[str, np.ndarray] = {}
        self.has_state = isinstance(policy, RecurrentActorCriticPolicy)
        if model._takes_masks:
            self.other_inputs["action_mask"] = np.ones((2, MaskLayout(model.action_space).size), bool)
        if self.has_state:
            self.other_inputs["state"] = np.zeros((2, 2, policy.n_lstm_layers, policy.lstm_hidden_size), np.float32)
        inputs = inputs_of(model)
        for each in inputs:
            each.name = f"obs_{each.name}" if each.name.removeprefix("next_") in self.other_inputs else each.name
        self.inputs: Any = nn.ModuleList(inputs)
        raw_leaves = (each.space for each in inputs)
        self.raw_space = map_space(lambda _: next(raw_leaves), model.observation_space)
        self.wrappers = wrappers_of(model._env_recipe, model.action_space)
        self.action_space = space = self.wrappers.rescaled_to or model.action_space
        self.action_dtype = torch.from_numpy(np.zeros(0, space.dtype)).dtype
        if isinstance(space, spaces.Box):
            self.constants = box_output(model.action_space, policy.squash_output, space)._asdict()
        else:
            self.constants = {"start": np.asarray(getattr(space, "start", 0), np.int64)}
        for name, values in self.constants.items():
            setattr(self, name, nn.Buffer(torch.tensor(values)))
        self.eval()

    def forward(self, obs: Any, *others: Tensor) -> Any:
        inputs = iter(self.inputs)
        batch = map_leaves(lambda _, part: next(inputs)(part), self.raw_space, obs)
        masks = {"action_masks": others[0]} if "action_mask" in self.other_inputs else {}
        state = others[-1].permute(1, 2, 0, 3).unbind() if self.has_state else None
        actions, after = self.policy._choose(batch, state, True, masks)
        actions = self._for_env(actions)
        return (actions, torch.stack(after).permute(2, 0, 1, 3)) if self.has_state else actions

    def _for_env(self, actions: Tensor) -> Tensor:
        actions = actions.reshape(-1, *self.action_space.shape)
        if not isinstance(self.action_space, spaces.Box):
            return (actions.long() + self.start).to(self.action_dtype)
        actions = self.offset + self.scale * actions.to(self.scale.dtype)
        actions = torch.minimum(torch.maximum(actions, self.low), self.high)
        return (actions if self.action_dtype.is_floating_point else actions.round()).to(self.action_dtype)
