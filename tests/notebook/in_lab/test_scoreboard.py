import pytest
from playwright.sync_api import expect

from .looking import BLUE, eventually, pixels, saved_picture, where

ORANGE = (230, 159, 0)
# The variant starts workers of its own, which need the cell's class and id in their turn.
COMPARE = """
class Stalling(gym.Env):
    observation_space, action_space, age = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(2), 0
    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}
    def step(self, action):
        self.age += 1
        while self.age > 150 and os.path.exists("slow"):
            time.sleep(0.05)
        return np.zeros(1, np.float32), float(action), False, False, {}
gym.register("Stalling-v0", "__main__:Stalling", max_episode_steps=5)
class Mine(rlnb.PPO):
    pass
def mine(env, seed):
    if seed == 0:
        raise ValueError("<i>no</i> good")
    return Mine("MlpPolicy", rlnb.make_vec_env(env, vec_env_cls=rlnb.SubprocVecEnv), n_steps=64, n_epochs=1, seed=seed)
results = rlnb.compare({"<b>mine</b>": mine}, "Stalling-v0", seeds=3, total_timesteps=256, n_workers=1)
print("scored", np.isfinite(results.scores["<b>mine</b>"]).tolist(), type(results.model("<b>mine</b>")) is Mine)
"""
TUNE = """
def space(trial):
    while trial.number == 2 and os.path.exists("slow"):
        time.sleep(0.05)
    return {"n_steps": trial.suggest_int("n_steps", 4, 8)}
rlnb.tune("A2C", "CartPole-v1", n_trials=4, total_timesteps=80, space=space, n_eval_episodes=1, backend="serial")
"""

pytestmark = pytest.mark.slow


def test_a_comparison_of_a_cells_code_is_watched_in_workers_and_saved(notebook, slow):
    output = notebook.run_new(COMPARE)
    expect(output.locator(".rlnb-cell")).to_have_text(["failed", "59%", ""], timeout=180_000)
    expect(output.locator(".rlnb-variant")).to_have_text("<b>mine</b>")
    expect(output.get_by_role("alert")).to_have_text("<b>mine</b>: seed 0 failed. ValueError: <i>no</i> good")
    expect(output.locator(".rlnb-failures pre")).to_contain_text("raise ValueError(")
    eventually(lambda: len(where(pixels(output.locator("canvas")), BLUE)[0]) > 100)
    slow.unlink()
    expect(output).to_contain_text("scored [False, True, True] True")
    expect(output.get_by_role("alert")).to_contain_text("<i>no</i> good")
    assert "finished: 3 of 3 runs" in saved_picture(notebook.save().cells[1])[1]


def test_a_search_is_watched_and_interrupted(notebook):
    output = notebook.run_new(TUNE)
    expect(output.locator(".rlnb-cell[data-state=finished]")).to_have_count(2)
    expect(output).to_contain_text("Best: trial")
    eventually(lambda: len(where(pixels(output.locator("canvas").first), ORANGE)[0]) > 5)
    notebook.command("notebook:interrupt-kernel")
    expect(output).to_contain_text("the same call does the rest")
    assert "interrupted: 2 of 4 trials" in saved_picture(notebook.save().cells[1])[1]
