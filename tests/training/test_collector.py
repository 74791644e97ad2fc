"""The collector: a callback changes nothing, whatever happens in a step, and an algorithm can declare columns."""

from contextlib import suppress
from copy import deepcopy
from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlnb
from rlnb.buffers.rollout import Column
from rlnb.nets.distributions import Categorical
from rlnb.nets.outputs import ActionMap

from helpers import (
    ACTION_SPACES,
    VECTOR,
    AtStep,
    NoiseEnv,
    Odd,
    actions_for,
    assert_same_history,
    assert_same_weights,
    noise_envs,
    small,
    weights,
)

BOX = ACTION_SPACES["box"]
SHARED = np.zeros(3, np.float32)


def normalized(make, n_envs=3, monitored=True, **options):
    venv = rlnb.make_vec_env(make, n_envs) if monitored else rlnb.DummyVecEnv([make] * n_envs)
    return rlnb.VecNormalize(venv, **options)


def everything(model):
    env, collector = model.env, model._collector
    buffer = model.rollout_buffer if hasattr(model, "rollout_buffer") else model.replay_buffer
    held = env._state() | {"returns": env.returns, "raw": (env.old_obs, env.old_reward, env._raw_terminal)}
    return held, env._steps, buffer._state(), model.num_timesteps, collector.obs, collector.episode_starts


def both_ways(make_model, train):
    """Trains one model alone and one with a callback, compares them, and gives what `train` returned."""
    result = train(alone := make_model(), None)
    np.testing.assert_equal(result, train(watched := make_model(), lambda *_: True))
    np.testing.assert_equal(everything(alone), everything(watched))
    np.testing.assert_equal(alone.history["episode/return"], watched.history["episode/return"])
    if hasattr(alone, "rollout_buffer"):  # An off-policy model reports more often to a callback.
        assert_same_history(alone, watched)
    assert_same_weights(alone, watched)
    return result


def learn(model, callback):
    try:
        model.learn(48 * model.n_envs, callback)
    except rlnb.UsageError as error:
        return str(error)


@pytest.mark.parametrize("actions", ACTION_SPACES.values(), ids=ACTION_SPACES)
@pytest.mark.parametrize(
    ("algorithm", "n_envs", "space"),
    [
        ("PPO", 3, VECTOR),
        ("PPO", 1, spaces.Box(1e6, 1e6 + 1, (20,), np.float64)),
        ("A2C", 2, spaces.Box(0, 9, (2,), np.uint8)),
    ],
)
def test_a_run_is_the_same_to_the_last_bit(algorithm, n_envs, space, actions):
    def make_model():
        return small(algorithm, normalized(lambda: NoiseEnv(space, actions), n_envs, clip_obs=1.2, gamma=0.7))

    assert both_ways(make_model, learn) is None


RESULTS = {
    "plain": lambda *result: result,
    "float64": lambda obs, *rest: (obs.astype(float) / 3, *rest),
    "list": lambda obs, *rest: (obs.tolist(), *rest),
    "one array again and again": lambda obs, *rest: (np.add(obs, 0, out=SHARED), *rest),
    "array reward": lambda obs, reward, *rest: (obs, np.array([reward]), *rest),
    "NumPy flags": lambda obs, reward, ended, cut, info: (obs, int(reward), np.bool_(ended), np.bool_(cut), info),
    "stray flag": lambda *result: (*result[:4], {"TimeLimit.truncated": True}),
    "infos": lambda *result: (*result[:4], {"speed": 1.0}),
    "infinite reward": lambda obs, reward, *rest: (obs, np.inf, *rest),
    "NaN": lambda obs, *rest: (obs * np.nan, *rest),
    "too large for float32": lambda obs, reward, *rest: (obs, 1e39, *rest),
    "wrong shape": lambda obs, *rest: (obs[:2], *rest),
    "text": lambda obs, *rest: (np.array(["a", "b", "c"]), *rest),
}


REFUSED = ("infinite reward", "NaN", "too large for float32", "wrong shape", "text")


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("algorithm", ["PPO", "DQN", "SAC"])
@pytest.mark.parametrize("kind", RESULTS)
def test_odd_results_end_the_same(algorithm, kind):
    def make_model():
        env = normalized(lambda: Odd(NoiseEnv(VECTOR, actions_for(algorithm)), RESULTS[kind], 20), 1)
        return small(
            algorithm, env, engine="torch", **{} if algorithm == "PPO" else {"buffer_size": 30, "train_freq": 8}
        )

    assert (both_ways(make_model, learn) is not None) == (kind in REFUSED)


def unplug(model):
    raise OSError("The robot is unplugged.")


