"""The cases of speed.py, and one library's run of one case. Run as a script, it prints that run's figures."""

import importlib
import json
import os
import resource
import sys
import time
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

SB3 = "stable_baselines3"
LEAST_SECONDS = 2


@dataclass
class Case:
    algorithm: str
    env_id: str
    steps: int
    warm_up: int
    n_envs: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    policy: str = "MlpPolicy"
    normalize: bool = False
    callback: bool = False
    engine: str = "auto"
    own_loss: bool = False
    own_extractor: bool = False
    # rlnb compiles the env, and the peers step it in Python.
    compiled: bool = False
    relu: bool = False
    # SBX has no A2C and no images for PPO, and the last cases ask about rlnb's slower paths.
    with_sbx: bool = True


SMALL = {"policy_kwargs": {"net_arch": [64, 64]}}
WIDE = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
LSTM = {"batch_size": 256, "policy_kwargs": {"lstm_hidden_size": 64}}
ATARI = {"n_steps": 64, "batch_size": 256, "n_epochs": 4}
RLTOOLS = {"n_steps": 1024, "batch_size": 256, "n_epochs": 2, "gamma": 0.9, "learning_rate": 1e-3}
OWN = {"n_steps": 256, "batch_size": 256, "n_epochs": 4}
COMPILED: dict[str, Any] = {"compiled": True, "with_sbx": False}
CASES = {
    "ppo": Case("PPO", "CartPole-v1", steps=4096, warm_up=2048),
    "ppo-wide": Case("PPO", "CartPole-v1", 10_240, 1024, 8, WIDE),
    "ppo-normalized": Case("PPO", "Pendulum-v1", 8192, 8192, 4, normalize=True),
    "a2c": Case("A2C", "CartPole-v1", 20_000, 400, 8, with_sbx=False),
    "dqn": Case("DQN", "CartPole-v1", 5000, 1000, settings=SMALL),
    "sac-small": Case("SAC", "Pendulum-v1", 400, 150, settings=SMALL),
    "td3-small": Case("TD3", "Pendulum-v1", 800, 150, settings=SMALL),
    "sac": Case("SAC", "Pendulum-v1", 200, 130),
    "sac-her": Case("SAC", "bits", 400, 150, settings=SMALL, policy="MultiInputPolicy"),
    "tqc-small": Case("TQC", "Pendulum-v1", 400, 150, settings=SMALL, with_sbx=False),
    "crossq-small": Case("CrossQ", "Pendulum-v1", 400, 150, settings=SMALL, with_sbx=False),
    "qrdqn": Case("QRDQN", "CartPole-v1", 2000, 400, settings=SMALL, with_sbx=False),
    "maskable-ppo": Case("MaskablePPO", "masked", 4096, 2048, with_sbx=False),
    "recurrent-ppo": Case("RecurrentPPO", "CartPole-v1", 2048, 1024, 8, LSTM, "MlpLstmPolicy", with_sbx=False),
    "ppo-torch": Case("PPO", "CartPole-v1", 4096, 2048, engine="torch", with_sbx=False),
    "ppo-cnn": Case("PPO", "PongNoFrameskip-v4", 512, 512, 8, ATARI, "CnnPolicy", with_sbx=False),
    "ppo-callback": Case("PPO", "CartPole-v1", 4096, 2048, callback=True, with_sbx=False),
    "ppo-own-loss": Case("PPO", "CartPole-v1", 4096, 2048, own_loss=True, with_sbx=False),
    "ppo-extractor": Case("PPO", "CartPole-v1", 4096, 2048, own_extractor=True, with_sbx=False),
    "sac-extractor": Case("SAC", "Pendulum-v1", 400, 150, settings=SMALL, own_extractor=True, with_sbx=False),
    "ppo-sde": Case("PPO", "Pendulum-v1", 8192, 8192, 4, {"use_sde": True}, with_sbx=False),
    "ppo-compiled": Case("PPO", "Pendulum-v1", 32_768, 4096, 4, RLTOOLS, normalize=True, relu=True, **COMPILED),
    "sac-compiled": Case("SAC", "Pendulum-v1", 400, 150, settings=SMALL | {"batch_size": 100}, **COMPILED),
    "dqn-compiled": Case("DQN", "CartPole-v1", 5000, 1000, settings=SMALL, **COMPILED),
    "ppo-own-env": Case("PPO", "fireflies", 32_768, 2048, 8, OWN, **COMPILED),
}


