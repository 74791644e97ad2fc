"""Whatever Python a loss or a network holds, engine="auto" gives the run and the side effects of engine="torch"."""

import collections
import contextlib
import dataclasses
import functools
import io
import itertools
import logging
import math
import random
import re
import sys
import time
import types
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import rlnb

from engine_helpers import replays_of
from helpers import small, weights

MODULES = [
    collections,
    contextlib,
    dataclasses,
    functools,
    itertools,
    logging,
    math,
    random,
    sys,
    time,
    types,
    warnings,
]
PRELUDE = """
COUNT, SCALE, SEEN, CONFIG, ARRAY = 0, 1.0, [], {"scale": 1.0, "nested": {"scale": [1.0]}}, np.ones(2)
TICKS, RNG, QUEUE = itertools.count(), np.random.default_rng(0), collections.deque(maxlen=3)
TENSOR, BOX, GENERATOR = torch.ones(()), types.SimpleNamespace(scale=1.0), torch.Generator().manual_seed(0)
ROW, GRID = torch.ones(4), torch.tensor([[1.0, 0.0], [3.0, 1.0]])
PRIOR = torch.distributions.Normal(torch.zeros(()), torch.ones(()))

def closure():
    calls, scale = 0, 1.0
    def count():
        nonlocal calls
        calls += 1
        return calls
    def set_scale(value):
        nonlocal scale
        scale = value
    return count, lambda: scale, set_scale
count, get_scale, set_scale = closure()

def remember(value, seen=[]):
    seen.append(value)
    return len(seen)

def numbers():
    yield from range(10**6)
NUMBERS = numbers()

@functools.lru_cache
def cached(value):
    SEEN.append(value)
    return value

@contextlib.contextmanager
def counted():
    yield
    SEEN.append(1)

@dataclasses.dataclass
class Settings:
    scale: float = 1.0
SETTINGS = Settings()

class Slotted:
    __slots__ = ("scale",)
SLOTTED = Slotted()
SLOTTED.scale = 1.0

class Meter:
    total = 0
    def __call__(self): return self.total
    def __getitem__(self, key): return self.total + 1
    def __iadd__(self, value):
        self.total += value
        return self
    def __getattr__(self, name): return CONFIG[name]
    @property
    def next(self):
        self.total += 1
        return self.total
METER = Meter()

class Closing:
    def __del__(self): SEEN.append(1)

def scaled(scale=1.0):
    return scale

class Noisy(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: grad * np.random.rand())

class ThroughNumPy(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: torch.tensor(np.tanh(grad.numpy() * 9)))

class Own(rlnb.PPO):
    scale: float = 1.0
    calls = 0

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.n, self.kept, self.log, self.table, self.flag, self.mean = 0, None, [], {}, False, torch.zeros(())

    def helper(self):
        return 1.0

    def loss(self, batch):
        global COUNT
        loss, stats = super().loss(batch)
        x, k = self.policy.predict_values(batch.observations).square().mean(), 1.0
        BODY
        return loss + k * x, stats
"""
OBSERVED = (
    "COUNT SEEN CONFIG ARRAY TENSOR QUEUE METER.total Own.calls model.n model.kept model.log model.table model.mean"
)


def run(engine, body, change=""):
    """Train with `body` inside the loss, and with `change` run by a callback every few steps."""
    namespace = {module.__name__: module for module in MODULES} | {"np": np, "torch": torch, "nn": nn, "rlnb": rlnb}
    source = PRELUDE.replace("BODY", body.replace("\n", "\n        "))
    exec(compile(source, "<cell>", "exec"), namespace := namespace | {"__name__": "cell"})
    model = namespace["model"] = small(namespace["Own"], "CartPole-v1", engine=engine, learning_rate=0.003)

    def edit(*_):
        if model.num_timesteps % 16 == 5 and model.num_timesteps > 16:
            exec(change, namespace, {"t": model.num_timesteps / 10})

    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(record=True, action="always"):
        described = repr(model)  # Looking must change nothing either.
        model.learn(48, edit)
    observed = [eval(each, namespace) for each in OBSERVED.split()]
    draws = [random.random(), np.random.rand(), torch.rand(1).item(), namespace["RNG"].random()]
    counts = [namespace["count"](), next(namespace["TICKS"]), next(namespace["NUMBERS"]), namespace["remember"](0)]
    return model, described, plain([observed, draws, counts, printed.getvalue().count("\n")])