EVENTS = {
    "raise": unplug,
    "stop": lambda model: model._control.stop(),
    "freeze": lambda model: setattr(model.env, "training", False),
    "raw rewards": lambda model: setattr(model.env, "norm_reward", False),
    "new mean": lambda model: setattr(model.env.obs_rms, "mean", [1, 2, 3]),
    "new statistics": lambda model: rlnb.sync_envs_normalization(normalized(NoiseEnv), model.env),
    "edited weights": lambda model: model.policy.action_net.bias.data.add_(0.5),
}


@pytest.mark.parametrize("event", EVENTS.values(), ids=EVENTS)
def test_whatever_happens_inside_a_step_the_run_goes_on_the_same(event):
    def make_model(at):
        model = small(
            "PPO", normalized(lambda: AtStep(NoiseEnv(VECTOR, BOX), [at], lambda: event(model)), 1), engine="torch"
        )
        return model

    def train(model, callback):
        with suppress(OSError):
            model.learn(48, callback)
        if (reached := model.num_timesteps) < 48:
            model.resume()
        return reached

    for at in range(17, 25):  # An episode ends in at least one of these.
        assert both_ways(partial(make_model, at), train) >= at - 1


@pytest.mark.parametrize("n_envs", [1, 3])
def test_a_run_saved_in_the_middle_of_a_rollout_goes_on_the_same(n_envs, tmp_path):
    def make_model():
        model = small("PPO", normalized(lambda: AtStep(NoiseEnv(), [21], lambda: model._control.stop()), 1))
        return model

    def train(model, callback):
        model.learn(96, callback).save(tmp_path / "model")
        return weights(rlnb.load(tmp_path / "model", normalized(NoiseEnv, n_envs)).resume(callback=callback))

    assert np.isfinite(both_ways(make_model, train)).all()


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: normalized(NoiseEnv, norm_reward=False),
        lambda: normalized(lambda: NoiseEnv(spaces.Box(-1, 1, (2, 2), np.float32))),
        lambda: normalized(lambda: NoiseEnv(spaces.Discrete(4)), norm_obs=False),
        lambda: normalized(lambda: NoiseEnv(spaces.Dict({"place": VECTOR}))),
        lambda: normalized(NoiseEnv, monitored=False),
        lambda: rlnb.VecNormalize(rlnb.VecCheckNan(rlnb.make_vec_env(NoiseEnv, 2))),
    ],
)
def test_other_envs_end_the_same(make_env):
    assert both_ways(lambda: small("PPO", make_env()), learn) is None


def test_an_env_sees_the_step_count_and_may_keep_what_it_sees():
    seen = []

    class Keeping(NoiseEnv):
        def step(self, action):
            arrays = action, model.env.obs_rms.mean
            seen.append((model.num_timesteps, arrays, deepcopy(arrays)))
            return super().step(action)

    model = small("PPO", normalized(lambda: Keeping(VECTOR, BOX), 1))
    model.learn(32)
    steps, kept, copies = zip(*seen, strict=True)
    np.testing.assert_equal((steps, kept), (tuple(range(32)), copies))


def test_an_action_that_is_not_finite_never_reaches_the_env():
    def spoil():
        model.policy.action_net.bias.data[:] = np.nan

    model = small("PPO", normalized(lambda: AtStep(NoiseEnv(VECTOR, BOX), [3], spoil), 1))
    with pytest.raises(rlnb.DivergenceError, match="action"):
        model.learn(16)
    assert model.num_timesteps == 3


def test_actions_are_clipped_to_bounds_that_the_env_has_moved():
    space = spaces.Box(-1, 1, (2,), np.float32)
    to_env = ActionMap(space, squashed=False)
    for rows, high in [(3, 1), (3, 0.5), (1, 0.5), (300, 0.25), (3, 0.25)]:
        space.high[0] = high
        np.testing.assert_array_equal(to_env(np.full((rows, 2), 9, np.float32)), [[high, 1]] * rows)
    for space.high in (0.5, [0.5], np.float32(0.5), np.array(0.5)):
        np.testing.assert_array_equal(to_env(np.full((3, 2), 9, np.float32)), np.full((3, 2), 0.5), strict=False)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("algorithm", ["PPO", "DQN"])
def test_a_patched_vec_env_sees_every_step(algorithm, normalized):
    env, seen = noise_envs(n_envs=1), []
    env = rlnb.VecNormalize(env) if normalized else env
    step_wait = env.step_wait
    env.step_wait = lambda: seen.append(1) or step_wait()
    assert small(algorithm, env).learn(32).learn(32).num_timesteps * 2 == len(seen)


