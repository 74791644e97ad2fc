import pytest
import torch

import rlnb

SETTINGS = """
Pendulum-v0: &usual
  n_timesteps: !!float 2e4
  policy: 'MlpPolicy'
  learning_rate: lin_7e-4
  tau: 2e-2
  gamma: 0.98
  buffer_size: !!float 1e4
  train_freq: [1, "episode"]
  noise_type: ornstein-uhlenbeck
  noise_std: 0.5
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  frame_stack: 2
  env_wrapper:
    - sb3_contrib.common.wrappers.TimeFeatureWrapper:
        test_mode: true
  policy_kwargs: "dict(
      activation_fn=nn.ELU, net_arch=dict(pi=[4], qf=[5, 6]),
      optimizer_class=th.optim.AdamW
    )"
MountainCarContinuous-v0:
  <<: *usual
  policy_kwargs: "dict(net_arch=[open('ran', 'w')])"
  env_wrapper: my_package.TimeLimit
  callback: rl_zoo3.callbacks.ParallelTrainCallback
  tau: !!python/object/apply:os.mkdir [ran]
"""
CONFIG = """!!python/object/apply:collections.OrderedDict
- - - clip_range
    - lin_0.2
  - - n_envs
    - 3
  - - n_timesteps
    - 100000.0
  - - policy_kwargs
    - activation_fn: !!python/name:torch.nn.modules.activation.ReLU ''
      net_arch: [7]
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "td3.yml").write_text(SETTINGS)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_kind_of_entry_is_honoured(file, encoding):
    file.write_text(SETTINGS, encoding, newline="\r\n")
    with pytest.warns(UserWarning, match="that for Pendulum-v0 is used"):
        model = rlnb.preset("Pendulum-v1", zoo=file, batch_size=7, policy_kwargs={"n_critics": 3})
    assert (type(model), model.budget, model.tau, model.batch_size, model.buffer_size) == (
        rlnb.TD3,
        20_000,
        0.02,
        7,
        1e4,
    )
    assert model.learning_rate(0.5) == pytest.approx(3.5e-4) and tuple(model.train_freq) == (1, "episode")
    assert type(model.action_noise) is rlnb.OrnsteinUhlenbeckActionNoise and model.action_noise._sigma == 0.5
    normalizer = model.get_vec_normalize_env()
    assert (normalizer.norm_reward, normalizer.gamma, model.observation_space.shape) == (False, 0.98, (2 * (3 + 1),))
    assert isinstance(model.actor.mu[1], torch.nn.ELU) and type(model.actor.optimizer) is torch.optim.AdamW
    assert len(model.critic.q_networks) == 3 and model.learn(200).num_timesteps == 200


def test_no_code_runs_and_each_unusable_entry_is_named_and_can_be_replaced(file):
    with pytest.raises(rlnb.UsageError) as raised:
        rlnb.preset("MountainCarContinuous-v0", zoo=file)
    names = [line.split(":")[0].strip() for line in str(raised.value).splitlines()[1:-1]]
    assert sorted(names) == ["callback", "env_wrapper", "policy_kwargs", "tau"]
    model = rlnb.preset("MountainCarContinuous-v0", zoo=file, **dict.fromkeys(names) | {"tau": 0.1})
    assert model.tau == 0.1 and not (file.parent / "ran").exists()


def test_a_trained_agents_config_gives_the_env_and_the_algorithm_by_its_folders(tmp_path):
    (folder := tmp_path / "ppo" / "CartPole-v1_1" / "CartPole-v1").mkdir(parents=True)
    (folder / "config.yml").write_text(CONFIG)
    model = rlnb.preset(str(folder / "config.yml"))
    assert (type(model), model.n_envs, model.budget, model.clip_range(0.5)) == (rlnb.PPO, 3, 100_000, 0.1)
    assert model.policy.activation_fn is torch.nn.ReLU and model.observation_space.shape == (4,)
    (folder / "args.yml").write_text("algo: ppo_lstm\nenv: Acrobot-v1\n")
    model = rlnb.preset(folder / "config.yml")
    assert (type(model), model.observation_space.shape) == (rlnb.RecurrentPPO, (6,))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("ppo.yml", SETTINGS, "no entry for 'CartPole-v1'.*Pendulum-v0"),
        ("mine.yml", "n_timesteps: 5", "algo='PPO'"),
        ("ppo.yml", "gamma: 0.9", "no n_timesteps"),
        ("ppo.yml", "", "holds no settings"),
        ("ppo.yml", "a: [", "not valid YAML"),
    ],
)
def test_a_file_that_cannot_serve_is_explained(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.preset("CartPole-v1", zoo=tmp_path / name)
