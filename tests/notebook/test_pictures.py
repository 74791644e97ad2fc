"""What the dashboard's header and the pictures that replace widgets show."""

import io
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from matplotlib.text import Text

import rlnb
from rlnb.notebook.dashboard import picture, sliders
from rlnb.notebook.dashboard.panels import panel_rows
from rlnb.notebook.dashboard.status import RecentSpeed, status
from rlnb.notebook.experiments.plots import comparison_figure
from rlnb.notebook.figures import as_png, static_figure

from helpers import small


def drawn_run(model, monkeypatch):
    monkeypatch.setattr(picture, "as_png", lambda figure: figure)
    figure = picture.draw_run(status(rlnb.train(model, 10, progress_bar=False)), panel_rows(model), model.history)
    figure.draw_without_rendering()
    return figure


@pytest.mark.parametrize("scale", [1, -1e5, -123_456_789.0])
def test_each_tick_label_is_whole_and_reads_as_its_value(scale, monkeypatch):
    model = small("A2C", "CartPole-v1").learn(10)
    for step in range(3):
        model.history._record(step, {"episode/return": scale * (1 + step), "train/value_loss": scale + step})
    figure = drawn_run(model, monkeypatch)
    for axes in figure.axes:
        neighbours = [other for other in figure.axes if other is not axes]
        for label in axes.get_yticklabels():
            box = label.get_window_extent()
            assert box.x0 >= 0 and not any(
                box.overlaps(other.bbox) for other in neighbours if other.bbox.y0 == axes.bbox.y0
            )
            assert float(label.get_text().replace(",", "")) == pytest.approx(label.get_position()[1], rel=1e-9)


def test_the_labels_of_slider_changes_do_not_overlap(monkeypatch):
    model = small("PPO", "CartPole-v1").learn(1)
    for _ in range(4):
        model.learn(1, reset_num_timesteps=False)
        for value in (0.1, 0.2, 0.3):
            sliders.set_hyperparameter(model, "clip_range", value)
            sliders.set_hyperparameter(model, "learning_rate", value / 100)
    labels = [text for text in drawn_run(model, monkeypatch).axes[0].texts if text.get_text()]
    assert {label.get_text().strip() for label in labels} == {"clip_range = 0.3", "learning_rate = 0.003"}
    assert not any(a.get_window_extent().overlaps(b.get_window_extent()) for a, b in combinations(labels, 2))


def test_a_comparison_keeps_long_labels_and_suits_both_themes():
    labels = [f"a long label that differs only {where} and in no other place at all" for where in ("here", "there")]
    variants = {label: lambda env, seed, n=n: small("A2C", env, n_steps=n) for n, label in enumerate(labels, 4)}
    results = rlnb.compare(variants, "CartPole-v1", seeds=2, total_timesteps=40, n_eval_episodes=1, backend="serial")
    figure = comparison_figure(lambda height: static_figure(height, layout="constrained"), results, ["word " * 40])
    pixels = np.array(PIL.Image.open(io.BytesIO(as_png(figure))))
    assert set(labels) <= {" ".join(text.get_text().split()) for text in figure.findobj(Text)}
    assert not pixels[:, [0, -1], 3].any(), "The background is not transparent, or text runs over the edge."
    brightness = pixels[pixels[..., 3] > 200][:, :3].max(axis=1)
    assert brightness.min() > 100 and brightness.max() < 240


def test_the_time_left_goes_by_the_recent_speed():
    progress = [0, 10**6, 0.0]
    model = SimpleNamespace(_round_size=lambda: (10, 0), n_envs=1)
    speed = RecentSpeed(SimpleNamespace(model=model, _first_step=0, _progress=lambda: progress))
    for rate in [1000] * 60 + [10] * 6:
        progress[0], progress[2] = progress[0] + rate, progress[2] + 1
        measured = speed.measure()
    assert measured == 10
