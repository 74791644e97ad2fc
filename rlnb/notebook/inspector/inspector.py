"""`rlnb.inspect_normalizer`: the running statistics of a `VecNormalize`, live."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from rlnb.notebook.inspector.probe import NormalizerProbe
from rlnb.notebook.inspector.report import build_report
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import NotebookWidget, synced


def inspect_normalizer(env_or_model: Any, *, env: Any = None) -> "Inspector":
    """Show each dimension's running mean and std, its histograms, the share of samples clipped, and warning flags.

    Args:
        env_or_model: A model, for which Step and Freeze work on copies of the env and the statistics,
            or a vec env with a `VecNormalize`, for which they work on that one.
        env: For a model whose env cannot be copied: an id, a function or an env to step instead.
    """
    return Inspector(NormalizerProbe(env_or_model, env))._show()


class Inspector(NotebookWidget):
    """Sends every dimension at once, so that the user can select one while the kernel is busy training."""

    _esm, _css = load_js(__file__), load_css(__file__)
    _statistics, _choices = synced(), synced()

    def __init__(self, probe: NormalizerProbe) -> None:
        super().__init__()
        self._probe, self._lock = probe, threading.Lock()
        self._publish()
        self._timer = None if self._static or notebook_shell() is None else RefreshTimer(self._tick, 1.0)

    def _tick(self) -> None:
        try:
            with self._lock:
                if self._probe.refresh(background=True):
                    self._publish()
        except Exception as error:
            self._show_error(error)

    def _publish(self) -> None:
        probe, report = self._probe, build_report(self._probe)
        tables = {
            "bands": report.bands,
            "raw": report.raw.shares,
            "raw_limits": report.raw.limits,
            "normalised": report.normalised.shares,
            "normalised_limits": report.normalised.limits,
        }
        self._statistics = {
            "names": report.names,
            "flags": report.flags,
            "steps": report.steps.tolist(),
            "numbers": np.array([report.means, report.stds, report.clipped], "<f8").tobytes(),
            **{name: table.astype("<f4").tobytes() for name, table in tables.items()},
            "total": probe.total,
            "samples": report.samples,
            "frozen": probe.frozen,
            "of_model": probe.model is not None,
            "following": probe.following,
        }

    def _change(self, action: Callable[..., None], *arguments: Any) -> None:
        with self._lock:
            try:
                action(*arguments)
                self._error = {}
            finally:
                self._publish()

    def _do_step(self, count: int) -> None:
        self._change(self._probe.step, count)

    def _do_freeze(self, frozen: bool) -> None:
        self._change(self._probe.freeze, frozen)

    def _do_follow(self) -> None:
        self._change(self._probe.follow)

    def _picture(self) -> bytes:
        from rlnb.notebook.figures import as_png, static_figure
        from rlnb.notebook.inspector.plot import draw_report

        with self._lock:
            return as_png(draw_report(build_report(self._probe), None, static_figure))

    def _release(self) -> None:
        if self._timer is not None:
            self._timer.stop()
        self._probe.close()

    def __repr__(self) -> str:
        return f"<Inspector of a normaliser of {self._probe.total} dimensions, at {self._probe.steps:,} steps>"
