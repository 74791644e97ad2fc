"""Each quick way of doing a job, against the plain way that it stands in for."""

import copy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from rlnb.fast import mlp, normalizing, squashed
from rlnb.fast.kernel import compile_kernels
from rlnb.fast.products import multiply

import rlnb

from helpers import (
    VECTOR,
    NoiseEnv,
    Odd,
    actions_for,
    assert_same_history,
    assert_same_weights,
    noise_envs,
    small,
    weights,
)

sides = st.sampled_from([1, 2, 3, 4, 5, 8, 15, 16, 17, 31, 32, 33, 40, 64, 70, 136])
layouts = st.sampled_from(["rows", "columns", "spaced"])


def laid_out(values, layout):
    """A view of those values, and the array around it, in which everything else is NaN."""
    step = 2 if layout == "spaced" else 1
    around = np.full(
        [step * side + 80 for side in values.shape], np.nan, np.float32, "F" if layout == "columns" else "C"
    )
    view = around[40:-40:step, 40:-40:step]
    view[:] = values
    return view, around


@given(
    st.tuples(sides, sides, sides), st.tuples(layouts, layouts, layouts), st.booleans(), st.sampled_from([-np.inf, 0])
)
@settings(max_examples=600)
def test_products_are_numpys_and_touch_nothing_outside_their_arrays(sizes, kinds, is_biased, floor):
    compile_kernels(multiply)
    (rows, inner, columns), generator = sizes, np.random.default_rng(sizes)
    shapes = (rows, inner), (inner, columns), (rows, columns)
    (a, _), (b, _), (out, around) = map(laid_out, map(generator.standard_normal, shapes), kinds)
    bias = generator.standard_normal(columns if is_biased else 0, np.float32)
    multiply(a, b, out, bias, floor)
    np.testing.assert_allclose(out, np.maximum(a.astype(float) @ b + (bias if is_biased else 0), floor), atol=5e-5)
    assert np.isfinite(around).sum() == out.size

    a[-1, -1] = np.nan
    multiply(a, b, out, bias, floor)
    assert np.isnan(out).all(axis=1).tolist() == [False] * (rows - 1) + [True]


