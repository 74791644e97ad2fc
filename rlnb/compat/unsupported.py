"""The SB3 names that rlnb does not support, each with the advice that its ImportError gives."""

# Whole modules.
MODULES = {
    "common.distributions": "Use policy.get_distribution(obs), whose .distribution is a torch.distributions object",
    "common.maskable.distributions": "Use policy.get_distribution(obs, action_masks), which has apply_masking",
    "ars": "Use PPO",
    "trpo": "Use PPO with target_kl",
    "common.save_util": "Use model.save, rlnb.load, and model.get_parameters() for the tensors",
    "common.vec_env.patch_gym": "Pass the env as it is: one with the old gym API is adapted by itself",
    "common.vec_env.stacked_observations": "Use VecFrameStack",
    "common.vec_env.util": "Use gymnasium.vector.utils",
}

_NAMES = {
    "HER": "Pass replay_buffer_class=HerReplayBuffer to DQN, SAC, TD3 or DDPG",
    "ARS": MODULES["ars"],
    "TRPO": MODULES["trpo"],
    "KEY_TO_GOAL_STRATEGY": "Use GoalSelectionStrategy(name)",
    "BaseBuffer": "Subclass ReplayBuffer or RolloutBuffer",
    "CloudpickleWrapper": "Give SubprocVecEnv the function itself, or use cloudpickle",
    "StackedObservations": "Use VecFrameStack",
    "ResultsWriter": "Give Monitor or VecMonitor a filename",
    "SeqWriter filter_excluded_keys": "Subclass KVWriter",
    "configure_logger": "Use configure(folder, formats) and model.set_logger",
    "zip_strict": "Use zip(..., strict=True)",
    "maybe_make_env": "Use make_vec_env",
    "plot_curves": "Use plot_results, or rlnb.plot_curves, which takes models and log folders",
    "get_obs_shape": "Use the space's own shape",
    "check_for_nested_spaces": "Leave the call out: nested spaces train as they are",
    "check_shape_equal": "Use check_for_correct_spaces",
    "PolicyPredictor": "Annotate with BaseAlgorithm or BasePolicy",
    "is_vectorized_observation is_vectorized_box_observation is_vectorized_dict_observation "
    "is_vectorized_discrete_observation is_vectorized_multibinary_observation "
    "is_vectorized_multidiscrete_observation": "Use policy.obs_to_tensor(obs), which also says whether it was a batch",
    "RolloutReturn should_collect_more_steps": "Steer collection with train_freq and callbacks",
}
NAMES = {name: advice for names, advice in _NAMES.items() for name in names.split()}
