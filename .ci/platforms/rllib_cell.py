"""The last cell of rllib.py's notebook. The cells before it have registered PassOrder-v0."""

import socket
from pathlib import Path

import gymnasium as gym
import numpy as np
import ray
from ray import tune
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

import rlnb
from rlnb.metrics.log_reader import read_runs

assert [name for _, name in socket.if_nameindex()] == ["lo"]
ray.init(num_cpus=3, include_dashboard=False, object_store_memory=2**28, log_to_driver=False)
try:
    ray.get(ray.remote(lambda: gym.spec("PassOrder-v0")).remote())
except gym.error.NameNotFound:
    print("ok: without register_with_ray, a worker does not find the env")
else:
    raise AssertionError("A worker found the env by itself, so this check shows nothing.")

config = (
    PPOConfig()
    .environment(rlnb.register_with_ray("PassOrder-v0"))
    .env_runners(num_env_runners=1, env_to_module_connector=lambda *_, **__: MeanStdFilter(), sample_timeout_s=600)
    .training(train_batch_size_per_learner=1000, minibatch_size=250, num_epochs=8, lr=2e-3, gamma=1.0)
    .rl_module(model_config=DefaultModelConfig(fcnet_hiddens=[64, 64]))
    .debugging(seed=0)
)
options = tune.RunConfig(storage_path=str(Path("logs").resolve()), stop={"training_iteration": 6}, verbose=0)
options.checkpoint_config = tune.CheckpointConfig(checkpoint_at_end=True)
result = tune.Tuner("PPO", param_space=config, run_config=options).fit()[0]
assert result.error is None, result.error
for source in ("logs", Path(result.path, "progress.csv")):
    (curves,) = read_runs(Path(source)).values()
    steps, returns = curves["rollout/ep_rew_mean"]
    assert steps[-1] == 6000 and np.isclose(returns[-1], result.metrics["env_runners"]["episode_return_mean"])
    assert rlnb.plot_curves(source).axes[0].lines
print(f"ok: plot_curves reads a return that goes from {returns[0]:.2f} to {returns[-1]:.2f}")

algorithm = Algorithm.from_checkpoint(result.checkpoint.path)
player = rlnb.play("PassOrder-v0", algorithm)
player.step()
player.close()
scores = rlnb.compare(
    {"rlnb": lambda env, seed: rlnb.PPO("MlpPolicy", env, n_steps=256, seed=seed)},
    "PassOrder-v0",
    seeds=1,
    total_timesteps=256,
    n_eval_episodes=50,
    backend="serial",
    baselines={"RLlib": algorithm, "random": "random"},
).scores
assert scores["RLlib"][0] > scores["random"][0] + 0.1, scores
print(f"ok: it plays, and as a baseline it scores {scores['RLlib'][0]:.2f}, and random play {scores['random'][0]:.2f}")
algorithm.stop()

# RLlib's own runner is the oracle for scaled Box actions and for memory.
config = PPOConfig().environment("Pendulum-v1").env_runners(num_env_runners=0).debugging(seed=0)
algorithm = config.rl_module(model_config=DefaultModelConfig(use_lstm=True, lstm_cell_size=8)).build_algo()
(episode,) = algorithm.env_runner.sample(num_episodes=1, explore=False)
theirs, env = episode.get_return(), gym.make("Pendulum-v1")
height, side, speed = episode.get_observations(0)


class SameStart(gym.Wrapper):
    def reset(self, **options: object) -> tuple[np.ndarray, dict]:
        self.env.reset()
        self.unwrapped.state = np.array([np.arctan2(side, height), speed])
        return episode.get_observations(0), {}


ours = rlnb.evaluate_policy(algorithm, rlnb.Monitor(SameStart(env)), 1)[0]
assert np.isclose(ours, theirs, rtol=1e-3), (ours, theirs)
print(f"ok: with memory and Box actions, the return is {ours:.1f} here and {theirs:.1f} under RLlib's runner")
ray.shutdown()
