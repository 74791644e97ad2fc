"""Reading a model's history, buffers and networks into `Evidence`. Nothing of the model is changed."""

from typing import Any

import numpy as np
import torch
from torch import nn

from rlnb.diagnosis.evidence import FEWEST_STEPS, Evidence, Replays
from rlnb.diagnosis.progress import Progress
from rlnb.diagnosis.steps import Steps, from_replay, from_rollout
from rlnb.nets.inputs import obs_as_tensor
from rlnb.spaces import map_arrays
from rlnb.training.agent.saving import algorithm_name
from rlnb.vec.cautions import envs_have
from rlnb.vec.masks import latest_infos

VALUED_STEPS = 256


def gather(model: Any, played: Steps | None, random: Steps | None, replays: Replays | None) -> Evidence:
    """The caller holds training, with the policy in evaluation mode. What was probed comes before what is stored."""
    progress, truncations = Progress.of(model.history), model._report.truncations
    if hasattr(model, "replay_buffer"):
        stored = [*from_replay(model), None, None]
    else:
        stored = [from_rollout(model, progress.lengths.max(initial=1) if truncations != 0 else None), None]
    if played is None or len(played) < FEWEST_STEPS:
        played, random = stored[0], stored[1]
    optimizer, rates = model._optimizers()[0], model.history.get("train/learning_rate")
    state: dict[str, Any] = next(iter(optimizer.state.values()), {})
    rate = float(optimizer.param_groups[0]["lr"] if rates is None else rates[1].max())
    widths = [layer.in_features for layer in model.policy.modules() if isinstance(layer, nn.Linear)]
    env, has_memory = model.env, hasattr(model, "act_with_state")
    has_masks = env is not None and (envs_have(env, "action_masks") or "action_mask" in latest_infos(env)[0])
    return Evidence(
        algorithm=algorithm_name(type(model)),
        settings=model._settings(),
        action_space=model.action_space,
        history={name: model.history[name] for name in model.history},
        progress=progress,
        truncations=truncations,
        played=played,
        others=random,
        replays=replays,
        values=_values(model, played, has_memory),
        names={},
        rate=rate if {"exp_avg_sq", "square_avg"} & state.keys() else None,
        optimizer_steps=int(state.get("step", 0)),
        initial_weight=float(np.median(widths or [1])) ** -0.5,
        scales_rewards=model._normalizer is not None and model._normalizer.norm_reward,
        has_memory=has_memory,
        ignores_masks=not model._needs_masks and (has_masks or (played is not None and played.illegal is not None)),
    )


@torch.no_grad()
def _values(model: Any, steps: Steps | None, has_memory: bool) -> np.ndarray | None:
    policy = model.policy
    if has_memory:
        return model.rollout_buffer.values[: model.rollout_buffer.pos].flatten() if model.rollout_buffer.pos else None
    if steps is None:
        return None
    rows = slice(None, None, -(-len(steps) // VALUED_STEPS))
    obs = obs_as_tensor(map_arrays(lambda array: np.ascontiguousarray(array[rows]), steps.inputs), model.device)
    if hasattr(policy, "predict_values"):
        values = policy.predict_values(obs)
    elif hasattr(policy, "critic"):
        values = policy.critic(obs, policy._predict(obs, deterministic=True))
        values = (values if torch.is_tensor(values) else torch.cat(values, dim=1)).flatten(1).mean(dim=1)
    elif hasattr(policy, "quantile_net"):
        values = policy.quantile_net(obs).mean(dim=1).amax(dim=1)
    else:
        values = policy.q_net(obs).amax(dim=1)
    return values.numpy(force=True).ravel()
