"""What the fused engines of DQN, SAC and TD3 share. training/torch_engine.py does the same jobs with autograd."""

from copy import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from rlnb.buffers.replay import Transitions
from rlnb.fast import mlp, optimizers, sampling
from rlnb.fast.features import Encoder
from rlnb.fast.flat import FlatParameters, aligned_zeros
from rlnb.fast.kernel import compile_kernels
from rlnb.fast.parts import Part, all_parameters, parts_of
from rlnb.fast.threads import single_threaded_blas


class FlatPart:
    """A `Part` whose weights, targets and optimiser state each lie in one vector."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self.flat, self.target = (FlatParameters(all_parameters(each)) for each in (part.networks, part.targets))
        self.optimizer = optimizers.FlatOptimizer(part.optimizer, self.flat)
        self._passes: dict[tuple[int, bool], list[Any]] = {}

    def holds(self, part: Part) -> bool:
        return (
            part == self._part
            and self.flat.holds(all_parameters(part.networks))
            and self.target.holds(all_parameters(part.targets))
            and self.optimizer.holds(part.optimizer)
        )

    def twin(self) -> "FlatPart":
        """The same weights, with gradients and scratch space of its own, for another thread."""
        twin = copy(self)
        twin.flat, twin._passes = copy(self.flat), {}
        twin.flat.grads = aligned_zeros(len(self.flat.grads))
        return twin

    def passes(self, rows: int, target: bool = False) -> list[Any]:
        """One for each of the part's networks, or of their targets."""
        if (passes := self._passes.get((rows, target))) is None:
            if len(self._passes) > 16:
                self._passes.clear()
            networks, flat = (self._part.targets, self.target) if target else (self._part.networks, self.flat)
            passes = self._passes[rows, target] = [mlp.Pass(layers, flat, rows) for layers in networks]
        return passes


class FusedOffPolicy:
    """A subclass adds `act`, and `gradient`, which leaves a loss's gradient in `.grad` and returns its diagnostics."""

    name = "fused"
    running = staticmethod(single_threaded_blas)

    @classmethod
    def compile(cls, model: Any) -> None:
        steppers = [optimizers.kernel_for(optimizer) for optimizer in model._optimizers()]
        compile_kernels(*mlp.KERNELS, optimizers.clip_gradient, optimizers.blend, sampling.draw, *steppers)

    def __init__(self, model: Any) -> None:
        self.parts = {name: FlatPart(part) for name, part in parts_of(model.policy).items()}
        self.encode, self.generator = Encoder(model.observation_space), model._generator
        self._takes_vectors = isinstance(model.observation_space, spaces.Box)
        self._sampler: sampling.PlainSampler | None = None

    def fits(self, model: Any) -> bool:
        """Whether the model still has the very layers, tensors and optimisers that this engine was built on."""
        parts = parts_of(model.policy)
        return parts.keys() == self.parts.keys() and all(self.parts[name].holds(parts[name]) for name in parts)

    def sample(self, model: Any, batch_size: int) -> Transitions:
        """A minibatch with its observations encoded, and `discounts` as the whole factor on the next value."""
        buffer, sampler = model.replay_buffer, self._sampler
        if self._takes_vectors and sampling.is_plain(buffer, model._normalizer):
            if sampler is None or sampler.rewards is not buffer.rewards or sampler.rows != batch_size:
                sampler = self._sampler = sampling.PlainSampler(buffer, batch_size)
            return sampler(buffer, model.gamma)
        batch = buffer._draw(batch_size, model._normalizer)
        batch.observations, batch.next_observations = map(self.encode, (batch.observations, batch.next_observations))
        batch.discounts = (1 - batch.dones) * (model.gamma if batch.discounts is None else batch.discounts)
        return batch

    def step(self, network: str, max_norm: float) -> bool:
        return self.parts[network].optimizer.step(max_norm)

    def move_targets(self, tau: float) -> None:
        for part in self.parts.values():
            if len(part.target.weights):
                optimizers.blend(part.flat.weights, part.target.weights, tau)

    def noise(self, shape: tuple[int, ...]) -> np.ndarray:
        """The same numbers that the torch engine would draw here."""
        return self.generator.standard_normal(shape, np.float32)
