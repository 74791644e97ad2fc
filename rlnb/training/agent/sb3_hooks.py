"""Refusing subclasses written against SB3's inner hooks, which rlnb would otherwise silently never call."""

from rlnb.errors import UsageError

_ADVICE = {
    "collect_rollouts _store_transition _on_step _update_info_buffer": "Use a callback",
    "_sample_action": "Override predict",
    "_setup_model": "Put that code in __init__, after super().__init__",
    "make_q_net make_actor make_critic": "Replace the network in __init__, or give a features_extractor_class",
    "_get_samples": "Override sample",
}
_BY_NAME = {name: advice for names, advice in _ADVICE.items() for name in names.split()}


def refuse_sb3_hooks(cls: type) -> None:
    for name, advice in _BY_NAME.items():
        # A hook that rlnb's own base class has, such as a rollout buffer's _get_samples, is called.
        owners = [base for base in cls.__mro__ if name in vars(base)]
        if owners and not any(base.__module__.startswith("rlnb.") for base in owners):
            raise UsageError(f"{cls.__name__} overrides {name}, a hook of SB3's that rlnb does not call. {advice}.")
