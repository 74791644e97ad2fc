"""Exports that take a mask or a state, used as their own instructions say."""

import numpy as np
import pytest
from gymnasium import spaces

import rlnb
from rlnb.exporting import numpy_format

from helpers import ACTION_SPACES, VECTOR, MaskedEnv, NoiseEnv, small

BOTH = {"use_masking": True, "policy_kwargs": {"lstm_hidden_size": 4, "n_lstm_layers": 2, "net_arch": []}}
CASES = {
    "masks": ("MaskablePPO", lambda: MaskedEnv(ACTION_SPACES["multi_binary"]), {}),
    "memory": ("RecurrentPPO", lambda: NoiseEnv(spaces.Dict({"state": VECTOR}), ACTION_SPACES["box"]), {}),
    "both": ("RecurrentPPO", lambda: MaskedEnv(ACTION_SPACES["multi_discrete"]), BOTH),
    "switches": ("RecurrentPPO", lambda: MaskedEnv(ACTION_SPACES["multi_binary"]), BOTH),
}
SLOW = [
    pytest.param(case, suffix, marks=pytest.mark.slow) for case in CASES if case != "both" for suffix in ("onnx", "pt2")
]


@pytest.mark.parametrize(
    ("case", "suffix"), [*((case, "py") for case in CASES), ("both", "onnx"), ("both", "pt2"), *SLOW]
)
@pytest.mark.slow
def test_the_usage_lines_play_an_episode_as_the_model_does(case, suffix, tmp_path):
    name, make, settings = CASES[case]
    model = small(name, rlnb.VecNormalize(rlnb.make_vec_env(make)), learning_rate=0.05, **settings).learn(32)
    lines = rlnb.export(model, tmp_path / f"policy.{suffix}").usage.splitlines()
    first_call = next(i for i, line in enumerate(lines) if "[obs" in line or "act(obs" in line)
    exec("\n".join(lines[:first_call]), scope := {})
    env, state = make(), None
    obs = env.reset(seed=0)[0]
    for _ in range(7):
        mask = getattr(env, "mask", None)
        exec("\n".join(lines[first_call:]), scope.update(obs=obs, action_mask=mask) or scope)
        expected, state = model.predict(model._observe(obs), state, deterministic=True, action_masks=mask)
        np.testing.assert_allclose(scope["action"], expected, atol=1e-5)
        obs = env.step(scope["action"])[0]


def test_a_file_that_forgets_is_refused(tmp_path, monkeypatch):
    real = numpy_format.runner
    monkeypatch.setattr(numpy_format, "runner", lambda *given: lambda obs, state: real(*given)(obs))
    with pytest.raises(rlnb.UsageError, match="its state differs after 64 steps"):
        rlnb.export(small("RecurrentPPO", "CartPole-v1"), tmp_path / "policy.py")
    assert not list(tmp_path.iterdir())
