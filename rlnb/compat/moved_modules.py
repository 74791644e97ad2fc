"""The former paths of modules that have moved.

A pickle names the module of each class in it, so pickles written before a move load only while the old path imports.
"""

# The old path -> the present one, both under `rlnb.`.
MOVED_MODULES = {
    "store.export": "exporting.export",
    "training.explorer": "training.replay_storage",
    "training.periodic": "training.callbacks.periodic",
    "training.stopping": "training.callbacks.stopping",
    "vec.check_nan": "vec.wrappers.check_nan",
    "vec.failures": "vec.remote.worker_errors",
    "vec.frozen": "vec.wrappers.frozen_normalizer",
    "vec.monitor": "vec.wrappers.monitor",
    "vec.normalize": "vec.wrappers.normalize",
    "vec.observations": "vec.wrappers.observations",
    "vec.on_ray": "vec.remote.ray_vec_env",
    "vec.subproc": "vec.remote.subproc",
    "vec.transpose": "vec.wrappers.transpose",
    "vec.video": "vec.wrappers.video",
}
