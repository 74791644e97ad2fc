"""The env says which actions are legal, and this model does not ask. It must then learn the rules from its mistakes.

That is harmless once it has learnt them, so it is blamed while the policy still takes illegal actions.
"""

from rlnb.diagnosis.evidence import Change, Evidence, Finding

OFTEN = 0.05


def check(run: Evidence) -> Finding | None:
    illegal = None if run.played is None else run.played.illegal
    if (
        not run.ignores_masks
        or (run.progress.is_settled and (illegal or 0) < 4 * OFTEN)
        or (illegal is not None and illegal < OFTEN)
    ):
        return None
    evidence = f"The env gives action masks, which {run.algorithm} does not read"
    evidence += "." if illegal is None else f", and {illegal:.0%} of the policy's actions were illegal."
    if run.has_memory:
        fix, change = run.with_settings(use_masking=True)
    else:
        fix, change = 'model = rlnb.MaskablePPO("MlpPolicy", env)', Change(algorithm="MaskablePPO")
    return Finding("masks-unused", evidence, fix, 0.8, run.curve("episode/return", "return"), change)
