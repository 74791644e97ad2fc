import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbconvert import HTMLExporter

FIRST = Path(__file__).parent.parent / "notebooks" / "01_first_agent.ipynb"


def test_the_first_notebook_solves_cartpole_and_its_html_has_the_picture(tmp_path):
    notebook = nbformat.read(FIRST, as_version=4)
    check = (
        "print('checked', model.engine, rlnb.evaluate_policy(model, rlnb.make_vec_env('CartPole-v1', seed=77), 20)[0])"
    )
    notebook.cells.append(nbformat.v4.new_code_cell(check))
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