def plain(value):
    """All the numbers in it, in order."""
    if isinstance(value, dict):
        return plain(list(value.values()))
    if isinstance(value, list | tuple | collections.deque):
        return [len(value), *(number for part in value for number in plain(part))]
    return [] if value is None else np.ravel(value.detach() if torch.is_tensor(value) else value).tolist()


def both(body, change=""):
    (auto, described, observed), (eager, _, expected) = (run(engine, body, change) for engine in ("auto", "torch"))
    np.testing.assert_allclose(weights(auto), weights(eager), atol=3e-5)
    np.testing.assert_allclose(observed, expected, rtol=1e-3, atol=1e-5)
    for name in (name for name in eager.history if name.startswith("train/")):
        np.testing.assert_allclose(auto.history[name], eager.history[name], rtol=2e-3, atol=1e-4, err_msg=name)
    return auto, described


IMPURE = [
    # Counting, and keeping things.
    *("self.n += 1; k = self.n", "COUNT += 1", "k = count()", "k = remember(0)", "k = next(TICKS)", "k = METER.next"),
    *("type(self).calls += 1", "Own.calls += 1", "cls = self.__class__; cls.calls += 1", "k = next(NUMBERS)"),
    *("setattr(self, 'n', self.n + 1)", "self.__dict__['n'] += 1", "vars(self)['n'] += 1", "meter = METER; meter += 1"),
    *("object.__setattr__(self, 'n', self.n + 1)", "globals()['COUNT'] += 1", "[self][0].n += 1", "cached(len(SEEN))"),
    *("self.kept = x.detach()", "self.log.append(x.item())", "SEEN.append(x.detach())", "self.log += [1]"),
    *(
        "self.table['x'] = x.detach()",
        "self.table.update(n=len(self.table))",
        "list.append(SEEN, 1)",
        "QUEUE.append(1)",
    ),
    *("add = SEEN.append; add(1)", "list(map(SEEN.append, [1]))", "(SEEN if k else self.log).append(1)"),
    *(
        "[SEEN][0].extend([1])",
        "next(iter([SEEN])).append(1)",
        "SEEN[len(SEEN):] = [1]",
        "CONFIG['nested']['scale'][0] += 1",
    ),
    *("ARRAY[0] += 1", "np.add(ARRAY, 1, out=ARRAY)", "ARRAY.fill(ARRAY[0] + 1)", "view = ARRAY[:1]; view += 1"),
    *("self.mean = 0.9 * self.mean + 0.1 * x.detach(); k = self.mean", "with counted(): pass", "self.policy.extra = x"),
    *("try:\n    k = x.item() + 1\nfinally:\n    self.n += 1", "self.policy.value_net.bias.data = torch.ones(1)"),
    "x.register_hook(lambda grad: SEEN.append(grad))",
    "self.policy.value_net.requires_grad_(not self.policy.value_net.bias.requires_grad)",
    "batch.returns.mul_(2)",
    "torch.from_numpy(ARRAY).add_(1)",
    "match BOX:\n    case types.SimpleNamespace(scale=k): pass",
    # Branching on a tensor, or reading it.
    *(
        "k = 2 if x > 0.05 else 1",
        "k = float(x.detach())",
        "k = 1 + x.item()",
        "k = max(x.item(), 0.1)",
        "k = x.tolist()",
    ),
    *(
        "k = int(batch.actions.sum())",
        "k = len(batch.returns[batch.actions[:, 0] > 0])",
        "k = batch.returns.numpy().max()",
    ),
    *(
        "k = np.mean(np.asarray(batch.returns)).item()",
        "k = float(np.exp(batch.old_log_prob[0]))",
        "assert x.isfinite()",
    ),
    *(
        "k = math.sqrt(x.detach())",
        "k = len(str(batch.returns))",
        "k = len(f'{x:.9g}')",
        "k = len(batch.actions.nonzero())",
    ),
    *("k = batch.actions.unique().sum()", "k = torch.tensor(x.item())", "k = [1, 2][batch.actions[0].long()]"),
    *(
        "k = 1 + torch.equal(batch.actions[0], batch.actions[1])",
        "x = ThroughNumPy.apply(x * batch.returns[0]) * batch.returns[1]",
    ),
    "k = 1 if self.policy.value_net.bias.grad is None else self.policy.value_net.bias.grad.sum()",
    # Random numbers, output, and the world outside.
    *(
        "k = np.random.rand()",
        "k = RNG.random()",
        "k = random.random()",
        "k = self._generator.random()",
        "x = Noisy.apply(x)",
    ),
    *(
        "from random import random as draw; k = draw()",
        "k = torch.rand((), generator=GENERATOR)",
        "torch.manual_seed(0)",
    ),
    *("k = self.action_space.sample()", "print(x)", "print('here')", "sys.stdout.write('here\\n')", "time.time()"),
    *("warnings.warn('here')", "logging.getLogger('cell').debug('here')", "self.logger.record_mean('train/x', 1.0)"),
    *("k = eval('next(TICKS)')", "torch.save(x, sys.modules['io'].BytesIO())"),
]


