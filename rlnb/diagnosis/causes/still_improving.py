"""A curve that still rises needs more steps, and no fix."""

from rlnb.diagnosis.evidence import Evidence, Finding


def check(run: Evidence) -> Finding | None:
    progress = run.episodes()
    if not progress.is_rising:
        return None
    evidence = f"The return has gone from {progress.start:.3g} to {progress.end:.3g}, and was still rising at the end."
    fix = f"rlnb.train(model, {float(f'{progress.steps[-1]:.1g}'):_.0f})"
    return Finding("still-improving", evidence, fix, 0.0, run.curve("episode/return", "return"))
