"""The loops themselves, which rlnb.compiler compiles. They allocate nothing, and follow NumPy's order of operations.

An array of an observation is (envs, size) here, whatever its shape.
"""

import math
from collections.abc import Sequence

import numpy as np

from rlnb.compiler.assembly import END, NEXT
from rlnb.compiler.library.primitives import address_of, array_at, call_at, external
from rlnb.engines.fused.planning import Step

# Why a call has returned early.
FINISHED, ENV_RAISED, NOT_FINITE, BAD_ACTION, ACT_FAILED, UPDATE_FAILED, LOG_DUE = range(7)
# A call returns once this many episodes have ended.
MOST_EPISODES = 256


class Statistics:
    """`RunningMeanStd`, and `VecNormalize`'s use of it."""

    mean: np.ndarray
    var: np.ndarray
    count: float
    epsilon: float
    limit: np.float32

    def update(self, batch: np.ndarray) -> None:
        size = len(batch)
        share = size / (self.count + size)
        for j in range(len(self.mean)):
            mean = sum(float(batch[i, j]) for i in range(size)) / size
            var = sum((float(batch[i, j]) - mean) * (float(batch[i, j]) - mean) for i in range(size)) / size
            shift = mean - self.mean[j]
            self.mean[j] += share * shift
            self.var[j] = (1 - share) * (self.var[j] + share * shift * shift) + share * var
        self.count += size

    def scaled(self, value: float, j: int) -> np.float32:
        return min(max(np.float32(value / np.sqrt(self.var[j] + self.epsilon)), -self.limit), self.limit)


class Part:
    """One array of the observation."""

    raw: np.ndarray
    last: np.ndarray
    # As the policy gets it, and the same as float32.
    current: np.ndarray
    inputs: np.ndarray
    statistics: Statistics | None
    # For each episode that has ended, its last observation as the policy would get it.
    endings: np.ndarray
    # The buffer's columns. Off-policy also the raw observation before a step, and a minibatch's inputs.
    stored: np.ndarray
    stored_next: np.ndarray
    before: np.ndarray
    batch: np.ndarray
    batch_next: np.ndarray

    def observe(self, target: np.ndarray, raw: np.ndarray) -> None:
        for j in range(len(raw)):
            if self.statistics is None:
                target[j] = raw[j]
            else:
                target[j] = self.statistics.scaled(float(raw[j]) - self.statistics.mean[j], j)


def _copy(target: np.ndarray, source: np.ndarray) -> None:
    for j in range(len(target)):
        target[j] = source[j]


def _is_finite(row: np.ndarray) -> bool:
    return all(math.isfinite(value) for value in row)


class Plans:
    generator: np.random.Generator
    # The fused engine's function, and room for its result and exception.
    run_table: int
    returned: np.ndarray
    learning_rate: float
    results: np.ndarray

    def replay(self, plan: np.ndarray, result_row: int = 0, has_same_weights: bool = False) -> bool:
        for row in plan:
            kind, target, source, count = row[0], row[1], row[2], row[3]
            if kind == Step.END:
                break
            if kind == Step.RUN:
                table = source if has_same_weights else target
                call_at(self.run_table, address_of(self.returned), address_of(self.returned) + 8, table)
                if not self.returned[0]:
                    return False
            elif kind == Step.COPY:
                external("memmove", int, target, source, 4 * count)
            elif kind == Step.UNIFORM:
                external("random_standard_uniform_fill_f", int, self.generator, count, target)
            elif kind == Step.NORMAL:
                external("random_standard_normal_fill_f", int, self.generator, count, target)
            elif kind == Step.LEARNING_RATE:
                array_at(target, 1, np.float32)[0] = self.learning_rate
            else:
                self.results[result_row, target] = array_at(source, 1, np.float32)[0]
        return True


class Epoch(Plans):
    """A gradient and a step for each minibatch of a rollout."""

    plan: np.ndarray
    # For each column: its address, its minibatch's, and the float32s in one transition and in all. Then a row of 0.
    columns: np.ndarray
    # How many minibatches, their size, and the address of their indices. Afterwards the first is how many were done.
    counts: np.ndarray

    def run(self) -> None:
        count, size, indices = self.counts
        for index in range(count):
            picks = array_at(indices + 8 * size * index, size, np.int64)
            for source, target, width, total in self.columns:
                if not source:
                    break
                column, batch = array_at(source, total, np.float32), array_at(target, size * width, np.float32)
                for k in range(size):
                    for j in range(width):
                        batch[k * width + j] = column[picks[k] * width + j]
            if not self.replay(self.plan, index):
                self.counts[0] = index
                return


