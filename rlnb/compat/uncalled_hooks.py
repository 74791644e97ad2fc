"""SB3's hooks that rlnb never calls. Overriding one would silently change nothing, so rlnb says so."""

from typing import Any

from rlnb.errors import UsageError, notice
from rlnb.overrides import is_overridden, is_used_by_subclass

# By the name of rlnb's class.
_ADVICE = {
    "BaseAlgorithm": {
        "collect_rollouts _store_transition _on_step _update_info_buffer": "Use a callback",
        "_sample_action": "Override predict",
        "_wrap_env": "Wrap the env before giving it to the model",
        "_get_policy_from_name": "Pass the policy's class, or set policy_aliases",
        "_update_current_progress_remaining": "Give learning_rate a schedule of your own",
        "_dump_logs": "Override dump_logs",
    },
    "RolloutBuffer": {"swap_and_flatten to_torch": "Override get"},
    "ReplayBuffer": {
        "_get_samples _normalize_obs _normalize_reward": "Override sample",
        "_maybe_cast_dtype": "Change the action space's dtype",
    },
    "HerReplayBuffer": {
        "_get_real_samples _get_virtual_samples _sample_goals": "Override sample",
        "_compute_episode_length": "Override add",
    },
    "VecNormalize": {"_normalize_obs _unnormalize_obs _update_reward": "Scale the values in a wrapper of your own"},
    "EvalCallback": {"_log_success_callback": "Call evaluate_policy with a callback, from a callback of your own"},
    "CheckpointCallback": {"_checkpoint_path": "Set save_path and name_prefix, or call model.save in a callback"},
    "LogEveryNTimesteps": {"_log_data": "Use EveryNTimesteps with a callback of your own"},
}
HOOKS = {cls: {name: text for names, text in table.items() for name in names.split()} for cls, table in _ADVICE.items()}
# Training is the same without these, so they get a notice and not an error.
_HARMLESS = ("_dump_logs", "_maybe_cast_dtype", "_log_success_callback", "_checkpoint_path", "_log_data")


def refuse_uncalled(instance: Any) -> None:
    """Finds a hook in a subclass, on the instance, or patched into rlnb's class, unless the user's code calls it."""
    for cls in (each for each in type(instance).__mro__ if each.__module__.startswith("rlnb.")):
        for name, advice in HOOKS.get(cls.__name__, {}).items():
            is_defined = any(callable(vars(owner).get(name)) for owner in (instance, *type(instance).__mro__))
            if is_defined and not is_used_by_subclass(instance, name, ignoring=[name]):
                if name not in _HARMLESS:
                    raise _uncalled(instance, name, advice)
                notice(str(_uncalled(instance, name, advice)))


def refuse_uncalled_in_policy(policy: Any) -> None:
    for name in ("scale_action", "unscale_action") if policy.squash_output else ():
        if is_overridden(policy, name):
            raise _uncalled(policy, name, "Map the actions in a gym.ActionWrapper around the env")
    for part in (policy, *policy.children()):
        readers = ("_get_action_dist_from_latent", "get_distribution", "forward")
        if hasattr(part, "action_dist") and not any(hasattr(part, n) and is_overridden(part, n) for n in readers):
            raise UsageError(
                f"{type(part).__name__} has an action_dist, which rlnb does not read. Return the distribution from "
                "the policy's _get_action_dist_from_latent, or from the get_distribution of SAC's actor."
            )


def refuse_uncalled_in_callbacks(callback: Any) -> None:
    if isinstance(callback, list | tuple):
        children = callback
    elif hasattr(callback, "_children") and hasattr(callback, "n_calls"):
        refuse_uncalled(callback)
        children = callback._children()
    else:
        return
    for child in children:
        refuse_uncalled_in_callbacks(child)


def _uncalled(instance: Any, name: str, advice: str) -> UsageError:
    return UsageError(f"{type(instance).__name__} overrides {name}, a hook of SB3's that rlnb does not call. {advice}.")
