"""Ray, on a cluster of two nodes. test_ray.py runs these in their order, in a namespace with only loopback.

By hand: python tests/loopback.py python -m pytest -n0 tests/vec/remote/ray_cases.py
"""

import os
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import gymnasium as gym
import numpy as np
import psutil
import pytest
import ray
from experiment_envs import Dial, normalised_a2c, ppo, rates, score_alone
from loopback import only_loopback
from ray.cluster_utils import Cluster
from worker_envs import Echo, SimulatorError, hangs, is_gone, raises, segfault, wait_for

import rlnb

if not only_loopback():
    pytest.exit("These start Ray, so they need a network namespace with only loopback. Run test_ray.py.", 1)

SMALL = {"num_cpus": 1, "object_store_memory": 100_000_000}
CELL = """
import gymnasium as gym, numpy as np
class Copy(gym.Env):
    observation_space, action_space = gym.spaces.Dict(side=gym.spaces.Box(-1, 1, (1,))), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return {"side": np.array([2 * self.side - 1], np.float32)}, {}
    def step(self, action):
        reward = float(action == self.side)
        return self.reset()[0], reward, False, False, {}
gym.register("OnlyHere-v0", "__main__:Copy", max_episode_steps=4)
"""
exec(CELL, vars(sys.modules["__main__"]))


def started(start):
    """Ray gives its own processes a fixed number of seconds to come up, which a busy machine can miss."""
    for _ in range(2):
        with suppress(Exception):
            return start()
    return start()


@pytest.fixture(scope="module")
def cluster():
    # A killed node is found out in seconds, and one that a busy machine has starved for a few is not taken for dead.
    checks = {"health_check_period_ms": 500, "health_check_failure_threshold": 4, "health_check_timeout_ms": 30_000}
    head = SMALL | {"include_dashboard": False, "_system_config": checks}
    cluster = started(lambda: Cluster(True, head_node_args=dict(head)))
    try:
        cluster.second = started(lambda: cluster.add_node(**SMALL))
        ray.init(address=cluster.address)
        yield cluster
    finally:
        ray.shutdown()
        cluster.shutdown()


def test_with_no_ray_a_local_one_is_started_that_listens_on_loopback():
    environment = dict(os.environ)
    env = started(lambda: rlnb.RayVecEnv([partial(gym.make, "CartPole-v1")]))
    assert env.reset().shape == (1, 4) and os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == environment.get(
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"
    )
    listening = {each.laddr.ip for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN}
    assert listening and listening <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    impossible = {"ray_options": {"resources": {"abacus": 1}}}
    with pytest.raises(rlnb.UsageError, match=r"No machine.*abacus"):
        rlnb.RayVecEnv([Dial], **impossible)
    with pytest.raises(rlnb.UsageError, match=r"No machine.*abacus"):
        rlnb.compare({"ppo": ppo}, Dial, seeds=1, total_timesteps=1, backend="ray", **impossible)
    ray.shutdown()
    with pytest.raises(rlnb.UsageError, match="Ray has been shut down"):
        env.reset()
    env.close()
    assert not ray.is_initialized()


def test_ppo_learns_on_an_env_that_only_the_driver_has_registered(cluster):
    env = rlnb.make_vec_env("OnlyHere-v0", 16, seed=0, vec_env_cls=rlnb.RayVecEnv)
    here = rlnb.make_vec_env("OnlyHere-v0", 16, seed=0)
    make = partial(rlnb.PPO, "MultiInputPolicy", n_steps=16, learning_rate=0.003, gamma=0.5, seed=0)
    model, twin = make(env).learn(1536), make(here).learn(1536)
    assert len(env._shares) == 2 and rlnb.evaluate_policy(model, "OnlyHere-v0", 20)[0] > 3.5
    np.testing.assert_array_equal(model.history["episode/return"], twin.history["episode/return"])
    env.close()
    with pytest.raises(rlnb.UsageError, match="RayVecEnv has been closed"):
        env.reset()


