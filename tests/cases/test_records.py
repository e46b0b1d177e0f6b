import concurrent.futures
import random
import subprocess
import sys
import threading
import tracemalloc
from pathlib import Path

import pytest

from hrn_jax.datasets.records import prepare_records

pytestmark = pytest.mark.usefixtures("empty_cache")

KILLED_WHILE_WRITING = """
import os, signal
from hrn_jax.datasets.records import prepare_records

def generate(metadata):
    yield from [b"stale"] * 100
    os.kill(os.getpid(), signal.SIGKILL)

prepare_records("test", "key", generate)
"""


def test_bytes_and_metadata_come_back_exactly_and_are_generated_once(capsys):
    rng = random.Random(0)
    data = [b"", b"\0\0", b"a\0", *(rng.randbytes(rng.randrange(50)) for _ in range(600))]

    def generate(metadata):
        yield from data
        metadata["罪"] = [1, None]

    prepare_records("test", "key", generate)
    records = prepare_records("test", "key", lambda _: pytest.fail("generated again"))
    assert (len(records), list(records), records[-1], records.metadata) == (603, data, data[-1], {"罪": [1, None]})
    order = rng.sample(range(len(data)), len(data))
    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        assert list(threads.map(records.__getitem__, order)) == [data[index] for index in order]
    with pytest.raises(IndexError):
        records[len(data)]
    assert list(prepare_records("test", "other key", lambda _: [])) == []
    assert capsys.readouterr().out == ""


def test_a_killed_preparation_leaves_nothing_trusted(empty_cache):
    killed = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING], cwd=Path(__file__).parents[2], check=False)
    assert killed.returncode == -9
    assert list(empty_cache.rglob("*array_record*"))
    assert list(prepare_records("test", "key", lambda _: [b"fresh"])) == [b"fresh"]
    assert len(list(empty_cache.rglob("*array_record*"))) == 1


def test_of_several_at_once_only_one_generates():
    calls, together = [], threading.Barrier(3)

    def generate(_):
        calls.append(1)
        return [b"record"] * 300

    def prepare(_):
        together.wait()
        return len(prepare_records("test", "key", generate))

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        assert (list(threads.map(prepare, range(3))), calls) == ([300] * 3, [1])


def test_records_are_not_held_in_memory_while_they_are_written():
    prepare_records("test", "imports", lambda _: [b"record"])
    tracemalloc.start()
    prepare_records("test", "key", lambda _: (bytes(100_000) for _ in range(300)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5_000_000
