"""The agent's env: setting it, fitting others to the agent, and seeding."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from gymnasium.vector import VectorEnv

from rlnb import checks, seeding
from rlnb.errors import UsageError, notice
from rlnb.training.agent.state import AgentState
from rlnb.training.env_setup import first_mismatch, prepare_env, shares_envs
from rlnb.vec import cautions
from rlnb.vec.base import VecEnv, is_vec_env, layers
from rlnb.vec.make import as_vec_env
from rlnb.vec.recipe import (
    differences,
    recipe_of,
    remake,
    tell_of_moved_names,
    with_current_settings,
    with_missing_wrappers,
)
from rlnb.vec.transforms import as_in_training
from rlnb.vec.wrappers.conforming import Conforming, conforming
from rlnb.vec.wrappers.normalize import StatisticsMismatchError, VecNormalize, normalizers, unwrap_vec_normalize

_BORROWED = ("obs_rms", "ret_rms", "norm_obs", "norm_obs_keys", "clip_obs", "epsilon", "observation_space")


class HasEnv(AgentState):
    # The notices about the env that wait for training to begin.
    _cautions: tuple[str, ...] = ()

    @property
    def env(self) -> Any:
        """The vec env that the model trains on, or None."""
        env = self._collector.env
        return env.venv if isinstance(env, Conforming) else env

    @env.setter
    def env(self, env: Any) -> None:
        if env is None:
            self._collector.attach(None)
        else:
            self.set_env(env)

    def get_env(self) -> VecEnv | None:
        """The same as `env`."""
        return self.env

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        """Train on another env with the same spaces. It is put under the model's statistics unless it has its own."""
        with self._control.hold():
            vec_env = self._fitted_env(env, to_train=True)
            self._attach(vec_env, keep_place=not force_reset)
            self._unseen_statistics = self._normalizer not in (None, *(normalizers(env) if is_vec_env(env) else ()))
            if not force_reset:
                self._report.episodes_restarted(vec_env)

    def _fitted_env(self, env: Any, to_train: bool = False) -> VecEnv:
        """`env`, prepared for this model. Unless it is to train on, its bounds may differ, as a variant's do."""
        given = as_vec_env(env, monitor=to_train)
        prepared, mismatch = self._try_env(given, to_train)
        if mismatch is None:
            return prepared
        if mismatch[0] == "Observation" and self._env_recipe is not None:
            with suppress(Exception):  # A wrapper may refuse the wrong env in any way, and the error below says more.
                prepared, remaining = self._try_env(with_missing_wrappers(given, self._env_recipe), to_train)
                if remaining is None:
                    return prepared
        (kind, ours, theirs), changes = mismatch, differences(self._env_recipe, recipe_of(given))
        raise UsageError(
            f"{kind} spaces do not match: the {'checkpoint' if self._was_loaded else 'model'} has {ours}, and this "
            f"env has {theirs}. "
            + (f"The envs differ: {'; '.join(changes)}. " if changes else "")
            + "Make the env with the id, arguments and wrappers that the model was trained with."
        )

    def _try_env(self, env: VecEnv, to_train: bool) -> tuple[VecEnv, Any]:
        """The prepared env, and the first way in which its spaces differ from the model's, or None."""
        try:
            env = prepare_env(env, self._normalizer)
        except StatisticsMismatchError as error:
            return env, ("Observation", *error.spaces)
        return env, first_mismatch(self.observation_space, self.action_space, env, compare_bounds=to_train)

    @contextmanager
    def _evaluating_on(self, env: VecEnv) -> Iterator[VecEnv]:
        """Hold training, and give `env` under the model's statistics, frozen."""
        with self._control.hold(), ExitStack() as afterwards:
            if (own := unwrap_vec_normalize(env)) is not None and self._normalizer is not None:
                # A fresh normaliser only borrows the statistics, or the next evaluation would find it with old ones.
                afterwards.callback(own._assign, {name: getattr(own, name) for name in _BORROWED})
            env = self._fitted_env(env)
            for normalizer in normalizers(env) if self._normalizer is not None else ():
                afterwards.callback(setattr, normalizer, "training", normalizer.training)
                normalizer.training = False
            # These observations are known to be normalised, which `predict` cannot tell of SB3's wrapper.
            afterwards.callback(setattr, self, "_unseen_statistics", self._unseen_statistics)
            self._unseen_statistics = False
            if shares_envs(env, self.env):
                self._collector.mark_stale()
            yield as_in_training(env, self._env_recipe, self.action_space)

    def _remade_env(self, n_envs: int) -> VecEnv:
        """A new env like the one that the model was trained on, under a copy of its statistics."""
        return remake(self._env_recipe, n_envs, self._normalizer, (self.seed or 0) + self.num_timesteps)

    def _attach(self, env: VecEnv, keep_place: bool = False) -> None:
        self._collector.attach(conforming(env), keep_place)
        self._normalizer, self.n_envs = self._normalizer_to_keep(env), env.num_envs
        tell_of_moved_names(self._env_recipe, recipe := recipe_of(env))
        self._env_recipe, self._cautions = recipe, tuple(cautions.on_training(env, self._takes_masks))
        for caution in cautions.on_statistics(env):
            notice(caution)
        if not getattr(layers(env)[-1], "_was_seeded", True):
            env.seed((self.seed or 0) + self.num_timesteps)

    def _normalizer_to_keep(self, env: VecEnv) -> VecNormalize | None:
        found = unwrap_vec_normalize(env)
        if found is None or found in layers(env) or not hasattr(self, "replay_buffer"):
            return found
        if found.norm_obs and not found._fits(env.observation_space):
            notice(
                "A wrapper outside SB3's VecNormalize reshapes the observations, so the replay buffer stores them "
                "normalised, and act, save and export leave the statistics out. Make VecNormalize the outermost."
            )
            return None
        return found

    def _note_env_settings(self) -> None:
        if self.env is not None:
            self._env_recipe = with_current_settings(self._env_recipe, self.env)

    def get_vec_normalize_env(self) -> VecNormalize | None:
        """The `VecNormalize` whose statistics the policy depends on, if there is one."""
        return self._normalizer

    # A train() written for SB3 reads this.
    _vec_normalize_env = property(get_vec_normalize_env)

    def _env_name(self) -> str:
        """The env's id where it has one, else its class."""
        env_id = (self._env_recipe or {}).get("id")
        if self.env is None:
            return "no env" if env_id is None else f"{env_id}, not made yet"
        innermost = layers(self.env)[-1]
        return env_id or type(innermost.envs[0].unwrapped if hasattr(innermost, "envs") else innermost).__name__

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed this model's generator and its env. As in SB3 the global generators too, which some envs draw from."""
        if seed is None:
            return
        seeding.set_random_seed(seed, using_cuda=self.device.type == "cuda")
        vars(self)["seed"] = seed = checks.seed("seed", seed)
        self._generator.bit_generator.state = seeding.model_generator(seed).bit_generator.state
        self.action_space.seed(seed)
        if self.env is None:
            return
        if isinstance(core := layers(self.env)[-1], VectorEnv):  # SuperSuit's wrapper calls a seed() that is not there.
            core.reset(seed=seed)
            self._collector.mark_stale()
        else:
            self.env.seed(seed)
