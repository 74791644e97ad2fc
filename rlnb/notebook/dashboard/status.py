"""The dashboard's header: a run's title, state, speed and latest scores."""

from typing import Any

from rlnb.notebook.formatting import SEPARATOR, format_duration, format_score
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.run import Run


def latest_return(model: BaseAlgorithm) -> float | None:
    episodes = model.ep_info_buffer.copy()
    return sum(float(episode["r"]) for episode in episodes) / len(episodes) if episodes else None


def status(run: Run) -> dict[str, Any]:
    model, state = run.model, run.state
    steps, total, seconds = run._progress()
    rate = (steps - run._first_step) / seconds if seconds > 0 else 0.0
    facts = [f"{steps:,} steps" if state == "finished" else f"{steps:,} of {total:,} steps"]
    if rate:
        facts.append(f"{rate:,.0f} steps/s" if rate >= 10 else f"{rate:.2g} steps/s")
        facts.append(
            format_duration(seconds) if state == "finished" else f"{format_duration(max(total - steps, 0) / rate)} left"
        )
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
