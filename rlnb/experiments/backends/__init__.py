"""Where an experiment's runs execute: in this process, in worker processes, or on Ray."""

from typing import Any

from rlnb import checks
from rlnb.errors import UsageError
from rlnb.experiments.backends.base import Backend
from rlnb.experiments.backends.processes import ProcessBackend, usable_cores


def choose_backend(name: str, n_workers: int | None, ray_options: dict[str, Any] | None) -> Backend:
    name = checks.one_of("backend", name, ("processes", "ray", "serial"))
    n_workers = checks.optional(checks.count)("n_workers", n_workers)
    if ray_options is not None and name != "ray":
        raise UsageError(f"ray_options is for backend='ray', and this is {name!r}. Leave it out, or use that backend.")
    if name == "serial" and n_workers not in (None, 1):
        raise UsageError("backend='serial' does one run at a time. Leave n_workers out, or use backend='processes'.")
    if name == "ray":
        from rlnb.experiments.backends.ray_tasks import RayBackend

        return RayBackend(n_workers, checks.keywords("ray_options", ray_options))
    return Backend() if name == "serial" else ProcessBackend(n_workers or usable_cores())
