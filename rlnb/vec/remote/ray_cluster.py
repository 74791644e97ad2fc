"""Connecting to the user's Ray cluster, or else starting a local one that listens only on loopback."""

import os
from typing import Any

from rlnb.errors import UsageError, notice

_LOCAL = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
_started_here: set[str | None] = set()


def connected_ray() -> Any:
    """The `ray` module, initialised. A Ray that is started here runs until `ray.shutdown()` or until Python exits."""
    try:
        import ray
    except ImportError:
        raise UsageError('Ray is not installed. Install it: pip install "rlnb[ray]".') from None
    if ray.is_initialized():
        return ray
    if os.environ.get("RAY_ADDRESS", "local") not in ("", "local"):
        ray.init()
        return ray
    from ray._private import ray_constants, services

    if "RAY_ADDRESS" not in os.environ and services.find_bootstrap_address(None) and services.find_gcs_addresses():
        ray.init(address="auto")  # `ray start` has been run on this machine.
        return ray
    # Ray turns "127.0.0.1" into the machine's public address unless clusters are off. Its processes read that from
    # the environment, and this one has read it already.
    before, clusters = {name: os.environ.get(name) for name in _LOCAL}, ray_constants.ENABLE_RAY_CLUSTER
    os.environ.update(_LOCAL)
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        ray.init(address="local", include_dashboard=False, logging_level="WARNING")
        _started_here.add(own_node(ray))
    except Exception as error:
        raise RuntimeError(
            f"A local Ray did not start ({first_line(error)}). On a busy machine it may on a second try. "
            "On one machine, backend='processes' and SubprocVecEnv do the same work without it."
        ) from error
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = clusters
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
    return ray


def own_node(ray: Any) -> str | None:
    """The id of this process's node, which changes when Ray is restarted."""
    return ray.get_runtime_context().get_node_id() if ray.is_initialized() else None


def cluster_cpus(ray: Any) -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 1)))


def require_resources(ray: Any, options: dict[str, Any]) -> None:
    """Report resources that no node has. Ray itself would wait indefinitely for such a node to join."""
    wanted = {"CPU": options.get("num_cpus"), "GPU": options.get("num_gpus"), **(options.get("resources") or {})}
    wanted = {name: amount for name, amount in wanted.items() if amount}
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not any(all(amount <= node.get(name, 0) for name, amount in wanted.items()) for node in nodes):
        problem = f"No machine of this Ray has {wanted}"
        if own_node(ray) in _started_here:
            raise UsageError(f"{problem}. Ask for less in ray_options, or start Ray on a machine that has it.")
        notice(f"{problem}, so the work waits until one joins. Interrupt, and change ray_options, if none will.")


def first_line(error: BaseException) -> str:
    """A one-line summary without colour codes, because Ray's error messages are a page long."""
    text = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {text}".replace("\x1b[36m", "").replace("\x1b[39m", "")
