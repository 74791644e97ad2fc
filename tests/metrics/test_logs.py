"""Reading logs: SB3's and rlnb's, whole, half written, and saved again by a spreadsheet."""

import csv
import io
import re

import numpy as np
import pandas
import pytest
import stable_baselines3 as sb3
from stable_baselines3.common import env_util, logger, monitor, results_plotter

import rlnb
from rlnb.metrics.log_reader import read_runs

MONITOR = (
    '#{"t_start": 1700000000.25, "env_id": "Made-v0"}\nr,l,t\n-12.5,200,0.512345\n1234.75,1200,11.25\n3.0,7,123.5\n'
)
PROGRESS = "rollout/ep_rew_mean,time/total_timesteps,train/loss\n-12.5,200,\n1234.75,1400,2.5e-05\n3.0,1407,0.125\n"


@pytest.fixture(scope="module")
def sb3_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sb3")
    env = env_util.make_vec_env("CartPole-v1", 1, seed=0, monitor_dir=str(folder / "monitors"))
    model = sb3.A2C("MlpPolicy", env, n_steps=50, seed=0)
    model.set_logger(logger.configure(str(folder / "log"), ["csv", "tensorboard"]))
    model.learn(400, log_interval=1).logger.close()
    return folder


def curve(path, metric="rollout/ep_rew_mean"):
    (run,) = read_runs(path).values()
    return run[metric]


def test_sb3s_three_kinds_of_log_give_the_same_curve(sb3_run):
    table = pandas.read_csv(sb3_run / "log" / "progress.csv")
    steps, means = table["time/total_timesteps"], table["rollout/ep_rew_mean"]
    for path in (sb3_run / "log" / "progress.csv", sb3_run / "log"):
        np.testing.assert_allclose(curve(path), [steps, means], rtol=1e-6)
    ends, by_episode = curve(sb3_run / "monitors")
    np.testing.assert_allclose(by_episode[np.searchsorted(ends, steps, "right") - 1], means)


def test_load_results_and_ts2xy_give_what_sb3s_do(tmp_path):
    class Tagged(rlnb.BitFlippingEnv):
        def step(self, action):
            *rest, info = super().step(action)
            return *rest, info | {"word": "a, b", "bit": int(action), "share": action / 7}

    options = {"monitor_dir": tmp_path, "monitor_kwargs": {"info_keywords": ("is_success", "word", "bit", "share")}}
    env = rlnb.make_vec_env(lambda: Tagged(3), 3, seed=0, **options)
    env.reset()
    for _ in range(30):
        env.step([env.action_space.sample() for _ in range(3)])
    ours, theirs = rlnb.load_results(tmp_path), monitor.load_results(str(tmp_path))
    pandas.testing.assert_frame_equal(ours, theirs, atol=1e-5)
    assert rlnb.get_monitor_files(tmp_path) == sorted(monitor.get_monitor_files(str(tmp_path)))
    for axis in results_plotter.POSSIBLE_X_AXES:
        np.testing.assert_allclose(rlnb.ts2xy(ours, axis), results_plotter.ts2xy(theirs, axis), atol=1e-8)


def respelt(text, delimiter, number=lambda cell: cell):
    """As a spreadsheet saves it: the first line is cut into cells too, and rows are padded."""
    file = io.StringIO()
    rows = [
        [number(cell) if re.fullmatch(r"[-\d.e]+", cell) else cell for cell in line.split(",")]
        for line in text.splitlines()
    ]
    csv.writer(file, delimiter=delimiter).writerows(row + [""] * (4 - len(row)) for row in rows)
    return file.getvalue()


def german(cell):
    return (cell if "e" in cell else f"{float(cell):,}".removesuffix(".0")).translate(str.maketrans(",.", ".,"))


