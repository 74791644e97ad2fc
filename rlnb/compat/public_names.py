"""Every public name: where it lives in rlnb, and under which of SB3's import paths it is also found."""

_TYPES = (
    "AtariResetReturn AtariStepReturn GymEnv GymObs GymResetReturn GymStepReturn MaybeCallback OptimizerStateDict "
    "PyTorchObs Schedule TensorDict"
)

# rlnb's module -> the names that it gives to `rlnb` itself.
HOMES = {
    "algorithms.a2c": "A2C",
    "algorithms.crossq": "CrossQ",
    "algorithms.dqn": "DQN",
    "algorithms.loading": "load",
    "algorithms.maskable_ppo": "MaskablePPO",
    "algorithms.ppo": "PPO",
    "algorithms.presets": "preset",
    "algorithms.qrdqn": "QRDQN",
    "algorithms.recurrent_ppo": "RecurrentPPO",
    "algorithms.sac": "SAC",
    "algorithms.td3": "TD3 DDPG",
    "algorithms.tqc": "TQC",
    "buffers.hindsight": "HerReplayBuffer GoalSelectionStrategy",
    "buffers.prioritized": "PrioritizedReplayBuffer",
    "buffers.recurrent": "RecurrentRolloutBuffer",
    "buffers.replay": "ReplayBuffer NStepReplayBuffer ReplayBufferSamples DictReplayBufferSamples",
    "buffers.returns": "explained_variance",
    "buffers.rollout": "RolloutBuffer RolloutBufferSamples DictRolloutBufferSamples",
    "commands.doctor": "doctor",
    "sb3_aliases": (
        f"{_TYPES} VecEnvObs constant_fn get_linear_fn get_schedule_fn update_learning_rate "
        "get_parameters_by_name get_actor_critic_arch maybe_transpose rolling_window window_func"
    ),
    "devices": "get_device get_system_info",
    "envs.atari": (
        "AtariWrapper ClipRewardEnv EpisodicLifeEnv FireResetEnv MaxAndSkipEnv NoopResetEnv StickyActionEnv WarpFrame"
    ),
    "envs.bit_flipping": "BitFlippingEnv",
    "envs.checker": "check_env",
    "envs.invalid_actions": "InvalidActionEnvDiscrete InvalidActionEnvMultiBinary InvalidActionEnvMultiDiscrete",
    "envs.make": "is_wrapped unwrap_wrapper",
    "envs.monitor": "Monitor",
    "envs.toys": (
        "FakeImageEnv IdentityEnv IdentityEnvBox IdentityEnvMultiBinary IdentityEnvMultiDiscrete SimpleMultiObsEnv"
    ),
    "envs.wrappers": "ActionMasker TimeFeatureWrapper",
    "errors": "UsageError DivergenceError",
    "metrics.logger": "Logger configure make_output_format get_latest_run_id DEBUG INFO WARN ERROR DISABLED",
    "metrics.media": "Figure HParam Image Video FormatUnsupportedError",
    "metrics.monitor_files": (
        "get_monitor_files load_results ts2xy LoadMonitorResultsError X_EPISODES X_TIMESTEPS X_WALLTIME"
    ),
    "metrics.csv_sink": "CSVOutputFormat",
    "metrics.sinks": "KVWriter HumanOutputFormat JSONOutputFormat",
    "metrics.tensorboard_sink": "TensorBoardOutputFormat",
    "nets.actor_critic": "ActorCriticPolicy ActorCriticCnnPolicy MultiInputActorCriticPolicy",
    "nets.base_policy": "BasePolicy BaseModel",
    "nets.continuous": (
        "ContinuousCritic SACPolicy SACCnnPolicy MultiInputSACPolicy TD3Policy TD3CnnPolicy MultiInputTD3Policy "
        "GaussianActor DeterministicActor"
    ),
    "nets.crossq.batch_renorm": "BatchRenorm1d",
    "nets.crossq.policy": "CrossQPolicy CrossQCnnPolicy MultiInputCrossQPolicy CrossQActor CrossQCritic",
    "nets.distributional.qrdqn_policy": "QRDQNPolicy QRDQNCnnPolicy MultiInputQRDQNPolicy QuantileNetwork",
    "nets.distributional.quantile_loss": "quantile_huber_loss",
    "nets.distributional.tqc_policy": "TQCPolicy TQCCnnPolicy MultiInputTQCPolicy QuantileCritic",
    "nets.extractors": "BaseFeaturesExtractor FlattenExtractor NatureCNN CombinedExtractor MlpExtractor create_mlp",
    "nets.inputs": "obs_as_tensor preprocess_obs",
    "nets.noise": "ActionNoise NormalActionNoise OrnsteinUhlenbeckActionNoise VectorizedActionNoise",
    "nets.ppo_variants.maskable": (
        "MaskableActorCriticPolicy MaskableActorCriticCnnPolicy MaskableMultiInputActorCriticPolicy"
    ),
    "nets.ppo_variants.recurrent": (
        "RecurrentActorCriticPolicy RecurrentActorCriticCnnPolicy RecurrentMultiInputActorCriticPolicy RNNStates"
    ),
    "nets.q_networks": "DQNPolicy DQNCnnPolicy MultiInputDQNPolicy QNetwork",
    "nets.rmsprop": "RMSpropTFLike",
    "nets.targets": "polyak_update",
    "notebook.dashboard.train": "train",
    "notebook.experiments.compare": "compare Results",
    "notebook.experiments.tune": "tune",
    "notebook.export_panel.export_panel": "export_panel",
    "notebook.inspector.inspector": "inspect_normalizer",
    "notebook.inspector.plot": "plot_normalizer",
    "notebook.player.player": "play",
    "notebook.plots.curves": "plot_curves",
    "notebook.plots.monitor_results": "plot_results",
    "notebook.plots.policy": "plot_policy",
    "notebook.plots.recording": "record",
    "notebook.tensorboard.tensorboard": "tensorboard",
    "schedules": "ConstantSchedule FloatSchedule LinearSchedule",
    "seeding": "set_random_seed",
    "spaces": "get_action_dim get_flattened_obs_dim is_image_space is_image_space_channels_first",
    "exporting.export": "export",
    "training.agent.base": "BaseAlgorithm",
    "training.callbacks.base": "BaseCallback CallbackList ConvertCallback EventCallback ProgressBarCallback",
    "training.evaluation": "evaluate_policy",
    "training.replay_storage": "TrainFreq TrainFrequencyUnit",
    "training.env_setup": "check_for_correct_spaces",
    "training.off_policy": "OffPolicyAlgorithm",
    "training.on_policy": "OnPolicyAlgorithm",
    "training.callbacks.periodic": "CheckpointCallback EvalCallback EveryNTimesteps LogEveryNTimesteps",
    "interop.sb3_model": "to_sb3",
    "compat.rllib": "register_with_ray",
    "training.imitation.imitate": "imitate",
    "training.report": "safe_mean",
    "training.run": "Run",
    "training.self_play.env": "self_play",
    "notebook.diagnosis.diagnose": "diagnose",
    "notebook.diagnosis.report": "Diagnosis",
    "notebook.what_if.what_if": "what_if",
    "vec.compiled.make": "compile_env",
    "training.callbacks.stopping": (
        "StopTrainingOnMaxEpisodes StopTrainingOnNoModelImprovement StopTrainingOnRewardThreshold"
    ),
    "vec.atari": "make_atari_env",
    "vec.wrappers.base": "VecEnvWrapper",
    "vec.base": "VecEnv VecEnvIndices VecEnvStepReturn is_vecenv_wrapped tile_images unwrap_vec_wrapper",
    "vec.wrappers.check_nan": "VecCheckNan",
    "vec.dummy": "DummyVecEnv",
    "vec.make": "make_vec_env",
    "vec.masks": "get_action_masks is_masking_supported",
    "vec.wrappers.monitor": "VecMonitor",
    "vec.wrappers.normalize": "VecNormalize sync_envs_normalization unwrap_vec_normalize",
    "vec.wrappers.observations": "VecExtractDictObs VecFrameStack",
    "vec.remote.ray_vec_env": "RayVecEnv",
    "vec.running_mean_std": "RunningMeanStd",
    "vec.remote.subproc": "SubprocVecEnv",
    "vec.wrappers.transpose": "VecTransposeImage",
    "vec.wrappers.video": "VecVideoRecorder",
}