def test_envs_fail_as_they_do_in_subprocvecenv(cluster):
    env = rlnb.RayVecEnv([partial(Echo, number) for number in range(3)], n_workers=1)
    env.reset()
    env.step_async(np.array([4, 5, 6]))
    assert env.get_attr("number", [2, 0]) == [2, 0]
    obs, rewards, _, _ = env.step_wait()
    assert obs.tolist() == [[0, 1, 4], [1, 1, 5], [2, 1, 6]] and rewards.tolist() == [4, 5, 6]
    with pytest.raises(SimulatorError, match=r"(?s)Env 1 failed in env_method.*arm fell off.*in raises"):
        env.env_method("call", raises, indices=1)
    with pytest.raises(RuntimeError, match=r"(?s)Env 2 died in env_method.*SIGSEGV.*in segfault"):
        env.env_method("call", segfault, indices=2)
    with pytest.raises(rlnb.UsageError, match=r"Call reset\(\) first"):
        env.step(np.zeros(3, int))

    env.reset()
    (pid,), (simulator,) = env.env_method("call", os.getpid, indices=0), env.env_method("start_simulator", indices=0)
    env.set_attr("fault", hangs, 1)
    env.step(np.zeros(3, int))
    env.step_timeout = 0.5
    with pytest.raises(TimeoutError, match=r"(?s)Env 1 hung in step.*in hangs"):
        env.step(np.zeros(3, int))
    env.close()
    wait_for(lambda: is_gone(pid) and is_gone(simulator))
    with pytest.raises(rlnb.UsageError, match="ray_options"):
        rlnb.RayVecEnv([Echo], ray_options={"num_gpu": 1})


def test_a_search_runs_on_the_cluster_as_it_does_here(cluster):
    tune = partial(rlnb.tune, "PPO", Dial, n_trials=4, total_timesteps=128, space=rates, check_seeds=0, n_workers=1)
    there, here = (
        [(t.state, t.value, t.intermediate_values) for t in tune(backend=b).study.trials] for b in ("ray", "serial")
    )
    assert there == here and len(there) == 4


def test_a_comparison_and_a_vec_env_outlive_a_node(cluster, tmp_path):
    doomed = cluster.second.node_id
    on_doomed = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(doomed, soft=True)
    # Ray heeds a soft wish only from an actor that needs something, and a hard one would forbid the restart.
    options = {"scheduling_strategy": on_doomed, "memory": 1}
    env = rlnb.RayVecEnv([Echo] * 2, n_workers=1, restart=True, ray_options=options)
    env.reset()
    env.step(np.array([1, 2]))
    env.set_attr("number", 9)
    (pid,) = env.env_method("call", os.getpid, indices=0)

    def stalling(env, seed):
        """A run on the second node stops halfway, and those on the first wait for that, so one is surely caught."""

        def stall(left):
            if ray.get_runtime_context().get_node_id() == doomed and left < 0.6:
                (tmp_path / "caught").touch()
                time.sleep(600)
            while ray.get_runtime_context().get_node_id() != doomed and not (tmp_path / "caught").exists():
                time.sleep(0.05)
            return 3e-4

        return ppo(env, seed, learning_rate=stall) if seed < 2 else ppo(env, seed)

    def kill():
        wait_for((tmp_path / "caught").exists, 300)
        cluster.remove_node(cluster.second, allow_graceful=False)

    (killer := threading.Thread(target=kill, daemon=True)).start()
    variants = {"ppo": stalling, "a2c": normalised_a2c}
    # Only one variant at first, so that both nodes begin with a stalling run.
    call = partial(rlnb.compare, env=Dial, total_timesteps=64, backend="ray", folder=tmp_path / "runs")
    call({"ppo": stalling}, seeds=2)
    killer.join()
    results = call(variants, seeds=3)
    wait_for(lambda: sorted(node["Alive"] for node in ray.nodes()) == [False, True], 60)
    assert not results.failures
    assert results.scores == {
        label: [score_alone(variant, seed) for seed in range(3)]
        for label, variant in (("ppo", ppo), ("a2c", normalised_a2c))
    }
    assert results.model("a2c", 2).num_timesteps >= 64

    wait_for(partial(is_gone, pid))
    obs, rewards, dones, infos = env.step(np.array([3, 4]))
    assert obs.tolist() == [[9, 0, 0]] * 2 and dones.all() and not rewards.any()
    assert infos[1]["TimeLimit.truncated"] and infos[1]["terminal_observation"].tolist() == [0, 1, 2]
    env.close()


def test_a_run_on_the_cluster_finds_the_drivers_env_and_reports_its_error(cluster):
    def variant(env, seed):
        return rlnb.A2C("MultiInputPolicy", env, seed=seed, gamma=1 / seed)

    results = rlnb.compare({"a2c": variant}, "OnlyHere-v0", seeds=2, total_timesteps=10, backend="ray")
    assert 0 <= results.scores["a2c"][1] <= 4 and "gamma=1 / seed" in results.failures[0].traceback
