"""The process-wide random generators, and how a model keeps clear of them."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from rlnb import checks

_TORCH_GENERATOR = threading.RLock()


def set_random_seed(seed: int, using_cuda: bool = False) -> None:
    """Seed Python, NumPy and torch. Models made afterwards with `seed=None` are then repeatable too.

    `using_cuda` also makes cuDNN deterministic, at some cost in speed.
    """
    seed = checks.seed("seed", seed)
    random.seed(seed)
    np.random.seed(seed)
    with _TORCH_GENERATOR:
        torch.manual_seed(seed)
    if using_cuda:
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.benchmark = False


def model_generator(seed: int) -> np.random.Generator:
    """A stream apart from `default_rng(seed)`'s, which is the very one that an env with the same seed draws from."""
    return np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Seed torch's global CPU generator for a moment: layers and dropout can be given no other."""
    with _TORCH_GENERATOR, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def generators_put_back() -> Iterator[None]:
    """Leave the global generators of Python, NumPy and torch's CPU as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


@contextmanager
def single_threaded_torch() -> Iterator[None]:
    """How torch shares out a sum or a factorisation among threads changes its rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
