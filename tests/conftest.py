import os
import re
import signal
import sys
from importlib.util import find_spec

import pytest
import torch
from hypothesis import HealthCheck, settings

EXTRAS = {
    *("ale_py", "Box2D", "gymnasium_robotics", "huggingface_sb3", "imageio_ffmpeg", "mujoco", "onnx", "onnxruntime"),
    *("onnxscript", "optuna", "pettingzoo", "ray", "selenium", "supersuit"),
}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
torch.set_num_threads(1)
# A shell starts background jobs with interrupts ignored, and many tests send one.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["fused", "torch"])
def engine(request):
    return request.param


@pytest.fixture(autouse=True)
def leave_nothing_behind():
    """Which tests share a process changes from run to run, so none may pass figures or settings on to the next."""
    environment = dict(os.environ)
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
    torch.set_num_threads(1)
    for name in [name for name in os.environ if name.startswith("RLNB_") and name not in environment]:
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The browser tests share one JupyterLab, so one process runs them all."""
    for item in items:
        if item.path.parent.name == "in_lab":
            item.add_marker(pytest.mark.xdist_group("lab"))


def skip_for_missing_extra(report, error=None):
    """Some extras have no wheels for some systems, and start.py then installs the rest."""
    if not report.failed or os.environ.get("CI"):
        return
    text = str(report.longrepr)
    while error is not None:
        text, error = f"{text}\n{error}", error.__context__
    if missing := [
        name for name in re.findall(r"No module named '(\w+)", text) if name in EXTRAS and not find_spec(name)
    ]:
        report.outcome, report.longrepr = "skipped", (report.nodeid, 0, f"Skipped: needs {missing[0]}")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    skip_for_missing_extra(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI everything that a test needs is there but a GPU, so any other skip is a check that went missing."""
    report = yield
    skip_for_missing_extra(report, call.excinfo and call.excinfo.value)
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