def with_own_loss(ppo: Any) -> Any:
    """Lesson 4's: a quadratic penalty in place of clipping. SB3 has no `loss` to override, and runs its own."""

    class PenalisedPPO(ppo):
        penalty: float = 1.0

        def loss(self, batch: Any) -> Any:
            values, log_prob, entropy = self.policy.evaluate_actions(batch.observations, batch.actions)
            advantages = (batch.advantages - batch.advantages.mean()) / (batch.advantages.std() + 1e-8)
            ratio = (log_prob - batch.old_log_prob).exp()
            straying = (ratio - 1).square().mean()
            actor_loss = -(ratio * advantages).mean() + self.penalty * straying - self.ent_coef * entropy.mean()
            critic_loss = (values.flatten() - batch.returns).square().mean()
            stats = {"policy_gradient_loss": actor_loss, "value_loss": critic_loss, "straying": straying}
            return actor_loss + self.vf_coef * critic_loss, stats

    return PenalisedPPO


def residual_extractor(common: Any) -> Any:
    from torch import nn

    class Residual(common("torch_layers").BaseFeaturesExtractor):
        def __init__(self, observation_space: Any) -> None:
            super().__init__(observation_space, features_dim=64)
            self.embed = nn.Linear(observation_space.shape[0], 64)
            self.block = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 64), nn.SiLU())

        def forward(self, observations: Any) -> Any:
            features = self.embed(observations)
            return features + self.block(features)

    return Residual


def reading_callback(common: Any) -> Any:
    class Tally(common("callbacks").BaseCallback):
        total = episodes = 0

        def _on_step(self) -> bool:
            self.total += self.locals["rewards"][0]
            self.episodes += self.locals["dones"][0] and "episode" in self.locals["infos"][0]
            return True

    return Tally()


def make_env(common: Any, case: Case, compiles: bool = False) -> Any:
    """Every library steps the same env classes, inside its own vec env and wrappers."""
    make_vec_env, vec = common("env_util").make_vec_env, common("vec_env")
    if case.env_id == "bits":
        from rlnb import BitFlippingEnv

        return make_vec_env(lambda: BitFlippingEnv(10, continuous=True), case.n_envs, seed=0)
    if case.env_id == "masked":
        from rlnb import ActionMasker

        def with_masks(env: Any) -> Any:
            return ActionMasker(env, lambda env: [env.unwrapped.state[0] > -2, env.unwrapped.state[0] < 2])

        return make_vec_env("CartPole-v1", case.n_envs, seed=0, wrapper_class=with_masks)
    if case.policy == "CnnPolicy":
        from rlnb import AtariWrapper

        importlib.import_module("ale_py")
        return vec.VecFrameStack(make_vec_env(case.env_id, case.n_envs, seed=0, wrapper_class=AtariWrapper), 4)
    source = case.env_id
    if case.env_id == "fireflies":
        sys.path.append(os.path.join(os.path.dirname(__file__), "..", "tests"))
        source = importlib.import_module("compilable_envs").Fireflies
    env = (importlib.import_module("rlnb").compile_env if compiles else make_vec_env)(source, case.n_envs, seed=0)
    return vec.VecNormalize(env) if case.normalize else env


