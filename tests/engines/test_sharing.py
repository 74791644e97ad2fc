"""Forks: instructions that two threads run side by side."""

import numpy as np
import pytest
import torch
from torch import nn

import rlnb
from rlnb.engines.fused import passes, program, sharing
from rlnb.engines.fused.engine import FusedEngine
from rlnb.engines.fused.instructions import Buffer, Instruction, Operand, Side
from rlnb.engines.fused.kernels.encoding import Kernel

from engine_helpers import Holder, assert_replay_is_autograds
from helpers import weights


@pytest.fixture
def forks(monkeypatch):
    """Gains a 1 for each program that is built with a fork."""
    torch.set_num_threads(2)
    found, table = [], program._Assembler._table

    def noting(self, instructions):
        found.extend({1 for each in instructions if each.side is Side.OFFERED})
        return table(self, instructions)

    monkeypatch.setattr(program._Assembler, "_table", noting)
    return found


def random_steps(generator, kept):
    """Two chains of products, among steps that cross between them, write in place, check, or write outside."""
    chains, steps = [[kept[0]], [kept[0]]], []
    for _ in range(30):
        chain, kind = chains[generator.integers(2)], generator.choice(5, p=[0.6, 0.06, 0.14, 0.14, 0.06])
        reads = [chain[-1], chain[generator.integers(len(chain))]] + [chains[0][-1], chains[1][-1]] * (kind == 1)
        out = {2: reads[1], 3: kept[generator.integers(1, len(kept))], 4: reads[0]}.get(kind) or Buffer(16)
        chain += [out] * (kind < 2)
        kernel = Kernel.CHECK if kind == 4 else Kernel.MATMUL
        operands = [Operand(each, 0) for each in (out, *reads)]
        steps.append(Instruction(kernel, len(steps), (1, 256, 64, 64), operands, results=int(kind != 4)))
    return steps


def outcome(steps, starts, kept):
    """Each value is a hash of all that it was computed from. A write outside also holds the checks made before it."""
    memory, checks, seen = {starts.get(each, each): index for index, each in enumerate(kept)}, set(), {}
    for step in steps:
        out, *reads = (starts.get(each, each) for each in step.buffers())
        checks |= {step.function} if step.kernel == Kernel.CHECK else set()
        value = hash((step.function, *(memory[each] for each in reads)))
        memory[out] = value if step.results else memory[out]
        seen[step.function] = value, set(checks) if any(each.address for each in step.written()) else set()
    return seen


def interleaved(steps, generator):
    """One of the orders in which two threads could run them."""
    order, sides = [], {Side.OFFERED: [], Side.OWN: []}
    for step in [*steps, None]:
        if step is None or step.side is Side.ALONE or (step.side is Side.OFFERED and sides[Side.OWN]):
            turns = [side for side, each in sides.items() for _ in each]
            order += [sides[turns[index]].pop(0) for index in generator.permutation(len(turns))]
        if step is not None:
            sides.get(step.side, order).append(step)
    return order


def test_any_interleaving_of_a_fork_computes_what_the_original_order_does():
    forked_count = 0
    for seed in range(300):
        generator, kept = np.random.default_rng(seed), [Buffer(16), *(Buffer(16, address=i) for i in range(1, 9))]
        steps = random_steps(generator, kept)
        forked, expected = sharing.with_branches_forked(steps), outcome(steps, {}, kept)
        starts, _ = passes.memory_plan(forked, set(kept), 16)
        found = outcome(interleaved(forked, generator), starts, kept)
        assert found.keys() == expected.keys() and len(forked) == len(steps)
        assert all(found[key][0] == value and found[key][1] >= checks for key, (value, checks) in expected.items())
        forked_count += any(step.side is Side.OFFERED for step in forked)
    assert forked_count > 100


def test_branches_are_forked_whole_however_small_the_trunk_before_them():
    def product(source, rows):
        return Instruction(Kernel.MATMUL, 0, (1, rows, 64, 64), [Operand(Buffer(16), 0), Operand(source, 0)])

    steps = [trunk := product(Buffer(16), 1)]
    for _ in range(2):
        steps += [first := product(*trunk.written(), 8), product(*first.written(), 512)]
    sides = [step.side for step in sharing.with_branches_forked(steps)]
    assert sides == [Side.ALONE, Side.OFFERED, Side.OFFERED, Side.OWN, Side.OWN]


def tower(*extra):
    return nn.Sequential(nn.Linear(64, 64), *extra, nn.Tanh(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3))


@pytest.mark.parametrize("has_trunk", [False, True])
def test_the_gradient_of_forked_networks_is_autograds(forks, has_trunk):
    def make_policy():
        trunk = nn.Linear(64, 64) if has_trunk else nn.Identity()
        return Holder(module=nn.ModuleList([trunk, tower(nn.BatchNorm1d(64)), tower(nn.LayerNorm(64))]))

    def both(policy, x):
        features = policy.module[0](x)
        return policy.module[1](features) * policy.module[2](features)

    inputs = np.random.default_rng(0).standard_normal((200, 64), np.float32)
    assert_replay_is_autograds(make_policy, both, inputs, tolerance=1e-4)
    assert forks


@pytest.mark.parametrize("bad", [0, 1])
def test_a_bad_index_in_either_branch_is_an_error(forks, bad):
    policy = Holder(module=nn.ModuleList([tower(), tower()]))
    engine = FusedEngine(policy, np.random.default_rng(0), is_required=True)

    def chosen(x, first, second):
        return policy.module[0](x).gather(1, first) + policy.module[1](x).gather(1, second)

    inputs, indices = np.ones((512, 64), np.float32), np.zeros((2, 512, 1), np.int64)
    for _ in range(20):
        indices[bad, -1] = 0
        engine.evaluate(chosen, inputs, *indices)
        indices[bad, -1] = 3
        with pytest.raises(RuntimeError, match="out of bounds"):
            engine.evaluate(chosen, inputs, *indices)
    assert forks


@pytest.mark.parametrize("make_env", [rlnb.make_vec_env, rlnb.compile_env])
@pytest.mark.parametrize(
    ("algorithm", "env_id", "settings", "steps"),
    [
        (rlnb.PPO, "CartPole-v1", {"n_steps": 128}, 3072),
        (rlnb.SAC, "Pendulum-v1", {"policy_kwargs": {"net_arch": [64, 64]}}, 800),
    ],
)
def test_one_thread_and_two_learn_the_same_weights(forks, make_env, algorithm, env_id, settings, steps):
    def trained():
        model = algorithm("MlpPolicy", make_env(env_id, 8, seed=0), batch_size=256, seed=0, **settings)
        return weights(model.learn(steps))

    on_two = trained()
    torch.set_num_threads(1)
    np.testing.assert_equal(trained(), on_two)
    assert forks
