"""What a user is told when a pretrained model cannot be had or read."""

import contextlib
import http.server
import json
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from hrn_jax.errors import UserError
from hrn_jax.models.hrn.pretrained import hugging_face_names, read_architecture, read_weights
from tests.runs import ROOT

FIXTURE = ROOT / "tests/fixtures/tiny-mt5"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIXTURE, tmp_path / "model")


@contextlib.contextmanager
def mirror(status):
    """A hub on loopback that has the fixture's files, or answers every request with `status`."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            file = FIXTURE / self.path.rpartition("/")[2]
            body = file.read_bytes() if file.is_file() and status == 200 else b""
            self.send_response(status if body or status != 200 else 404)
            headers = {"ETag": f'"{len(body):040}"', "X-Repo-Commit": "a" * 40, "Content-Length": len(body)}
            for name, value in (
                headers | ({"X-Error-Code": "EntryNotFound"} if status == 200 and not body else {})
            ).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_GET = do_HEAD

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    """In a new process, since the hub's client reads the environment when it is imported."""
    program = (
        "from hrn_jax.console import run_command; from hrn_jax.storage.hub import *; "
        "run_command(lambda: print(find_file('owner/tiny', WEIGHT_FILES).stat().length))"
    )

    def fetch(endpoint, offline="0"):
        for name, value in {"HF_HOME": tmp_path / "hub", "HF_ENDPOINT": endpoint, "HF_HUB_OFFLINE": offline}.items():
            monkeypatch.setenv(name, str(value))
        return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=ROOT)

    return fetch


def test_a_mirror_is_used_and_then_the_cache_serves_offline(fetch):
    size = str((FIXTURE / "flax_model.msgpack").stat().st_size)
    with mirror(200) as (endpoint, requests):
        assert fetch(endpoint).stdout.strip() == size
        requests.clear()
        assert fetch(endpoint, offline="1").stdout.strip() == size
        assert not requests


@pytest.mark.parametrize(("offline", "most_requests"), [("0", 1), ("1", 0)])
def test_a_failed_download_is_not_retried_and_names_the_remedies(fetch, offline, most_requests):
    with mirror(503) as (endpoint, requests):
        result = fetch(endpoint, offline)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert len([path for path in requests if "owner/tiny" in path]) == most_requests
    for word in (endpoint, "HF_ENDPOINT", "HF_HUB_OFFLINE", "config.json", "spiece.model", "flax_model.msgpack"):
        assert word in result.stderr


def test_the_conversion_offered_for_a_pickle_works(folder):
    torch = pytest.importorskip("torch")
    weights, theirs = read_weights(str(folder)), {}
    for name, array in weights.items():
        arrays = [layer.T for layer in array] if ".layers." in name else [array]
        theirs |= zip(hugging_face_names(name, array.shape), map(torch.tensor, arrays), strict=True)
    torch.save(theirs | {"encoder.embed_tokens.weight": theirs["shared.weight"]}, folder / "pytorch_model.bin")
    (folder / "flax_model.msgpack").unlink()
    with pytest.raises(UserError, match=r"only pytorch_model\.bin") as refusal:
        read_weights(str(folder))
    subprocess.run([sys.executable, "-c", str(refusal.value).split('"')[1]], cwd=folder, check=True)
    np.testing.assert_equal(read_weights(str(folder)), weights)


def test_a_cut_off_download_is_named(folder):
    (folder / "flax_model.msgpack").write_bytes((FIXTURE / "flax_model.msgpack").read_bytes()[:9000])
    with pytest.raises(UserError, match=r"flax_model\.msgpack is damaged"):
        read_weights(str(folder))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"d_ff": 32}, "does not fit"), ({"num_layers": 3}, "does not fit"), ({"model_type": "bert"}, "not an mT5")],
)
def test_a_config_of_another_model_is_refused(folder, change, message):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))
    with pytest.raises(UserError, match=message):
        read_weights(str(folder))


def test_a_mistyped_folder_is_not_taken_for_a_hub_name(tmp_path):
    with pytest.raises(UserError, match="There is no folder"):
        read_architecture(str(tmp_path / "mt5-smal"))