class Steps(Plans):
    """What both collecting loops do: act, and step the env under its normaliser."""

    act_plan: np.ndarray
    # The compiled env: its functions, its context, and how far its memory may be used.
    step_env: int
    env_context: int
    env_end: int
    env_limit: int
    env_actions: np.ndarray
    raw_rewards: np.ndarray
    dones: np.ndarray
    truncations: np.ndarray
    episode_facts: tuple[np.ndarray, ...]
    parts: Sequence[Part]
    # From the policy's actions to the env's: a Box's bounds, or the first choices in `low`.
    actions: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_box: bool
    is_squashed: bool
    # The normaliser's.
    is_training: bool
    scales_rewards: bool
    gamma: float
    returns: np.ndarray
    return_statistics: Statistics
    most_steps: int
    steps: int
    outcome: int
    # For each episode that has ended: the step, the env, whether it was truncated, its return, length and success.
    episodes: np.ndarray
    ended: int

    def can_step(self) -> bool:
        context = array_at(self.env_context, 2, np.int64)
        has_room = context[END] == self.env_end and context[NEXT] <= self.env_limit
        return self.steps < self.most_steps and has_room and self.ended < MOST_EPISODES

    def act(self, has_same_weights: bool) -> int:
        for part in self.parts:
            for i in range(len(part.current)):
                _copy(part.inputs[i], part.current[i])
        return FINISHED if self.replay(self.act_plan, 0, has_same_weights) else ACT_FAILED

    def step(self) -> int:
        for i in range(len(self.actions)):
            for j in range(len(self.low)):
                action, low, high = self.actions[i, j], self.low[j], self.high[j]
                if not self.is_box:
                    self.env_actions[i, j] = int(action) + low
                    continue
                if self.is_squashed:
                    action = low + 0.5 * (action + 1.0) * (high - low)
                self.env_actions[i, j] = np.minimum(np.maximum(action, low), high)
            if not _is_finite(self.env_actions[i]):
                return BAD_ACTION
        if not call_at(self.step_env, self.env_context):
            return ENV_RAISED
        for part in self.parts:
            for i in range(len(self.dones)):
                if not (_is_finite(part.raw[i]) and (not self.dones[i] or _is_finite(part.last[i]))):
                    return NOT_FINITE
        if not _is_finite(self.raw_rewards):
            return NOT_FINITE
        if self.is_training:
            for i in range(len(self.returns)):
                self.returns[i] = self.returns[i] * self.gamma + self.raw_rewards[i]
            self.return_statistics.update(self.returns[:, None])
            for part in self.parts:
                if part.statistics is not None:
                    part.statistics.update(part.raw)
        return FINISHED

    def reward(self, raw: np.float32) -> np.float32:
        return self.return_statistics.scaled(float(raw), 0) if self.scales_rewards else raw

    def finish_step(self) -> None:
        for i in range(len(self.dones)):
            for part in self.parts:
                part.observe(part.current[i], part.raw[i])
                if self.dones[i]:
                    part.observe(part.endings[self.ended], part.last[i])
            if self.dones[i]:
                self.returns[i] = 0.0
                self.episodes[self.ended, 0], self.episodes[self.ended, 1] = self.steps, i
                for column, facts in enumerate(self.episode_facts, 2):
                    self.episodes[self.ended, column] = facts[i]
                self.ended += 1
        self.steps += 1


class Rollout(Steps):
    """`Collector.collect` with a `RolloutStorage`."""

    first_row: int
    episode_starts: np.ndarray
    values: np.ndarray
    log_probs: np.ndarray
    # The buffer's actions, rewards, episode starts, values and log-probabilities.
    columns: tuple[np.ndarray, ...]
    # With masks: the env's function and its result, the policy's input, and the buffer's column.
    find_masks: int
    masks: np.ndarray
    mask_inputs: np.ndarray
    stored_masks: np.ndarray

    def run(self) -> None:
        actions, rewards, episode_starts, values, log_probs = self.columns
        while self.can_step():
            row = self.first_row + self.steps
            self.outcome = self._read_masks(row) or self.act(self.steps > 0) or self.step()
            if self.outcome:
                return
            for i in range(len(self.dones)):
                for part in self.parts:
                    _copy(part.stored[row, i], part.current[i])
                _copy(actions[row, i], self.actions[i])
                rewards[row, i], values[row, i] = self.reward(self.raw_rewards[i]), self.values[i]
                episode_starts[row, i], log_probs[row, i] = self.episode_starts[i], self.log_probs[i]
                self.episode_starts[i] = self.dones[i]
            self.finish_step()

    def _read_masks(self, row: int) -> int:
        if not self.find_masks:
            return FINISHED
        if not call_at(self.find_masks, self.env_context):
            return ENV_RAISED
        for i in range(len(self.masks)):
            if not self.masks[i].any():
                return ACT_FAILED
            _copy(self.mask_inputs[i], self.masks[i])
            _copy(self.stored_masks[row, i], self.masks[i])
        return FINISHED