def make_model(package: str, case: Case, device: str = "cpu") -> tuple[Any, Any]:
    """The model and its callback. SBX takes its envs and buffers from SB3."""
    base = "rlnb" if package == "rlnb" else SB3

    def common(name: str) -> Any:
        return importlib.import_module(f"{base}.common.{name}")

    settings = deepcopy(case.settings)
    if case.env_id == "bits":
        settings["replay_buffer_class"] = importlib.import_module(base).HerReplayBuffer
    if case.own_extractor:
        settings.setdefault("policy_kwargs", {})["features_extractor_class"] = residual_extractor(common)
    if case.relu:
        settings["policy_kwargs"] = {"activation_fn": importlib.import_module("torch").nn.ReLU}
    if package == "rlnb":
        settings["engine"] = "cuda-graph" if device == "cuda" and case.engine == "auto" else case.engine
    elif package == "sbx" and case.algorithm == "DQN":
        settings["target_update_interval"] = 10_000  # SB3's default.
    home = package if hasattr(importlib.import_module(package), case.algorithm) else "sb3_contrib"
    algorithm = getattr(importlib.import_module(home), case.algorithm)
    if case.own_loss and package == "rlnb":
        algorithm = with_own_loss(algorithm)
    model = algorithm(
        case.policy, make_env(common, case, case.compiled and package == "rlnb"), seed=0, device=device, **settings
    )
    return model, reading_callback(common) if case.callback else None


def optimiser_steps(package: str, model: Any) -> int | None:
    """Counted by the optimisers themselves, so that neither torch library can have skipped any."""
    if package == "sbx":
        return None
    optimizers = [state for name, state in model.get_parameters().items() if "optimizer" in name]
    return sum(int(state["state"][0]["step"]) for state in optimizers)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def timed_stretch(model: Any, callback: Any, case: Case) -> tuple[int, float]:
    """The steps taken, and their seconds."""
    first_step, start = model.num_timesteps, time.perf_counter()
    model.learn(case.steps, callback, reset_num_timesteps=False)
    return model.num_timesteps - first_step, time.perf_counter() - start


def warm_model(package: str, case: Case, device: str) -> tuple[Any, Any]:
    model, callback = make_model(package, case, device)
    return model.learn(case.warm_up), callback


def measure(package: str, case: Case, threads: int, device: str) -> dict[str, Any]:
    """`threads=0` leaves the library's own choice."""
    if threads == 1 and package == "sbx" and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # XLA sizes its pool by the cores that it may use.
    began = time.perf_counter()
    if threads:
        importlib.import_module("torch").set_num_threads(threads)
    model, callback = warm_model(package, case, device)
    stretches = [timed_stretch(model, callback, case)]
    short_run = time.perf_counter() - began
    first = {"seconds": short_run, "megabytes": peak_megabytes(), "updates": optimiser_steps(package, model)}
    # A tenth of a second is too short to time on a shared machine. New models keep the work the same for everyone.
    while sum(seconds for _, seconds in stretches) < LEAST_SECONDS:
        stretches.append(timed_stretch(*warm_model(package, case, device), case))
    steps, seconds = map(sum, zip(*stretches, strict=True))
    return first | {"rate": steps / seconds}


def measure_long_run(case: Case, device: str) -> dict[str, Any]:
    """After a hundred stretches, an rlnb model takes turns with a new one, since the machine's own speed drifts."""
    old, megabytes = warm_model("rlnb", case, device), []
    for _ in range(100):
        timed_stretch(*old, case)
        megabytes.append(peak_megabytes())
    new = warm_model("rlnb", case, device)
    speeds = [timed_stretch(*new, case)[1] / timed_stretch(*old, case)[1] for _ in range(10)]
    return {"speeds": speeds, "megabytes": megabytes}


if __name__ == "__main__":
    package, name, threads, device, *long = sys.argv[1:]
    case = CASES[name]
    print(json.dumps(measure_long_run(case, device) if long else measure(package, case, int(threads), device)))
