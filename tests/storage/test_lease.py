import signal

import pytest

from hrn_jax.errors import UserError
from hrn_jax.storage.lease import lock_workdir
from tests.bucket import fake_bucket

# Reports when it has the lease, then checks it for each line of input.
HOLDER = """
    import sys
    from hrn_jax.console import run_command
    from hrn_jax.storage import lease

    lease._SECONDS_BETWEEN_RENEWALS, lease._SECONDS_TO_EXPIRE = 0.1, {expiry}

    def main():
        with lease.lock_workdir(run) as lock:
            print("held", "jax" in sys.modules)
            for _ in sys.stdin:
                lock.check()
                print("checked")

    run_command(main)
"""
PATIENT, HASTY = HOLDER.format(expiry=60), HOLDER.format(expiry=0.5)


@pytest.fixture
def bucket():
    with fake_bucket() as bucket:
        yield bucket


def test_a_local_directory_is_held_until_the_block_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with lock_workdir("~/new/run") as lock:
        lock.check()
        with pytest.raises(UserError, match="Another `train` is using"), lock_workdir(tmp_path / "new/run"):
            pass
    with lock_workdir(tmp_path / "new/run"):
        pass


def test_a_second_run_is_refused_while_the_first_lives(bucket):
    with bucket.python(PATIENT) as first:
        assert first.stdout.readline() == "held False\n"
        second = bucket.run(PATIENT)
        assert (second.returncode, second.stdout) == (1, "")
        assert f"Another `train` is using gs://bucket/run (process {first.pid} " in second.stderr
        assert first.communicate("\n") == ("checked\n", "")
    assert not bucket.objects and not bucket.refused


def test_a_silent_holder_is_waited_out_and_cannot_go_on_when_it_wakes(bucket):
    with bucket.python(HASTY) as first:
        first.stdout.readline()
        first.send_signal(signal.SIGSTOP)
        with bucket.python(HASTY) as second:
            assert second.stdout.readline() == "held False\n"
            first.send_signal(signal.SIGCONT)
            stdout, stderr = first.communicate("\n")
            assert (first.returncode, stdout) == (1, "") and "lost its lease" in stderr
            assert f"process {second.pid} ".encode() in bucket.objects["run/.lock"]
            assert second.communicate("\n")[0] == "checked\n"


def test_a_holder_that_cannot_renew_stops(bucket):
    with bucket.python(HOLDER.format(expiry=0)) as holder:
        holder.stdout.readline()
        bucket.read_only = True
        assert "could not be renewed" in holder.communicate("\n" * 1_000_000)[1]


def test_neither_a_copied_lock_file_nor_a_lost_answer_is_taken_for_a_rival(bucket):
    bucket.objects["run/.lock"], bucket.answers_to_lose = b"", 1
    with bucket.python(PATIENT) as holder:
        assert holder.communicate("\n") == ("held False\nchecked\n", "")
    assert not bucket.objects
