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
        name = policy if isinstance(policy, str) else chosen.__name__
        _require_fit(name, chosen.default_extractor, space, scaled, aliases)
    return chosen


def policy_name_for(space: spaces.Space, aliases: Iterable[str], scaled_images: bool = False) -> str:
    """The one of an algorithm's policies that suits these observations."""
    has_images = any(is_image_space(leaf, normalized_image=scaled_images) for _, leaf in leaves(space))
    has_parts = isinstance(space, spaces.Dict) or (isinstance(space, spaces.Tuple) and has_images)
    kind = "MultiInput" if has_parts else "Cnn" if has_images else "Mlp"
    return next((alias for alias in aliases if alias.startswith(kind)), f"{kind}Policy")


def sde_arguments(use_sde: bool, **options_set: bool) -> dict[str, Any]:
    """What the policy must know of gSDE. `options_set` says which of the model's other gSDE options are in use."""
    if not use_sde and (idle := [name for name, is_set in options_set.items() if is_set]):
        notice(f"{' and '.join(idle)} has no effect without use_sde=True.")
    return {"use_sde": True} if use_sde else {}


def _require_fit(name: str, extractor: type, space: spaces.Space, scaled_images: bool, aliases: Iterable[str]) -> None:
    has_images = any(is_image_space(leaf, normalized_image=scaled_images) for _, leaf in leaves(space))
    fitting: list[type]
    if isinstance(space, spaces.Dict) or (isinstance(space, spaces.Tuple) and has_images):
        fitting = [CombinedExtractor]
    elif isinstance(space, spaces.Tuple):
        fitting = [FlattenExtractor, CombinedExtractor]
    elif has_images:
        fitting = [FlattenExtractor, NatureCNN]
    else:
        fitting = [FlattenExtractor]
    if extractor not in fitting:
        best = policy_name_for(space, aliases, scaled_images)
        message = f"{name!r} does not fit the observations {space}. Use {best!r}."
        if extractor is NatureCNN and len(space.shape or ()) == 3:
            message += (
                " Images must be uint8 from 0 to 255; for channels-first ones that are already scaled, "
                "pass policy_kwargs=dict(normalize_images=False)."
            )
        raise UsageError(message)
