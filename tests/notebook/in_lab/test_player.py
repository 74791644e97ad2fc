import re

import gymnasium as gym
import numpy as np
from playwright.sync_api import expect

from .looking import button, eventually, pixels, saved_picture, where

TROUBLE = """
class Trouble(CountingEnv):
    metadata, action_names = {"render_modes": ["ansi"]}, ["<b>left</b>", "right"]
    def render(self):
        return f"<i>{self.obs[0]:.0f}</i>"
    def step(self, action):
        if self.obs[0] == 1:
            raise OSError("<u>unplugged</u>")
        self.info["<s>key</s>"] = "<img src=x>"
        return super().step(action)
    def close(self):
        closed.append(self)
closed = []
"""


def cart_position(output):
    """In the env's units, from the black pixels above the track."""
    return (where(pixels(output.locator(".rlnb-screen canvas"))[286:296], (0, 0, 0), 40)[1].mean() - 300) / 125


def numbers(rows):
    return [[float(cell) for cell in re.findall(r"\n(-?[\d.e-]+)", row)] for row in rows.all_inner_texts()]


def test_keys_move_the_cart_and_rewind_takes_it_back(notebook):
    output, twin = notebook.run_new("player = rlnb.play('CartPole-v1')\nplayer"), gym.make("CartPole-v1")
    facts, positions = output.locator(".rlnb-facts"), [twin.reset(seed=3)[0][0]]
    output.get_by_label("seed").fill("3")
    button(output, "Reset").click()
    output.locator(".rlnb-screen").click()
    for key, action in [("ArrowRight", 1)] * 7 + [("0", 0)]:
        notebook.page.keyboard.press(key)
        positions.append(twin.step(action)[0][0])
    notebook.page.keyboard.press("b")  # JupyterLab's key for a new cell.
    expect(facts).to_have_text("step 8 · reward 1 · return 8")
    expect(output.get_by_label("who acts")).to_have_value("user")
    assert positions[-1] - positions[0] > 0.1
    eventually(lambda: abs(cart_position(output) - positions[-1]) < 0.015)

    output.get_by_label("rewind").fill("2")
    expect(facts).to_contain_text("step 2 ")
    eventually(lambda: abs(cart_position(output) - positions[2]) < 0.015)
    terminated = False
    while not terminated:
        button(output, "push right").click()
        last, _, terminated, _, _ = twin.step(1)
    expect(output.locator(".rlnb-state")).to_have_text("terminated")
    assert notebook.evaluate("", "player.observation.tolist()") == last.tolist()

    notebook.evaluate("player.close()")
    expect(output.locator("img")).to_be_visible()
    (_, cell) = notebook.save().cells
    assert len(where(saved_picture(cell)[0], (202, 152, 101), 30)[0]) > 100, "no pole"


def test_a_policy_plays_a_grid_and_shows_its_outputs(notebook):
    output = notebook.run_new("model = make(learning_rate=0.01).learn(256)\nplayer = rlnb.play(model.env, model)")
    expect(output.locator(".rlnb-tile canvas")).to_have_count(2)
    button(output, "Play").click()
    eventually(lambda: int(output.get_by_label("rewind").get_attribute("max")) > 30)
    button(output, "Pause").click()
    output.locator(".rlnb-tile").last.click()
    expect(output.locator(".rlnb-facts")).to_contain_text("env 1")
    raw, normalised, chances, value = notebook.evaluate(
        "raw = player.observation[1]\nobs = torch.tensor(model.env.normalize_obs(raw))[None]",
        "[x.tolist() for x in (raw, obs[0], model.policy.get_distribution(obs).distribution.probs[0],"
        " model.policy.predict_values(obs)[0, 0])]",
    )
    shown = numbers(output.locator(".rlnb-observation .rlnb-scroll .rlnb-line"))
    np.testing.assert_allclose(shown, np.transpose([raw, normalised]), rtol=5e-3)
    *percentages, (shown_value,) = numbers(output.locator(".rlnb-policy-outputs .rlnb-line:not(.rlnb-heading)"))
    np.testing.assert_allclose(np.ravel(percentages) / 100, chances, atol=1e-3)
    np.testing.assert_allclose(shown_value, value, rtol=1e-3)


def test_sliders_act_in_an_env_that_is_drawn_as_a_plot(notebook):
    output = notebook.run_new("player = rlnb.play(NoiseEnv(action_space=ACTION_SPACES['box']))")
    output.get_by_label("action[1]").fill("1.5")
    button(output, "Step").click()
    expect(output.locator(".rlnb-action")).to_have_text("last action: [0, 1.5]")
    expect(output.locator(".rlnb-trace .rlnb-plot")).to_have_attribute("data-points", "6")
    output.locator(".rlnb-screen").press("ArrowLeft")
    expect(output.locator(".rlnb-action")).to_have_text("last action: [-1, 1.5]")


