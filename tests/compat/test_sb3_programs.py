"""Whole programs in the manner of SB3's users, with `stable_baselines3` replaced by `rlnb` and nothing else."""

import sys

import gymnasium as gym
import numpy as np
import PIL.Image
import pytest
from gymnasium import spaces
from rlnb.common.callbacks import BaseCallback, CallbackList, CheckpointCallback
from rlnb.common.env_util import make_vec_env
from rlnb.common.logger import Image
from rlnb.common.utils import set_random_seed
from rlnb.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize, VecVideoRecorder
from rlnb.ppo.policies import CnnPolicy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rlnb import PPO, SAC, HerReplayBuffer

from helpers import notices


def tags(folder):
    return EventAccumulator(str(folder)).Reload().Tags()


@pytest.mark.filterwarnings("ignore:.*old gym API")
@pytest.mark.slow
def test_a_browser_game_from_pixels(tmp_path, monkeypatch):
    class Runner:
        """The gym API of 2020."""

        metadata = {"render.modes": ["rgb_array"]}  # noqa: RUF012

        def __init__(self, screen_width, screen_height):
            self.observation_space = spaces.Box(0, 255, (screen_width, screen_height, 4), np.uint8)
            self.action_space, self.time = spaces.Discrete(2), 0

        def frames(self):
            return np.full(self.observation_space.shape, 20 * self.time, np.uint8)

        def reset(self):
            self.time = 0
            return self.frames()

        def step(self, action):
            self.time += 1
            return self.frames(), 0.1, self.time == 6, {"score": self.time}

        def render(self, mode="human"):
            return self.frames()[:, :, :3]

    monkeypatch.chdir(tmp_path)
    env = SubprocVecEnv([lambda: Runner(screen_width=96, screen_height=96) for _ in range(2)])
    save_path = "runner_ppo_cnn.zip"
    checkpoint_callback = CheckpointCallback(save_freq=8, save_path="./.checkpoints/", name_prefix=save_path)
    model = PPO(CnnPolicy, env, verbose=1, tensorboard_log="./.tb_runner/", n_steps=8, batch_size=16, n_epochs=1)
    model.learn(total_timesteps=32, callback=[checkpoint_callback])
    model.save(save_path)

    model = PPO.load(save_path, env=env)
    obs, images = model.env.reset(), []
    for _ in range(5):
        images.append(model.env.render(mode="rgb_array"))
        action, _states = model.predict(obs, deterministic=True)
        obs, _rewards, _dones, infos = env.step(action)
    first, *rest = map(PIL.Image.fromarray, images)
    first.save("runner.gif", save_all=True, append_images=rest)
    env.close()

    assert PIL.Image.open("runner.gif").n_frames == 5 and images[4].shape == (192, 96, 3) and infos[1]["score"] == 5
    assert PPO.load(".checkpoints/runner_ppo_cnn.zip_32_steps").num_timesteps == 32
    assert {"train/loss", "rollout/ep_rew_mean"} <= set(tags(tmp_path / ".tb_runner" / "PPO_1")["scalars"])


