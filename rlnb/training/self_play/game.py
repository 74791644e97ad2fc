"""A two-player PettingZoo game, seen from one player's seat."""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from gymnasium import spaces

from rlnb.errors import UsageError
from rlnb.masks import MaskLayout, is_maskable
from rlnb.spaces import Obs

Mask = np.ndarray | None
# Chooses one player's moves in one game, from an observation and the mask of legal actions.
Mover = Callable[[Obs, Mask], Any]
OUTCOMES = ("win", "draw", "loss")
# By the id of a PettingZoo env, the match that reset it last.
_matches: WeakValueDictionary[int, "Match"] = WeakValueDictionary()


class Game:
    """A turn-based or parallel env with two players who have the same spaces.

    Attributes:
        env: The env with PettingZoo's turn-based (AEC) API.
        observation_space: A player's, without the "action_mask" entry.
    """

    def __init__(self, env: Any) -> None:
        given, env = env, env() if callable(env) else env
        if not hasattr(env, "possible_agents"):
            raise UsageError(
                f"self_play takes a PettingZoo env, such as tictactoe_v3.env(), or a function that makes one. It got "
                f"{given!r}."
            )
        if len(env.possible_agents) != 2:
            raise UsageError(f"self_play needs a game for two players, and {env} has {list(env.possible_agents)}.")
        if not hasattr(env, "agent_iter"):
            from pettingzoo.utils.conversions import parallel_to_aec

            env = parallel_to_aec(env)  # The second player does not see the first one's move before making its own.
        self.env, self.players, self.unwrapped = env, tuple(env.possible_agents), env.unwrapped
        space, self.action_space = self._shared("observation_space"), self._shared("action_space")
        keys = list(space.keys()) if isinstance(space, spaces.Dict) else []
        self._keys = [key for key in keys if key != "action_mask"] if "action_mask" in keys else None
        if self._keys is not None:
            space = spaces.Dict({key: space[key] for key in self._keys})
            space = space["observation"] if self._keys == ["observation"] else space
        self.observation_space = space
        self.layout = MaskLayout(self.action_space) if is_maskable(self.action_space) else None

    def _shared(self, kind: str) -> Any:
        first, second = map(getattr(self.env, kind), self.players)
        if first != second:
            raise UsageError(
                f"One policy plays both sides, so the players need the same {kind}, but they have {first} and "
                f"{second}. SuperSuit's pad_observations_v0 and pad_action_space_v0 can make them equal."
            )
        return first

    def view(self, player: str, is_over: bool = False) -> tuple[Obs, Mask]:
        """The player's observation and mask. Where the game gives no mask, or is over, every action is legal."""
        obs = self.env.observe(player)
        if self._keys is None:
            mask = self.env.infos[player].get("action_mask")
        else:
            mask = obs["action_mask"]
            obs = obs["observation"] if self._keys == ["observation"] else {key: obs[key] for key in self._keys}
        if self.layout is None:
            return obs, None
        if mask is None or is_over:
            return obs, np.ones(self.layout.size, bool)
        return obs, self.layout.checked([mask], lambda _: f"The action_mask of {player} in {self.env}")[0]

    def is_legal(self, action: Any, mask: Mask) -> bool:
        if mask is None or self.layout is None:
            return True
        return np.asarray(action).dtype.kind in "biuf" and bool(self.layout.allows(mask[None], action)[0])

    def random_action(self, mask: Mask, generator: np.random.Generator) -> Any:
        if mask is not None and self.layout is not None:
            return self.layout.sample(mask[None], generator)[0]
        self.action_space.seed(int(generator.integers(2**31)))
        return self.action_space.sample()


class Match:
    """One game against an opponent. Between calls it is `player`'s turn, or the game is over for them.

    Attributes:
        obs, mask, terminated, truncated: What the player sees now.
        reward: What the player has received since their last move.
    """

    def __init__(self, game: Game, player: str, opponent: Mover, seed: int, options: Any = None) -> None:
        self.player, self._game, self._opponent = player, game, opponent
        self._other = game.players[game.players[0] == player]
        self._own_return = self._others_return = 0.0
        _matches[id(game.unwrapped)] = self
        game.env.reset(seed=seed, options=options)
        self._await_turn()

    @property
    def is_over(self) -> bool:
        return self.terminated or self.truncated

    @property
    def outcome(self) -> str:
        """The player with the higher return has won."""
        lead = self._own_return - self._others_return
        return "win" if lead > 0 else "loss" if lead < 0 else "draw"

    def move(self, action: Any) -> None:
        if _matches.get(id(self._game.unwrapped)) is not self:
            raise UsageError(
                f"Another self_play env has reset {self._game.env} in the middle of this game. Give each env a game of "
                "its own, as in self_play(tictactoe_v3.env())."
            )
        self._step(action)
        self._await_turn()

    def _step(self, action: Any) -> None:
        self._game.env.step(int(action) if isinstance(self._game.action_space, spaces.Discrete) else action)

    def _await_turn(self) -> None:
        env, player, other = self._game.env, self.player, self._other
        while True:
            # Each attribute is read once, since that goes through all of PettingZoo's wrappers.
            terminations, truncations, rewards = env.terminations, env.truncations, env._cumulative_rewards
            if terminations[player] or truncations[player] or env.agent_selection == player:
                break
            self._others_return += rewards[other]
            if terminations[other] or truncations[other]:
                env.step(None)
            else:
                self._step(self._opponent(*self._game.view(other)))
        self.terminated, self.truncated = bool(terminations[player]), bool(truncations[player])
        self.obs, self.mask = self._game.view(player, self.is_over)
        self.reward = float(rewards[player])
        self._own_return += self.reward
        if self.is_over:
            self._others_return += rewards.get(other, 0)
