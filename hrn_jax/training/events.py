"""TensorBoard's event files. tensorboardX's own writer blocks for ever after one failed upload."""

import struct
import time
from typing import Any, Self

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import masked_crc32c

from hrn_jax.files import Path
from hrn_jax.growing_file import GrowingFile

_SECONDS_BETWEEN_UPLOADS = 10  # Each sends the whole file.


class EventWriter:
    """Adds one event file to `folder`. A failed write is warned of, and neither delays nor ends training."""

    def __init__(self, folder: Path, resumed_step: int) -> None:
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)  # TensorBoard reads files in the order of their names.
        path = folder / f"events.out.tfevents.{seconds}.{nanoseconds:09}"
        self._file = GrowingFile(path, upload_every=_SECONDS_BETWEEN_UPLOADS)
        self._add(file_version="brain.Event:2")
        # This hides what an earlier start logged after the checkpoint.
        self._add(step=resumed_step + 1, session_log=SessionLog(status=SessionLog.START))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        self._add(step=step, summary=Summary(value=[Summary.Value(tag=tag, simple_value=float(value))]))

    def _add(self, **fields: Any) -> None:
        """A TFRecord is a length and then the data, each followed by its checksum."""
        data = Event(wall_time=time.time(), **fields).SerializeToString()
        length = struct.pack("<Q", len(data))
        self._file.append(b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (length, data)))
