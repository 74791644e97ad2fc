"""Explaining exit codes. This imports only the standard library, so `rlnb doctor` can use it on a broken install."""

import signal

_NATIVE_BUG = "That is a fault in compiled code: the simulator, a driver, or two libraries that do not match."
_CAUSES = {
    "SIGILL": "Compiled code used an instruction that this processor lacks. Reinstall the env's packages for this "
    "machine; on Apple silicon, use an arm64 Python. `rlnb doctor` checks for that.",
    "SIGSEGV": f"It touched memory that it does not own. {_NATIVE_BUG}",
    "SIGBUS": f"It touched memory that is not there, as when a disk is full. Otherwise: {_NATIVE_BUG}",
    "SIGFPE": f"It divided an integer by zero. {_NATIVE_BUG}",
    "SIGABRT": "Compiled code called abort(), and has probably printed why.",
    "SIGKILL": "Most likely the machine ran out of memory, unless someone killed it. Use fewer envs or workers.",
}
# Windows reports these as exit codes.
_NT_STATUSES = {0xC000001D: "SIGILL", 0xC0000005: "SIGSEGV", 0xC0000094: "SIGFPE", 0xC0000409: "SIGABRT"}


def explain_exit_code(exit_code: int) -> tuple[str, str]:
    """What happened to a process, such as "was killed by SIGILL", and the likely cause."""
    name = _NT_STATUSES.get(exit_code)
    if exit_code < 0:
        name = next((each.name for each in signal.Signals if each == -exit_code), f"signal {-exit_code}")
    if name is None:
        return f"exited with code {exit_code}", "Something in it called exit(), and may have printed why."
    return f"was killed by {name}", _CAUSES.get(name, "The signal came from another program, or from the env itself.")
