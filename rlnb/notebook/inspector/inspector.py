"""`rlnb.inspect_normalizer`: the running statistics of a `VecNormalize`, live."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from rlnb.notebook.inspector.probe import Probe
from rlnb.notebook.inspector.report import examine
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.refresh_timer import Ticker
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import View, synced


def inspect_normalizer(env_or_model: Any, *, env: Any = None) -> "Inspector":
    """Show each dimension's running mean and std, its histograms, the share clipped, and flags.

    Args:
        env_or_model: A model, for which Step and Freeze work on copies of the env and the statistics,
            or a vec env with a `VecNormalize`, for which they work on that one.
        env: For a model whose env cannot be copied: an id, a function or an env to step instead.
    """
    return Inspector(Probe(env_or_model, env))._show()


class Inspector(View):
    """Sends every dimension at once, so that choosing one needs no kernel, which may be busy training."""

    _esm, _css = load_js(__file__), load_css(__file__)
    _findings, _choices = synced(), synced()

    def __init__(self, probe: Probe) -> None:
        super().__init__()
        self._probe, self._busy = probe, threading.Lock()
        self._publish()
        self._ticker = None if self._still or notebook_shell() is None else Ticker(self._tick, 1.0)

    def _tick(self) -> None:
        try:
            with self._busy:
                if self._probe.look(unattended=True):
                    self._publish()
        except Exception as error:
            self._report(error)

    def _publish(self) -> None:
        probe, found = self._probe, examine(self._probe)
        tables = {
            "bands": found.bands,
            "raw": found.raw.shares,
            "raw_limits": found.raw.limits,
            "normalised": found.normalised.shares,
            "normalised_limits": found.normalised.limits,
        }
        self._findings = {
            "names": found.names,
            "flags": found.flags,
            "steps": found.steps.tolist(),
            "numbers": np.array([found.means, found.stds, found.clipped], "<f8").tobytes(),
            **{name: table.astype("<f4").tobytes() for name, table in tables.items()},
            "total": probe.total,
            "samples": found.samples,
            "frozen": probe.frozen,
            "of_model": probe.model is not None,
            "following": probe.following,
        }

    def _change(self, action: Callable[..., None], *arguments: Any) -> None:
        with self._busy:
            try:
                action(*arguments)
                self._problem = {}
            finally:
                self._publish()

    def _do_step(self, count: int) -> None:
        self._change(self._probe.step, count)

    def _do_freeze(self, frozen: bool) -> None:
        self._change(self._probe.freeze, frozen)

    def _do_follow(self) -> None:
        self._change(self._probe.follow)

    def _picture(self) -> bytes:
        from rlnb.notebook.figures import as_png, still_figure
        from rlnb.notebook.inspector.plot import draw_findings

        with self._busy:
            return as_png(draw_findings(examine(self._probe), None, still_figure))

    def _release(self) -> None:
        if self._ticker is not None:
            self._ticker.stop()
        self._probe.close()

    def __repr__(self) -> str:
        return f"<Inspector of a normaliser of {self._probe.total} dimensions, at {self._probe.steps:,} steps>"
