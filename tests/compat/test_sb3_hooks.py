"""Subclasses written against SB3's hooks. Where a hook is served, the same code under SB3 is the reference."""

import importlib

import numpy as np
import pytest
import stable_baselines3
import torch
from torch import nn

import rlnb
from rlnb.compat.uncalled_hooks import HOOKS

from helpers import notices, small

LIBRARIES = ("stable_baselines3", "rlnb")


def served(library, path, name):
    return getattr(importlib.import_module(f"{library}.{path}"), name)


def bounded_head(library):
    class Policy(served(library, "ppo.policies", "MlpPolicy")):
        def _build(self, lr_schedule):
            super()._build(lr_schedule)
            self.action_net = nn.Sequential(self.action_net, nn.Linear(1, 1), nn.Tanh())
            self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)

    return Policy


def own_q_network(library):
    class Network(served(library, "dqn.policies", "QNetwork")):
        def forward(self, obs):
            return -super().forward(obs)

    class Policy(served(library, "dqn.policies", "DQNPolicy")):
        def make_q_net(self):
            return Network(**self._update_features_extractor(self.net_args, features_extractor=None)).to(self.device)

    return Policy


def own_actor_and_critic(library, package):
    class Actor(served(library, f"{package}.policies", "Actor")):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.mu = nn.Sequential(self.mu, nn.Softsign())

    class Critic(served(library, "common.policies", "ContinuousCritic")):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.q_networks = []
            for index in range(self.n_critics):
                self.q_networks.append(nn.Sequential(nn.Linear(4, 5), nn.ELU(), nn.Linear(5, 1)))
                self.add_module(f"qf{index}", self.q_networks[-1])

    class Policy(served(library, f"{package}.policies", "MlpPolicy")):
        def make_actor(self, features_extractor=None):
            return Actor(**self._update_features_extractor(self.actor_kwargs, features_extractor))

        def make_critic(self, features_extractor=None):
            return Critic(**self._update_features_extractor(self.critic_kwargs, features_extractor))

    return Policy


@pytest.mark.parametrize(
    ("algorithm", "policy"),
    [
        ("PPO", bounded_head),
        ("DQN", own_q_network),
        ("SAC", lambda library: own_actor_and_critic(library, "sac")),
        ("TD3", lambda library: own_actor_and_critic(library, "td3")),
    ],
)
def test_policies_built_through_the_hooks_train_and_act_as_in_sb3(algorithm, policy, tmp_path):
    env = "CartPole-v1" if algorithm == "DQN" else "Pendulum-v1"
    ours = small(algorithm, policy=policy("rlnb"), engine="torch")
    before = {name: each.clone() for name, each in ours.policy.named_parameters() if "target" not in name}
    with notices() as said:
        ours.learn(32).save(tmp_path / "model")
    assert not said and all(not torch.equal(each, ours.policy.get_parameter(name)) for name, each in before.items())

    theirs = getattr(stable_baselines3, algorithm)(policy(LIBRARIES[0]), env, policy_kwargs={"net_arch": [8]})
    theirs.policy.load_state_dict(ours.policy.state_dict())
    obs = np.random.default_rng(0).normal(size=(20, *ours.observation_space.shape)).astype("f")
    for model in (ours, rlnb.load(tmp_path / "model")):
        np.testing.assert_allclose(*(each.predict(obs, deterministic=True)[0] for each in (model, theirs)), atol=1e-5)
    if algorithm in ("SAC", "TD3"):
        inputs = torch.as_tensor(obs), torch.ones(20, 1)
        torch.testing.assert_close(ours.critic_target(*inputs), theirs.critic_target(*inputs))


def test_init_weights_gets_each_layer_with_sb3s_gain():
    found = []
    for library in LIBRARIES:

        class Policy(served(library, "ppo.policies", "MlpPolicy")):
            @staticmethod
            def init_weights(module, gain=1):
                for parameter in module.parameters(recurse=False):
                    nn.init.constant_(parameter, gain)

        found.append(served(library, "ppo", "PPO")(Policy, "CartPole-v1").policy.parameters_to_vector())
    np.testing.assert_array_equal(*found)


def test_the_critics_signature_of_release_0_1_still_works():
    policy = small("SAC").policy
    critic = rlnb.ContinuousCritic(policy, [3], None)
    assert [each.out_features for each in critic.qf1[::2]] == [3, 1] and not critic.share_features_extractor