def test_an_envs_words_and_errors_are_shown_as_text_and_a_rerun_closes_it(notebook):
    notebook.evaluate(TROUBLE)
    output = notebook.run_new("rlnb.play(Trouble)")
    button(output, "Play").click()
    expect(output.get_by_role("alert")).to_have_text("OSError: <u>unplugged</u>")
    expect(button(output, "Play")).to_be_visible()
    for text in ("<b>left</b>", "<i>1</i>", "<s>key</s>", "<img src=x>"):
        expect(output).to_contain_text(text)
    button(output, "Reset").click()
    expect(output.get_by_role("alert")).to_be_hidden()
    notebook.run(1)
    assert notebook.evaluate("", "len(closed)") == 1


def test_an_overridden_predict_acts_and_the_player_says_so(notebook):
    output = notebook.run_new(
        "model = make()\nmodel.predict = lambda obs, **_: (np.ones(len(obs), int), None)\n"
        "player = rlnb.play('CartPole-v1', model)"
    )
    expect(output).to_contain_text("Your predict() chooses the actions")
    for _ in range(4):
        button(output, "Step").click()
    # Each push to the right adds about 0.195 to the cart's velocity.
    eventually(lambda: notebook.evaluate("", "bool(player.observation[1] > 0.7)"))


def test_a_paused_player_follows_training_and_marks_what_an_earlier_policy_thought(notebook):
    output = notebook.run_new("model = make(learning_rate=0.01)\nplayer = rlnb.play('CartPole-v1', model)")
    button(output, "Step").click()
    expect(output.locator(".rlnb-facts")).to_contain_text("step 1 ")
    chances = notebook.evaluate(
        "model.learn(512)\nobs = torch.tensor(model.env.normalize_obs(player.observation))[None]",
        "model.policy.get_distribution(obs).distribution.probs[0].tolist()",
    )
    rows = output.locator(".rlnb-policy-outputs .rlnb-scroll .rlnb-line")
    eventually(lambda: np.allclose(np.ravel(numbers(rows)) / 100, chances, atol=1e-3))
    expect(output).not_to_contain_text("The model has changed")
    output.get_by_label("rewind").fill("0")
    expect(output).to_contain_text("The model has changed since this step")


def test_rewind_reaches_the_episode_that_has_ended_one_key_press_at_a_time(notebook):
    output = notebook.run_new("player = rlnb.play(CountingEnv(20))\nfor _ in range(35): player.step()")
    expect(output.locator(".rlnb-facts")).to_contain_text("step 15 ")
    output.get_by_label("rewind").focus()
    for _ in range(16):
        notebook.page.keyboard.press("ArrowLeft")
    expect(output.locator(".rlnb-facts")).to_contain_text("step 20 ")
    expect(output.locator(".rlnb-state")).not_to_be_empty()
    expect(output.get_by_label("rewind")).to_have_attribute("aria-valuetext", "step 20")


def test_a_grid_labels_the_first_frame_of_an_episode_as_such(notebook):
    output = notebook.run_new(
        "player = rlnb.play(rlnb.make_vec_env('CartPole-v1', 2))\nplayer.reset(seed=0)\n"
        "for step in range(8): player.step([step % 2, 1])\n"
        "while abs(player.observation[1, 1]) > 0.1: player.step([(step := step + 1) % 2, 1])"
    )
    output.get_by_label("details of").press("ArrowDown")
    expect(output.locator(".rlnb-facts")).to_have_text("env 1 · step 0 · reward 1 · return 0")
    steps = notebook.evaluate("", "step + 1")
    expect(output.locator(".rlnb-tile .rlnb-quiet")).to_have_text([f"env 0: return {steps}", "env 1: reset"])
    expect(output.locator(".rlnb-state")).to_be_hidden()
    expect(output.locator(".rlnb-action")).to_have_text(f"last episode: terminated, return {steps}")


def test_a_person_plays_tic_tac_toe_and_cannot_take_a_full_square(notebook):
    output = notebook.run_new(
        "from pettingzoo.classic import tictactoe_v3\n"
        "lowest = lambda obs, action_masks: action_masks.argmax()\n"
        "player = rlnb.play(rlnb.self_play(tictactoe_v3.env(), lowest, player='player_1'))"
    )
    button(output, "action 4").click()
    expect(output.locator("button[aria-disabled='true']")).to_have_text(["action 00", "action 44"])
    output.locator(".rlnb-screen").click()
    for key in "035":
        notebook.page.keyboard.press(key)
    expect(output.locator(".rlnb-facts")).to_have_text("step 3 · reward 1 · return 1")
    assert len(where(pixels(output.locator(".rlnb-screen canvas")), (0, 0, 0), 60)[0]) > 1000, "no board"
