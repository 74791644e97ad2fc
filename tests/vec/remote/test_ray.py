"""Runs ray_cases.py where Ray can reach nothing but loopback."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from loopback import isolated

import rlnb


@pytest.mark.slow
def test_the_ray_cases_pass_in_a_namespace_with_only_loopback(tmp_path):
    cases = [str(Path(__file__).with_name("ray_cases.py")), "-n0", "-q", "-pno:cacheprovider", f"--basetemp={tmp_path}"]
    try:
        command = isolated(sys.executable, "-m", "pytest", *cases)
    except OSError as reason:
        pytest.skip(f"Ray is started only where it has nothing but loopback, and {reason}.")
    # Not in tmp_path, which is too long for the path of a socket. The log is no pipe, which Ray's processes would hold.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short, tempfile.TemporaryFile("w+") as log:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment["RAY_TMPDIR"] = short
        cases = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
        try:
            with suppress(subprocess.TimeoutExpired):
                cases.wait(900)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(cases.pid, signal.SIGKILL)
        log.seek(0)
        assert cases.wait() == 0, log.read()[-20_000:]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(rlnb.UsageError, match=r"rlnb\[ray\]"):
        rlnb.RayVecEnv([rlnb.IdentityEnv])
    with pytest.raises(rlnb.UsageError, match=r"rlnb\[tune\]"):
        rlnb.tune("PPO", "CartPole-v1", n_trials=1, total_timesteps=1)
