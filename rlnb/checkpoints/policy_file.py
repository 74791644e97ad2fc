"""The file of `policy.save`: a policy's class, constructor arguments and weights, as data."""

from typing import Any

import torch

from rlnb.checkpoints.archive import File, read_archive, write_archive
from rlnb.checkpoints.values import find_class, pack, unpack
from rlnb.checkpoints.weight_limit import TooManyWeightsError, building_at_most
from rlnb.devices import best_device
from rlnb.errors import UsageError
from rlnb.nets.base_policy import BaseModel
from rlnb.nets.extractors import BaseFeaturesExtractor
from rlnb.schedules import ConstantSchedule

_BASES: dict[str, type] = {"features_extractor_class": BaseFeaturesExtractor, "optimizer_class": torch.optim.Optimizer}


def write_policy(policy: Any, path: File) -> None:
    arguments = {name: value for name, value in policy._get_constructor_parameters().items() if name != "lr_schedule"}
    if isinstance(policy, BaseModel):  # An actor, a critic or a Q-network.
        extractor = policy.features_extractor
        arguments["features_extractor"] = {
            "features_extractor_class": type(extractor),
            **vars(extractor).get("_arguments", {}),
        }
    state = {"class": type(policy), "arguments": arguments, "weights": policy.state_dict()}
    write_archive(path, "policy", {name: pack(value, name) for name, value in state.items()})


def read_policy(cls: type, path: File, device: torch.device | str) -> Any:
    state = read_archive(path, "policy")
    arguments, weights = (unpack(state[name], name, _BASES, {}) for name in ("arguments", "weights"))
    module, name = state["class"]["module"], state["class"]["name"]
    if name not in [each.__qualname__ for each in cls.__mro__]:
        try:
            cls = find_class(module, name, cls, {})
        except UsageError:
            raise UsageError(f"This file holds a {name} from {module}. Import that, and use its load.") from None
    # Code of the user's may build a large network and keep only a part of it.
    is_stock = all(
        each.__module__.startswith("rlnb.") for each in (cls, arguments.get("features_extractor_class", cls))
    )
    try:
        # The optimiser's rate is 0, as in SB3: the file holds no training state.
        with building_at_most(weights, 2**20 if is_stock else 2**29):
            if (extractor := arguments.pop("features_extractor", None)) is None:
                policy = cls(lr_schedule=ConstantSchedule(0.0), **arguments)
                policy._materialize_all()
            else:
                extractor = extractor.pop("features_extractor_class")(arguments["observation_space"], **extractor)
                policy = cls(features_extractor=extractor, **arguments)
        policy.load_state_dict(weights)
    except (TooManyWeightsError, TypeError, RuntimeError) as error:
        raise UsageError(
            f"The stored {name} cannot be rebuilt. Its _get_constructor_parameters must return every argument of its "
            f"constructor, and its layers must be those that the constructor makes. {error}"
        ) from error
    return policy.to(best_device(policy, device)).eval()
