"""The doctor, on this machine and on ones that are broken by a package that shadows the real one."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

import rlnb
from rlnb.commands import doctor, probes
from rlnb.commands.main import main


def only(monkeypatch, *names):
    monkeypatch.setattr(doctor, "_CHECKS", {name: doctor._CHECKS[name] for name in names})


@pytest.mark.slow
def test_this_machine_is_ready():
    ran = subprocess.run([sys.executable, "-m", "rlnb", "doctor"], capture_output=True, text=True, timeout=900)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert all(f"ok       {name}" in ran.stdout for name in doctor._CHECKS)
    assert f"rlnb {rlnb.__version__}" in ran.stdout and "torch==2." in ran.stdout


@pytest.mark.parametrize(
    ("check", "package", "code", "message"),
    [
        ("torch", "torch", "import signal; signal.raise_signal(signal.SIGILL)", "killed by SIGILL"),
        ("fused engine", "torch", "import ctypes; ctypes.string_at(0)", "killed by SIGSEGV"),
        ("rendering", "pygame", "raise ImportError('no SDL')", "pygame"),
        ("widgets", "ipywidgets", "raise ImportError('gone')", "ImportError: gone"),
        ("TensorBoard", "tensorboard", "raise SystemExit(4)", "exited with code 4"),
        ("worker", "numpy", "raise RuntimeError('built for another Python')", "built for another Python"),
    ],
)
@pytest.mark.slow
def test_a_crashing_check_is_reported(check, package, code, message, tmp_path, monkeypatch, capsys):
    (tmp_path / f"{package}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    only(monkeypatch, "Python", check)
    assert main(["doctor"]) == 1
    said = capsys.readouterr().out
    assert message in said and doctor._CHECKS[check][1] in said and f"To fix: {check}." in said


@pytest.mark.slow
def test_what_rlnb_can_do_without_is_only_a_warning(monkeypatch, capsys):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    only(monkeypatch, "fused engine")
    assert rlnb.doctor() is True
    assert "warning  fused engine  Training works, but slowly" in capsys.readouterr().out


def test_a_check_that_hangs_is_a_problem(tmp_path, monkeypatch, capsys):
    (tmp_path / "torch.py").write_text("import time; time.sleep(600)")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(doctor, "_SECONDS", 0.3)
    only(monkeypatch, "torch")
    assert rlnb.doctor() is False and "did not finish" in capsys.readouterr().out


def test_rosetta_is_told_from_an_intel_mac(monkeypatch):
    answer = SimpleNamespace(stdout="")
    monkeypatch.setattr(probes, "platform", SimpleNamespace(system=lambda: "Darwin", machine=lambda: "x86_64"))
    monkeypatch.setattr(probes, "subprocess", SimpleNamespace(run=lambda *_, **__: answer))
    assert probes.python(None) == "x86_64, native"
    answer.stdout = "1\n"
    with pytest.raises(rlnb.UsageError, match="Rosetta"):
        probes.python(None)


def test_the_command_needs_nothing_but_the_standard_library_to_start():
    code = "import sys, rlnb.commands.main, rlnb.commands.doctor; print({'numpy', 'torch'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
