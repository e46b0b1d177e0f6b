import functools
import http.server
import threading
from pathlib import Path

import numpy as np
import pytest

from hrn_jax.cases.labels import Labels
from hrn_jax.datasets.download import git_blob_id
from hrn_jax.datasets.law import STATUTES, read_definitions, read_statutes
from hrn_jax.errors import UserError
from hrn_jax.models.classifiers.label_texts import encode_texts, find_texts
from hrn_jax.models.classifiers.words import build_vocabulary
from tests.classifiers.law_files import write_law


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16"])
def test_statutes_are_read_by_article(tmp_path, encoding):
    path = Path(write_law(tmp_path)[0])
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding)
    statutes = read_statutes(str(path))
    assert list(statutes) == ["264", "266", "303", "347", "133之一"]
    assert statutes["264"].endswith("有期徒刑。多次拿走的，从重处罚。")


def test_swapped_files_name_their_setting(tmp_path):
    statutes, definitions = write_law(tmp_path)
    with pytest.raises(UserError, match=r"data\.statutes: .* is not laid out as xf\.txt"):
        read_statutes(definitions)
    with pytest.raises(UserError, match=r"data\.charge_definitions: .* is not laid out"):
        read_definitions(statutes)


def test_a_download_is_verified_and_then_kept(tmp_path):
    local, _ = write_law(tmp_path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        served = STATUTES._replace(url=f"http://127.0.0.1:{server.server_port}/xf.txt", blob_id=git_blob_id(local))
        try:
            with pytest.raises(UserError, match=r"blob id.*--config\.data\.statutes=PATH"):
                read_statutes(None, served._replace(blob_id="0" * 40))
            assert read_statutes(None, served) == read_statutes(local)
        finally:
            server.shutdown()
    assert read_statutes(None, served) == read_statutes(local)


def test_a_charge_takes_its_definition_or_its_article_or_its_name(tmp_path, logged):
    statutes, definitions = write_law(tmp_path)
    labels = Labels(charges=("盗窃罪", "诈骗罪", "贩卖、运输毒品罪", "开设赌场罪", "抢劫罪"))
    texts = find_texts("charges", labels, read_statutes(statutes), read_definitions(definitions))
    assert texts[0] == "趁人不备拿走财物的行为。"
    assert "骗走他人财物" in texts[1]  # Not the definition of 合同诈骗, which is another charge.
    assert "经手毒品" in texts[2]
    assert texts[3].startswith("开设赌场罪【赌博罪")
    assert texts[4] == "抢劫罪"
    assert "lack 1 of 5 charges" in logged()


def test_only_similar_texts_are_linked(tmp_path):
    texts = list(read_statutes(write_law(tmp_path)[0]).values())
    links = encode_texts(texts, build_vocabulary([], 1, texts), max_words=20, threshold=0.3).links
    assert np.argwhere(links).tolist() == [[0, 1], [1, 0]]
