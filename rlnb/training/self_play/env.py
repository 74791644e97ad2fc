"""`self_play`: a two-player game as a one-player env."""

from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from types import MappingProxyType
from typing import Any

import gymnasium as gym
import numpy as np

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.spaces import Obs
from rlnb.training.self_play.game import OUTCOMES, Game, Mask, Match, Mover
from rlnb.training.self_play.opponents import Opponent, RandomPlayer, Snapshot, as_opponent

# In so many games in a row, the opponent may end the game before the learner's first move.
_MOST_DEALS = 1000


def self_play(
    env: Any,
    opponent: Any = None,
    *,
    player: str | None = None,
    pool_size: int = 20,
    snapshot_freq: int = 5000,
    random_moves: float = 0.3,
    baselines: Mapping[str, Any] | None = MappingProxyType({"random": "random"}),
    eval_freq: int = 10_000,
    n_eval_episodes: int = 100,
) -> "SelfPlayEnv":
    """A Gymnasium env, with `action_masks()`, in which the learner plays one side of a two-player PettingZoo game.

    Args:
        env: A turn-based or parallel PettingZoo env, or a function that makes one.
        opponent: A model, "random", or a function from an observation, and `action_masks` if it has that argument, to
            an action. By default each game is against a snapshot of the model that trains on this env, and until one
            does, against random moves.
        player: The side that the learner plays, such as "player_1". By default it is drawn for each game.
        pool_size, snapshot_freq: Keep this many snapshots, and take one after this many env steps.
        random_moves: The chance that a snapshot makes a random move, which shows the learner unusual positions.
        baselines: Fixed opponents, by label. The learner's rates of wins, draws and losses against each are logged
            as `self_play/LABEL/win_rate` and so on. Those games are played on `env` between episodes.
        eval_freq, n_eval_episodes: Play this many games against each baseline, after this many env steps.
    """
    game = Game(env)
    if not isinstance(baselines, Mapping | None):
        raise UsageError(f"baselines={baselines!r} is not valid. Give a dict such as {{'random': 'random'}}, or None.")
    return SelfPlayEnv(
        game,
        None if opponent is None else as_opponent("opponent", opponent, game),
        game.players if player is None else (checks.one_of("player", player, game.players),),
        deque(maxlen=checks.count("pool_size", pool_size)),
        checks.fraction("random_moves", random_moves),
        {str(label): as_opponent(f"baselines[{label!r}]", each, game) for label, each in (baselines or {}).items()},
        checks.count("n_eval_episodes", n_eval_episodes),
        {
            "snapshot_freq": checks.count("snapshot_freq", snapshot_freq),
            "eval_freq": checks.count("eval_freq", eval_freq),
        },
    )


