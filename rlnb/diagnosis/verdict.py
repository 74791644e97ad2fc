"""Running every check, and ranking what they find."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding, Skipped

# Each has a file in causes/.
CODES = (
    "reward-scale observation-scale observation-constant action-range actions-ignored ending-pays short-horizon "
    "no-reward needs-memory step-too-large step-too-small entropy-collapse value-divergence time-limit-as-terminal "
    "incomplete-reset masks-unused still-improving"
).split()


class Verdict(NamedTuple):
    findings: list[Finding]
    checked: list[str]
    skipped: dict[str, str]


def judge(evidence: Evidence, on_check: Callable[[], object] = lambda: None) -> Verdict:
    findings, skipped = [], {}
    for code in CODES:
        try:
            with np.errstate(all="ignore"):
                findings.append(import_module(f"rlnb.diagnosis.causes.{code.replace('-', '_')}").check(evidence))
        except Skipped as reason:
            skipped[code] = str(reason)
        on_check()
    ranked = sorted(filter(None, findings), key=lambda finding: -finding._weight)
    faults = [each for each in ranked if each.code != "still-improving"]
    return Verdict(faults or ranked, [code for code in CODES if code not in skipped], skipped)
