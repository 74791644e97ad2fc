"""The CUDA graph engines: the torch engines' acting, losses and steps, captured once and replayed.

Diagnostics stay on the GPU, as tensors, until they are logged. So does the news that a gradient was not finite: from
then on the GPU skips every step, and the error is raised when an action is next read back.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlnb.buffers.rollout import RolloutBuffer
from rlnb.errors import diverged
from rlnb.fast import coverage
from rlnb.fast.graphs import Replayed, tensors_in
from rlnb.nets.extractors import NatureCNN
from rlnb.nets.inputs import obs_as_tensor
from rlnb.spaces import Obs, map_arrays
from rlnb.training.adam import adam_step, gradient_norm, state_of, why_not_quick_adam
from rlnb.training.torch_engine import TorchActorCritic, TorchEngine, TorchOffPolicy

DEVICE_TYPE = "cuda"
MOST_GRAPHS = 32
# Layers that keep nothing in Python and draw nothing, beside those that the fused engine knows.
_CAPTURED_LAYERS = (NatureCNN, nn.Conv2d, nn.Flatten, nn.LayerNorm, nn.ELU, nn.GELU, nn.LeakyReLU, nn.Mish, nn.SiLU)


def why_not_captured(model: Any) -> str | None:
    """A replay runs no Python, so code of the user's own, which might count or branch, is never captured."""
    if model.device.type != DEVICE_TYPE:
        return f"the policy is on {model.device}, not on a CUDA GPU"
    if getattr(model.policy, "use_sde", False):
        return "gSDE keeps its noise in Python"
    parts = [model, model.rollout_buffer] if hasattr(model, "rollout_buffer") else [model]
    reasons = [*map(coverage.why_overridden, parts), coverage.why_not_modules(model.policy, _CAPTURED_LAYERS)]
    reasons += [why_not_quick_adam(optimizer, DEVICE_TYPE) for optimizer in model._optimizers()]
    return next(filter(None, reasons), None)


def _parameters(optimizer: Any) -> list[Any]:
    return optimizer.param_groups[0]["params"]