class SelfPlayEnv(gym.Env):
    """What `self_play` returns. `info` names the learner's `player`, and at the end the `outcome` for them."""

    def __init__(
        self,
        game: Game,
        opponent: Opponent | None,
        seats: Sequence[str],
        pool: deque[Snapshot],
        random_moves: float,
        baselines: dict[str, Opponent],
        n_eval_episodes: int,
        frequencies: dict[str, int],
    ) -> None:
        self._game, self._opponent, self._seats, self._pool = game, opponent, seats, pool
        self._random_moves, self._baselines, self._n_eval_episodes = random_moves, baselines, n_eval_episodes
        self.observation_space, self.action_space = game.observation_space, deepcopy(game.action_space)
        # Vec envs pass `metadata` on, from workers too. This entry tells a model to send snapshots.
        schedule = frequencies | {"pool_size": pool.maxlen if opponent is None else 0, "evaluates": bool(baselines)}
        self.metadata = {**getattr(game.env, "metadata", {}), "self_play": schedule}
        self._match: Match | None = None
        self._opening_reward = 0.0
        self._to_evaluate: Snapshot | None = None
        self._scores: dict[str, float] = {}

    @property
    def render_mode(self) -> str | None:
        return getattr(self._game.unwrapped, "render_mode", None)

    @render_mode.setter
    def render_mode(self, mode: str | None) -> None:
        self._game.unwrapped.render_mode = mode

    @property
    def action_masks(self) -> Callable[[], Mask]:
        """`action_masks()` says which moves are legal now. A game with Box actions has no such method."""
        if self._game.layout is None:
            raise AttributeError(f"The actions are {self.action_space}, which have no masks.")
        return lambda: self._current_match().mask

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Obs, dict[str, Any]]:
        super().reset(seed=seed)
        if self._to_evaluate is not None:
            self._scores, self._to_evaluate = self._evaluate(self._to_evaluate), None
        for _ in range(_MOST_DEALS):
            seat = self._seats[int(self.np_random.integers(len(self._seats)))]
            game_seed = self.np_random.integers(2**31)
            self._match = match = Match(self._game, seat, self._next_opponent(), int(game_seed), options)
            if not match.is_over:
                self._opening_reward = match.reward
                return match.obs, self._info(match)
        raise UsageError(f"{_MOST_DEALS:,} games in a row ended before the learner's first move. Change the opponent.")

    def step(self, action: Any) -> tuple[Obs, float, bool, bool, dict[str, Any]]:
        if (match := self._current_match()).is_over:
            raise UsageError("The game is over. Call reset() to start another.")
        match.move(action)
        info, reward, self._opening_reward = self._info(match), match.reward + self._opening_reward, 0.0
        if match.is_over:
            info |= {"outcome": match.outcome, "is_success": match.outcome == "win"}
        if self._scores:
            info["self_play"], self._scores = self._scores, {}
        return match.obs, reward, match.terminated, match.truncated, info

    def _current_match(self) -> Match:
        if self._match is None:
            raise UsageError("No game has begun. Call reset() first.")
        return self._match

    def _info(self, match: Match) -> dict[str, Any]:
        own = {key: value for key, value in self._game.env.infos[match.player].items() if key != "action_mask"}
        return own | {"player": match.player}

    def _next_opponent(self) -> Mover:
        game, generator = self._game, self.np_random
        if self._opponent is not None or not self._pool:
            return (self._opponent or RandomPlayer()).mover(game, generator)
        move = self._pool[generator.integers(len(self._pool))].mover(game, generator, deterministic=False)

        def sometimes_random(obs: Obs, mask: Mask) -> Any:
            chosen = move(obs, mask)  # A policy with memory must see every position.
            return game.random_action(mask, generator) if generator.random() < self._random_moves else chosen

        return sometimes_random

    def _evaluate(self, learner: Snapshot) -> dict[str, float]:
        """It has a generator of its own, and every game is seeded, so training is the same with and without it."""
        game, generator, scores = self._game, np.random.default_rng(0), dict[str, float]()
        for label, baseline in self._baselines.items():
            outcomes = Counter[str]()
            for index in range(self._n_eval_episodes):
                seat, move = self._seats[index % len(self._seats)], learner.mover(game, generator)
                match = Match(game, seat, baseline.mover(game, generator), int(generator.integers(2**31)))
                while not match.is_over:
                    match.move(move(match.obs, match.mask))
                outcomes[match.outcome] += 1
            scores |= {f"self_play/{label}/{each}_rate": outcomes[each] / self._n_eval_episodes for each in OUTCOMES}
        return scores

    def _game_spaces(self) -> tuple[gym.Space, gym.Space]:
        return self.observation_space, self.action_space

    def _take_snapshots(self, snapshots: Sequence[Snapshot], replace: bool = False) -> None:
        if replace:
            self._pool.clear()
        self._pool.extend(snapshots)

    def _request_evaluation(self, learner: Snapshot) -> None:
        """The game is in use, so the scores come with the first step of the next episode."""
        self._to_evaluate = learner

    def render(self) -> Any:
        return self._game.env.render()

    def close(self) -> None:
        self._game.env.close()
