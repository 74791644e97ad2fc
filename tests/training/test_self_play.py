"""`self_play` on PettingZoo's own games."""

import io

import numpy as np
import pytest
import torch
from pettingzoo.classic import rps_v2, tictactoe_v3

import rlnb

from helpers import assert_same_weights, small


def first_legal(obs, action_masks):
    return int(np.argmax(action_masks))


def losses_to_random(model, games):
    """Counted on the game itself, with the model in each seat in turn."""
    env, rng, lost = tictactoe_v3.env(), np.random.default_rng(0), 0
    for game in range(games):
        env.reset(seed=game)
        for agent in env.agent_iter():
            obs, reward, terminated, truncated, _ = env.last()
            is_models, legal = agent == env.possible_agents[game % 2], obs["action_mask"]
            if terminated or truncated:
                lost, action = lost + (is_models and reward < 0), None
            else:
                action = (
                    model.act(obs["observation"], action_masks=legal) if is_models else rng.choice(legal.nonzero()[0])
                )
                assert legal[action]
            env.step(action)
    return lost


@pytest.mark.parametrize(("player", "moves", "outcome"), [("player_1", [4, 3, 5], "win"), ("player_2", [8, 7], "loss")])
def test_a_game_worked_by_hand(player, moves, outcome):
    env = rlnb.self_play(tictactoe_v3.env(), first_legal, player=player)
    obs, info = env.reset(seed=0)
    assert (info["player"], obs.sum(), env.action_masks().sum()) == (
        (player, 0, 9) if outcome == "win" else (player, 1, 8)
    )
    steps = [env.step(move) for move in moves]
    assert [step[1:3] for step in steps] == [(0, False)] * (len(moves) - 1) + [(1 if outcome == "win" else -1, True)]
    assert steps[-1][4]["outcome"] == outcome
    rlnb.check_env(env, warn=False)


def test_a_parallel_game_hides_the_other_players_move():
    seen = []
    env = rlnb.self_play(rps_v2.parallel_env(max_cycles=3), lambda obs: seen.append(int(obs)) or 0, player="player_0")
    env.reset(seed=0)
    assert [env.step(move)[1:4] for move in (1, 2, 0)] == [(1, False, False), (-1, False, False), (0, False, True)]
    assert seen == [3, 1, 2]


@pytest.mark.parametrize("name", ["MaskablePPO", "RecurrentPPO"])
def test_the_pool_fills_and_the_scores_are_logged_without_changing_the_run(name):
    def trained(**options):
        env = rlnb.make_vec_env(lambda: rlnb.self_play(tictactoe_v3.env, snapshot_freq=16, pool_size=3, **options), 2)
        return small(name, env, **({"use_masking": True} if name == "RecurrentPPO" else {})).learn(96)

    model = trained(eval_freq=32, n_eval_episodes=4, baselines={"rule": first_legal})
    assert [len(pool) for pool in model.env.get_attr("_pool")] == [3, 3]
    rates = [model.history[f"self_play/rule/{outcome}_rate"][1] for outcome in ("win", "draw", "loss")]
    np.testing.assert_allclose(sum(rates), [1, 1])
    assert_same_weights(model, trained(baselines=None))
    model.save(file := io.BytesIO())
    assert rlnb.load(file, rlnb.self_play(tictactoe_v3.env())).learn(16).num_timesteps == 16


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["CartPole-v1"], "takes a PettingZoo env"),
        ([tictactoe_v3.env, "best"], "'best' is no policy"),
        ([tictactoe_v3.env, lambda obs: 9], "(?s)chose 9 .*not in the action space"),
    ],
)
def test_misuse_is_explained(arguments, message):
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.self_play(*arguments, player="player_2").reset()


@pytest.mark.slow
def test_self_play_learns_tic_tac_toe():
    """The example of docs/algorithms.md."""
    env = rlnb.make_vec_env(lambda: rlnb.self_play(tictactoe_v3.env()), 8)
    network = {"net_arch": [128, 128], "activation_fn": torch.nn.ReLU}
    settings = {"n_steps": 256, "batch_size": 256, "learning_rate": 2e-3, "ent_coef": 0.01, "policy_kwargs": network}
    model = rlnb.MaskablePPO("MlpPolicy", env, seed=0, **settings).learn(70_000)
    assert losses_to_random(model, 1000) < 20