@pytest.mark.parametrize("body", IMPURE)
def test_impure_python_runs_eagerly_and_the_repr_names_its_line(body):
    model, described = both(body)
    assert replays_of(model) == 0
    for text in (described, repr(model)):
        assert "torch (not fused, because" in text
        assert re.search(
            r"because (line \d+ of (Own|Meter|Noisy|ThroughNumPy|count|remember|<lambda>)|it changes)", text
        )


# What the loss reads, and how a callback changes it.
READS = [
    ("k = self.scale", "model.scale = t"),
    ("k = max(0.5, 1 - self.scale / 3) ** 2", "model.scale = t"),
    ("k = math.exp(-self.scale)", "model.scale = t"),
    ("k = 3 if self.scale > 3 else 1", "model.scale = t"),
    ("k = 3 if self.n else 1", "model.n = 1"),
    ("k = 3 if type(self.scale) is float else 1", "model.scale = 2"),
    ("k = 50 * (x + 1).clamp(0.01, self.scale / 100)", "model.scale = t"),
    ("x = torch.full((2,), self.scale).sum() * x", "model.scale = t"),
    ("x = x * np.sqrt(self.scale)", "model.scale = t"),
    ("stats['scale'] = 2 * self.scale; stats['x'] = x.item(); k = self.scale", "model.scale = t"),
    ("k = self.num_timesteps / 10", ""),
    ("k = 3 * self._current_progress_remaining", ""),
    ("k = 9 * self.clip_range(self._current_progress_remaining)", "model.clip_range = lambda left: 0.1 + left"),
    ("k = 3 if self.flag else 1", "model.flag = True"),
    ("k = getattr(self, 'later', 1.0)", "model.later = t"),
    ("k = 3 if hasattr(self.policy, 'later') else 1", "model.policy.later = t"),
    ("k = getattr(SETTINGS, 'sca' + str('le'))", "SETTINGS.scale = t"),
    ("k = SCALE", "globals()['SCALE'] = t"),
    ("k = abs(-1)", "globals()['abs'] = lambda _: 3"),
    ("k = get_scale()", "set_scale(t)"),
    ("k = CONFIG['scale']", "CONFIG['scale'] = t"),
    ("k = CONFIG.get('later', 1)", "CONFIG['later'] = t"),
    ("k = sum(CONFIG['nested']['scale'])", "CONFIG['nested']['scale'].append(t)"),
    ("k = 1 + len(SEEN)", "SEEN.append(t)"),
    ("k = ARRAY.sum().item()", "ARRAY[0] = t"),
    ("k = torch.from_numpy(ARRAY).float().sum()", "ARRAY[0] = t"),
    ("k = TENSOR", "TENSOR.fill_(t)"),
    ("k = TENSOR", "TENSOR.data = torch.tensor(t)"),
    ("k = TENSOR", "TENSOR.share_memory_().fill_(t)"),
    ("k = TENSOR", "globals()['TENSOR'] = torch.tensor(t)"),
    ("k = ROW.sum()", "ROW.data = ROW.data[:2]"),
    ("k = GRID[0].sum()", "GRID.t_()"),
    ("k = len(ARRAY)", "ARRAY.resize((1, 2), refcheck=False)"),
    ("k = getattr(TENSOR, 'later', 1.0)", "TENSOR.later = t"),
    ("k = 3 if callable(self.scale) else 1", "model.scale = lambda: 1"),
    ("k = scaled()", "scaled.__defaults__ = (t,)"),
    ("k = BOX.scale", "BOX.scale = t"),
    ("k = [each for each in [BOX]][0].scale", "BOX.scale = t"),
    ("k = (lambda: SETTINGS)().scale", "SETTINGS.scale = t"),
    ("k = SLOTTED.scale", "SLOTTED.scale = t"),
    ("k = METER.scale", "CONFIG['scale'] = t"),
    ("k = 1 + METER()", "Meter.total = t"),
    ("k = METER[0]", "Meter.__getitem__ = lambda *_: 3"),
    ("k = 1 + self.calls", "Own.calls = t"),
    ("k = 1 + type(self).calls", "Own.calls = t"),
    ("k = self.helper()", "Own.helper = lambda self: 3"),
    ("k = self.helper()", "model.helper = lambda: 3"),
    ("k = self.helper()", "Own.helper.__code__ = (lambda self: 3).__code__"),
    ("k = self.helper()", "model.__class__ = type('Other', (Own,), {'helper': lambda self: 3})"),
    ("k = -PRIOR.log_prob(x.detach())", "PRIOR.loc = torch.tensor(t)"),
    ("k = 3 if self.policy.training else self.scale", "model.policy.value_net.bias.data.add_(t)"),
    ("pass", "model.policy.value_net.bias.requires_grad_(False)"),
    ("pass", "model.policy.mlp_extractor.value_net[1] = nn.ELU()"),
    ("pass", "model.policy.mlp_extractor.policy_net.append(nn.Sigmoid())"),
    ("pass", "model.policy.value_net.forward = lambda x: x.sum(1, keepdim=True)"),
    ("pass", "model.policy.action_net.register_forward_hook(lambda _, __, out: 30 * out)"),
    ("pass", "model.policy.action_net.register_forward_pre_hook(lambda *_: SEEN.append(1))"),
    ("pass", "model.policy.value_net.weight.register_hook(lambda grad: -grad)"),
    (
        "pass",
        "model.policy.value_net.weight.register_post_accumulate_grad_hook(lambda p: p.grad.neg_() is None or None)",
    ),
    (
        "pass",
        "model.policy.optimizer.register_step_post_hook(lambda *_: [model.policy.value_net.bias.data.add_(1)])",
    ),
    ("pass", "model.policy.optimizer.param_groups[0].update(eps=0.1)"),
    ("pass", "model.policy.optimizer.zero_grad = lambda *_, **__: None"),
    ("pass", "model.policy.optimizer.param_groups[0]['params'].pop()"),
    (
        "pass",
        "model.policy.optimizer.state[model.policy.value_net.bias]['exp_avg'].data = torch.ones(1)",
    ),
]