class Replay(Steps):
    """`OffPolicyAlgorithm._advance` with a plain `ReplayBuffer`."""

    # The buffer's actions, rewards, dones and timeouts. A minibatch has discounts in place of the last.
    columns: tuple[np.ndarray, ...]
    batch: tuple[np.ndarray, ...]
    places: np.ndarray
    # gamma to each power from 0 to `n_steps`.
    discounts: np.ndarray
    added: int
    buffer_size: int
    handles_timeouts: bool
    # For each step, the chance of a random action. And the learning rate after each number of steps.
    chances: np.ndarray
    learning_rates: np.ndarray
    chosen: np.ndarray
    choices: int
    noise: np.ndarray
    has_noise: bool
    # Steps of the vec env: in this round, in a whole one, before updates begin, and before the targets move.
    round_steps: int
    frequency: int
    steps_before_learning: int
    steps_to_target: int
    target_period: int
    target_plan: np.ndarray
    gradient_steps: int
    updates_due: int
    update_plans: np.ndarray
    most_updates: int
    updates: int
    # The call returns for a dump of the logger after each `log_interval` episodes, from step `first_dump` on.
    episodes_before: int
    log_interval: int
    first_dump: int

    def run(self) -> None:
        while not self.outcome:
            if self.round_steps >= self.frequency:
                self.round_steps = 0
                self.updates_due = self.gradient_steps if self.steps > self.steps_before_learning else 0
            if self.updates_due and self.updates < self.most_updates:
                self._update()
            elif not self.updates_due and self.can_step():
                self._collect()
            else:
                return

    def _collect(self) -> None:
        self.outcome = self._explore() or self.step()
        if self.outcome:
            return
        self._store()
        before = self.episodes_before + self.ended
        self.finish_step()
        self.round_steps, self.steps_to_target = self.round_steps + 1, self.steps_to_target - 1
        if not self.steps_to_target:
            self.steps_to_target = self.target_period
            self.replay(self.target_plan)
        interval = self.log_interval if self.steps >= self.first_dump else 0
        if interval and before // interval != (self.episodes_before + self.ended) // interval:
            self.outcome = LOG_DUE

    def _explore(self) -> int:
        chance = self.chances[self.steps]
        if chance < 1 and self.act(False):
            return ACT_FAILED
        for i in range(len(self.actions)):
            if chance < 1:
                _copy(self.actions[i], self.chosen[i])
            elif self.is_box:
                row = self.actions[i]
                external("random_standard_uniform_fill_f", int, self.generator, len(row), address_of(row))
                for j in range(len(row)):
                    row[j] = 2 * row[j] - 1
            if not self.is_box and (draw := self.generator.random()) < chance:
                self.actions[i, 0] = int(draw / chance * self.choices)
        for i in range(len(self.actions) if self.has_noise else 0):
            for j in range(len(self.low)):
                noise = np.float32(self.noise[0, i, j] + self.noise[1, i, j] * self.generator.standard_normal())
                self.actions[i, j] = np.minimum(np.maximum(self.actions[i, j] + noise, -1), 1)
        return FINISHED

    def _store(self) -> None:
        actions, rewards, dones, timeouts = self.columns
        row = self.added % self.buffer_size
        for i in range(len(self.dones)):
            for part in self.parts:
                _copy(part.stored[row, i], part.before[i])
                _copy(part.stored_next[row, i], part.last[i] if self.dones[i] else part.raw[i])
                _copy(part.before[i], part.raw[i])
            _copy(actions[row, i], self.actions[i])
            rewards[row, i], dones[row, i] = self.raw_rewards[i], self.dones[i]
            timeouts[row, i] = self.handles_timeouts and self.dones[i] and self.truncations[i]
        self.added += 1

    def _update(self) -> None:
        actions, rewards, dones, timeouts = self.columns
        envs = len(self.dones)
        held = min(self.added, self.buffer_size) * envs
        for k in range(len(self.places)):
            self.places[k] = int(self.generator.random() * held) + self.added * envs - held
            row, i = divmod(self.places[k] % (self.buffer_size * envs), envs)
            # Up to `n_steps` steps, as far as the episode's end or the newest step.
            last, total, count = row, 0.0, 0
            while count < min(len(self.discounts) - 1, self.added - self.places[k] // envs):
                last = (row + count) % self.buffer_size
                total, count = total + self.discounts[count] * np.float32(self.reward(rewards[last, i])), count + 1
                if dones[last, i]:
                    break
            for part in self.parts:
                part.observe(part.batch[k], part.stored[row, i])
                part.observe(part.batch_next[k], part.stored_next[last, i])
            _copy(self.batch[0][k], actions[row, i])
            self.batch[1][k, 0], self.batch[3][k, 0] = total, self.discounts[count]
            self.batch[2][k, 0] = dones[last, i] * (1 - timeouts[last, i])
        self.learning_rate = self.learning_rates[self.steps]
        if self.replay(self.update_plans[self.updates % len(self.update_plans)], self.updates):
            self.updates, self.updates_due = self.updates + 1, self.updates_due - 1
        else:
            self.outcome = UPDATE_FAILED
