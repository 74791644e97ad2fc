"""Keeping episodes that were played in the player, for `imitate`."""

from operator import itemgetter
from typing import Any

import numpy as np

from rlnb.errors import UsageError
from rlnb.notebook.stepping.env_runner import EnvRunner
from rlnb.spaces import leaves, map_arrays, pick, stack

# An episode that grows beyond this is not recorded further.
MAX_BYTES = 2**28


class EpisodeRecorder:
    """It follows the first env."""

    def __init__(self, runner: EnvRunner) -> None:
        self._runner, self.kept = runner, list[dict[str, Any]]()
        self.restart()

    def restart(self) -> None:
        self._steps: list[tuple[Any, ...]] = []
        self._bytes = 0
        self._entry: dict[str, Any] | None = None

    def step(self, actions: Any) -> None:
        runner = self._runner
        if runner.episode_starts[0]:
            self.restart()
        obs, masks = map_arrays(itemgetter(0), map_arrays(np.array, runner.obs)), runner.masks
        self._bytes += sum(pick(runner.obs, path).nbytes for path, _ in leaves(runner.env.observation_space)) + 500
        runner.step(actions)
        if self._bytes < MAX_BYTES:
            self._steps.append((obs, actions[0], runner.rewards[0], None if masks is None else masks[0]))

    def keep(self) -> None:
        """Keeping an episode again replaces what was kept of it."""
        if not self._steps:
            raise UsageError("This episode has no step yet, so there is nothing to keep. Play it first.")
        observations, actions, rewards, masks = zip(*self._steps, strict=True)
        episode = {"observations": stack(self._runner.env.observation_space, observations)}
        episode |= {"actions": np.array(actions), "rewards": np.array(rewards)}
        episode |= {} if masks[0] is None else {"action_masks": np.array(masks)}
        self.kept[:] = [*(each for each in self.kept if each is not self._entry), episode]
        self._entry = episode