@pytest.mark.parametrize(("body", "change"), READS)
def test_a_value_that_the_code_read_is_checked_before_each_replay(body, change):
    model, _ = both(body, change)
    assert replays_of(model) >= 4
    if change:  # Or the test would pass with no guard at all.
        assert np.abs(weights(model) - weights(run("torch", body)[0])).max() > 1e-4 or "SEEN" in change


PURE = [
    "self.mean.lerp_(x.detach(), 0.1); k = self.mean",
    "TENSOR.add_(1); k = TENSOR",
    "k = 1 + torch.rand(())",
    "parts = {}; parts['a'] = x; terms = []; terms.append(parts['a']); x = sum(each * 2 for each in terms)",
    "own = Settings()\nown.scale *= 2; k = own.scale",
    "x = x + sum(each.square().sum() for each in self.policy.parameters())",
    "with torch.no_grad():\n    k = self.policy.predict_values(batch.observations).abs().mean()",
    "k = torch.no_grad()(self.policy.predict_values)(batch.observations).abs().mean()",
    "x = x * 1; x.register_hook(lambda grad: 2 * grad)",
    "assert batch.returns.shape == (8,), 'one for each transition'\nif self.verbose:\n    print(x)",
    "x = self.policy.get_distribution(batch.observations).distribution.probs.square().mean()",
    "k = self.observation_space.shape[0] * self.action_space.n * np.prod(self.observation_space.high[:1]).item()",
]


@pytest.mark.parametrize("body", PURE)
def test_python_whose_effects_a_replay_keeps_is_replayed(body):
    model, described = both(body)
    assert replays_of(model) == 12 and "fused (" in described


def test_an_object_whose_finaliser_has_an_effect_is_not_replayed():
    model, _ = both("Closing()")
    assert replays_of(model) == 0


def test_anomaly_detection_gets_autograd():
    with torch.autograd.set_detect_anomaly(True):
        model, _ = both("pass")
        assert replays_of(model) == 0 and "anomaly detection" in repr(model)


