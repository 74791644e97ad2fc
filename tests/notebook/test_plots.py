"""Figures, recordings, and what the inspector finds."""

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import PIL.Image
import pytest
import torch
from matplotlib import pyplot

import rlnb
from rlnb.notebook.inspector.probe import NormalizerProbe
from rlnb.notebook.inspector.report import build_report

from helpers import IMAGE, OBSERVATION_SPACES, CountingEnv, NoiseEnv, noise_envs, small_ppo

pyplot.switch_backend("agg")


def labels(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


def test_seeds_make_one_band_from_models_and_from_their_logs(tmp_path):
    seeds = [small_ppo(seed=seed, tensorboard_log=tmp_path).learn(192) for seed in range(3)]
    other = rlnb.train(small_ppo(gamma=0.5), 128, progress_bar=False)
    steps = np.arange(96, 193, 32)
    table = np.array([model.history["rollout/ep_rew_mean"][1][-4:] for model in seeds])
    figures = rlnb.plot_curves(*seeds, other), rlnb.plot_curves(tmp_path), rlnb.plot_curves({"_$a": seeds})
    assert [labels(figure) for figure in figures] == [
        ["PPO on CartPole-v1, gamma=0.99 (mean and range of 3)", "PPO on CartPole-v1, gamma=0.5"],
        ["PPO (mean and range of 3)"],
        [r"_\$a (mean and range of 3)"],
    ]
    for figure in figures:
        np.testing.assert_allclose(figure.axes[0].lines[0].get_xydata()[-4:].T, [steps, table.mean(0)], rtol=1e-6)
        outline = figure.axes[0].collections[0].get_paths()[0].vertices
        np.testing.assert_allclose(np.unique(outline[outline[:, 0] == 160, 1]), np.sort(table[:, 2])[::2], rtol=1e-6)
    axes = pyplot.subplot()
    assert rlnb.plot_curves(other, metric="train/loss", ax=axes) is axes.figure
    np.testing.assert_array_equal(axes.lines[-1].get_data(), other.model.history["train/loss"])


def test_plot_results_draws_the_episodes_up_to_a_step(tmp_path):
    small_ppo(rlnb.Monitor(CountingEnv(5), tmp_path)).learn(32)
    axes = rlnb.plot_results([tmp_path], 22, "timesteps", "Counting").axes[0]
    assert axes.collections[0].get_offsets().tolist() == [[5, 5], [10, 5], [15, 5], [20, 5]]


def test_the_policy_map_holds_the_models_own_values_and_actions():
    model = small_ppo(rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1")), learning_rate=0.01).learn(128)
    figure = rlnb.plot_policy(model, ["pole angle", 0], limits=[(-0.2, 0.2), (-2, 2)], at=[9, 0.1, 9, -0.1])
    values, actions = (axes.collections[0].get_array() for axes in figure.axes[:2])
    raw = np.array([[[x, 0.1, angle, -0.1] for angle in np.linspace(-0.2, 0.2, 81)] for x in np.linspace(-2, 2, 81)])
    with torch.no_grad():
        expected = model.policy.predict_values(torch.tensor(model.env.normalize_obs(raw.reshape(-1, 4))))
    np.testing.assert_allclose(values.ravel(), expected[:, 0], atol=1e-5)
    assert 0 < actions.mean() < 1 and (actions.ravel() == model.act(raw.reshape(-1, 4))).mean() > 0.999
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("pole angle", "cart position")


def test_the_policy_map_takes_dicts_and_boxes_of_actions():
    model = rlnb.SAC(
        "MultiInputPolicy", NoiseEnv(OBSERVATION_SPACES["dict"], gym.spaces.Box(-1, 2, (2,))), buffer_size=9
    )
    drawn = rlnb.plot_policy(model, ["position[0]", "position[2]"], component=1).axes[1].collections[0].get_array()
    corner = {"position": np.array([2, 0, -2]), "values": 0, "flags": np.zeros(2)}
    np.testing.assert_allclose(drawn[0, -1], model.act(corner)[1], atol=1e-5)


class Mixed(NoiseEnv):
    """Steady, constant, drifting, and now and then far out."""

    age = 0

    def __init__(self):
        super().__init__(gym.spaces.Dict({"a": gym.spaces.Box(-1, 1, (1,)), "b": gym.spaces.Box(-1e6, 1e6, (3,))}))

    def observe(self, obs):
        self.age += 1
        return obs | {"b": np.array([1000, self.age, 50.0 * (self.age % 100 == 0)], np.float32)}

    def reset(self, **kwargs):
        return self.observe(super().reset(**kwargs)[0]), {}

    def step(self, action):
        obs, *rest = super().step(action)
        return self.observe(obs), *rest


def test_flags_histograms_and_clipping_match_what_the_normaliser_gave():
    env = rlnb.VecNormalize(rlnb.make_vec_env(Mixed, seed=0), clip_obs=3)
    probe = NormalizerProbe(env)
    probe.step(1000)
    found, raw = build_report(probe), probe.samples()[0]
    assert found.names == ["a[0]", "b[0]", "b[1]", "b[2]", "return"]
    assert found.flags == ["", "constant", "drifting", "", ""]
    scaled = np.hstack(list(env.normalize_obs({"a": raw[:, :1], "b": raw[:, 1:]}).values()))
    np.testing.assert_allclose(found.clipped[:4], (np.abs(scaled) == 3).mean(axis=0))
    assert 0 < found.clipped[3] < 0.02
    for histograms, samples in ((found.raw, raw), (found.normalised, scaled)):
        np.testing.assert_allclose(histograms.shares[0], np.histogram(samples[:, 0], 24)[0] / 1000, atol=1.1e-3)


def test_plot_normalizer_draws_the_history_and_changes_nothing():
    model = small_ppo(env := rlnb.VecNormalize(rlnb.make_vec_env("CartPole-v1", 8))).learn(1024)
    before = env.obs_rms.count, env.get_attr("total_steps")
    band, raw, *_ = rlnb.plot_normalizer(model, dims=["pole angle"]).axes
    steps, means = model.history["normalizer/obs_mean"]
    np.testing.assert_allclose(band.lines[0].get_data(), [steps, means[:, 2]], rtol=1e-6)
    assert raw.patches[0].get_data().values.sum() == pytest.approx(1)
    assert f"{env.obs_rms.mean[0]:.4g}" in rlnb.plot_normalizer(env).axes[0].get_title("left")
    assert (env.obs_rms.count, env.get_attr("total_steps")) == before


def test_a_recording_is_the_policys_episode(tmp_path):
    model, env = small_ppo().learn(64), gym.make("CartPole-v1", render_mode="rgb_array", max_episode_steps=12)
    obs, frames, over = env.reset(seed=2)[0], [env.render()], False
    while not over:
        obs, _, *endings, _ = env.step(model.act(obs))
        frames, over = [*frames, env.render()], any(endings)
    with PIL.Image.open(rlnb.record(model, tmp_path / "new" / "cart.gif", env, seed=2)) as gif:
        durations = [gif.seek(index) or gif.info["duration"] for index in range(gif.n_frames)]
        from_gif = np.array(gif.convert("RGB"))
    about, *video = imageio_ffmpeg.read_frames(str(rlnb.record(model, tmp_path / "cart.mp4", env, seed=2)))
    assert (sum(durations), len(video), about["fps"]) == (20 * len(frames), len(frames), 50)
    for last in (from_gif, np.frombuffer(video[-1], np.uint8).reshape(400, 600, 3)):
        wrong = [(np.abs(last - frame.astype(int)) > 60).sum() for frame in (frames[0], frames[-1])]
        assert wrong[1] < wrong[0] / 10
    with pytest.warns(UserWarning, match="cut there"):
        rlnb.record(model, tmp_path / "cut.gif", max_steps=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cart.mp4", "cut.gif", "new"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rlnb.plot_curves(), "something to draw"),
        (lambda: rlnb.plot_curves(3), "takes models, runs, paths"),
        (lambda: rlnb.plot_curves("nowhere"), "nothing at 'nowhere'"),
        (lambda: rlnb.plot_curves("."), "holds no TensorBoard logs"),
        (lambda: rlnb.plot_curves(small_ppo()), "Nothing has been logged"),
        (lambda: rlnb.plot_curves(small_ppo().learn(32), metric="train/los"), "Did you mean 'train/loss'"),
        (lambda: rlnb.plot_policy(small_ppo(), [0, 4]), "from 0 to 3"),
        (lambda: rlnb.plot_policy(small_ppo(), [1, 1]), "two different"),
        (lambda: rlnb.plot_policy(small_ppo(), ["pole angel", 0]), "Did you mean 'pole angle'"),
        (lambda: rlnb.plot_policy(small_ppo(), limits=(0, 1)), r"limits=\(0, 1\) is not valid.*low < high"),
        (lambda: rlnb.plot_policy(small_ppo(), at=[0]), "not one observation"),
        (lambda: rlnb.plot_policy(small_ppo(NoiseEnv(IMAGE))), "no images"),
        (lambda: rlnb.plot_normalizer(small_ppo()), "no VecNormalize here"),
        (lambda: rlnb.inspect_normalizer("CartPole-v1"), "Give a model, or a vec env"),
        (lambda: rlnb.inspect_normalizer(rlnb.VecNormalize(noise_envs()), env=NoiseEnv), "leave it out"),
        (lambda: rlnb.record(small_ppo(), "cart.avi"), ".gif or .mp4"),
        (lambda: rlnb.record(small_ppo(NoiseEnv()), "noise.gif", NoiseEnv), "draws no pictures"),
        (lambda: rlnb.tensorboard(small_ppo()), "writes no logs"),
        (lambda: rlnb.tensorboard(__file__), "is a file"),
    ],
)
def test_misuse_is_explained(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rlnb.UsageError, match=message):
        call()
    assert not list(tmp_path.iterdir()) and not pyplot.get_fignums()
