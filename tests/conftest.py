import os
import signal
import sys

import pytest
import torch
from hypothesis import HealthCheck, settings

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


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI everything that a test needs is there but a GPU, so any other skip is a check that went missing."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
