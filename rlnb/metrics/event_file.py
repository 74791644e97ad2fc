"""A SummaryWriter whose events are written whole.

torch's own writes from a thread, which a full disk ends for good, leaving half an event that hides all later ones.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import FileWriter, SummaryWriter

from rlnb.files import LogFile


class EventFile:
    """What torch's FileWriter needs of an event writer."""

    def __init__(self, folder: str) -> None:
        # TensorBoard reads a folder's files in the order of their names.
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        self._log = LogFile(os.path.join(folder, f"events.out.tfevents.{seconds:010}.{nanoseconds:09}.{os.getpid()}"))
        self._folder, self._records, self._in_batch = folder, RecordWriter(self._log), False
        self.add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))

    def add_event(self, event: Any) -> None:
        self._records.write(event.SerializeToString())
        if not self._in_batch:
            self.flush()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Take all of a dump's events before the disk can refuse one."""
        self._in_batch = True
        try:
            yield
        finally:
            self._in_batch = False
        self.flush()

    def restart_after(self, step: int) -> None:
        """Tell readers to forget what an earlier process logged after its checkpoint."""
        if any(path != self._log.path for path in self._log.path.parent.glob("*tfevents*")):
            restart = SessionLog(status=SessionLog.START)
            self.add_event(Event(wall_time=time.time(), step=step + 1, session_log=restart))

    def get_logdir(self) -> str:
        return self._folder

    def flush(self) -> None:
        self._log.flush()

    close = flush


class _FileWriter(FileWriter):
    def __init__(self, events: Any) -> None:
        self.event_writer = events


class WholeEventWriter(SummaryWriter):
    def __init__(self, folder: str) -> None:
        self.events = EventFile(folder)
        super().__init__(folder)

    def _get_file_writer(self) -> FileWriter:
        if self.all_writers is None or self.file_writer is None:
            writer: Any = _FileWriter(self.events)
            vars(self).update(file_writer=writer, all_writers={writer.get_logdir(): writer})
        return vars(self)["file_writer"]
