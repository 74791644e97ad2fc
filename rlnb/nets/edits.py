"""Noticing edits to a built policy that cannot take effect."""

from typing import Any, ClassVar

from torch import nn

from rlnb.errors import notice
from rlnb.overrides import is_used_by_subclass

# Set on a policy or an optimiser, these are never read.
_OF_THE_MODEL = ("learning_rate", "lr", "lr_schedule", "gamma", "ent_coef", "vf_coef", "clip_range", "max_grad_norm")


def outline(value: Any) -> Any:
    """Plain data that differs after an edit, in place or not, and is equal for a copy of the model."""
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [outline(item) for item in value]
    is_plain = isinstance(value, int | float | str | None)
    return value if is_plain else getattr(value, "__qualname__", type(value).__qualname__)


class TracksEdits(nn.Module):
    # The attributes that only the construction of the networks reads.
    _read_when_built: ClassVar[tuple[str, ...]] = (
        *"net_arch activation_fn features_extractor_class features_extractor_kwargs".split(),
        *"optimizer_class optimizer_kwargs".split(),
    )
    # Their values once the model was built. Until then a subclass may set any of them.
    _as_built: dict[str, Any] | None = None

    def _remember_settings(self) -> None:
        names = *self._read_when_built, *_OF_THE_MODEL
        self._as_built = {name: outline(getattr(self, name, None)) for name in names}

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if self._as_built is not None and name in self._as_built:
            self._notice_edits()

    def _notice_edits(self) -> None:
        before = self._as_built or {}
        self._remember_settings()
        for name, old in before.items():
            if outline(getattr(self, name, None)) == old or self._subclass_reads(name):
                continue
            if name in _OF_THE_MODEL:
                advice = f"Set model.{'learning_rate' if name == 'lr' else name}."
            elif name in ("optimizer", "features_extractor"):
                advice = f"Each network has its own: set the {name} of policy.actor, policy.critic or policy.q_net."
            else:
                advice = f"Make a new model with policy_kwargs=dict({name}=...), or edit the layers or the optimiser."
            notice(f"Changing policy.{name} has no effect on a policy that is already built. {advice}")

    def _subclass_reads(self, name: str) -> bool:
        """A subclass may give the attribute a meaning of its own."""
        return is_used_by_subclass(self, name, ignoring=("__init__", "_build", "_build_mlp_extractor"))


def notice_optimizer_attributes(optimizer: Any) -> None:
    """Keras has `optimizer.lr`. torch's own optimisers accept the attribute, and never read it."""
    if type(optimizer).__module__.startswith("torch."):
        for name in vars(optimizer).keys() & {*optimizer.defaults, "learning_rate"}:
            key = "lr" if name == "learning_rate" else name
            notice(f"torch does not read optimizer.{name}. Set group[{key!r}] for each group in its param_groups.")


def notice_unlike_target(network: nn.Module, target: nn.Module) -> None:
    def layers(module: nn.Module) -> list[Any]:
        leaves = [each for each in module.modules() if not each._modules and type(each) is not nn.Identity]
        return [
            (type(each), [weight.shape for weight in each.parameters() if not nn.parameter.is_lazy(weight)])
            for each in leaves
        ]

    if layers(network) != layers(target):
        notice(
            f"The {type(network).__name__} and its target network have different layers, so the targets come from "
            "another function. Make the same change to both, or set the target to a copy.deepcopy of the network."
        )
