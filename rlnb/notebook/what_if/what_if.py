"""The widget."""

import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any, Self

from rlnb import checks
from rlnb.errors import UsageError, suggest
from rlnb.interrupts import wait_until
from rlnb.notebook.dashboard.preview import Preview
from rlnb.notebook.kernel import notebook_shell
from rlnb.notebook.palette import PALETTE
from rlnb.notebook.refresh_timer import RefreshTimer
from rlnb.notebook.what_if.setup import Setup
from rlnb.notebook.what_if.trials import Trial
from rlnb.notebook.widgets.assets import load_css, load_js
from rlnb.notebook.widgets.base import NotebookWidget, synced


class WhatIf(NotebookWidget):
    """What `rlnb.what_if` returns.

    Attributes:
        values: The sliders' present numbers.
        trials: One for each position of the sliders, oldest first, with its `values`, `steps`, `curves` and `models`.
    """

    _esm, _css = load_js(__file__), load_css(__file__)
    _state, _sliders, _clip = synced(), synced(), synced()

    def __init__(self, setup: Setup, seeds: int, total: int) -> None:
        super().__init__()
        self._setup, self._seeds, self._total = setup, seeds, total
        self.values = {name: slider.start for name, slider in setup.sliders.items()}
        self.trials: list[Trial] = []
        self._is_live = notebook_shell() is not None and not self._static
        self._worker, self._drawing = ThreadPoolExecutor(1, "rlnb-view-trainer"), threading.Lock()
        self._work: Future[None] = Future()
        self._preview: Preview | None = None

    def set(self, **values: float) -> Self:
        """Move sliders, which trains again. In a notebook it returns at once: see `wait`."""
        with self._showing_errors():
            if self._closed:
                raise UsageError("This widget is closed. Call rlnb.what_if again.")
            for name, value in values.items():
                if name not in self.values:
                    raise UsageError(f"There is no slider for {name!r}. {suggest(name, self.values)}")
                checks.finite(name, value)
            sliders = self._setup.sliders
            self.values |= {n: int(v) if sliders[n].is_whole and v == int(v) else float(v) for n, v in values.items()}
        for earlier in self.trials[-1:]:
            earlier.cancel()
        trial = Trial(dict(self.values), self.trials[-1].number + 1 if self.trials else 0, self._total)
        self.trials = [*(each for each in self.trials if each.curves), trial]
        self._sliders = {
            "sliders": [
                {"name": n, "value": v, "stops": sorted({*sliders[n].stops(), v})} for n, v in self.values.items()
            ]
        }
        self._work = self._worker.submit(self._train, trial)
        self._refresh()
        return self if self._is_live else self.wait()

    def wait(self) -> Self:
        """Block until the latest trial has finished. If it failed, raise its error."""
        try:
            wait_until(lambda seconds: wait([self._work], seconds).done)
        except KeyboardInterrupt:
            self.trials[-1].cancel()
            raise
        self._work.result()
        return self

    def _do_set_hyperparameter(self, name: str, value: float) -> None:
        self.set(**{name: value})

    def _train(self, trial: Trial) -> None:
        timer = RefreshTimer(self._refresh)
        try:
            trial.train(self._setup, self._seeds, partial(self._on_seed, trial))
        except Exception as error:
            trial.cancel()
            if trial is self.trials[-1]:
                self._show_error(error)
            raise
        finally:
            timer.stop()
            self._refresh()

    def _on_seed(self, trial: Trial, model: Any) -> None:
        self._refresh()
        if self._is_live and len(trial.curves) == 1:
            self._close_preview()
            self._preview = Preview(model, partial(self._setup.env, trial.values))
            self._preview.start(partial(setattr, self, "_clip"))

    def _close_preview(self) -> None:
        if self._preview is not None:
            self._preview.close()
            self._preview = None

    def _lines(self) -> list[dict[str, Any]]:
        """The latest trials, one for each colour. A label names the numbers in which they differ."""
        latest = self.trials[-1].number
        shown = [each for each in self.trials if each.number > latest - len(PALETTE)]
        names = [name for name in self.values if len({each.values[name] for each in shown}) > 1] or list(self.values)
        lines = []
        for trial in shown:
            label, slot = ", ".join(f"{name}={trial.values[name]:g}" for name in names), trial.number % len(PALETTE)
            label += f" ({len(trial.curves)} of {self._seeds} seeds)" * (len(trial.curves) < self._seeds)
            lines.append(trial.band() | {"label": label, "slot": slot})
        return lines

    def _refresh(self) -> None:
        with self._drawing:
            trial = self.trials[-1]
            state = (
                "finished"
                if len(trial.curves) == self._seeds
                else "stopped"
                if trial._cancelled.is_set()
                else "training"
            )
            facts = {"title": self._setup.name, "state": state, "total": self._total, "colors": PALETTE}
            self._state = facts | {"lines": self._lines(), "seeds": self._seeds}

    def _picture(self) -> bytes:
        from rlnb.notebook import figures

        axes = (figure := figures.static_figure(3.2, layout="constrained")).add_subplot()
        for line in self._lines():
            axes.fill_between(
                line["xs"], line["low"], line["high"], color=PALETTE[line["slot"]], alpha=0.2, linewidth=0
            )
            axes.plot(line["xs"], line["mean"], color=PALETTE[line["slot"]], label=figures.escape_math(line["label"]))
        title = f"{self._setup.name}: episode return, mean and range of {self._seeds} seeds"
        figures.style_axes(axes, title, "steps", counts=True)
        figure.legend(loc="outside lower center", ncols=2, **figures.LEGEND)
        return figures.as_png(figure)

    def _release(self) -> None:
        for trial in self.trials:
            trial.cancel()
        self._worker.shutdown()
        self._close_preview()

    def __repr__(self) -> str:
        labels = "; ".join(line["label"] for line in self._lines()) if getattr(self, "trials", None) else ""
        return f"<what_if: {self._setup.name}. {labels}>" if labels else "<what_if>"


def what_if(
    env: Any,
    sliders: Mapping[str, tuple[float, float] | None] | Iterable[str] = ("gamma", "learning_rate"),
    *,
    algo: str | type = "PPO",
    total_timesteps: int = 50_000,
    seeds: int = 3,
    n_envs: int | None = None,
    env_kwargs: dict[str, Any] | None = None,
    compiled: bool = False,
    **settings: Any,
) -> WhatIf:
    """Sliders for numbers of an env and an algorithm. Each move trains afresh, and adds its curve to the earlier ones.

    Args:
        env: An id, a class or a function, or a vec env from `compile_env`, which is made again for each run.
        sliders: Names, or `{name: (lowest, highest)}`. A name is the algorithm's argument, else the env's argument or
            attribute. "env.gamma" is always the env's.
        algo: An algorithm's name or class.
        total_timesteps, seeds: How long to train, and how many times for each position of the sliders.
        n_envs: By default 8 for an on-policy algorithm, and otherwise 1.
        env_kwargs: Arguments for the env.
        compiled: Make the envs with `compile_env`.
        settings: Arguments for the algorithm, and `normalize`, which by default is on for on-policy algorithms.
    """
    seeds, total = checks.count("seeds", seeds), checks.count("total_timesteps", total_timesteps)
    setup = Setup(env, algo, n_envs, env_kwargs, checks.flag("compiled", compiled), settings)
    setup.add_sliders(sliders)
    # Whatever is wrong with the set-up is raised here, in the cell.
    setup.model({name: slider.start for name, slider in setup.sliders.items()}, 0).env.close()
    widget = WhatIf(setup, seeds, total)
    try:
        return widget.set()._show()
    except BaseException:
        widget._discard()
        raise