class Arm(gym.Env):
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, max_steps, render_mode="rgb_array"):
        place = spaces.Box(-np.inf, np.inf, (2,), np.float64)
        self.observation_space = spaces.Dict(observation=place, achieved_goal=place, desired_goal=place)
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)
        self.max_steps, self.render_mode = max_steps, render_mode

    def observe(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal, self.time = np.zeros(2), self.np_random.uniform(-1, 1, 2), 0
        return self.observe(), {}

    def step(self, action):
        self.place, self.time = self.place + 0.05 * action, self.time + 1
        reward = self.compute_reward(self.place, self.goal, {})
        return self.observe(), reward, False, self.time >= self.max_steps, {"is_success": reward == 0}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -(np.linalg.norm(achieved_goal - desired_goal, axis=-1) > 0.1).astype(np.float32)

    def render(self):
        return np.full((9, 16, 3), self.time, np.uint8)


def test_a_robot_arm_with_hindsight(tmp_path, monkeypatch):
    def linear_schedule(initial_value):
        def func(progress_remaining):
            return progress_remaining * initial_value

        return func

    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    env = VecNormalize(make_vec_env(Arm, n_envs=1, env_kwargs={"max_steps": 150}), norm_obs=True, norm_reward=True)
    with notices() as said:
        model = SAC(
            "MultiInputPolicy",
            env,
            learning_rate=linear_schedule(1e-3),
            replay_buffer_class=HerReplayBuffer,
            replay_buffer_kwargs={"n_sampled_goal": 4, "goal_selection_strategy": "future"},
            learning_starts=100,
            train_freq=(1, "step"),
            policy_kwargs={"net_arch": [32, 32]},
            tensorboard_log=str(tmp_path),
            device="cuda",
        )
        model.learn(total_timesteps=600, progress_bar=True, tb_log_name="arm")
    model.save(tmp_path / "sac_arm")
    env.save(tmp_path / "vec_normalize.pkl")
    trained_mean = env.obs_rms["desired_goal"].mean

    env = VecNormalize.load(tmp_path / "vec_normalize.pkl", make_vec_env(Arm, env_kwargs={"max_steps": 150}))
    env.training = env.norm_reward = False
    model = SAC.load(tmp_path / "sac_arm", env=env)
    obs, done, steps = env.reset(), False, 0
    while not done:
        action, _ = model.predict(obs, deterministic=True)
        obs, _reward, done, _info = env.step(action)
        steps += 1
        if steps == 7:
            env.render("human")

    import pygame

    assert pygame.display.get_surface().get_size() == (16, 9) and pygame.display.get_surface().get_at((0, 0))[0] == 7
    assert ["CPU is used" in str(said[0].message), "finished episode" in str(said[1].message), len(said)] == [1, 1, 2]
    assert (steps, model._n_updates) == (150, 451) and (env.obs_rms["desired_goal"].mean == trained_mean).all()
    assert "rollout/success_rate" in tags(tmp_path / "arm_1")["scalars"]


class Emulator(gym.Env):
    def __init__(self, config):
        self.observation_space = spaces.Dict(
            {
                "screens": spaces.Box(0, 255, (36, 40, 3), np.uint8),
                "health": spaces.Box(0, 1),
                "badges": spaces.MultiBinary(8),
                "recent_actions": spaces.MultiDiscrete([7] * 3),
            }
        )
        self.action_space, self.max_steps, self.agent_stats = spaces.Discrete(7), config["max_steps"], []

    def reset(self, seed=None, options=None):
        self.step_count, self.explore_map = 0, np.zeros((12, 12), np.uint8)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.step_count += 1
        self.agent_stats.append({"step": self.step_count, "last_action": action})
        return self.observation_space.sample(), float(action == 3), False, self.step_count >= self.max_steps, {}

    def check_if_done(self):
        return self.step_count >= self.max_steps - 1


class TensorboardCallback(BaseCallback):
    def _on_step(self):
        if self.training_env.env_method("check_if_done", indices=[0])[0]:
            final = [stats[-1] for stats in self.training_env.get_attr("agent_stats")]
            self.logger.record("env_stats/step", np.mean([stats["step"] for stats in final]))
            maps = np.hstack(self.training_env.get_attr("explore_map"))
            self.logger.record("trajectory/explore_map", Image(maps, "HW"), exclude=("stdout", "log", "json", "csv"))
        return True


def test_a_long_run_on_an_emulator_goes_on_with_other_sizes(tmp_path):
    def make_env(rank, config, seed=0):
        def _init():
            env = Emulator(config)
            env.reset(seed=seed + rank)
            return env

        set_random_seed(seed)
        return _init

    config = {"max_steps": 6}
    options = {"n_steps": 4, "batch_size": 8, "n_epochs": 1, "gamma": 0.997, "tensorboard_log": tmp_path}
    model = PPO("MultiInputPolicy", DummyVecEnv([make_env(i, config) for i in range(2)]), **options)
    model.learn(16, CheckpointCallback(save_freq=3, save_path=tmp_path, name_prefix="run"), tb_log_name="first")

    num_cpu, ep_length = 4, 6
    model = PPO.load(str(tmp_path / "run_12_steps"), env=DummyVecEnv([make_env(i, config) for i in range(num_cpu)]))
    model.n_steps = ep_length
    model.n_envs = num_cpu
    model.rollout_buffer.buffer_size = ep_length
    model.rollout_buffer.n_envs = num_cpu
    model.rollout_buffer.reset()
    model.learn(
        total_timesteps=ep_length * num_cpu * 2, callback=CallbackList([TensorboardCallback()]), tb_log_name="second"
    )

    assert model.rollout_buffer.observations["screens"].shape == (6, 4, 3, 36, 40) and model.num_timesteps == 48
    assert tags(tmp_path / "second_1")["images"] == ["trajectory/explore_map"]
    assert model.history["env_stats/step"][1].tolist() == [5, 5]


def test_videos_start_when_asked_and_hold_every_frame(tmp_path):
    import imageio_ffmpeg

    env = VecVideoRecorder(
        make_vec_env(Arm, env_kwargs={"max_steps": 99}), tmp_path, lambda step: step % 20 == 0, 8, "arm"
    )
    env.reset()
    for _ in range(23):
        env.step(np.zeros((1, 2)))
    env.close()
    frames = {path.name: imageio_ffmpeg.count_frames_and_secs(path)[0] for path in tmp_path.iterdir()}
    assert frames == {"arm-step-0-to-step-8.mp4": 9, "arm-step-20-to-step-28.mp4": 4}