def test_a_buffer_an_extractor_and_statistics_of_the_users_own_are_honoured():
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


class Forbidding(NoiseEnv):
    def action_masks(self):
        return np.arange(3) != self.time % 3

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


class Masked(rlnb.PPO):
    """Masks and a recurrent state, through `_columns` and `_act` alone."""

    def _columns(self):
        return super()._columns() | {"masks": Column((3,), bool), "memory": Column((3,))}

    def _heads(self, obs, masks, memory):
        latent_pi, latent_vf = self.policy.mlp_extractor(obs + memory)
        return Categorical(self.policy.action_net(latent_pi).masked_fill(~masks, -1e9)), self.policy.value_net(
            latent_vf
        )

    def _forward(self, obs, masks, memory):
        distribution, values = self._heads(obs, masks, memory)
        actions = distribution.sample()
        return {"actions": actions[:, None], "values": values[:, 0], "log_probs": distribution.log_prob(actions)}

    def _act(self, obs):
        buffer, masks = self.rollout_buffer, np.stack(self.env.env_method("action_masks"))
        memory = (buffer.observations[buffer.pos - 1] + buffer.memory[buffer.pos - 1]) / 2
        memory[self._collector.episode_starts] = 0
        return self._engines.current.evaluate(self._forward, obs, masks, memory) | {"masks": masks, "memory": memory}

    def loss(self, batch):
        distribution, values = self._heads(batch.observations, batch.masks, batch.memory)
        drift = distribution.log_prob(batch.actions) - batch.old_log_prob
        loss = (values[:, 0] - batch.returns).square().mean() - (drift.exp() * batch.advantages).mean()
        return loss, {"drift": drift.abs().max()}


@pytest.mark.filterwarnings("ignore:.*action_masks")
def test_an_algorithm_declares_columns_and_the_collector_buffer_and_checkpoint_follow(engine, tmp_path):
    model = small(Masked, rlnb.make_vec_env(Forbidding, 2), engine=engine, learning_rate=0)
    model.learn(64, lambda step, _: step["masks"].shape == (2, 3) and model.num_timesteps != 42).save(tmp_path / "half")
    assert model.num_timesteps == 42 and model.rollout_buffer.memory[:5].any()
    loaded = Masked.load(tmp_path / "half", model.env, force_reset=False, engine=engine)
    np.testing.assert_equal(loaded.rollout_buffer._state(), model.rollout_buffer._state())
    # With no learning, a minibatch gives the log-probabilities of the rollout only if it has each step's own columns.
    assert loaded.resume().history["train/drift"][1].max() < 1e-6 and loaded.engine == engine


def test_a_callback_reads_the_observation_that_the_action_answered():
    seen = []
    model = small("PPO", noise_envs()).learn(32, lambda step, _: seen.append(step["obs_tensor"]))
    np.testing.assert_array_equal(torch.stack(seen), model.rollout_buffer.observations)


class WrittenForRelease1(rlnb.OffPolicyAlgorithm):
    learning_rate: float = 0.01
    buffer_size: int = 100
    learning_starts: int = 8
    batch_size: int = 8
    tau: float = 0.5
    gamma: float = 0.9
    train_freq: tuple = rlnb.TrainFreq(1, rlnb.TrainFrequencyUnit.STEP)
    gradient_steps: int = 1
    n_steps: int = 1
    replay_buffer_class = replay_buffer_kwargs = None
    optimize_memory_usage = False
    policy_aliases = rlnb.DQN.policy_aliases

    def loss(self, batch):
        targets = batch.rewards + self.gamma * self.policy.q_net_target(batch.next_observations).amax(1, True).detach()
        return (self.policy.q_net(batch.observations).gather(1, batch.actions) - targets).square().mean(), {}

    def _explore(self, engine, obs, steps_this_round):
        return engine.act(obs)

    def _update(self, batch):
        stats = self._descend("q_net", batch._replace(rewards=batch.rewards.clamp(-1, 1)))
        self._move_targets()
        return stats


class OnPolicyForRelease1(rlnb.A2C):
    def _update(self):
        for batch in self._minibatches(2, 4):
            self._gradient(batch)
            self._step()
        return self._current_sweep().means()


@pytest.mark.parametrize("algorithm", [WrittenForRelease1, OnPolicyForRelease1])
def test_subclasses_written_for_the_first_release_train_on_either_engine(algorithm):
    fused, eager = (small(algorithm, noise_envs(), engine=engine).learn(40) for engine in ("fused", "torch"))
    np.testing.assert_allclose(weights(fused), weights(eager), atol=1e-4)
    assert np.abs(weights(fused) - weights(small(algorithm, noise_envs()))).max() > 0.01
