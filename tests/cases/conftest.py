import json
import logging
import logging.handlers
from pathlib import Path

import pytest

from hrn_jax.console import log


@pytest.fixture
def samples():
    return Path(__file__).parent / "samples"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HRN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write_records(tmp_path):
    def write(records, name="cases.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
        return path

    return write


@pytest.fixture
def logged():
    """A function that gives everything logged so far."""
    handler, level = logging.handlers.BufferingHandler(10_000), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    yield lambda: "\n".join(record.getMessage() for record in handler.buffer)
    log.setLevel(level)
    log.removeHandler(handler)
