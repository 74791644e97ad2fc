"""A full disk for tests."""

import signal
from contextlib import contextmanager

import pytest


@contextmanager
def full_at(size):
    """No file can grow beyond `size` bytes. As on a full disk, a write is cut where the room ends, and then fails."""
    resource = pytest.importorskip("resource")
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)