@pytest.mark.parametrize("activation", [torch.nn.Tanh, torch.nn.ReLU])
@pytest.mark.parametrize(("rows", "widths"), [(512, [514, 512, 513, 3]), (127, [130, 128, 20]), (3, [17, 40, 16])])
def test_a_pass_is_autograds_on_either_side_of_the_switch_to_blas(rows, widths, activation):
    compile_kernels(*mlp.KERNELS)
    torch.manual_seed(0)
    network = torch.nn.Sequential(*rlnb.create_mlp(widths[0], widths[-1], widths[1:-1], activation))
    twin, inputs = copy.deepcopy(network), torch.randn(rows, widths[0], requires_grad=True)
    twin(inputs).sum().backward()
    fused, given_inputs = (
        mlp.Pass(list(network), mlp.FlatParameters(network.parameters()), rows),
        inputs.detach().numpy(),
    )
    np.testing.assert_allclose(fused.forward(given_inputs), twin(inputs).detach(), atol=1e-5)
    fused.output_grad[:] = 1
    fused.backward(given_inputs)
    for ours, theirs in zip(network.parameters(), twin.parameters(), strict=True):
        np.testing.assert_allclose(ours.grad, theirs.grad, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(fused.input_gradient(given_inputs, np.arange(rows), 1.0), inputs.grad, atol=1e-5)


def test_many_saturated_actions_have_a_finite_log_probability():
    compile_kernels(squashed.sample)
    outputs, inputs, log_probs = np.zeros((1, 400), "f4"), np.zeros((1, 200), "f4"), np.zeros(1, "f4")
    outputs[0, :200] = [1000, -1000] * 100
    squashed.sample(outputs, np.zeros((1, 200), "f4"), inputs, log_probs)
    assert inputs[0].tolist() == [1, -1] * 100
    assert log_probs[0] == pytest.approx(200 * (-0.5 * np.log(2 * np.pi) - np.log(1e-6)))


def test_a_cached_kernel_is_dropped_when_a_file_that_it_calls_into_changes(tmp_path):
    package = Path(shutil.copytree(Path(rlnb.__file__).parent / "fast", tmp_path / "kernels"))
    inner = "from kernels.kernel import inlined\n@inlined\ndef inner(): return {}"
    outer = "from kernels.kernel import kernel\nfrom kernels.inner import inner\n@kernel\ndef outer(): return inner()"
    (package / "outer.py").write_text(outer)
    for answer in ("1", "22"):
        (package / "inner.py").write_text(inner.format(answer))
        command = [sys.executable, "-c", "from kernels.outer import outer; print(outer())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == answer


SHARED = np.zeros(3, np.float32)
RESULTS = {
    "plain": lambda *result: result,
    "float64": lambda obs, *rest: (obs.astype(float) / 3, *rest),
    "list": lambda obs, *rest: (obs.tolist(), *rest),
    "one array again and again": lambda obs, *rest: (np.add(obs, 0, out=SHARED), *rest),
    "array reward": lambda obs, reward, *rest: (obs, np.array([reward]), *rest),
    "NumPy flags": lambda obs, reward, ended, cut, info: (obs, int(reward), np.bool_(ended), np.bool_(cut), info),
    "stray flag": lambda *result: (*result[:4], {"TimeLimit.truncated": True}),
    "NaN": lambda obs, *rest: (obs * np.nan, *rest),
    "too large for float32": lambda obs, reward, *rest: (obs, 1e39, *rest),
    "wrong shape": lambda obs, *rest: (obs[:2], *rest),
    "text": lambda obs, *rest: (np.array(["a", "b", "c"]), *rest),
}


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
@pytest.mark.parametrize("change", RESULTS.values(), ids=RESULTS)
def test_the_shortcut_for_one_env_ends_as_the_vec_envs_own_step_does(algorithm, change):
    def run(callback):
        ring = {} if algorithm == "PPO" else {"buffer_size": 30}
        model, error = small(algorithm, Odd(NoiseEnv(VECTOR, actions_for(algorithm)), change), **ring).learn(32), None
        try:
            model.learn(48, callback, reset_num_timesteps=False)
        except rlnb.UsageError as raised:
            error = str(raised)
        return model, error

    (quick, error), (plain, expected) = run(None), run(lambda *_: True)
    assert quick._cursor._shortcut and not plain._cursor._shortcut and error == expected
    assert_same_weights(quick, plain)
    np.testing.assert_equal(quick.history["episode/return"], plain.history["episode/return"])
    if algorithm != "PPO":
        np.testing.assert_equal(quick.replay_buffer._state(), plain.replay_buffer._state())


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_a_patched_vec_env_sees_every_step(algorithm, normalized):
    env, seen = noise_envs(n_envs=1), []
    env = rlnb.VecNormalize(env) if normalized else env
    step_wait = env.step_wait
    env.step_wait = lambda: seen.append(1) or step_wait()
    assert small(algorithm, env).learn(32).learn(32).num_timesteps * 2 == len(seen)


@settings(max_examples=30)
@given(
    st.integers(1, 9),
    st.sampled_from([VECTOR, spaces.Box(1e6, 1e6 + 1, (5,), np.float64), spaces.Box(0, 9, (2,), np.uint8)]),
    st.sampled_from([{}, {"clip_obs": 0.5, "clip_reward": 0.3, "gamma": 0.5, "epsilon": 0.1}, {"norm_reward": False}]),
)
def test_the_normalising_kernel_is_vec_normalizes_own_arithmetic(n_envs, space, options):
    compile_kernels(normalizing.learn_and_scale)
    quick, plain = (rlnb.VecNormalize(noise_envs(space, n_envs=n_envs), **options) for _ in range(2))
    for env in (quick, plain):
        env.seed(0), env.reset()
    for _ in range(12):
        actions, kept, kept_values = np.zeros(n_envs, int), quick.obs_rms.mean, quick.obs_rms.mean.copy()
        ours, theirs = quick._finish_step(quick.venv.step(actions), normalizing.normalize_step), plain.step(actions)
        np.testing.assert_allclose(np.c_[ours[:2]], np.c_[theirs[:2]], rtol=1e-5, atol=1e-6)
        np.testing.assert_array_equal(kept, kept_values)
    for name in ("obs_rms", "ret_rms"):
        for part in ("mean", "var", "count"):
            np.testing.assert_allclose(*(getattr(getattr(env, name), part) for env in (quick, plain)), rtol=1e-8)


def test_a_callback_changes_nothing_under_vec_normalize():
    alone, watched = (small("PPO", rlnb.VecNormalize(noise_envs())) for _ in range(2))
    assert_same_history(alone.learn(96), watched.learn(96, lambda *_: True))
    assert alone._cursor._normalize_step is not None


@pytest.mark.parametrize("max_grad_norm", [0.01, np.inf])
@pytest.mark.parametrize("optimizer", [torch.optim.Adam, torch.optim.AdamW])
def test_the_torch_engines_one_call_step_is_the_optimisers_own(optimizer, max_grad_norm):
    policy_kwargs = {"optimizer_class": optimizer, "optimizer_kwargs": {"eps": 1e-4, "weight_decay": 0.3}}
    quick, hooked = (
        small("PPO", engine="torch", max_grad_norm=max_grad_norm, policy_kwargs=policy_kwargs) for _ in range(2)
    )
    steps = []
    hooked.policy.optimizer.register_step_post_hook(lambda *_: steps.append(1))
    np.testing.assert_allclose(weights(quick.learn(48)), weights(hooked.learn(48)), atol=2e-6)
    assert len(steps) == 12 and quick._engines.current._quick_optimizers
    torch.testing.assert_close(*(model.policy.optimizer.state_dict()["state"] for model in (quick, hooked)))


def test_an_optimiser_state_of_the_wrong_size_is_an_error_and_not_a_crash():
    narrow, wide = (small("PPO", engine="torch", policy_kwargs={"net_arch": [width]}) for width in (4, 256))
    wide.policy.optimizer.load_state_dict(narrow.learn(16).policy.optimizer.state_dict())
    with pytest.raises(RuntimeError, match="size"):
        wide.learn(16)


def test_parts_of_the_users_own_get_the_plain_ways():
    class Buffer(rlnb.RolloutBuffer):
        def add(self, obs, action, reward, episode_start, value, log_prob):
            super().add(obs, action, reward.copy(), episode_start, value.clone(), log_prob.clone())

    class Viewing(rlnb.NatureCNN):
        def __init__(self, space):
            super().__init__(space)
            self.cnn[-1].forward = lambda images: images.view(len(images), -1)

    assert small("PPO", noise_envs(n_envs=1), rollout_buffer_class=Buffer).learn(48)._n_updates == 6
    channels_first = noise_envs(spaces.Box(0, 255, (3, 48, 48), np.uint8))
    assert (
        small("A2C", channels_first, "CnnPolicy", policy_kwargs={"features_extractor_class": Viewing})
        .learn(1)
        ._n_updates
    )

    env = rlnb.VecNormalize(noise_envs())
    env.obs_rms.update = lambda batch: None
    assert small("PPO", env).learn(32).engine == "fused" and env.obs_rms.count < 1 < env.ret_rms.count


@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
@pytest.mark.parametrize("container", [tuple, np.array])
def test_infos_may_come_in_any_sequence(algorithm, container):
    class Repacked(rlnb.VecEnvWrapper):
        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            *results, infos = self.venv.step_wait()
            return *results, container(infos)

    assert_same_weights(*(small(algorithm, env).learn(32) for env in (noise_envs(), Repacked(noise_envs()))))


def test_a_hook_that_a_callback_adds_gets_tensors_that_can_be_trained_with():
    model, kept = small("PPO", engine="torch").learn(16), []

    def add_hook(*_):
        if model.num_timesteps == 3:
            model.policy.action_net.register_forward_hook(lambda layer, inputs, output: kept.append(inputs[0]))
        return True

    model.learn(16, add_hook)
    assert kept and not any(each.is_inference() for each in kept)
