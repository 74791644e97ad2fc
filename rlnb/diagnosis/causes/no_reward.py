"""Learning is doing more of what paid better. If all episodes return the same, nothing paid better."""

import numpy as np

from rlnb.diagnosis.evidence import Evidence, Finding

# A stray success in hundreds of episodes is too little to learn from.
NEARLY_ALL = 0.99
FIX = (
    "reward += gamma * closeness(new_state) - closeness(old_state)  # in step(): it keeps the best policy the same\n"
    "# Or start some episodes near the goal, or use HerReplayBuffer if goals are a part of the observation."
)


def check(run: Evidence) -> Finding | None:
    progress = run.progress
    if progress.is_known:
        usual = float(np.median(progress.returns))
        is_same = np.isclose(progress.returns, usual, rtol=1e-6, atol=0)
        # A run that has succeeded from its first episode on has nothing left to find.
        is_better = run.replays is not None and len(run.samples) > 1 and _beats_chance(run)
        if (
            is_same.mean() < NEARLY_ALL
            or progress.has_improved
            or is_better
            or (progress.returns[~is_same] < usual).any()
        ):
            return None
        evidence = f"{is_same.sum():,} of {len(is_same):,} episodes returned exactly {usual:g}."
    else:
        rewards = run.steps().rewards
        if run.scales_rewards or any((each.rewards != rewards[0]).any() for each in run.samples) or rewards[0] > 0:
            return None
        evidence = f"Each of {len(rewards):,} steps had the reward {rewards[0]:g}."
    return Finding("no-reward", evidence, FIX, 0.75, run.curve("episode/return", "return"))


def _beats_chance(run: Evidence) -> bool:
    played, random = ([steps.rewards[each].sum() for each in steps.episodes] for steps in run.samples)
    return bool(played and random) and np.mean(played) > np.mean(random) + np.std(random) + 1e-6 * abs(np.mean(random))
