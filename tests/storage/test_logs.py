"""The files that grow during a run: JSON Lines logs and TensorBoard's events."""

import itertools
import shutil

import pytest
import tensorboardX
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.record_writer import RecordWriter

from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.storage.log_file import LogFile, read_log
from hrn_jax.training.events import EventWriter
from tests.bucket import fake_bucket


def events_in(data):
    while data:
        length = int.from_bytes(data[:8], "little")
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def scalars_in(data):
    return [(value.tag, value.simple_value, event.step) for event in events_in(data) for value in event.summary.value]


def test_a_resumed_log_has_each_step_once_and_grows_at_once(tmp_path):
    path = Path(tmp_path / "metrics.jsonl")
    path.write_text('{"step": 1}\n{"step": 2}\n{"step": 3}\n{"st')
    with LogFile(path, resumed_step=2) as log:
        log.add({"step": 3, "loss": 1.5})
        assert read_log(path) == log.lines == [{"step": 1}, {"step": 2}, {"step": 3, "loss": 1.5}]


@pytest.mark.parametrize("line", [b'{"step": 2', b"\0\0\xff", b"[2]", b'{"loss": 1}'])
def test_a_damaged_line_is_named(tmp_path, line):
    (tmp_path / "metrics.jsonl").write_bytes(b'{"step": 1}\n' + line + b"\n")
    with pytest.raises(UserError, match=r"metrics\.jsonl, line 2 is damaged\. Delete"):
        read_log(Path(tmp_path / "metrics.jsonl"))


def test_a_log_in_a_bucket_is_whole_after_a_flush_and_written_once_a_second():
    with fake_bucket() as bucket:
        bucket.objects["run/log"] = b'{"step": 1}\n{"step": 7}\n'
        result = bucket.run("""
            from hrn_jax.storage.log_file import *

            with LogFile(run / "log", resumed_step=1) as log:
                for step in range(2, 101):
                    log.add({"step": step})
                    if step in (50, 51):
                        log.flush()
                        print(len(read_log(run / "log")))
            """)
    assert result.stdout == "50\n51\n", result.stderr
    assert bucket.objects["run/log"] == b"".join(b'{"step": %d}\n' % step for step in range(1, 101))
    assert all(later - earlier >= 1 for (_, earlier), (_, later) in itertools.pairwise(bucket.writes))


def test_events_are_those_of_tensorboardx(tmp_path):
    with EventWriter(Path(tmp_path / "ours"), resumed_step=4) as ours:
        ours.add_scalar("train/loss", 0.5, 5)
    with tensorboardX.SummaryWriter(str(tmp_path / "theirs")) as theirs:
        theirs.add_scalar("train/loss", 0.5, 5)
    written, expected = (next((tmp_path / name).glob("*.tfevents.*")).read_bytes() for name in ("ours", "theirs"))
    assert scalars_in(written) == scalars_in(expected) == [("train/loss", 0.5, 5)]
    version, start, _ = events = list(events_in(written))
    assert (version.file_version, start.session_log.status, start.step) == ("brain.Event:2", SessionLog.START, 5)
    records = RecordWriter(str(tmp_path / "records"))
    for event in events:
        records.write(event.SerializeToString())
    records.close()
    assert written == (tmp_path / "records").read_bytes()


def test_events_survive_the_loss_of_their_folder(tmp_path, logged):
    with EventWriter(Path(tmp_path / "events"), resumed_step=0) as events:
        events.add_scalar("loss", 3, 1)
        shutil.rmtree(tmp_path / "events")
        events.add_scalar("loss", 2, 2)
    assert scalars_in(next((tmp_path / "events").iterdir()).read_bytes()) == [("loss", 3, 1), ("loss", 2, 2)]
    assert "could not be written" in logged()


@pytest.mark.parametrize("recovers", [True, False])
def test_failed_uploads_warn_once_and_neither_block_nor_end_training(recovers):
    code = """
        from hrn_jax import growing_file
        from hrn_jax.console import run_command
        from hrn_jax.training import events

        events._SECONDS_BETWEEN_UPLOADS = growing_file._SECONDS_BETWEEN_WRITES = 0.01

        def main():
            with events.EventWriter(run, resumed_step=0) as writer:
                input()
                for step in range(100):
                    writer.add_scalar("loss", step, step)

        run_command(main)
        """
    with fake_bucket() as bucket:
        bucket.read_only = True
        with bucket.python(code) as process:
            assert "could not be written" in process.stderr.readline()
            bucket.read_only = not recovers
            _, stderr = process.communicate("\n")
    assert process.returncode == 0 and "warning" not in stderr
    assert [len(scalars_in(data)) for data in bucket.objects.values()] == ([100] if recovers else [])
