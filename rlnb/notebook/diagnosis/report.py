"""What `diagnose` returns, as text and as HTML."""

import base64
import html
import textwrap
from typing import Any

from rlnb.diagnosis.evidence import Finding, Plot
from rlnb.diagnosis.progress import Progress
from rlnb.diagnosis.verdict import Verdict
from rlnb.notebook.experiments.compare import Results
from rlnb.notebook.formatting import format_score
from rlnb.notebook.palette import BLUE, PALETTE, RED, WIDTH_PIXELS
from rlnb.notebook.stepping.labels import model_title

PLOT_PIXELS = 230


class Diagnosis:
    """What `rlnb.diagnose` returns.

    Attributes:
        findings: The likeliest cause first. Each has a `code`, its `evidence` and a `fix`. A healthy run has none.
        checked: The codes of the checks that were made.
        skipped: By code, why each of the others was not.
    """

    def __init__(self, model: Any, env: Any, verdict: Verdict, progress: Progress, note: str) -> None:
        self.findings, self.checked, self.skipped = verdict
        self._model, self._env, self._progress, self._note = model, env, progress, note
        self._title = f"{model_title(model)}, after {model.num_timesteps:,} steps"

    def try_fixes(
        self, env: Any = None, *, seeds: Any = 3, total_timesteps: int | None = None, **options: Any
    ) -> Results:
        """Train the present set-up beside each fix that needs no edit of the env, and say which helped.

        All are scored on the env's own rewards. The model itself is not changed.

        Args:
            env: An id, class or function, since each run needs its own env. By default, that of the diagnosis.
            seeds: As in `compare`.
            total_timesteps: By default, as many as the model has trained.
            options: Other arguments of `compare`, such as `backend` and `folder`.
        """
        from rlnb.notebook.diagnosis.fixes import try_fixes

        steps = self._model.num_timesteps if total_timesteps is None else total_timesteps
        return try_fixes(self._model, self._env if env is None else env, self.findings, seeds, steps, options)

    def _summary(self) -> str:
        progress, count = self._progress, len(self.findings)
        found = (
            f"{count} finding{'s' * (count > 1)}, the likeliest first." if count > 1 else "" if count else "No finding."
        )
        if not progress.is_known:
            return f"Only {len(progress.returns)} episodes have ended, too few to tell whether it learns. {found}"
        change = f"from {format_score(progress.start)} to {format_score(progress.end)}"
        if progress.has_improved or self.findings:
            return f"The return went {change}. {found}"
        return f"The return went {change}, which is no clear gain, and no check found a cause. Try a longer run."

    def _footnotes(self) -> list[str]:
        found = {finding.code for finding in self.findings}
        reasons: dict[str, list[str]] = {}
        for code, reason in self.skipped.items():
            reasons.setdefault(reason, []).append(code)
        lines = [f"Checked, and not found: {', '.join(code for code in self.checked if code not in found)}."]
        lines += [f"Skipped {', '.join(codes)}: {reason}." for reason, codes in reasons.items()]
        can_try = any(finding._change for finding in self.findings)
        return [*lines, *filter(None, [self._note]), *["try_fixes() tests the fixes by training."] * can_try]

    def __repr__(self) -> str:
        parts = [f"{self._title}. {self._summary()}".strip()]
        for number, finding in enumerate(self.findings, 1):
            parts.append(f"{number}. {finding.code}: {finding.evidence}\n{textwrap.indent(finding.fix, '     ')}")
        return "\n".join([*parts, *self._footnotes()])

    def _repr_html_(self) -> str:
        notes = "".join(f"<div>{html.escape(line)}</div>" for line in self._footnotes())
        return (
            f'<div class="tex2jax_ignore mathjax_ignore" style="max-width: {WIDTH_PIXELS}px">'
            f"<b>{html.escape(self._title)}.</b> {html.escape(self._summary())}{''.join(map(_as_html, self.findings))}"
            f'<div style="opacity: 0.75; font-size: 0.9em; margin-top: 8px">{notes}</div></div>'
        )


def _as_html(finding: Finding) -> str:
    picture = ""
    if finding._plot is not None:
        source = f"data:image/png;base64,{base64.b64encode(_drawn(finding._plot)).decode()}"
        picture = f'<img width="{PLOT_PIXELS}" alt="{html.escape(finding._plot.y_label)}" src="{source}">'
    return (
        f'<div style="border-left: 3px solid {BLUE if finding.code == "still-improving" else RED}; margin-top: 10px; '
        'padding-left: 10px"><div style="display: flex; flex-wrap: wrap; gap: 4px 12px; align-items: start">'
        f'<div style="flex: 1 1 260px"><b>{finding.code}</b><br>{html.escape(finding.evidence)}'
        f'<pre style="white-space: pre-wrap; word-break: normal; margin: 8px 0; font-size: 0.9em">'
        f"{html.escape(finding.fix)}</pre></div>"
        f"{picture}</div></div>"
    )


def _drawn(plot: Plot) -> bytes:
    from rlnb.notebook import figures

    axes = (figure := figures.Figure(figsize=(PLOT_PIXELS / 100, 1.4), layout="constrained")).add_subplot()
    axes.set_prop_cycle(color=PALETTE)
    if isinstance(plot.xs[0], str):
        figures.style_axes(axes, "", plot.y_label, ticks=4)
        axes.barh(range(len(plot.xs)), plot.ys, log=plot.is_logarithmic)
        axes.set_yticks(range(len(plot.xs)), map(figures.escape_math, plot.xs))
        draw_level: Any = axes.axvline
    else:
        figures.style_axes(axes, "", plot.x_label, plot.y_label, ticks=4, counts=plot.x_label == "steps")
        axes.plot(plot.xs, plot.ys, linewidth=1)
        if plot.is_logarithmic:
            axes.set_yscale("log")
        draw_level = axes.axhline
    axes.minorticks_off()
    if plot.level is not None:
        draw_level(plot.level, color=RED, linestyle="--", linewidth=1)
    return figures.as_png(figure)
