"""Vec envs that step their envs in other processes: `SubprocVecEnv` on one machine, and `RayVecEnv` on a cluster."""