# One buffer serves every kind of observation.
SYNONYMS = {"DictRolloutBuffer": "RolloutBuffer", "DictReplayBuffer": "ReplayBuffer"}
# And one callback serves models with and without action masks.
SYNONYMS |= {"MaskableEvalCallback": "EvalCallback"}

_ACTOR_CRITIC = (
    "MlpPolicy=ActorCriticPolicy CnnPolicy=ActorCriticCnnPolicy MultiInputPolicy=MultiInputActorCriticPolicy"
)
_MASKABLE = (
    "MlpPolicy=MaskableActorCriticPolicy CnnPolicy=MaskableActorCriticCnnPolicy "
    "MultiInputPolicy=MaskableMultiInputActorCriticPolicy"
)
_RECURRENT = (
    "MlpLstmPolicy=RecurrentActorCriticPolicy CnnLstmPolicy=RecurrentActorCriticCnnPolicy "
    "MultiInputLstmPolicy=RecurrentMultiInputActorCriticPolicy"
)
_DQN, _SAC, _TD3, _QRDQN, _TQC = (
    f"{name}Policy MlpPolicy={name}Policy CnnPolicy={name}CnnPolicy MultiInputPolicy=MultiInput{name}Policy"
    for name in ("DQN", "SAC", "TD3", "QRDQN", "TQC")
)
_SAMPLES = "RolloutBufferSamples DictRolloutBufferSamples ReplayBufferSamples DictReplayBufferSamples"
_VEC_ENV_MODULES = (
    "base wrappers.base wrappers.check_nan dummy wrappers.monitor wrappers.normalize wrappers.observations "
    "remote.subproc wrappers.transpose wrappers.video"
)

