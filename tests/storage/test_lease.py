"""One run at a time uses a work directory."""

import os
import signal
import time

import pytest

from hrn_jax.errors import UserError
from hrn_jax.storage import lease
from hrn_jax.storage.lease import lock_workdir
from tests.bucket import fake_bucket

RUN = "gs://bucket/run"


@pytest.fixture
def bucket(monkeypatch):
    """With the emulator's address set, the client takes anonymous credentials and looks for no others."""
    with fake_bucket() as bucket:
        for name, value in bucket.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(lease, "_SECONDS_BETWEEN_RENEWALS", 0.04)
        yield bucket
    assert not bucket.refused


def test_a_local_directory_is_held_until_the_block_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with lock_workdir("~/new/run") as lock:
        lock.check()
        with pytest.raises(UserError, match="Another `train` is using"), lock_workdir(tmp_path / "new/run"):
            pass
    with lock_workdir(tmp_path / "new/run"):
        pass


def test_a_second_run_is_refused_while_the_first_lives(bucket):
    with lock_workdir(RUN) as first:
        with pytest.raises(UserError, match=rf"is using {RUN} \(process {os.getpid()} "), lock_workdir(RUN):
            pass
        first.check()
    assert not bucket.objects


def test_a_silent_holder_is_waited_out_and_cannot_go_on_when_it_wakes(bucket, monkeypatch):
    monkeypatch.setattr(lease, "_SECONDS_TO_EXPIRE", 0.1)
    monkeypatch.setattr(lease._Lease, "_keep_renewing", lambda self: None)  # As on a machine that sleeps.
    first = lock_workdir(RUN)
    lock, holder = first.__enter__(), bucket.objects["run/.lock"]
    with lock_workdir(RUN) as second:
        with pytest.raises(UserError, match="lost its lease"):
            lock.check()
        first.__exit__(None, None, None)
        assert bucket.objects["run/.lock"] not in (holder, b"")
        second.check()


def test_a_holder_that_cannot_renew_stops_and_so_does_a_run_that_cannot_start(bucket, monkeypatch):
    monkeypatch.setattr(lease, "_SECONDS_TO_EXPIRE", 0)
    with lock_workdir(RUN) as lock:
        bucket.read_only = True
        time.sleep(lease._SECONDS_BETWEEN_RENEWALS)
        with pytest.raises(UserError, match="could not be renewed"):
            lock.check()
    with pytest.raises(UserError, match=rf"{RUN} cannot be written .*read-only"), lock_workdir(RUN):
        pass


def test_neither_a_copied_lock_file_nor_a_lost_answer_is_taken_for_a_rival(bucket):
    bucket.objects["run/.lock"], bucket.answers_to_lose = b"", 1
    with lock_workdir(RUN) as lock:
        lock.check()
    assert not bucket.objects


def test_a_signal_gives_the_lease_back(bucket):
    code = """
        from hrn_jax.console import run_command
        from hrn_jax.storage.lease import lock_workdir

        def main():
            with lock_workdir(run):
                input("held\\n")

        run_command(main)
        """
    with bucket.python(code) as holder:
        assert holder.stdout.readline() == "held\n" and bucket.objects
        holder.send_signal(signal.SIGTERM)
        assert holder.wait() == 143 and not bucket.objects
