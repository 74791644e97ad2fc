"""Finding the policy class that a name means, and checking that it fits the observations."""

from collections.abc import Iterable
from typing import Any

from gymnasium import spaces

from rlnb import checks
from rlnb.errors import UsageError, notice, suggest
from rlnb.nets.base_policy import BasePolicy
from rlnb.nets.extractors import CombinedExtractor, FlattenExtractor, NatureCNN
from rlnb.spaces import is_image_space, leaves


def choose_policy(
    policy: Any, aliases: dict[str, type[BasePolicy]], space: spaces.Space, policy_kwargs: dict[str, Any]
) -> Any:
    if isinstance(policy, str) and policy not in aliases:
        raise UsageError(f"Policy {policy!r} is unknown. {suggest(policy, aliases)}")
    chosen = aliases[policy] if isinstance(policy, str) else policy
    base = next(iter(aliases.values()))
    if not isinstance(chosen, type) or not issubclass(chosen, base):
        raise UsageError(
            f"The first argument is the policy: one of {', '.join(map(repr, aliases))}, or a subclass of "
            f"{base.__name__}. It was {policy!r}."
        )
    reserved = ["observation_space", "action_space", "lr_schedule"]
    checks.known_keywords("policy_kwargs", policy_kwargs, chosen, reserved=reserved)
    # A policy or an extractor of the user's own may read any space.
    if chosen in aliases.values() and policy_kwargs.get("features_extractor_class") is None:
        scaled = not policy_kwargs.get("normalize_images", True)
        _require_fit(policy if isinstance(policy, str) else chosen.__name__, chosen.default_extractor, space, scaled, aliases)
    return chosen


def sde_arguments(use_sde: bool, **options_set: bool) -> dict[str, Any]:
    """What the policy must know of gSDE. `options_set` says which of the model's other gSDE options are in use."""
    if not use_sde and (idle := [name for name, is_set in options_set.items() if is_set]):
        notice(f"{' and '.join(idle)} has no effect without use_sde=True.")
    return {"use_sde": True} if use_sde else {}


def _require_fit(name: str, extractor: type, space: spaces.Space, scaled_images: bool, aliases: Iterable[str]) -> None:
    has_images = any(is_image_space(leaf, normalized_image=scaled_images) for _, leaf in leaves(space))
    fitting: list[type]
    if isinstance(space, spaces.Dict) or (isinstance(space, spaces.Tuple) and has_images):
        best, fitting = "MultiInput", [CombinedExtractor]
    elif isinstance(space, spaces.Tuple):
        best, fitting = "Mlp", [FlattenExtractor, CombinedExtractor]
    elif has_images:
        best, fitting = "Cnn", [FlattenExtractor, NatureCNN]
    else:
        best, fitting = "Mlp", [FlattenExtractor]
    if extractor not in fitting:
        best = next((alias for alias in aliases if alias.startswith(best)), f"{best}Policy")
        message = f"{name!r} does not fit the observations {space}. Use {best!r}."
        if extractor is NatureCNN and len(space.shape or ()) == 3:
            message += (
                " Images must be uint8 from 0 to 255; for channels-first ones that are already scaled, "
                "pass policy_kwargs=dict(normalize_images=False)."
            )
        raise UsageError(message)
