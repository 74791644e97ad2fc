"""Reporting the runs of an experiment that failed, grouped by error."""

import html
from collections.abc import Iterable

from rlnb.experiments.comparison import Records
from rlnb.experiments.jobs import Record

MAX_FAILURES = 10


def group_failures(named: Iterable[tuple[str, str, Record]], noun: str) -> list[dict[str, str]]:
    """One entry for each distinct error, which lists the runs that raised it."""
    by_error: dict[tuple[str, str], list[tuple[str, Record]]] = {}
    for owner, name, record in named:
        if record.state == "failed":
            by_error.setdefault((owner, record.error), []).append((name, record))
    found = [
        {
            "headline": f"{owner}{noun}{'s' * (len(runs) > 1)} {', '.join(name for name, _ in runs)[:200]} failed. "
            + error[:1000],
            "details": runs[0][1].traceback[-8000:],
        }
        for (owner, error), runs in by_error.items()
    ]
    more = {"headline": f"There are {len(found) - MAX_FAILURES} more errors in the result's .failures.", "details": ""}
    return found if len(found) <= MAX_FAILURES else [*found[:MAX_FAILURES], more]


def failures_of(records: Records) -> list[dict[str, str]]:
    named = ((f"{label}: ", str(seed), record) for label, runs in records.items() for seed, record in runs.items())
    return group_failures(named, "seed")


def failures_html(failures: list[dict[str, str]]) -> str:
    return "".join(
        '<div style="max-width: 680px; margin: 6px 0; padding: 6px 10px; border-left: 3px solid #d55e00; '
        'background-color: rgba(213, 94, 0, 0.12)" class="tex2jax_ignore mathjax_ignore">'
        f'<b role="alert">{html.escape(failure["headline"])}</b>'
        + f"<details><summary>Traceback</summary><pre>{html.escape(failure['details'])}</pre></details>"
        * bool(failure["details"])
        + "</div>"
        for failure in failures
    )