SPELLINGS = {
    "bom, crlf and blank rows": lambda text: text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
    "semicolons": lambda text: respelt(text, ";").encode(),
    "decimal commas": lambda text: respelt(text, ";", lambda cell: cell.replace(".", ",")).encode("cp1252"),
    "quoted decimal commas": lambda text: respelt(text, ",", lambda cell: cell.replace(".", ",")).encode(),
    "german thousands": lambda text: ("sep=;\n" + respelt(text, ";", german)).encode(),
    "english thousands": lambda text: respelt(text, ",", lambda cell: f"{float(cell):,}").encode(),
    "capitals": lambda text: text.upper().encode(),
    "utf-16 tabs": lambda text: respelt(text, "\t").encode("utf-16"),
    "title, empty cells, no last newline": lambda text: ("Résumé\n,,\n" + text.rstrip()).encode("cp1252"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("text", "metric"), [(MONITOR, "episode/return"), (PROGRESS, "rollout/ep_rew_mean")], ids=["monitor", "progress"]
)
def test_a_log_saved_again_reads_the_same(tmp_path, text, metric, spelling):
    (path := tmp_path / "log.csv").write_bytes(SPELLINGS[spelling](text))
    np.testing.assert_equal(curve(path, metric), ([200, 1400, 1407], [-12.5, 1234.75, 3.0]))


def test_among_decimal_commas_counts_have_thousands_points_and_other_points_are_decimal(tmp_path):
    rows = ["time/total_timesteps;time/fps;train/loss", "2.048;1.950;0,5", "4.096;980;0.000138780153", "6.144;1;1,25"]
    (path := tmp_path / "progress.csv").write_text("\n".join([*rows, "8.192;1;1234.567", "9.000;1;-2,5"]))
    assert curve(path, "time/fps")[1].tolist() == [1950, 980, 1, 1, 1]
    np.testing.assert_equal(
        curve(path, "train/loss"), ([2048, 4096, 6144, 8192, 9000], [0.5, 0.000138780153, 1.25, 1234.567, -2.5])
    )


def test_monitor_files_saved_again_keep_their_order(tmp_path):
    (tmp_path / "0.monitor.csv").write_text(MONITOR)
    (tmp_path / "1.monitor.csv").write_bytes(SPELLINGS["decimal commas"](MONITOR.replace("00.25", "20.25")))
    np.testing.assert_allclose(rlnb.load_results(tmp_path)["t"], [0.512345, 11.25, 20.512345, 31.25, 123.5, 143.5])


def test_a_log_cut_at_any_byte_gives_its_whole_rows(tmp_path, sb3_run):
    for length in range(len(MONITOR) + 1):
        (tmp_path / "monitor.csv").write_text(MONITOR[:length])
        rows = rlnb.load_results(tmp_path)[["r", "l"]].to_numpy().tolist()
        assert (
            rows == [[-12.5, 200], [1234.75, 1200], [3, 7]][: len(rows)]
            and len(rows) >= MONITOR[:length].count("\n") - 2
        )
    (events,) = (sb3_run / "log").glob("*tfevents*")
    (tmp_path / events.name).write_bytes((data := events.read_bytes())[: len(data) // 2 + 3])
    part, whole = np.array(curve(tmp_path)), np.array(curve(events))
    assert 0 < part.shape[1] < whole.shape[1] and (part == whole[:, : part.shape[1]]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("r;l;t\n1.234;5;2\n", r"line 2: '1.234' in the column 'r' may hold a decimal mark or a thousands mark"),
        ("r;l;t\n1,5;5;2\n12.345.678;5;3\n", r"line 3: '12.345.678' in the column 'r' is not a number"),
        ("r;l;t\n1,5;5;2\n1.234;5;3\n", r"line 3: '1.234' in the column 'r' may hold a decimal mark or a thousands"),
        ("r,l,t\n1,5,5,2,5\n", "line 2 has more cells.*semicolons"),
        ("r,l,t\n#VALUE!,5,2\n", "line 2: '#VALUE!' in the column 'r' is not a number"),
        ("r,l,t\n1,,2\n", "line 2 has no number for 'l'"),
        ("r,l,t\nnan,1,2\n,1,2\n", "line 3 has no number for 'r'"),
        ('r,l,t,word\n1,2,3,"a\nb"\n\n1,2,3,c,,d\n', "line 5 has more cells"),
        ("1,2,3\n4,5,6\n", "no header row"),
    ],
)
def test_what_cannot_be_known_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "monitor.csv").write_text(text)
    with pytest.raises(rlnb.UsageError, match=message):
        rlnb.load_results(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_columns_keep_their_accents_and_concatenated_logs_keep_their_rows(tmp_path, encoding, line_end):
    text = '#{"t_start": 1.5}\nr,l,t,Größe\n1.5,2,0.5,café\n2.5,3,1.5,"5 €, net"\n'
    (tmp_path / "monitor.csv").write_bytes((text * 2).replace("\n", line_end).encode(encoding))
    episodes = rlnb.load_results(tmp_path)
    assert episodes["Größe"].tolist() == ["café", "café", "5 €, net", "5 €, net"]
    assert episodes["r"].tolist() == [1.5, 1.5, 2.5, 2.5]


def test_an_unedited_log_gives_its_values_without_parsing_cells_in_python(tmp_path, monkeypatch):
    returns = np.random.default_rng(0).normal(size=200).round(6).tolist()
    rows = "".join(f"{each!r},{index + 1},{index},{index % 2 == 0}\n" for index, each in enumerate(returns))
    (tmp_path / "monitor.csv").write_text(f"r,l,t,is_success\n{rows}")
    monkeypatch.delattr("rlnb.metrics.csv_reader._read_as_text")
    episodes = rlnb.load_results(tmp_path)
    assert episodes["r"].tolist() == returns and episodes["is_success"].tolist() == [True, False] * 100


@pytest.mark.parametrize("unfinished", ['2,3,4,"a,', '2,3,"4', "2,3"])
def test_a_row_that_ends_inside_quotes_does_not_spoil_the_rows_above(tmp_path, unfinished):
    (tmp_path / "monitor.csv").write_text(f'r,l,t,word,last\n1,2,3,"a\nb",c\n{unfinished}')
    assert rlnb.load_results(tmp_path)[["r", "word"]].to_numpy().tolist() == [[1, "a\nb"]]


def test_a_folder_with_no_monitor_files_says_how_to_get_them(tmp_path):
    with pytest.raises(rlnb.LoadMonitorResultsError, match="monitor_dir"):
        rlnb.load_results(tmp_path)
