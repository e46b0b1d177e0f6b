"""The files that grow during a run: JSON Lines logs and TensorBoard's events."""

import json
import re
import shutil

import pytest
from tensorboardX.proto.event_pb2 import Event, SessionLog

from hrn_jax import files
from hrn_jax.errors import UserError
from hrn_jax.files import Path, local_folder
from hrn_jax.storage.log_file import LogFile, read_log
from hrn_jax.training.logs import EventFile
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
    with local_folder(path.parent) as folder:
        LogFile(folder, path.name, resumed_step=2).add({"step": 3, "loss": 1.5})
        assert read_log(path) == [{"step": 1}, {"step": 2}, {"step": 3, "loss": 1.5}]


@pytest.mark.parametrize("line", [b'{"step": 2', b"\0\0\xff", b"[2]", b'{"loss": 1}'])
def test_a_damaged_line_is_named(tmp_path, line):
    (tmp_path / "metrics.jsonl").write_bytes(b'{"step": 1}\n' + line + b"\n")
    with pytest.raises(UserError, match=r"metrics\.jsonl, line 2 is damaged\. Delete"):
        read_log(Path(tmp_path / "metrics.jsonl"))


def test_each_start_has_an_event_file_that_hides_the_steps_after_its_checkpoint(tmp_path):
    with local_folder(Path(tmp_path / "events")) as folder:
        starts = [EventFile(folder, resumed_step) for resumed_step in (0, 4)]
        starts[1].add("train", {"loss": 0.5, "mfu": None}, 5)
        _, written = (path.read_bytes() for path in sorted((tmp_path / "events").glob("events.out.tfevents.*")))
        for start in starts:
            start.close()
    assert scalars_in(written) == [("train/loss", 0.5, 5)]
    version, start, _ = events_in(written)
    assert (version.file_version, start.session_log.status, start.step) == ("brain.Event:2", SessionLog.START, 5)


RUN_IN_A_BUCKET = """
    import logging, sys, types
    sys.modules["torch"] = None  # tensorboardX would spend a second on it.
    from hrn_jax import console
    from hrn_jax.storage.workdir import Workdir
    from hrn_jax.training.logs import Logs

    def main():
        workdir = Workdir(run)
        learner = types.SimpleNamespace(steps=99, questions_after=lambda step: step)
        losses = types.SimpleNamespace(by_task={}, total=0.5, gradient_norm=1)
        update = types.SimpleNamespace(losses=losses, flops=0, learning_rate=0.1)
        logs = Logs(workdir, learner, log_every=1, resumed_step=1)
        with console.library_log(workdir.library_log), logs.opened():
            logs.trained(2, update)
            logging.getLogger("absl").warning("saving")
            logs.flush()
            logs.flush()
            logs.validated(2, 0.5, {}, is_best=True)
            logs.trained(3, update)
            print("checkpointed")
            input()
            logs.flush()

    console.run_command(main)
    """


def test_logs_in_a_bucket_are_whole_up_to_the_last_checkpoint_and_a_failed_upload_is_an_error():
    with fake_bucket() as bucket:
        bucket.objects |= {"run/metrics.jsonl": b'{"step": 1}\n{"step": 7}\n', "run/libraries.log": b"earlier run\n"}
        with bucket.python(RUN_IN_A_BUCKET) as process:
            assert process.stdout.readline() == "checkpointed\n", process.stderr.read()
            bucket.read_only = True  # So it holds what a kill would leave.
            _, stderr = process.communicate("\n")
    assert process.returncode == 1 and "read-only" in stderr and not bucket.refused
    steps = {
        name: [json.loads(line)["step"] for line in bucket.objects[f"run/{name}.jsonl"].splitlines()]
        for name in ("metrics", "validation")
    }
    assert steps == {"metrics": [1, 2], "validation": [2]}
    assert re.fullmatch("earlier run\n.*absl: saving\n", bucket.objects["run/libraries.log"].decode(), re.DOTALL)
    (events,) = (name for name in bucket.writes if name.startswith("run/tensorboard/events.out.tfevents."))
    assert ("train/loss", 0.5, 2) in scalars_in(bucket.objects[events])


def test_a_failed_upload_of_events_is_a_warning_and_is_made_up_for(tmp_path, monkeypatch, logged):
    (tmp_path / "local").mkdir()
    monkeypatch.setattr(files, "_upload", shutil.copy)
    events = EventFile(files.LocalFolder(Path(tmp_path / "local"), Path(tmp_path / "remote")), resumed_step=0)
    events.add("train", {"loss": 3}, 1)
    events.upload()
    assert "could not be uploaded" in logged()
    (tmp_path / "remote").mkdir()
    events.upload()
    events.close()
    assert scalars_in(next((tmp_path / "remote").iterdir()).read_bytes()) == [("train/loss", 3, 1)]
