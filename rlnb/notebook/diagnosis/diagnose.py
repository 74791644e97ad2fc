"""`rlnb.diagnose`."""

import math
from contextlib import closing
from typing import Any

from tqdm.auto import tqdm

from rlnb.diagnosis.evidence import Evidence
from rlnb.diagnosis.gathering import gather
from rlnb.diagnosis.verdict import CODES, judge
from rlnb.errors import UsageError
from rlnb.notebook.arguments import require_model
from rlnb.notebook.diagnosis.probing import Prober
from rlnb.notebook.diagnosis.report import Diagnosis
from rlnb.notebook.stepping.env_copies import CannotCopyError
from rlnb.notebook.stepping.env_runner import EnvRunner, env_of_model
from rlnb.notebook.stepping.labels import dimension_names, named_env
from rlnb.notebook.stepping.policy_outputs import eval_mode
from rlnb.seeding import generators_put_back
from rlnb.spaces import leaves
from rlnb.training.agent.base import BaseAlgorithm


def diagnose(model: BaseAlgorithm, env: Any = None) -> Diagnosis:
    """Say why a model does not learn, from its history, buffers and networks, and from some thousands of probe steps.

    It changes nothing in the model, its env or its later training.

    Args:
        model: An rlnb model that has trained.
        env: An id, a class, a function, or a spare env, like the training env with its wrappers. By default, a copy of
            the training env if that is one of Gymnasium's own. Without one, it goes by stored data, and names what it
            skipped.
    """
    require_model("rlnb.diagnose", model)
    if not model.num_timesteps:
        raise UsageError("This model has not trained yet, so there is nothing to diagnose. Call learn() first.")
    with tqdm(total=3, desc="Diagnosing", bar_format="{l_bar}{bar}|", leave=False) as bar, model._control.hold():
        evidence, note = examine(model, env, lambda done: bar.update(min(done, 2) - bar.n))
        verdict = judge(evidence, lambda: bar.update(min(1 / len(CODES), 3 - bar.n)))
        bar.n = 3  # The parts may add up to a little less, and a notebook shows an unfinished bar in red.
    return Diagnosis(model, env, verdict, evidence.progress, note)


def examine(model: Any, env: Any, on_progress: Any = lambda _: None) -> tuple[Evidence, str]:
    """The evidence, and why no env was probed if none was."""
    played = random = replays = None
    base_env, note = named_env(model), ""
    with generators_put_back(), eval_mode(model.policy):
        try:
            source = env_of_model(model, requested=False) if env is None else env
            with (
                closing(EnvRunner(source, model, requested=env is not None, single=True)) as runner,
                runner.exclusive(),
            ):
                base_env, prober = runner.base_env, Prober(model, runner)
                replays = prober.replays()
                played = prober.play(True, on_progress)
                random = prober.play(False, lambda share: on_progress(1 + share))
        except CannotCopyError as reason:
            note = (
                f"No env was probed, because {reason}. Give a class or function that makes one: diagnose(model, env)."
            )
        except Exception as error:
            if replays is None or isinstance(error, UsageError):
                raise
            note = f"A probe ended early, because the env raised {error!r:.200}."
        evidence = gather(model, played, random, replays)
    for path, leaf in leaves(model.observation_space):
        names = dimension_names(base_env, path, leaf.shape, min(math.prod(leaf.shape), 256))
        evidence.names |= {(path, index): name for index, name in enumerate(names)}
    on_progress(2)
    return evidence, note
