"""The course as it is stored, and its runner. `.ci/notebooks.py` executes the lessons themselves."""

import re
import runpy
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import HTMLExporter
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from rlnb.commands.lab import copy_course

ROOT = Path(__file__).parents[2]
COURSE = ROOT / "notebooks"
LESSONS = sorted(COURSE.glob("*.ipynb"))
RUNNER = runpy.run_path(str(ROOT / ".ci" / "notebooks.py"))

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def test_the_instructors_page_lists_the_lessons_in_order():
    listed = re.findall(r"\]\(\.\./notebooks/(\d\w+\.ipynb)\)", (ROOT / "docs" / "instructors.md").read_text("utf-8"))
    assert listed == [path.name for path in LESSONS] and len(listed) == 16
    for path, following in pairwise(LESSONS):
        assert read(path).cells[-1].source.endswith(f"({following.name})")


@each_lesson
def test_a_lesson_says_what_it_teaches_and_ends_with_exercises(path):
    cells = read(path).cells
    assert cells[0].source.startswith(f"# {path.name.partition('_')[0].lstrip('0')}. ")
    assert "**In this lesson**" in cells[0].source and "Sutton and Barto" in cells[0].source
    roles = "".join(cell.metadata.get("tags", ["-"])[0][0] for cell in cells)
    assert re.fullmatch(r"-+(ecs-+){2,}", roles), "Each exercise is followed by its check and then its solution."
    for solution in RUNNER["tagged"](read(path), "solution"):
        assert solution.source.startswith("<details>") and solution.source.endswith("</details>")
        assert solution.metadata["wrong"], "Each check is tried on a plausible wrong answer."


@pytest.mark.parametrize("path", sorted(COURSE.rglob("[a-z0-9]*[a-z].ipynb")), ids=lambda path: path.stem)
def test_a_notebook_closes_each_widget_that_it_opens(path):
    code = "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "code")
    names = re.findall(
        r"(?:(\w+) = )?(?:rlnb\.(?:play|inspect_normalizer|tensorboard|export_panel|what_if)|drag)\(", code
    )
    assert len(set(names)) == len(names) and [name for name in names if f"\n{name}.close()" not in code] == []


@each_lesson
def test_a_lessons_links_lead_somewhere(path):
    text = "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\(([\w./]+)\)", text)
    assert links and [link for link in links if not (COURSE / link).exists()] == []


@each_lesson
def test_a_lesson_is_stored_with_small_still_outputs(path):
    code = [cell for cell in read(path).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    kinds = {kind for cell in code for output in cell.outputs for kind in output.get("data", [output.output_type])}
    assert "image/png" in kinds and kinds <= {"stream", "text/plain", "text/html", "image/png"}
    assert not RUNNER["MACHINE_PATH"].search(path.read_text("utf-8"))
    assert path.stat().st_size < 300_000


def exercise(attempt, solution, claims=(), wrong=()):
    """A notebook whose one exercise wants `answer` to be 2."""
    check = "from rlnb.notebook.lessons import check\nwith check():\n    assert answer == 2, 'Count again.'"
    return new_notebook(
        cells=[
            new_code_cell(attempt, metadata={"tags": ["exercise"], "claims": list(claims)}),
            new_code_cell(check, metadata={"tags": ["check"]}),
            new_markdown_cell(f"```python\n{solution}\n```", metadata={"tags": ["solution"], "wrong": list(wrong)}),
        ]
    )


def test_the_runner_hides_modules_and_leaves_the_unsolved_output():
    notebook = exercise("answer = 1", "answer = 2", ["not __import__('importlib.util').util.find_spec('onnx')"])
    RUNNER["execute"](notebook, COURSE, ("onnx",), quick=True)
    assert len(notebook.cells) == 3 and RUNNER["printed"](notebook.cells[1]) == "✗ Not yet. Count again."


@pytest.mark.parametrize(
    ("notebook", "error", "words"),
    [
        (exercise("answer = 2", "answer = 2"), RUNNER["NotebookError"], "Exercise 1, unsolved"),
        (exercise("answer = 1", "answer = 3"), RUNNER["NotebookError"], "Exercise 1, solved"),
        (exercise("answer = 1", "answer = 2", wrong=[["2", "2.0"]]), RUNNER["NotebookError"], "answered with"),
        (exercise("answer = 1", "answer = 2", ["answer > 5"]), CellExecutionError, "The text claims this"),
    ],
    ids=["an idle check", "a wrong solution", "a lax check", "a false claim"],
)
@pytest.mark.slow
def test_the_runner_fails(notebook, error, words):
    with pytest.raises(error, match=words):
        RUNNER["execute"](notebook, COURSE, (), quick=True)


def test_stored_text_loses_the_paths_of_the_machine(tmp_path):
    text = f"/tmp/ipykernel_81/4711.py:3: wrote {tmp_path}/runs/a.zip, in {ROOT}/rlnb/errors.py"
    assert RUNNER["without_paths"](text, tmp_path) == "<cell>:3: wrote runs/a.zip, in rlnb/errors.py"
    with pytest.raises(RUNNER["NotebookError"], match="/home/ada/notes"):
        RUNNER["without_paths"]("Saved in /home/ada/notes", tmp_path)


@pytest.mark.slow
def test_the_first_lesson_solves_cartpole_and_its_html_has_the_picture(tmp_path):
    """With live widgets, which the runner turns off, as far as the end of training."""
    notebook = read(LESSONS[0])
    last = next(index for index, cell in enumerate(notebook.cells) if cell.source.startswith("run = rlnb.train("))
    check = (
        "print('checked', model.engine, rlnb.evaluate_policy(model, rlnb.make_vec_env('CartPole-v1', seed=77), 20)[0])"
    )
    notebook.cells = [*notebook.cells[: last + 1], new_code_cell(check)]
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()

    _, engine, score = notebook.cells[-1].outputs[0].text.split()
    assert engine == "fused" and float(score) >= 475
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [kind for output in outputs for kind in output.get("data", {}) if "widget" in kind]
    (dashboard,) = [
        o.data for o in outputs if o.get("data", {}).get("text/plain", "").startswith("PPO on CartPole-v1, finished")
    ]
    html = HTMLExporter().from_notebook_node(notebook)[0]
    assert dashboard["image/png"] in re.findall(r'src="data:image/png;base64,([^"]+)"', html)


def test_a_folder_from_the_first_release_only_gains_lessons(tmp_path):
    names = "first_agent environments normalisation inside_ppo off_policy hindsight your_own_env is_it_better shipping"
    released = [tmp_path / f"{number:02}_{name}.ipynb" for number, name in enumerate(names.split(), 1)]
    for path in released:
        path.write_text("my work")
    copy_course(tmp_path)
    assert [path.name for path in sorted(tmp_path.glob("*.ipynb"))] == [path.name for path in LESSONS]
    assert {path.read_text() for path in released} == {"my work"}