# SB3's module -> the names found there. `A=B` serves rlnb's B under the name A.
SB3_PATHS = {
    "a2c": f"A2C {_ACTOR_CRITIC}",
    "a2c.a2c": "A2C",
    "a2c.policies": _ACTOR_CRITIC,
    "crossq": "CrossQ MlpPolicy=CrossQPolicy",
    "crossq.crossq": "CrossQ",
    "crossq.policies": "CrossQPolicy MlpPolicy=CrossQPolicy CrossQCritic Actor=CrossQActor",
    "ddpg": f"DDPG {_TD3}",
    "ddpg.ddpg": "DDPG",
    "ddpg.policies": _TD3,
    "dqn": f"DQN {_DQN}",
    "dqn.dqn": "DQN",
    "dqn.policies": f"{_DQN} QNetwork",
    "her": HOMES["buffers.hindsight"],
    "her.goal_selection_strategy": "GoalSelectionStrategy",
    "her.her_replay_buffer": "HerReplayBuffer",
    "ppo": f"PPO {_ACTOR_CRITIC}",
    "ppo.ppo": "PPO",
    "ppo.policies": _ACTOR_CRITIC,
    "ppo_mask": f"MaskablePPO {_MASKABLE}",
    "ppo_mask.ppo_mask": "MaskablePPO",
    "ppo_mask.policies": f"{_MASKABLE} {HOMES['nets.ppo_variants.maskable']}",
    "ppo_recurrent": f"RecurrentPPO {_RECURRENT}",
    "ppo_recurrent.ppo_recurrent": "RecurrentPPO",
    "ppo_recurrent.policies": f"{_RECURRENT} {HOMES['nets.ppo_variants.recurrent']}",
    "qrdqn": f"QRDQN {_QRDQN}",
    "qrdqn.qrdqn": "QRDQN",
    "qrdqn.policies": f"{_QRDQN} QuantileNetwork",
    "sac": f"SAC {_SAC}",
    "sac.sac": "SAC",
    "sac.policies": f"{_SAC} Actor=GaussianActor",
    "td3": f"TD3 {_TD3}",
    "td3.td3": "TD3",
    "td3.policies": f"{_TD3} Actor=DeterministicActor",
    "tqc": f"TQC {_TQC}",
    "tqc.tqc": "TQC",
    "tqc.policies": f"{_TQC} Actor=GaussianActor Critic=QuantileCritic",
    "common": "",
    "common.atari_wrappers": HOMES["envs.atari"],
    "common.base_class": "BaseAlgorithm",
    "common.buffers": f"RolloutBuffer DictRolloutBuffer ReplayBuffer DictReplayBuffer NStepReplayBuffer {_SAMPLES}",
    "common.callbacks": " ".join(HOMES[f"training.callbacks.{name}"] for name in ("base", "periodic", "stopping")),
    "common.env_checker": "check_env",
    "common.env_util": "make_vec_env make_atari_env is_wrapped unwrap_wrapper",
    "common.envs": f"BitFlippingEnv {HOMES['envs.toys']} {HOMES['envs.invalid_actions']}",
    "common.envs.bit_flipping_env": "BitFlippingEnv",
    "common.envs.identity_env": HOMES["envs.toys"].replace(" SimpleMultiObsEnv", ""),
    "common.envs.invalid_actions_env": HOMES["envs.invalid_actions"],
    "common.envs.multi_input_envs": "SimpleMultiObsEnv",
    "common.evaluation": "evaluate_policy",
    "common.logger": " ".join(
        HOMES[f"metrics.{name}"] for name in ("logger", "media", "sinks", "csv_sink", "tensorboard_sink")
    ),
    "common.maskable": "",
    "common.maskable.buffers": "MaskableRolloutBuffer=RolloutBuffer MaskableDictRolloutBuffer=RolloutBuffer",
    "common.maskable.callbacks": "MaskableEvalCallback",
    "common.maskable.evaluation": "evaluate_policy",
    "common.maskable.policies": HOMES["nets.ppo_variants.maskable"],
    "common.maskable.utils": HOMES["vec.masks"],
    "common.monitor": "Monitor get_monitor_files load_results LoadMonitorResultsError",
    "common.noise": HOMES["nets.noise"],
    "common.off_policy_algorithm": "OffPolicyAlgorithm",
    "common.on_policy_algorithm": "OnPolicyAlgorithm",
    "common.policies": f"BaseModel BasePolicy ContinuousCritic {HOMES['nets.actor_critic']} {HOMES['nets.extractors']}",
    "common.preprocessing": f"preprocess_obs maybe_transpose {HOMES['spaces']}",
    "common.recurrent": "",
    "common.recurrent.buffers": "RecurrentRolloutBuffer RecurrentDictRolloutBuffer=RecurrentRolloutBuffer",
    "common.recurrent.policies": HOMES["nets.ppo_variants.recurrent"],
    "common.recurrent.type_aliases": "RNNStates",
    "common.results_plotter": (
        "load_results plot_results ts2xy rolling_window window_func X_EPISODES X_TIMESTEPS X_WALLTIME"
    ),
    "common.running_mean_std": "RunningMeanStd",
    "common.sb2_compat": "",
    "common.sb2_compat.rmsprop_tf_like": "RMSpropTFLike",
    "common.torch_layers": f"{HOMES['nets.extractors']} get_actor_critic_arch BatchRenorm1d BatchRenorm=BatchRenorm1d",
    "common.type_aliases": f"TrainFreq TrainFrequencyUnit {_SAMPLES} {_TYPES}",
    "common.utils": (
        "check_for_correct_spaces explained_variance get_device get_latest_run_id obs_as_tensor safe_mean "
        "update_learning_rate get_parameters_by_name quantile_huber_loss "
        f"constant_fn get_linear_fn get_schedule_fn get_system_info polyak_update set_random_seed {HOMES['schedules']}"
    ),
    "common.vec_env": " ".join(HOMES[f"vec.{module}"] for module in _VEC_ENV_MODULES.split()),
    "common.vec_env.base_vec_env": "VecEnv VecEnvWrapper VecEnvIndices VecEnvObs VecEnvStepReturn tile_images",
    "common.vec_env.dummy_vec_env": "DummyVecEnv",
    "common.vec_env.subproc_vec_env": "SubprocVecEnv",
    "common.vec_env.vec_check_nan": "VecCheckNan",
    "common.vec_env.vec_extract_dict_obs": "VecExtractDictObs",
    "common.vec_env.vec_frame_stack": "VecFrameStack",
    "common.vec_env.vec_monitor": "VecMonitor",
    "common.vec_env.vec_normalize": "VecNormalize",
    "common.vec_env.vec_transpose": "VecTransposeImage",
    "common.vec_env.vec_video_recorder": "VecVideoRecorder",
    "common.wrappers": HOMES["envs.wrappers"],
    "common.wrappers.action_masker": "ActionMasker",
    "common.wrappers.time_feature": "TimeFeatureWrapper",
}
