"""The usual preprocessing for Atari games (Mnih et al., 2015; Machado et al., 2018)."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from rlnb import checks
from rlnb.errors import UsageError

NOOP, FIRE, SECOND_START_ACTION = 0, 1, 2
Reset = tuple[Any, dict[str, Any]]
Step = tuple[Any, Any, bool, bool, dict[str, Any]]


def _action_names(env: Any) -> list[str]:
    if not hasattr(env.unwrapped, "get_action_meanings"):
        raise UsageError(f"The Atari wrappers need an ALE game, such as 'PongNoFrameskip-v4', not {env.unwrapped}.")
    return env.unwrapped.get_action_meanings()


def _play(env: gym.Env, start: Reset, actions: list[int]) -> Reset:
    """Take the opening actions of an episode, starting again if it should end during them."""
    obs, info = start
    for action in actions:
        obs, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            obs, info = env.reset()
    return obs, info


class StickyActionEnv(gym.Wrapper):
    """Repeats the previous action in place of the chosen one, with the given probability."""

    def __init__(self, env: gym.Env, action_repeat_probability: float) -> None:
        super().__init__(env)
        self.action_repeat_probability = checks.fraction("action_repeat_probability", action_repeat_probability)
        self._previous = NOOP

    def reset(self, **kwargs: Any) -> Reset:
        self._previous = NOOP
        return self.env.reset(**kwargs)

    def step(self, action: Any) -> Step:
        if self.np_random.random() >= self.action_repeat_probability:
            self._previous = action
        return self.env.step(self._previous)


class NoopResetEnv(gym.Wrapper):
    """Starts each episode by doing nothing for 1 to `noop_max` frames, so that episodes differ."""

    def __init__(self, env: gym.Env, noop_max: int = 30) -> None:
        super().__init__(env)
        if _action_names(env)[NOOP] != "NOOP":
            raise UsageError("This game's first action is not NOOP. Leave NoopResetEnv out, or pass noop_max=0.")
        self.noop_max = checks.count("noop_max", noop_max)

    def reset(self, **kwargs: Any) -> Reset:
        start = self.env.reset(**kwargs)
        return _play(self.env, start, [NOOP] * int(self.np_random.integers(1, self.noop_max + 1)))


class FireResetEnv(gym.Wrapper):
    """Presses FIRE after a reset, for games that wait for it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        if "FIRE" not in _action_names(env)[:2]:
            raise UsageError("This game has no FIRE action. Leave FireResetEnv out.")

    def reset(self, **kwargs: Any) -> Reset:
        return _play(self.env, self.env.reset(**kwargs), [FIRE, SECOND_START_ACTION])


class EpisodicLifeEnv(gym.Wrapper):
    """Reports each lost life as the end of an episode, while the game itself continues."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.lives, self._between_lives = 0, False

    def _count_lives(self) -> int:
        game: Any = self.env.unwrapped
        return game.ale.lives()

    def step(self, action: Any) -> Step:
        obs, reward, terminated, truncated, info = self.env.step(action)
        before, self.lives = self.lives, self._count_lives()
        # Some games show no lives for a few frames before they end, so the last one is left to the game.
        self._between_lives = 0 < self.lives < before and not (terminated or truncated)
        return obs, reward, terminated or self._between_lives, truncated, info

    def reset(self, **kwargs: Any) -> Reset:
        goes_on = self._between_lives and kwargs.get("seed") is None
        start = _play(self.env, (None, {}), [NOOP]) if goes_on else self.env.reset(**kwargs)
        self.lives, self._between_lives = self._count_lives(), False
        return start


class MaxAndSkipEnv(gym.Wrapper):
    """Holds each action for `skip` frames, and shows the brighter of the last two, as sprites flicker."""

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env)
        self._skip = checks.count("skip", skip)

    def step(self, action: Any) -> Step:
        frames, total = [], 0.0
        for _ in range(self._skip):
            frame, reward, terminated, truncated, info = self.env.step(action)
            frames.append(frame)
            total += float(reward)
            if terminated or truncated:
                break
        return np.maximum(frames[-1], frames[-2:][0]), total, terminated, truncated, info


class ClipRewardEnv(gym.RewardWrapper):
    """Keeps only the reward's sign, so that one learning rate suits every game."""

    def reward(self, reward: Any) -> float:
        return float(np.sign(reward))


class WarpFrame(gym.ObservationWrapper):
    """Turns RGB frames into (height, width, 1) grey ones, each pixel the mean of the area that it covers."""

    LUMA = np.array([0.299, 0.587, 0.114], np.float32)

    def __init__(self, env: gym.Env, width: int = 84, height: int = 84) -> None:
        super().__init__(env)
        shape = env.observation_space.shape or ()
        if len(shape) != 3 or shape[2] != 3:
            raise UsageError(f"WarpFrame needs (height, width, 3) frames, but the env gives {env.observation_space}.")
        self.width, self.height = checks.count("width", width), checks.count("height", height)
        # Sparse, since a dense product would wake BLAS's threads, which then spin against torch's.
        from scipy.sparse import csr_array

        self._rows = csr_array(_overlaps(self.height, shape[0]))
        self._columns = csr_array(np.kron(_overlaps(self.width, shape[1]), self.LUMA))
        self.observation_space = spaces.Box(0, 255, (self.height, self.width, 1), np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        squeezed = self._rows @ observation.reshape(len(observation), -1).astype(np.float32)
        return np.rint((self._columns @ squeezed.T).T).astype(np.uint8, order="C")[:, :, None]


def _overlaps(new: int, old: int) -> np.ndarray:
    """The share of each new pixel that each old one covers, along one axis."""
    edges, pixels = np.linspace(0, old, new + 1)[:, None], np.arange(old)
    return ((np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)).clip(0) * new / old).astype(np.float32)


class AtariWrapper(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """The standard Atari wrappers, in the usual order. It is meant for the `NoFrameskip` versions of the games."""

    def __init__(
        self,
        env: gym.Env,
        noop_max: int = 30,
        frame_skip: int = 4,
        screen_size: int = 84,
        terminal_on_life_loss: bool = True,
        clip_reward: bool = True,
        action_repeat_probability: float = 0.0,
    ) -> None:
        # This puts them in the env's spec, from which a checkpoint can make the env again.
        gym.utils.RecordConstructorArgs.__init__(
            self,
            noop_max=noop_max,
            frame_skip=frame_skip,
            screen_size=screen_size,
            terminal_on_life_loss=terminal_on_life_loss,
            clip_reward=clip_reward,
            action_repeat_probability=action_repeat_probability,
        )
        env = StickyActionEnv(env, action_repeat_probability) if action_repeat_probability else env
        env = NoopResetEnv(env, noop_max) if noop_max else env
        env = MaxAndSkipEnv(env, frame_skip) if frame_skip != 1 else env
        env = EpisodicLifeEnv(env) if terminal_on_life_loss else env
        env = FireResetEnv(env) if "FIRE" in _action_names(env) else env
        env = WarpFrame(env, screen_size, screen_size)
        super().__init__(ClipRewardEnv(env) if clip_reward else env)