def test_a_models_own_finaliser_runs_only_when_the_model_is_freed():
    freed = []

    class Closing(rlnb.PPO):
        def __del__(self):
            freed.append(self.seed)

    model = small(Closing).learn(48)
    assert not freed and model.engine == "fused"


def test_gradients_that_an_optimisers_hook_keeps_are_not_written_over():
    def kept_by(engine):
        model, kept = small("PPO", engine=engine), []
        model.policy.optimizer.register_step_pre_hook(lambda *_: kept.append(model.policy.value_net.bias.grad))
        model.learn(48)
        return torch.cat(kept), model

    (ours, model), (expected, _) = kept_by("auto"), kept_by("torch")
    assert replays_of(model) > 4 and len(expected.unique()) > 4
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-3)


def test_a_layer_that_only_the_update_runs_is_in_training_mode():
    def modes_under(engine):
        modes = []

        class Own(rlnb.PPO):
            def _step(self):
                modes.append(self.policy.unused.training)
                super()._step()

        model = small(Own, engine=engine)
        model.policy.unused = nn.Dropout()
        model.learn(48)
        return modes

    assert modes_under("auto") == modes_under("torch") == [True] * 12


def test_spectral_normalisation_keeps_its_power_iteration():
    def trained(engine):
        model = small("PPO", engine=engine)
        torch.manual_seed(0)
        nn.utils.parametrizations.spectral_norm(model.policy.mlp_extractor.value_net[0])
        return model.learn(48)

    auto, eager = trained("auto"), trained("torch")
    np.testing.assert_allclose(weights(auto), weights(eager), atol=3e-5)


def test_schedules_and_hyperparameters_are_inputs_and_need_no_new_record():
    schedule = rlnb.LinearSchedule(0.3, 0.01)
    model = small("PPO", learning_rate=schedule, clip_range=schedule, clip_range_vf=lambda left: 1 + left)
    model.learn(320, lambda *_: setattr(model, "ent_coef", model.num_timesteps / 1e4))
    engine = model._engines.current
    assert [len(site.variants) for site in (*engine._gradients.values(), *engine._steps.values())] == [1, 1]


def test_a_value_that_never_holds_still_ends_the_recordings_and_is_named():
    class Annealed(rlnb.DQN):
        def loss(self, batch):
            loss, stats = super().loss(batch)
            return math.exp(-self.num_timesteps / 100) * loss, stats

    auto, eager = (small(Annealed, engine=engine, train_freq=1).learn(100) for engine in ("auto", "torch"))
    np.testing.assert_allclose(weights(auto), weights(eager), atol=1e-5)
    assert "num_timesteps, which changes too often" in repr(auto) and replays_of(auto) < 12


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("torch.distributions.Normal(x, 1.0 - TENSOR * 0.9)", "Expected parameter scale"),
        ("x = x + batch.returns[(3 * TENSOR).long()[None]].sum()", "out of bounds"),
    ],
)
def test_torchs_own_checks_still_raise_in_a_replay(body, error):
    with pytest.raises((ValueError, IndexError), match=error):
        run("auto", body, "TENSOR.fill_(3)")


def test_integers_beyond_float32_are_exact():
    effects = (
        "self.mean.add_(torch.rand(()) + self.policy.get_distribution(batch.observations).sample().float().mean())"
    )
    both(f"{effects}; k = ((batch.actions.long().sum() + TENSOR.long() * 2**22 + 1) % 2).float()", "TENSOR.fill_(9)")


class Counting(rlnb.BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 4)
        self.layer, self.modes = nn.Linear(observation_space.shape[0], 4), []

    def forward(self, observations):
        self.modes.append(self.training)
        return self.layer(observations)


@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
def test_an_impure_network_is_called_as_often_and_in_the_same_modes(algorithm):
    options = {"policy_kwargs": {"net_arch": [8], "features_extractor_class": Counting}}
    auto, eager = (small(algorithm, engine=engine, **options).learn(32) for engine in ("auto", "torch"))
    assert "`self.modes.append(self.training)`" in repr(auto)
    modes = [[each.modes for each in model.policy.modules() if isinstance(each, Counting)] for model in (auto, eager)]
    assert modes[0] == modes[1] and any(modes[0])


def test_a_debuggers_trace_function_is_put_back():
    def trace(*_):
        return None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        assert small("PPO").engine == "fused" and sys.gettrace() is trace
    finally:
        sys.settrace(before)
