"""The dashboard's header: a run's title, state, speed and latest scores."""

from collections import deque
from typing import Any

from rlnb.diagnosis.progress import Progress
from rlnb.notebook.formatting import SEPARATOR, format_duration, format_score
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.run import Run

# The speed is measured over at least this long, and this many rounds of collecting and updating.
SPEED_SECONDS, SPEED_ROUNDS = 4.0, 3


class RecentSpeed:
    """Steps a second of late. The mean since the start would misjudge the time left once the speed has changed."""

    def __init__(self, run: Run) -> None:
        self._run, self._samples = run, deque([(run._first_step, 0.0)], maxlen=10_000)

    def measure(self) -> float:
        model, samples = self._run.model, self._samples
        steps, _, seconds = self._run._progress()
        if seconds > samples[-1][1]:
            samples.append((steps, seconds))
        earlier = steps - SPEED_ROUNDS * model._round_size()[0] * model.n_envs
        while len(samples) > 1 and samples[1][0] <= earlier and samples[1][1] <= seconds - SPEED_SECONDS:
            samples.popleft()
        return (steps - samples[0][0]) / (seconds - samples[0][1]) if seconds > samples[0][1] else 0.0


def latest_return(model: BaseAlgorithm) -> float | None:
    episodes = model.ep_info_buffer.copy()
    return sum(float(episode["r"]) for episode in episodes) / len(episodes) if episodes else None


def advice(run: Run) -> str:
    """One line, for a run that has finished without having improved."""
    progress = Progress.of(run.model.history)
    is_flat = run.state == "finished" and progress.is_known and not progress.has_improved and not progress.is_rising
    return "The return has not improved. rlnb.diagnose(model) looks for the cause." * is_flat


def status(run: Run, recent_speed: float = 0.0) -> dict[str, Any]:
    """A run that has ended shows its mean speed and its duration, and a live one its recent speed and time left."""
    model, state = run.model, run.state
    steps, total, seconds = run._progress()
    has_ended = run._outcome is not None
    rate = (steps - run._first_step) / seconds if has_ended and seconds > 0 else recent_speed
    facts = [f"{steps:,} steps" if state == "finished" else f"{steps:,} of {total:,} steps"]
    if rate:
        facts.append(f"{rate:,.0f} steps/s" if rate >= 10 else f"{rate:.2g} steps/s")
        facts.append(format_duration(seconds) if has_ended else f"{format_duration((total - steps) / rate)} left")
    if (mean := latest_return(model)) is not None:
        facts.append(f"mean return {format_score(mean)}")
    if "eval/mean_reward" in model.history:
        facts.append(f"evaluation {format_score(model.history['eval/mean_reward'][1][-1])}")
    engine = model._engines.name_in_use
    return {
        "title": f"{type(model).__name__} on {model._env_name()}",
        "engine": "" if engine is None else f"{engine} engine",
        "state": state,
        "steps": steps,
        "total": max(total, steps, 1),
        "facts": SEPARATOR.join(facts),
    }
