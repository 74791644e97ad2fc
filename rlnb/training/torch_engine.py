"""The plain engines: the model's own `loss`, autograd, and the policy's own optimisers."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from rlnb.buffers.rollout import RolloutBuffer
from rlnb.errors import UsageError
from rlnb.fast.coverage import why_not_modules, why_not_observations, why_overridden
from rlnb.nets.distributions import sampling_with
from rlnb.nets.inputs import obs_as_tensor
from rlnb.nets.targets import follow
from rlnb.nets.threads import ThreadChoice
from rlnb.seeding import seeded_torch
from rlnb.spaces import Obs
from rlnb.training.adam import adam_step, gradient_norm, why_not_quick_adam


class TorchEngine:
    """What the torch engines of all algorithms share."""

    name = "torch"
    running: Any = nullcontext

    def __init__(self, model: Any) -> None:
        self._policy, self._generator, self._device = model.policy, model._generator, model.device
        self._traits = self._has_dropout, self._quick_optimizers, self._is_stock, is_watched = self._traits_of(model)
        self._thread_choice = ThreadChoice(self._policy)
        # Inference mode is quicker, but its tensors cannot be trained with. gSDE or a callback's hook could keep one.
        keeps_nothing = self._is_stock and not model.policy.use_sde and not is_watched
        self._without_gradients: Any = torch.inference_mode if keeps_nothing else torch.no_grad
        # The context that the update under way runs in.
        self._threads: Any = nullcontext

    @staticmethod
    def _traits_of(model: Any) -> tuple[bool, list[Any], bool, bool]:
        """Whether torch's generator is used, the optimisers that `adam_step` serves, if all is stock, if watched."""
        policy, buffer = model.policy, getattr(model, "rollout_buffer", None)
        return (
            any(isinstance(layer, nn.modules.dropout._DropoutNd | nn.RReLU) for layer in policy.modules()),
            [each for each in policy._optimizers().values() if not why_not_quick_adam(each, "cpu")],
            not (
                why_overridden(buffer) or why_not_modules(policy) or why_not_observations(policy.observation_space, [])
            ),
            model._budget.callback is not None,
        )

    def fits(self, model: Any) -> bool:
        return model.policy is self._policy and model.device == self._device and self._traits == self._traits_of(model)

    @contextmanager
    def _acting(self, obs: Obs) -> Iterator[Any]:
        """Gives the observations as tensors."""
        if self._policy.training:
            self._policy.set_training_mode(False)
        with self._without_gradients(), sampling_with(self._generator), self._thread_choice.for_batch(obs)():
            yield obs_as_tensor(obs, self._device)

    @contextmanager
    def _learning(self, rows: int) -> Iterator[None]:
        self._threads = self._thread_choice.for_rows(rows)
        if not self._policy.training:
            self._policy.set_training_mode(True)
        with torch.enable_grad(), sampling_with(self._generator), self._threads(), ExitStack() as stack:
            if self._has_dropout:
                stack.enter_context(seeded_torch(int(self._generator.integers(2**63))))
            yield

    @staticmethod
    def _backward(result: Any, optimizer: torch.optim.Optimizer) -> dict[str, Any]:
        """Differentiate what a `loss` method returned, and give its diagnostics as numbers."""
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise UsageError("loss() must return the loss and a dict of numbers to log, as in `return loss, {}`.")
        loss, stats = result
        optimizer.zero_grad()
        loss.backward()
        return {name: _plain(value) for name, value in {"loss": loss, **stats}.items()}

    def _step(self, optimizer: torch.optim.Optimizer, max_norm: float) -> bool:
        """Clip and step. False means that the gradient was not finite, and nothing has changed."""
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        parameters = [parameter for parameter in parameters if parameter.grad is not None]
        if parameters and optimizer in self._quick_optimizers:
            if not math.isfinite(norm := gradient_norm(parameters).item()):
                return False
            excess = (norm + 1e-6) / max_norm
            divisor = torch.tensor(excess, dtype=torch.float32) if excess > 1 else None
            adam_step(optimizer, parameters, optimizer.param_groups[0]["lr"], divisor)
            return True
        if not nn.utils.clip_grad_norm_(parameters, max_norm).isfinite():
            return False
        optimizer.step()
        return True


def _plain(value: Any) -> Any:
    """A number, or an array where there is one for each transition."""
    if not torch.is_tensor(value):
        return float(value)
    return value.item() if value.numel() == 1 else value.detach().cpu().numpy()


class TorchActorCritic(TorchEngine):
    normalize_step = None

    def draw_noise(self, generator: np.random.Generator, steps: int, n_envs: int) -> None:
        """The policy's distributions draw their own."""

    def act(self, obs: Obs, noise: Any) -> tuple[np.ndarray, torch.Tensor | None, torch.Tensor]:
        with self._acting(obs) as inputs:
            if self._is_stock:  # The values can wait, and be worked out for the whole rollout at once.
                distribution = self._policy.get_distribution(inputs)
                actions, values = distribution.sample(), None
                log_probs = distribution.log_prob(actions)
            else:
                actions, values, log_probs = self._policy(inputs)
        return actions.cpu().numpy(), values, log_probs

    def values(self, obs: Obs) -> np.ndarray:
        with self._acting(obs) as inputs:
            return self._policy.predict_values(inputs).cpu().numpy().ravel()

    def compute_returns(self, buffer: RolloutBuffer, last_values: np.ndarray, dones: np.ndarray) -> None:
        buffer.compute_returns_and_advantage(torch.from_numpy(last_values), dones)

    def load(self, buffer: RolloutBuffer) -> None:
        self._buffer = buffer

    def gradient(self, model: Any, batch: Any) -> dict[str, float]:
        samples = self._buffer._get_samples(batch) if isinstance(batch, np.ndarray) else batch
        with self._learning(getattr(model, "batch_size", None) or self._buffer.rewards.size):
            return self._backward(model.loss(samples), self._policy.optimizer)

    def step(self, model: Any) -> bool:
        with self._threads():
            return self._step(self._policy.optimizer, model.max_grad_norm)


class TorchOffPolicy(TorchEngine):
    """`network` is "actor", "critic" or "q_net". DQN has only the last, so its `loss` is not told which."""

    def act(self, obs: Obs) -> np.ndarray:
        with self._acting(obs) as inputs:
            return self._policy._predict(inputs, deterministic=False).cpu().numpy()

    def sample(self, model: Any, batch_size: int) -> Any:
        return model.replay_buffer.sample(batch_size, env=model._normalizer)

    def _optimizer(self, network: str) -> torch.optim.Optimizer:
        return self._policy.optimizer if network == "q_net" else getattr(self._policy, network).optimizer

    def gradient(self, model: Any, batch: Any, network: str) -> dict[str, Any]:
        with self._learning(model.batch_size):
            result = model.loss(batch) if network == "q_net" else model.loss(batch, network)
            return self._backward(result, self._optimizer(network))

    def step(self, network: str, max_norm: float) -> bool:
        with self._threads():
            return self._step(self._optimizer(network), max_norm)

    def step_ent_coef(self, model: Any, gradient: float) -> float:
        """Step SAC's log-coefficient, and return what it was before."""
        before, model.log_ent_coef.grad = model.log_ent_coef.item(), torch.full_like(model.log_ent_coef, gradient)
        with self._threads():
            model.ent_coef_optimizer.step()
        return before

    def move_targets(self, tau: float) -> None:
        for network, target in self._policy.target_pairs():
            follow(network, target, tau)
