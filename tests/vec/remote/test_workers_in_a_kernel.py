"""Workers under a real ipykernel, which is interrupted and killed as JupyterLab would do it."""

import ast
import os
import signal
from pathlib import Path

import psutil
import pytest
from jupyter_client.manager import start_new_kernel
from worker_envs import is_gone, wait_for

SET_UP = f"""
import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})
import os, threading, time
from functools import partial
from pathlib import Path
import gymnasium as gym, numpy as np, rlnb, worker_envs
from worker_envs import Echo
"""


class Kernel:
    def __init__(self, folder):
        self.folder = folder
        environment = os.environ | {"IPYTHONDIR": str(folder)}
        self.manager, self.client = start_new_kernel(startup_timeout=120, cwd=str(folder), env=environment)
        self.run(SET_UP)

    def reply(self):
        # A kernel that was slow to start answers each of the client's greetings first.
        while (message := self.client.get_shell_msg(timeout=120))["msg_type"] != "execute_reply":
            pass
        # The reply comes before the kernel has put back the handler that ignores interrupts while it is idle.
        awaited, said = (message["parent_header"]["msg_id"], "idle"), None
        while said != awaited:
            status = self.client.get_iopub_msg(timeout=120)
            said = status["parent_header"].get("msg_id"), status["content"].get("execution_state")
        return message["content"]

    def start(self, code, until):
        """Start a cell, and return when it has made the file `until`."""
        self.client.execute(code, stop_on_error=False)
        wait_for((self.folder / until).exists, 120)

    def run(self, code, value="None"):
        self.client.execute(code, user_expressions={"value": f"repr({value})"}, stop_on_error=False)
        reply = self.reply()
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        return ast.literal_eval(ast.literal_eval(reply["user_expressions"]["value"]["data"]["text/plain"]))

    def error_of(self, code):
        self.client.execute(code, stop_on_error=False)
        return self.reply()["evalue"]

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"))
    yield kernel
    kernel.close()


CELL = """
START = 5
class Mood:
    def start(self):
        return START

class Mine(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return START, {"mood": Mood()}
    def step(self, action):
        return 1 // int(action), 0.0, False, False, {}

lock = threading.Lock()
gym.register("ByClass-v0", Mine, max_episode_steps=1)
gym.register("ByName-v0", "__main__:Mine", max_episode_steps=1)
gym.register("Heavy-v0", lambda: torch.nn.Linear(1, 1))
gym.register("Locked-v0", lambda: lock)
import torch
"""


@pytest.mark.slow
def test_envs_from_a_cell_work_in_workers(kernel):
    kernel.run(CELL)
    for make in (
        "rlnb.make_vec_env('ByClass-v0', 2, vec_env_cls=rlnb.SubprocVecEnv, vec_env_kwargs={'n_workers': 1})",
        "rlnb.make_vec_env('ByName-v0', 2, vec_env_cls=rlnb.SubprocVecEnv, vec_env_kwargs={'n_workers': 1})",
        "rlnb.SubprocVecEnv([lambda: gym.make('ByClass-v0'), lambda: gym.make('ByName-v0')])",
    ):
        value = "(env.reset().tolist(), env.step([1, 1])[2].tolist())"
        assert kernel.run(f"env = {make}", value) == ([5, 5], [True, True])
    assert kernel.run("", "type(gym.make(env.get_attr('spec')[0]).unwrapped) is Mine")
    maps = "[Path(f'/proc/{worker.pid}/maps').read_text() for worker in env.processes]"
    assert [("numpy" in each, "torch" in each) for each in kernel.run("", maps)] == [(True, False)] * 2
    # An object that comes back is of the cell's own class, and that class still sees the notebook's variables.
    mood = "env.reset_infos[0]['mood']"
    assert kernel.run("START = 6", f"(type({mood}) is Mood, {mood}.start())") == (True, 6)
    assert "return 1 // int(action)" in kernel.error_of("env.step([1, 0])")
    assert "cannot be sent to another" in kernel.error_of("rlnb.SubprocVecEnv([lambda: gym.make('Locked-v0')])")


def test_a_crash_shows_the_cells_line(kernel):
    kernel.run("import ctypes\nclass Crash(Echo):\n    def step(self, action):\n        ctypes.string_at(0)  # here")
    error = kernel.error_of("env = rlnb.SubprocVecEnv([Crash]); env.reset(); env.step([0])")
    assert "Env 0 died in step()" in error and "SIGSEGV" in error and "ctypes.string_at(0)  # here" in error


def test_workers_live_on_in_step_after_interrupts(kernel):
    code = "env = rlnb.SubprocVecEnv([partial(Echo, k, delay=0.05 * k) for k in range(2)]); env.reset()"
    pids = kernel.run(code, "env.env_method('call', os.getpid)")
    cells = {
        "unrelated": "Path('unrelated').touch()\nwhile True: time.sleep(0.05)",
        "stepping": "while True: env.step(np.array([9, 9])); Path('stepping').touch()",
    }
    for action, (name, cell) in enumerate(cells.items()):
        kernel.manager.interrupt_kernel()  # While idle.
        kernel.run("time.sleep(0)")
        kernel.start(cell, until=name)
        kernel.manager.interrupt_kernel()
        assert kernel.reply()["ename"] == "KeyboardInterrupt"
        assert kernel.run("", f"env.step(np.full(2, {action}))[0][:, 2].tolist()") == [action, action]
        assert kernel.run("", "env.env_method('call', os.getpid)") == pids


@pytest.mark.slow
def test_a_second_interrupt_gets_out_of_training_on_a_hung_env(kernel):
    cell = """
env = rlnb.SubprocVecEnv([partial(Echo, 0, worker_envs.hangs, 3, 'hung')])
model = rlnb.PPO('MlpPolicy', env, n_steps=8, batch_size=8, engine='torch')
def report():
    while not model._control.interrupted:
        time.sleep(0.01)
    time.sleep(2)
    Path('deferred').touch()
threading.Thread(target=report, daemon=True).start()
model.learn(16)
"""
    kernel.start(cell, until="hung")
    kernel.manager.interrupt_kernel()
    wait_for((kernel.folder / "deferred").exists)
    kernel.manager.interrupt_kernel()
    reply = kernel.reply()
    assert reply["ename"] == "KeyboardInterrupt" and "Env 0 had not answered" in "".join(reply["traceback"])
    assert is_gone(kernel.run("env.close()", "env.processes[0].pid"))
    assert kernel.run("model.set_env(Echo()); model.resume()", "model.num_timesteps") == 16


def test_a_killed_kernel_leaves_no_orphans(tmp_path):
    kernel = Kernel(tmp_path)
    cell = """
def make():
    global env
    env = rlnb.SubprocVecEnv([Echo, partial(Echo, 1, worker_envs.hangs_holding_the_gil, 1, 'hung')])
thread = threading.Thread(target=make); thread.start(); thread.join()
others = [rlnb.SubprocVecEnv([Echo], method) for method in ('spawn', 'fork')]
env.reset()
env.env_method('start_simulator', indices=1)
"""
    try:
        own = kernel.run(cell, "os.getpid()")
        pids = [child.pid for child in psutil.Process(own).children(recursive=True)]
        kernel.start("env.step([0, 0])", until="hung")
        # Four workers, a fork server and a simulator.
        assert len(pids) == 6 and not any(map(is_gone, pids))
        os.kill(own, signal.SIGKILL)
        wait_for(lambda: all(map(is_gone, pids)))
    finally:
        kernel.close()
