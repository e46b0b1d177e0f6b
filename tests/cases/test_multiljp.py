import functools
import hashlib
import http.server
import json
import threading
import zipfile

import pytest

from hrn_jax.cases.case import Judgment, Relationship
from hrn_jax.datasets.download import git_blob_id
from hrn_jax.datasets.multiljp import Archive
from hrn_jax.datasets.splits import log_summary, multiljp_splits
from hrn_jax.errors import UserError

pytestmark = pytest.mark.usefixtures("empty_cache")

QUIRKS = {
    "fact": "<LOC>区：[被告A]\t\x0b\u2028贩毒<SIGN_LINE>被害人[被告C]与[被告B]",
    "interpretation": "答案",
    "laws": [347, 67],
    "relations": [["贩卖毒品罪", "B", "帮助", "A"], ["抢劫罪", "B", "帮助", "A"]],
    "criminals_info": {
        "[被告A]": {"accusations": ["贩卖毒品罪", "抢劫罪"], "laws": [347, 263], "states": [0, 6, 6], "term": ""},
        "[被告B]": {"accusations": ["抢劫罪"], "laws": [263], "states": [0], "term": None},
    },
}


@pytest.fixture
def archive(samples, tmp_path):
    first, second, third = (samples / "multiljp.jsonl").read_bytes().splitlines(keepends=True)
    quirks = json.dumps(QUIRKS, ensure_ascii=False).replace("\\t\\u000b", "\t\x0b").encode() + b"\n"
    odd = [first[:10] + b"\n", first.replace("[被告B]".encode(), "[被告A]".encode()), b'{"fact": "\xff"}\n']
    with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("__MACOSX/data/._data_train_v9.jsonl", b"\0\5")
        file.writestr("data/latest/data_train_v5.01.jsonl", first)
        file.writestr("data/latest/data_train_v5.03.jsonl", b"".join([quirks, *odd, second]))
        file.writestr("data/data_valid_v5.03.jsonl", first + second + third)
        file.writestr("data/data_test.json", third)
    return tmp_path / "data.zip"


@pytest.fixture
def served(archive, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        data = archive.read_bytes()
        blob_id = hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()
        yield Archive(f"http://127.0.0.1:{server.server_port}/data.zip", blob_id)
        server.shutdown()


def test_blob_ids_are_gits(tmp_path):
    (tmp_path / "file").write_bytes(b"test content\n")
    assert git_blob_id(str(tmp_path / "file")) == "d670460b4b4aece5915caf5c68d12f560a9fe3e4"  # From the Git book.


def test_it_is_downloaded_once_and_counted_beside_the_paper(archive, served, logged):
    first = multiljp_splits(None, served)
    archive.unlink()
    again = multiljp_splits(None, served)
    assert again.is_multiljp
    assert list(again.test) == list(first.test)
    assert "2 / 3 / 1 cases (paper: 18,968 / 2,379 / 2,370)" in logged()
    assert "14 defendants (paper: 80,477)" in logged()
    assert "1.15 charges per defendant (paper: 1.06)" in logged()


def test_quirks_are_read_and_odd_records_are_skipped_without_moving_ids(archive, logged):
    splits = multiljp_splits(str(archive))
    quirky, last = splits.train.as_written()
    assert (quirky.id, last.id) == (0, 4)
    assert quirky.fact == "<LOC>区：[被告A]\t\x0b\u2028贩毒\n被害人[被告C]与[被告B]"
    assert quirky.relationships == (Relationship("[被告B]", "[被告A]"),)
    judgments = [Judgment(("坦白",), ("347",), ("走私、贩卖、运输、制造毒品罪",)), Judgment(())]
    assert [defendant.judgment for defendant in quirky.defendants] == judgments
    log_summary(splits)
    for expected in ("records skipped: 3", "line 2: broken JSON", "line 3: the name", "line 4: the text is not"):
        assert expected in logged()


def test_an_unpacked_folder_and_a_folder_with_the_zip_give_the_same(archive, tmp_path):
    with zipfile.ZipFile(archive) as file:
        file.extractall(tmp_path / "unpacked")
    (tmp_path / "clone").mkdir()
    (tmp_path / "clone" / "data.zip").write_bytes(archive.read_bytes())
    expected = list(map(list, multiljp_splits(str(archive))[:3]))
    for folder in ("unpacked", "clone"):
        assert list(map(list, multiljp_splits(str(tmp_path / folder))[:3])) == expected


@pytest.mark.parametrize("cause", ["404", "git blob id"])
def test_a_failed_download_keeps_nothing_and_says_what_to_do(archive, served, empty_cache, cause):
    archive.write_bytes(archive.read_bytes()[:-1]) if cause == "git blob id" else archive.unlink()
    with pytest.raises(UserError, match=f"{cause}.*--config.data.multiljp=PATH"):
        multiljp_splits(None, served)
    assert [path for path in empty_cache.rglob("*.zip*") if path.suffix != ".lock"] == []


def test_a_wrong_local_path_names_what_is_missing(samples, tmp_path):
    causes = {tmp_path / "nothing": "does not exist", samples: "no train split", samples / "own.jsonl": "as a zip"}
    for path, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            multiljp_splits(str(path))


def test_when_every_record_is_skipped_it_says_why(tmp_path):
    for split in ("train", "valid", "test"):
        (tmp_path / f"{split}.jsonl").write_text('{"text": "x"}\n' * 9)
    with pytest.raises(UserError, match=r"holds no cases.*\n.*line 1: unknown schema"):
        multiljp_splits(str(tmp_path))
