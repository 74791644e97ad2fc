"""`rlnb.imitate`."""

from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from tqdm.auto import tqdm

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.spaces import layout
from rlnb.training.agent.base import BaseAlgorithm
from rlnb.training.imitation.demonstrations import Recording, is_recorded
from rlnb.training.imitation.learner import LEARNING_RATE, Learner, Stopped
from rlnb.training.imitation.off_policy import OffPolicyLearner
from rlnb.training.imitation.on_policy import OnPolicyLearner
from rlnb.training.policies import Policy, is_model
from rlnb.vec.base import layers

ModelT = TypeVar("ModelT", bound=BaseAlgorithm)
# The teacher has handed over by the middle round, so that the critic's last ones are of the learner's own play.
ROUNDS, FEWEST_UPDATES, STEPS_PER_UPDATE = 16, 1000, 4


def imitate(model: ModelT, teacher: Any, steps: int, *, progress_bar: bool = True) -> ModelT:
    """Train a model to act like a teacher, and fit its critic, so that `learn` can go on from there.

    It plays in the model's own env. The model's step count and history do not change. An interrupt keeps what was
    learnt.

    Args:
        model: An rlnb model.
        teacher: A policy: a function from one raw observation to an action, a model, an object with `predict`, or an
            exported file. Or recorded episodes: a player that has kept some, or one or a list of `(observations,
            actions)`, or of dicts with those keys and perhaps "episode_starts" and "action_masks".
        steps: Env steps to play. A policy labels each of them.
        progress_bar: Show a tqdm bar.
    """
    if not isinstance(model, BaseAlgorithm):
        raise UsageError(f"rlnb.imitate takes an rlnb model first, and then its teacher. It got {model!r:.200}.")
    steps, is_shown = checks.count("steps", steps), checks.flag("progress_bar", progress_bar)
    if model.env is None:
        model.set_env(model._remade_env(model.n_envs))
    recording, policy, space = None, None, layers(model.env)[-1].observation_space
    # A model that was trained under the same frame stack, say, needs what the learner gets.
    shows_inputs = is_model(teacher) and layout(teacher.observation_space) != layout(space)
    if is_recorded(teacher):
        recording = Recording(model, teacher)
    else:
        policy = Policy(teacher, space, model.action_space, model.seed)
    with model._control.training(), ExitStack() as afterwards:
        learner = (OffPolicyLearner if hasattr(model, "replay_buffer") else OnPolicyLearner)(
            model, policy, shows_inputs
        )
        afterwards.callback(learner.watch_raw_observations())
        afterwards.callback(model._collector.mark_stale)
        afterwards.callback(model.policy.set_training_mode, False)
        afterwards.callback(learner.finish)
        if hasattr(model, "rollout_buffer"):
            model.rollout_buffer.reset()  # A rollout that was under way is of the policy before.
        bar = afterwards.enter_context(tqdm(total=steps, desc="Imitating", unit="step", disable=not is_shown))
        with suppress(Stopped):
            _run(learner, recording, steps, bar)
    return model


def _run(learner: Learner, recording: Recording | None, steps: int, bar: Any) -> None:
    model = learner.model
    each, updates = (
        max(-(-steps // (ROUNDS * model.n_envs)), 2),
        max(steps // STEPS_PER_UPDATE, FEWEST_UPDATES) // ROUNDS,
    )
    for number in range(ROUNDS):
        # A new normaliser's first statistics are too far off to learn under.
        is_warm_up = number == 0 and model._normalizer is not None
        learner.share = max(1 - 2 * number / ROUNDS, 0)
        learner.collect(each, keeps=not is_warm_up)
        if recording is not None:
            learner.take_demonstrations(recording.under_statistics_of(model))
        learner.optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(2 - 1.9 * number / (ROUNDS - 1), 1)
        for _ in range(0 if is_warm_up else updates):
            learner.safe_point()
            learner.update()
        model.policy.set_training_mode(False)
        if returns := model._report._episode_means():
            bar.set_postfix_str(f"return {returns['rollout/ep_rew_mean']:.4g}", refresh=False)
        bar.update(min(model.num_timesteps, steps) - bar.n)
