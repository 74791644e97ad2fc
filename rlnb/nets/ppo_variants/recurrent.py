"""The policy of RecurrentPPO: an actor-critic with an LSTM before each of its two networks."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.masks import MaskLayout
from rlnb.nets.actor_critic import ActorCriticPolicy
from rlnb.nets.distributions import Distribution, Masks
from rlnb.nets.extractors import BaseFeaturesExtractor, CombinedExtractor, MlpExtractor, NatureCNN, NetArch
from rlnb.nets.inputs import rows_in
from rlnb.nets.ppo_variants.lstm import LstmState, run_lstm
from rlnb.schedules import Schedule
from rlnb.spaces import Obs

_LSTM_SETTINGS = ("lstm_hidden_size", "n_lstm_layers", "shared_lstm", "enable_critic_lstm", "lstm_kwargs")


class RNNStates(NamedTuple):
    """The actor's and the critic's (hidden, cell) states, each of the shape (layers, sequences, width)."""

    pi: LstmState
    vf: LstmState


def unpacked(states: Any) -> RNNStates:
    """From one (sequences, 4, layers, width) array or tensor, as a rollout stores them."""
    hidden_pi, cell_pi, hidden_vf, cell_vf = (states[:, part].swapaxes(0, 1) for part in range(4))
    return RNNStates((hidden_pi, cell_pi), (hidden_vf, cell_vf))


class RecurrentActorCriticPolicy(ActorCriticPolicy):
    """observation -> `features_extractor` -> `lstm_actor` and `lstm_critic` -> `mlp_extractor` -> the two heads.

    A batch holds one or more sequences of equal length, one after another, and the states are those before each
    sequence. Without states, each row starts an episode. See `ActorCriticPolicy` for the other arguments.

    Args:
        lstm_hidden_size, n_lstm_layers: The width and the depth of each LSTM.
        shared_lstm: The critic reads the actor's LSTM, and does not train it.
        enable_critic_lstm: The critic has an LSTM of its own. With neither, it has no memory.
        lstm_kwargs: `dropout` or `bias`, for `nn.LSTM`.
    """

    _read_when_built = (*ActorCriticPolicy._read_when_built, *_LSTM_SETTINGS)
    _process_sequence = staticmethod(run_lstm)

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        net_arch: NetArch | None = None,
        activation_fn: type[nn.Module] = nn.Tanh,
        ortho_init: bool = True,
        use_sde: bool = False,
        log_std_init: float = 0.0,
        full_std: bool = True,
        use_expln: bool = False,
        squash_output: bool = False,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        share_features_extractor: bool = True,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
        lstm_hidden_size: int = 256,
        n_lstm_layers: int = 1,
        shared_lstm: bool = False,
        enable_critic_lstm: bool = True,
        lstm_kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.lstm_hidden_size = self.lstm_output_dim = checks.count("lstm_hidden_size", lstm_hidden_size)
        self.n_lstm_layers = checks.count("n_lstm_layers", n_lstm_layers)
        self.shared_lstm = checks.flag("shared_lstm", shared_lstm)
        self.enable_critic_lstm = checks.flag("enable_critic_lstm", enable_critic_lstm)
        self.lstm_kwargs = checks.keywords("lstm_kwargs", lstm_kwargs)
        self.lstm_hidden_state_shape = (self.n_lstm_layers, 1, self.lstm_hidden_size)
        for name in self.lstm_kwargs:
            checks.one_of("A key of lstm_kwargs", name, ["dropout", "bias"])
        if shared_lstm and (enable_critic_lstm or not share_features_extractor):
            raise UsageError(
                "With shared_lstm=True the critic reads the actor's LSTM, so it has no LSTM or extractor of its own. "
                "Pass enable_critic_lstm=False, and leave share_features_extractor=True."
            )
        networks = net_arch, activation_fn, ortho_init, use_sde, log_std_init, full_std, use_expln, squash_output
        extraction = features_extractor_class, features_extractor_kwargs, share_features_extractor, normalize_images
        optimizer = optimizer_class, optimizer_kwargs
        super().__init__(observation_space, action_space, lr_schedule, *networks, *extraction, *optimizer)

    def _build_mlp_extractor(self) -> None:
        self.mlp_extractor = MlpExtractor(self.lstm_output_dim, self.net_arch, self.activation_fn)

    def _build_heads(self) -> None:
        super()._build_heads()
        sizes = self.features_dim, self.lstm_hidden_size
        self.lstm_actor = nn.LSTM(*sizes, self.n_lstm_layers, **self.lstm_kwargs)
        self.critic = None if self.shared_lstm or self.enable_critic_lstm else nn.Linear(*sizes)
        self.lstm_critic = nn.LSTM(*sizes, self.n_lstm_layers, **self.lstm_kwargs) if self.enable_critic_lstm else None

    def _remember(
        self, features: Tensor, state: LstmState | None, episode_starts: Tensor | None, lstm: nn.LSTM
    ) -> tuple[Tensor, LstmState]:
        if state is None:
            state = (zeros := features.new_zeros(self.n_lstm_layers, features.shape[0], self.lstm_hidden_size), zeros)
        starts = features.new_zeros(features.shape[0]) if episode_starts is None else episode_starts
        return self._process_sequence(features, state, starts, lstm)

    def _through_both(
        self, obs: Any, lstm_states: RNNStates | None, episode_starts: Tensor | None, action_masks: Masks
    ) -> tuple[Distribution, Tensor, RNNStates]:
        features, (state_pi, state_vf) = self.extract_features(obs), lstm_states or (None, None)
        for_actor, for_critic = features if isinstance(features, tuple) else (features, features)
        memory_pi, after_pi = self._remember(for_actor, state_pi, episode_starts, self.lstm_actor)
        if self.lstm_critic is not None:
            memory_vf, after_vf = self._remember(for_critic, state_vf, episode_starts, self.lstm_critic)
        else:
            memory_vf, after_vf = memory_pi.detach() if self.critic is None else self.critic(for_critic), after_pi
        return self._distribution(memory_pi, action_masks), self._value(memory_vf), RNNStates(after_pi, after_vf)

    def _distribution(self, memory: Tensor, action_masks: Masks) -> Distribution:
        distribution = self._get_action_dist_from_latent(self.mlp_extractor.forward_actor(memory))
        if action_masks is not None:
            distribution.apply_masking(action_masks)
        return distribution

    def _value(self, memory: Tensor) -> Tensor:
        return self.value_net(self.mlp_extractor.forward_critic(memory))

    def forward(  # type: ignore[override]
        self,
        obs: Any,
        lstm_states: RNNStates | None = None,
        episode_starts: Tensor | None = None,
        deterministic: bool = False,
        action_masks: Masks = None,
    ) -> tuple[Tensor, Tensor, Tensor, RNNStates]:
        """Actions (batch, *shape), values (batch, 1), the actions' log-probabilities (batch,), and the next states."""
        distribution, values, after = self._through_both(obs, lstm_states, episode_starts, action_masks)
        actions = distribution.get_actions(deterministic)
        return actions.reshape(-1, *self.action_space.shape or ()), values, distribution.log_prob(actions), after

    def _act(self, inputs: tuple[Any, Tensor, Tensor, dict[str, Tensor]]) -> Any:
        obs, states, episode_starts, masks = inputs
        actions, values, log_probs, after = self(obs, unpacked(states), episode_starts, **masks)
        packed = torch.stack([part.transpose(0, 1) for part in (*after.pi, *after.vf)], dim=1)
        return actions.reshape(actions.shape[0], -1), values.flatten(), log_probs.flatten(), packed

    def evaluate_actions(
        self,
        obs: Any,
        actions: Tensor,
        lstm_states: RNNStates | None = None,
        episode_starts: Tensor | None = None,
        action_masks: Masks = None,
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """Values (batch, 1), the log-probabilities of `actions` (batch,), and entropies (batch,) where known."""
        distribution, values, _ = self._through_both(obs, lstm_states, episode_starts, action_masks)
        return values, distribution.log_prob(actions), distribution.entropy()

    def get_distribution(  # type: ignore[override]
        self,
        obs: Any,
        lstm_states: LstmState | None = None,
        episode_starts: Tensor | None = None,
        action_masks: Masks = None,
    ) -> tuple[Distribution, LstmState]:
        """From the actor's state: the distribution, and the actor's next state."""
        features = self._features(obs, self.pi_features_extractor)
        memory, after = self._remember(features, lstm_states, episode_starts, self.lstm_actor)
        return self._distribution(memory, action_masks), after

    def predict_values(
        self, obs: Any, lstm_states: LstmState | None = None, episode_starts: Tensor | None = None
    ) -> Tensor:
        """From the critic's state."""
        features = self._features(obs, self.vf_features_extractor)
        if self.critic is not None:
            return self._value(self.critic(features))
        if self.lstm_critic is not None:
            return self._value(self._remember(features, lstm_states, episode_starts, self.lstm_critic)[0])
        return self._value(self._remember(features, lstm_states, episode_starts, self.lstm_actor)[0].detach())

    def _predict(  # type: ignore[override]
        self,
        observation: Any,
        lstm_states: LstmState | None = None,
        episode_starts: Tensor | None = None,
        deterministic: bool = False,
        **masks: Masks,
    ) -> tuple[Tensor, LstmState]:
        distribution, after = self.get_distribution(observation, lstm_states, episode_starts, **masks)
        return distribution.get_actions(deterministic), after

    def _choose(self, obs: Any, state: Any, deterministic: bool, masks: dict[str, Any]) -> tuple[Tensor, LstmState]:
        return self._predict(obs, state, None, deterministic, **masks)

    def predict(
        self,
        observation: Obs,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """The env-ready action, and the state to pass to the next call. `episode_start` clears an env's state."""
        with self._predicting(observation) as (batch, to_env):
            rows = rows_in(batch)
            masks: dict[str, Any] = {}
            if action_masks is not None:
                masks["action_masks"] = MaskLayout(self.action_space).given(action_masks, rows)
            memory = self._given_memory(state, episode_start, rows)
            actions, (hidden, cell) = self._predict(batch, *memory, deterministic, **masks)
            return to_env(actions), (hidden.numpy(force=True), cell.numpy(force=True))

    def _given_memory(self, state: Any, episode_start: Any, rows: int) -> tuple[LstmState, Tensor]:
        shape = (self.n_lstm_layers, rows, self.lstm_hidden_size)
        parts = [np.zeros(shape)] * 2 if state is None else state
        if not isinstance(parts, tuple | list) or [np.shape(part) for part in parts] != [shape, shape]:
            raise UsageError(
                f"For {rows} observations, state must be None or two arrays of the shape {shape}. Pass back what "
                "predict returned: action, state = model.predict(obs, state, episode_start)."
            )
        starts = np.ravel(False if episode_start is None else episode_start)
        if starts.size not in (1, rows):
            raise UsageError(f"episode_start has {starts.size} entries, for {rows} observations. Give one for each.")
        hidden, cell, is_start = (
            torch.as_tensor(each, dtype=torch.float32, device=self.device) for each in (*parts, np.resize(starts, rows))
        )
        return (hidden, cell), is_start


class RecurrentActorCriticCnnPolicy(RecurrentActorCriticPolicy):
    """`RecurrentActorCriticPolicy` for images."""

    default_extractor = NatureCNN


class RecurrentMultiInputActorCriticPolicy(RecurrentActorCriticPolicy):
    """`RecurrentActorCriticPolicy` for Dict and Tuple observations."""

    default_extractor = CombinedExtractor
