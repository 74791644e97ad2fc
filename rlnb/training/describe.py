"""A model in a few lines of text."""

from typing import Any

from rlnb.vec.base import layers


def env_name(model: Any) -> str:
    """The env's id where it has one, else its class."""
    env_id = (model._env_recipe or {}).get("id")
    if model.env is None:
        return "no env" if env_id is None else f"{env_id}, not made yet"
    innermost = layers(model.env)[-1]
    return env_id or type(innermost.envs[0].unwrapped if hasattr(innermost, "envs") else innermost).__name__


def describe(model: Any) -> str:
    cls = type(model)
    policy = next((n for n, c in model.policy_aliases.items() if c is model.policy_class), model.policy_class.__name__)
    weights = sum(parameter.numel() for parameter in model.policy.parameters())
    copies = f" x {model.n_envs}" if model.env is not None and model.n_envs > 1 else ""
    normalised = "" if model.get_vec_normalize_env() is None else ", normalised"
    progress = f"{model.num_timesteps:,} steps"
    if model._has_work():
        progress += f" of {model._budget.total:,}; resume() goes on"
    elif model.budget is not None and not model.num_timesteps:
        progress += f" of a budget of {model.budget:,}"
    changed = [
        f"{name}={getattr(value, '__name__', None) or repr(value)}" for name, value in model._changed_settings().items()
    ]
    engine, reason = model._describe_engine()
    rows = {
        "policy": f"{policy}, {weights:,} weights, on {model.device}",
        "env": f"{env_name(model)}{copies}{normalised}",
        "engine": f"{engine} ({reason})",
        "trained": progress,
        "settings": ", ".join(changed),
    }
    return "\n".join([cls.__name__, *(f"  {name + ':':9} {text}" for name, text in rows.items())])
