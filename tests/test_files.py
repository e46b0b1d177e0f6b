import json
import os
import stat
from pathlib import Path

import pytest

from hrn_jax import files
from hrn_jax.errors import UserError
from tests.bucket import fake_bucket


@pytest.mark.parametrize(
    ("path", "remote"),
    [("gs://bucket/run", True), (files.Path("gs://bucket") / "run", True), ("runs/gs", False), (Path("/tmp"), False)],
)
def test_is_remote(path, remote):
    assert files.is_remote(path) is remote


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "/home/wang/.cache/hrn_jax"),
        ({"XDG_CACHE_HOME": "/xdg"}, "/xdg/hrn_jax"),
        ({"XDG_CACHE_HOME": "/xdg", "HRN_CACHE": "~/big"}, "/home/wang/big"),
    ],
)
def test_cache_dir_follows_the_environment(monkeypatch, variables, expected):
    monkeypatch.delenv("HRN_CACHE", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    for name, value in {"HOME": "/home/wang", **variables}.items():
        monkeypatch.setenv(name, value)
    assert str(files.cache_dir()) == expected


def test_fingerprint_tells_values_and_their_boundaries_apart():
    assert len({files.fingerprint(*parts) for parts in [("ab", "c"), ("a", "bc"), (1,), ("1",)]}) == 4


def test_json_is_written_as_readable_utf8_into_a_new_folder(tmp_path):
    files.write_json(tmp_path / "new" / "a.json", {"charge": "盗窃罪"})
    assert (tmp_path / "new" / "a.json").read_bytes() == '{\n  "charge": "盗窃罪"\n}\n'.encode()


def test_a_file_changes_only_once_it_is_complete(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with files.atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), files.atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    files.write_text("~/a.txt", "a")
    assert os.listdir() == ["home"] and (tmp_path / "home/a.txt").read_text() == "a"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        files.write_text(tmp_path / "pipe", "a")
        assert reader.read() == "a"
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)


def test_only_a_full_disk_is_called_one():
    with pytest.raises(UserError, match="No space is left for runs/a"), files.writing("runs/a"):
        raise ValueError("RESOURCE_EXHAUSTED: Failed to write [OS error 28: ENOSPC No space left on device]")
    with pytest.raises(PermissionError), files.writing("runs/a"):
        raise PermissionError


@pytest.fixture
def bucket():
    with fake_bucket() as bucket:
        yield bucket


def test_files_in_a_bucket_are_whole_without_renames_and_what_another_host_writes_is_seen(bucket):
    bucket.objects |= {"run/kept.txt": b"old", "run/weights": b"arrays"}
    bucket.chunks_to_fail = 1
    result = bucket.run("""
        import contextlib, os, urllib.request

        try:
            files.write_text(run / "kept.txt", "x" * 6_000_000)
        except OSError as error:
            print("Permission denied" in str(error))
        with contextlib.suppress(ValueError), files.atomic_write(run / "kept.txt") as file:
            file.write(b"half")
            raise ValueError
        files.write_json(run / "王 某.json", {"charge": "盗窃罪"})
        files.write_text(run / "large.txt", "0123456789" * 600_000)  # More than one chunk.
        with files.local_copy(run / "weights") as copy:
            print(open(copy).read())

        before = set(run.iterdir())
        upload = "/upload/storage/v1/b/bucket/o?uploadType=media&name=run/theirs.txt"
        urllib.request.urlopen(os.environ["STORAGE_EMULATOR_HOST"] + upload, data=b"news")
        print([path.read_text() for path in set(run.iterdir()) - before])
        print(files.fingerprint("王某", 1))
        """)
    assert result.stdout.split() == ["True", "arrays", "['news']", files.fingerprint("王某", 1)], result.stderr
    assert json.loads(bucket.objects["run/王 某.json"]) == {"charge": "盗窃罪"}
    assert (bucket.objects["run/kept.txt"], bucket.objects["run/large.txt"]) == (b"old", b"0123456789" * 600_000)
    assert not bucket.refused


def test_orbax_saves_prunes_and_restores_in_a_bucket_that_refuses_renames(bucket):
    result = bucket.run("""
        import numpy as np
        import orbax.checkpoint as ocp

        options = ocp.CheckpointManagerOptions(max_to_keep=1, enable_async_checkpointing=False)
        with ocp.CheckpointManager(run, options=options) as manager:
            for step in (1, 2):
                manager.save(step, args=ocp.args.StandardSave({"weights": np.full(3, step)}))
            print(manager.restore(2)["weights"])
        (run / "2/commit_success.txt").rename(run / "2/renamed")
        """)
    assert result.stdout == "[2 2 2]\n", result.stderr
    assert {name.split("/")[1] for name in bucket.objects} == {"2"}
    assert bucket.refused and all(request.endswith("renamed") for request in bucket.refused)