class GraphEngine(TorchEngine):
    name = "cuda-graph"

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._graphs: dict[Any, Replayed] = {}
        self._numbers: dict[Any, tuple[float, Tensor]] = {}
        self._failed = torch.zeros((), dtype=torch.float32, device=self._device)
        for optimizer in model._optimizers():
            for parameter in _parameters(optimizer):
                state, parameter.grad = state_of(optimizer, parameter), torch.zeros_like(parameter)
                state["step"] = state["step"].to(self._device, torch.float32)
        self._captured = self._what_is_captured(model)

    @staticmethod
    def _what_is_captured(model: Any) -> list[Any]:
        tensors = list(model.policy.parameters())
        for optimizer in model._optimizers():
            tensors += tensors_in([[(p, p.grad) for p in _parameters(optimizer)], list(optimizer.state.values())])
        return [*model.policy.modules(), *model._optimizers(), *map(Tensor.data_ptr, tensors)]

    def fits(self, model: Any) -> bool:
        self._raise_if_failed()
        return self._captured == self._what_is_captured(model)

    @contextmanager
    def running(self) -> Iterator[None]:
        yield
        self._raise_if_failed()

    def _raise_if_failed(self) -> None:
        if self._failed.item():
            self._failed.zero_()
            raise diverged({})

    def _number(self, name: Any, value: float) -> Tensor:
        """A tensor that stays put and now holds `value`. A Python number would be frozen into the graph."""
        if name not in self._numbers:
            self._numbers[name] = value, torch.tensor(value, dtype=torch.float32, device=self._device)
        elif self._numbers[name][0] != value:
            self._numbers[name] = value, self._numbers[name][1].fill_(value)
        return self._numbers[name][1]

    def _replay(self, key: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        """`key` must differ wherever `function` would do something else, for arguments of the same shapes."""
        key = key, *((tensor.shape, tensor.dtype) for tensor in tensors_in(arguments))
        if key not in self._graphs:
            if len(self._graphs) >= MOST_GRAPHS:
                self._graphs.clear()
            self._graphs[key] = Replayed(function, self._generator, self._device)
        return self._graphs[key](*arguments)

    def _act(self, function: Callable[[Any], Any], obs: Obs) -> Any:
        results = self._replay("act", torch.no_grad()(function), obs_as_tensor(obs, "cpu"))
        self._raise_if_failed()
        return results

    def _model_with_tensors(self, model: Any) -> tuple[Any, Any]:
        """A shallow copy of the model whose `loss` reads its numbers from tensors, and its other settings."""
        settings, stand_in = model._settings(), object.__new__(type(model))
        numbers = {name: self._number(name, value) for name, value in settings.items() if type(value) is float}
        vars(stand_in).update(vars(model) | numbers)
        if hasattr(model, "_clip_ranges"):
            ranges = [None if x is None else self._number(("clip", i), x) for i, x in enumerate(model._clip_ranges())]
            vars(stand_in)["_clip_ranges"] = lambda: ranges
        if hasattr(model, "log_ent_coef"):
            learnt = model.log_ent_coef
            vars(stand_in)["_ent_coef"] = lambda: numbers["ent_coef"] if learnt is None else learnt.detach().exp()[0]
        return stand_in, tuple(value if isinstance(value, bool | None) else type(value) for value in settings.values())

    def _gradient(self, model: Any, optimizer: Any, loss: Callable[[Any, Any], Any], batch: Any, key: Any) -> Any:
        stand_in, flags = self._model_with_tensors(model)

        @torch.enable_grad()
        def differentiate(batch: Any) -> dict[str, Tensor]:
            (value, stats), parameters = loss(stand_in, batch), _parameters(optimizer)
            # Not backward(), which would move the gradients to new addresses.
            gradients = torch.autograd.grad(value, parameters, materialize_grads=True)
            torch._foreach_copy_([parameter.grad for parameter in parameters], gradients)
            return {name: each.detach() for name, each in {"loss": value, **stats}.items()}

        return self._replay((key, flags), differentiate, batch)

    def _step(self, optimizer: Any, max_norm: float) -> bool:
        group = optimizer.param_groups[0]
        rate, limit = self._number((optimizer, "lr"), float(group["lr"])), self._number((optimizer, "norm"), max_norm)

        def step() -> None:
            norm = gradient_norm(group["params"])
            self._failed.masked_fill_(~norm.isfinite(), 1.0)
            adam_step(optimizer, group["params"], rate, ((norm + 1e-6) / limit).clamp(min=1.0), self._failed)

        self._replay((optimizer, tuple(group["betas"]), group["eps"], group["weight_decay"]), step)
        return True


class GraphActorCritic(GraphEngine, TorchActorCritic):
    _rollout: Any = None

    def act(self, obs: Obs, noise: Any) -> tuple[np.ndarray, Tensor, Tensor]:
        actions, values, log_probs = self._act(self._policy.forward, obs)
        return actions.cpu().numpy(), values, log_probs

    def load(self, buffer: RolloutBuffer) -> None:
        """Copy the rollout to the GPU, once for all its epochs."""
        rollout = buffer._get_samples(slice(None))
        shapes = [[tensor.shape for tensor in tensors_in(each)] for each in (rollout, self._rollout)]
        if shapes[0] == shapes[1]:
            torch._foreach_copy_(tensors_in(self._rollout), tensors_in(rollout))
        else:
            self._graphs.clear()
            self._rollout = type(rollout)._make(map_arrays(Tensor.clone, tuple(rollout)))

    def gradient(self, model: Any, batch: Any) -> dict[str, Any]:
        def loss(stand_in: Any, indices: Tensor) -> Any:
            return stand_in.loss(self._rollout._make(map_arrays(lambda column: column[indices], self._rollout)))

        return self._gradient(model, self._policy.optimizer, loss, torch.from_numpy(batch), "loss")


class GraphOffPolicy(GraphEngine, TorchOffPolicy):
    def act(self, obs: Obs) -> np.ndarray:
        return self._act(lambda inputs: self._policy._predict(inputs, deterministic=False), obs).cpu().numpy()

    def gradient(self, model: Any, batch: Any, network: str) -> dict[str, Any]:
        def loss(stand_in: Any, batch: Any) -> Any:
            return stand_in.loss(batch) if network == "q_net" else stand_in.loss(batch, network)

        stats = self._gradient(model, self._optimizer(network), loss, batch, (network, type(batch)))
        if hasattr(batch, "indices"):  # Priorities are kept on the host.
            stats["td_error"] = stats["td_error"].cpu().numpy()
        return stats

    def step_ent_coef(self, model: Any, gradient: Any) -> Any:
        before = model.log_ent_coef.detach()[0].clone()
        model.log_ent_coef.grad.copy_(gradient)
        self._step(model.ent_coef_optimizer, np.inf)
        return before

    def move_targets(self, tau: Any) -> None:
        tau = self._number("tau", tau)
        self._replay("targets", lambda: TorchOffPolicy.move_targets(self, tau))