def test_a_model_with_parts_of_its_own_is_set_up_saved_and_loaded(tmp_path):
    class Curious(rlnb.PPO):
        def __init__(self, *args, width=3, _init_setup_model=True, **kwargs):
            super().__init__(*args, _init_setup_model=False, **kwargs)
            self.width, self.scale = width, torch.ones(1, device=self.device)
            if _init_setup_model:
                self._setup_model()

        def _setup_model(self):
            super()._setup_model()
            self.novelty, self.cache = nn.Linear(self.policy.features_dim, self.width), [1, 2]

        def _excluded_save_params(self):
            return [*super()._excluded_save_params(), "cache"]

        def _get_torch_save_params(self):
            modules, tensors = super()._get_torch_save_params()
            return [*modules, "novelty"], [*tensors, "scale"]

    model = small(Curious).learn(16)
    model.novelty.bias.data.fill_(7), model.scale.fill_(5), model.cache.append(3)
    with notices() as said:
        model.save(tmp_path / "model")
        loaded = Curious.load(tmp_path / "model")
    assert not said and (loaded.novelty.bias.tolist(), loaded.scale.item(), loaded.cache) == ([7] * 3, 5, [1, 2])

    with pytest.raises(rlnb.UsageError, match=r"must call super\(\)._setup_model"):
        small(type("Hollow", (rlnb.PPO,), {"_setup_model": lambda self: None}))


def test_setup_learn_sees_and_changes_what_it_does_in_sb3():
    found = []
    for library in LIBRARIES:
        seen = []

        class Longer(served(library, "a2c", "A2C")):
            def _setup_learn(self, total_timesteps, callback=None, *args, seen=seen, **kwargs):
                count = lambda *_: seen.append("step") or True  # noqa: E731
                total, callback = super()._setup_learn(2 * total_timesteps, count, *args, **kwargs)
                seen.append((total, self.num_timesteps))
                return total, callback

        model = Longer("MlpPolicy", "CartPole-v1").learn(5).learn(10, reset_num_timesteps=False)
        found.append((seen, model.num_timesteps, model._total_timesteps))
    assert found[0] == found[1] and found[1][1] == 30


def test_setup_learn_cannot_silently_change_whether_the_run_is_new():
    class Never(rlnb.A2C):
        def _setup_learn(self, total, callback, reset, *args):
            return super()._setup_learn(total, callback, False, *args)

    with pytest.raises(rlnb.UsageError, match="Override learn"):
        small(Never).learn(5)


def test_every_method_of_sb3s_models_and_buffers_is_served_or_refused():
    """But for those whose override changes nothing in SB3 either."""
    idle = {"_maybe_recommend_cpu", "swap_and_flatten", "__setstate__"}
    for name in ("PPO", "A2C", "DQN", "SAC", "TD3", "HerReplayBuffer"):
        ours, theirs = getattr(rlnb, name), getattr(stable_baselines3, name)
        refused = {hook for cls in ours.__mro__ for hook in HOOKS.get(cls.__name__, ())}
        methods = {each for each in dir(theirs) if callable(getattr(theirs, each)) and not hasattr(ours, each)}
        assert methods <= refused | idle, name


def test_hooks_are_found_on_the_instance_but_not_where_the_subclass_calls_them():
    model = small("DQN")
    model._store_transition = print
    with pytest.raises(rlnb.UsageError, match="DQN overrides _store_transition"):
        model.learn(8)

    class Doubling(rlnb.ReplayBuffer):
        def _normalize_reward(self, rewards):
            return 2 * rewards

        def sample(self, batch_size, env=None):
            batch = super().sample(batch_size, env)
            return batch._replace(rewards=self._normalize_reward(batch.rewards))

    assert small("DQN", replay_buffer_class=Doubling).learn(12).replay_buffer.sample(1).rewards == 2


@pytest.mark.parametrize(
    ("name", "value"), [("unscale_action", lambda self, action: action), ("action_dist", "a distribution")]
)
def test_policy_overrides_that_would_give_other_actions_are_refused(name, value):
    with pytest.raises(rlnb.UsageError, match=name):
        small("SAC", policy=type("Mine", (rlnb.SACPolicy,), {name: value}))


def test_a_hook_that_only_logs_gets_a_notice():
    callback = type("Mine", (rlnb.LogEveryNTimesteps,), {"_log_data": lambda *_: True})(4)
    with pytest.warns(UserWarning, match="Mine overrides _log_data"):
        assert small("A2C").learn(5, [callback]).num_timesteps == 5


def test_a_policys_own_predict_chooses_off_policy_actions():
    policy = type("Left", (rlnb.TD3Policy,), {"predict": lambda *_, **__: (np.array([[-1.0]]), None)})
    assert (small("TD3", policy=policy).learn(16).replay_buffer.actions[8:16] == -0.5).all()


def test_clearing_last_obs_starts_new_episodes():
    model = small("A2C").learn(5)
    assert not model.learn(5, reset_num_timesteps=False).rollout_buffer.episode_starts[0]
    model._last_obs = None
    assert model.learn(5, reset_num_timesteps=False).rollout_buffer.episode_starts[0]
