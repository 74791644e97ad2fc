"""Every public name: where it lives in rlnb, and under which of SB3's import paths it is also found."""

# rlnb's module -> the names that it gives to `rlnb` itself.
HOMES = {
    "algorithms.a2c": "A2C",
    "algorithms.loading": "load",
    "algorithms.ppo": "PPO",
    "buffers.returns": "explained_variance",
    "buffers.rollout": "RolloutBuffer RolloutBufferSamples",
    "devices": "get_device",
    "envs.make": "is_wrapped unwrap_wrapper",
    "envs.monitor": "Monitor",
    "errors": "UsageError DivergenceError",
    "metrics.logger": "Logger configure make_output_format get_latest_run_id DEBUG INFO WARN ERROR DISABLED",
    "metrics.media": "Figure HParam Image Video FormatUnsupportedError",
    "metrics.sinks": "KVWriter CSVOutputFormat HumanOutputFormat JSONOutputFormat",
    "metrics.tensorboard_sink": "TensorBoardOutputFormat",
    "nets.actor_critic": "ActorCriticPolicy ActorCriticCnnPolicy MultiInputActorCriticPolicy",
    "nets.base_policy": "BasePolicy",
    "nets.extractors": "BaseFeaturesExtractor FlattenExtractor NatureCNN CombinedExtractor MlpExtractor create_mlp",
    "nets.inputs": "obs_as_tensor preprocess_obs",
    "notebook.train": "train",
    "schedules": "ConstantSchedule FloatSchedule LinearSchedule",
    "seeding": "set_random_seed",
    "spaces": "get_action_dim get_flattened_obs_dim is_image_space is_image_space_channels_first",
    "training.agent": "BaseAlgorithm",
    "training.callbacks": "BaseCallback CallbackList ConvertCallback EventCallback ProgressBarCallback",
    "training.cursor": "check_for_correct_spaces",
    "training.evaluation": "evaluate_policy",
    "training.on_policy": "OnPolicyAlgorithm",
    "training.periodic": "CheckpointCallback EvalCallback EveryNTimesteps LogEveryNTimesteps",
    "training.report": "safe_mean",
    "training.run": "Run",
    "training.stopping": "StopTrainingOnMaxEpisodes StopTrainingOnNoModelImprovement StopTrainingOnRewardThreshold",
    "vec.base": "VecEnv VecEnvWrapper is_vecenv_wrapped unwrap_vec_wrapper",
    "vec.dummy": "DummyVecEnv",
    "vec.make": "make_vec_env",
    "vec.normalize": "VecNormalize sync_envs_normalization unwrap_vec_normalize",
    "vec.running_mean_std": "RunningMeanStd",
    "vec.transpose": "VecTransposeImage",
}

# One buffer serves every kind of observation.
SYNONYMS = {"DictRolloutBuffer": "RolloutBuffer", "DictRolloutBufferSamples": "RolloutBufferSamples"}

_ACTOR_CRITIC = (
    "MlpPolicy=ActorCriticPolicy CnnPolicy=ActorCriticCnnPolicy MultiInputPolicy=MultiInputActorCriticPolicy"
)

# SB3's module -> the names found there. `A=B` serves rlnb's B under the name A.
SB3_PATHS = {
    "a2c": f"A2C {_ACTOR_CRITIC}",
    "a2c.a2c": "A2C",
    "a2c.policies": _ACTOR_CRITIC,
    "ppo": f"PPO {_ACTOR_CRITIC}",
    "ppo.ppo": "PPO",
    "ppo.policies": _ACTOR_CRITIC,
    "common": "",
    "common.base_class": "BaseAlgorithm",
    "common.buffers": "RolloutBuffer DictRolloutBuffer RolloutBufferSamples DictRolloutBufferSamples",
    "common.callbacks": " ".join(HOMES[f"training.{name}"] for name in ("callbacks", "periodic", "stopping")),
    "common.env_util": "make_vec_env is_wrapped unwrap_wrapper",
    "common.evaluation": "evaluate_policy",
    "common.logger": " ".join(HOMES[f"metrics.{name}"] for name in ("logger", "media", "sinks", "tensorboard_sink")),
    "common.monitor": "Monitor",
    "common.on_policy_algorithm": "OnPolicyAlgorithm",
    "common.policies": f"BasePolicy {HOMES['nets.actor_critic']}",
    "common.preprocessing": f"preprocess_obs {HOMES['spaces']}",
    "common.running_mean_std": "RunningMeanStd",
    "common.torch_layers": HOMES["nets.extractors"],
    "common.type_aliases": "RolloutBufferSamples DictRolloutBufferSamples",
    "common.utils": (
        "check_for_correct_spaces explained_variance get_device get_latest_run_id obs_as_tensor safe_mean "
        f"set_random_seed {HOMES['schedules']}"
    ),
    "common.vec_env": f"DummyVecEnv VecTransposeImage {HOMES['vec.base']} {HOMES['vec.normalize']}",
    "common.vec_env.base_vec_env": "VecEnv VecEnvWrapper",
    "common.vec_env.dummy_vec_env": "DummyVecEnv",
    "common.vec_env.vec_normalize": "VecNormalize",
    "common.vec_env.vec_transpose": "VecTransposeImage",
}
