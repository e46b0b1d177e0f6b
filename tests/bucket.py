"""A stand-in for a Cloud Storage bucket on loopback: the part of the JSON API that our three clients use."""

import base64
import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
import textwrap
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

_NAME = "bucket"
_ROUTE = re.compile(rf"(?:/download|/upload)?/storage/v1/b/{_NAME}(?P<objects>/o)?(?:/(?P<name>[^/]+))?/?")
_TIME = "2026-01-01T00:00:00.000Z"


@dataclasses.dataclass
class Bucket:
    """What a test may look at or change while the server runs."""

    url: str = f"gs://{_NAME}"
    env: dict[str, str] = dataclasses.field(default_factory=dict)  # Add to a subprocess's environment.
    objects: dict[str, bytes] = dataclasses.field(default_factory=dict)
    refused: list[str] = dataclasses.field(default_factory=list)  # Copies (so renames), composes (so appends), others.
    read_only: bool = False
    chunks_to_fail: int = 0  # Each fails one request in the middle of an upload.
    answers_to_lose: int = 0  # Each stores an object, and then reports a failure.
    writes: list[str] = dataclasses.field(default_factory=list)  # The name of each object stored, in order.

    @contextlib.contextmanager
    def python(self, code: str) -> Iterator[subprocess.Popen[str]]:
        """Starts `code` in a new process, where `run` is a folder of the bucket. It may wait with `input()`."""
        opening = f"from hrn_jax import files\nrun = files.resolve_path('{self.url}/run')\n"
        with subprocess.Popen(
            [sys.executable, "-u", "-c", opening + textwrap.dedent(code)],
            cwd=Path(__file__).parents[1],
            env={**os.environ, **self.env, "JAX_PLATFORMS": "cpu"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, code: str) -> subprocess.CompletedProcess[str]:
        with self.python(code) as process:
            stdout, stderr = process.communicate()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


@contextlib.contextmanager
def fake_bucket() -> Iterator[Bucket]:
    """Serves an empty bucket. gcsfs and TensorStore read `env` when imported, so use them in a subprocess."""
    bucket = Bucket()
    with _Server(bucket) as server:
        bucket.env = _client_environment(server.address)
        thread = threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02})
        thread.start()
        try:
            yield bucket
        finally:
            server.shutdown()
            thread.join()


def _client_environment(address: str) -> dict[str, str]:
    """Points every client at `address`, and switches off each way it has of reaching Google."""
    return {
        # gcsfs and google-cloud-storage
        "STORAGE_EMULATOR_HOST": f"http://{address}",
        "FSSPEC_GCS_TOKEN": "anon",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",  # Asks for the bucket's layout over gRPC.
        "GCSFS_NO_TELEMETRY": "true",  # Probes the metadata server.
        "EPATH_USE_TF": "false",
        # TensorStore
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "TENSORSTORE_GCS_HTTP_URL": f"http://{address}",
        "TENSORSTORE_GCS_HTTP_VERSION": "1.1",
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
        # Orbax's gRPC client has no emulator setting. A missing key file ends its search for credentials at the first
        # place, so it opens no channel, logs a warning and assumes an ordinary bucket.
        "GOOGLE_APPLICATION_CREDENTIALS": "/dev/null/no-credentials.json",
        # Should anything still ask the metadata server, it lands in `refused`.
        "NO_GCE_CHECK": "true",
        "GCE_METADATA_HOST": address,
        "GCE_METADATA_ROOT": address,
        "GCE_METADATA_IP": address,
        "no_proxy": "127.0.0.1",
    }


@dataclasses.dataclass
class _Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = dataclasses.field(default_factory=dict)


def _json(value: dict[str, Any], status: int = 200) -> _Reply:
    return _Reply(status, json.dumps(value).encode(), {"Content-Type": "application/json"})


def _error(status: int, message: str) -> _Reply:
    return _json({"error": {"code": status, "message": message}}, status)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # Orbax opens dozens of connections at once.

    def __init__(self, bucket: Bucket) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.bucket = bucket
        self.lock = threading.Lock()
        self.numbers = itertools.count(2)
        self.generations: dict[str, int] = {}
        self.uploads: dict[str, tuple[str, bytearray]] = {}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # Tests kill their clients.
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def _serve(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) < length:
            raise ConnectionError("A request that was cut short stores nothing.")
        self.query = dict(parse_qsl(urlsplit(self.path).query))
        with self.server.lock:
            reply = self._route()
        self.send_response(reply.status)
        for key, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _serve

    def _route(self) -> _Reply:
        route = _ROUTE.fullmatch(urlsplit(self.path).path)
        if route is None:
            return self._refuse()
        if self.command != "GET" and self.server.bucket.read_only:
            return _error(403, "Permission denied: the bucket is read-only.")
        match self.command, bool(route["objects"]), unquote(route["name"] or ""):
            case "GET", False, "":
                return _json({"kind": "storage#bucket", "name": _NAME})
            case "GET", True, "":
                return self._list()
            case "GET", True, name:
                return self._missing(name) or self._failed_condition(name) or self._read(name)
            case "DELETE", True, name if name:
                return self._missing(name) or self._failed_condition(name) or self._delete(name)
            case "DELETE", True, "" if self.server.uploads.pop(self.query.get("upload_id", ""), None):
                return _Reply(204)  # The client gives an upload up.
            case "POST" | "PUT", True, "":
                return self._upload()
        return self._refuse()

    def _refuse(self) -> _Reply:
        self.server.bucket.refused.append(f"{self.command} {self.path}")
        return _error(400, f"The stand-in bucket refuses {self.command} {self.path}")

    def _missing(self, name: str) -> _Reply | None:
        return None if name in self.server.bucket.objects else _error(404, f"No such object: {_NAME}/{name}")

    def _generation(self, name: str) -> str:
        """0 for an absent object, and 1 for one that the test put there itself."""
        return str(self.server.generations.get(name, 1) if name in self.server.bucket.objects else 0)

    def _failed_condition(self, name: str) -> _Reply | None:
        generation = self._generation(name)
        if self.query.get("ifGenerationMatch", generation) != generation:
            return _error(412, "Precondition failed.")
        return _Reply(304) if self.query.get("ifGenerationNotMatch") == generation else None

    def _describe(self, name: str) -> dict[str, str]:
        content = self.server.bucket.objects[name]
        return {
            "kind": "storage#object",
            "bucket": _NAME,
            "name": name,
            "size": str(len(content)),
            "md5Hash": base64.b64encode(hashlib.md5(content).digest()).decode(),
            "generation": self._generation(name),
            "metageneration": "1",
            "timeCreated": _TIME,
            "updated": _TIME,
        }

    def _list(self) -> _Reply:
        prefix, delimiter = self.query.get("prefix", ""), self.query.get("delimiter")
        start, end = self.query.get("startOffset", ""), self.query.get("endOffset")
        items, folders = [], set()
        for name in sorted(self.server.bucket.objects):
            if not name.startswith(prefix) or name < start or (end and name >= end):
                continue
            rest = name.removeprefix(prefix)
            if delimiter and delimiter in rest:
                folders.add(prefix + rest.partition(delimiter)[0] + delimiter)
            else:
                items.append(self._describe(name))
        return _json({"kind": "storage#objects", "items": items, "prefixes": sorted(folders)})

    def _read(self, name: str) -> _Reply:
        if self.query.get("alt") != "media":
            return _json(self._describe(name))
        content = self.server.bucket.objects[name]
        headers = {"x-goog-generation": self._generation(name), "x-goog-metageneration": "1"}
        if "Range" not in self.headers:
            return _Reply(200, content, headers)
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        start = int(first) if first else max(len(content) - int(last), 0)
        part = content[start : int(last) + 1 if first and last else None]
        if not part:
            return _error(416, "Request range not satisfiable")
        return _Reply(206, part, {**headers, "Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(content)}"})

    def _delete(self, name: str) -> _Reply:
        del self.server.bucket.objects[name]
        return _Reply(204)

    def _upload(self) -> _Reply:
        if "upload_id" in self.query:
            return self._continue_upload()
        match self.query.get("uploadType"):
            case "media":
                return self._store(self.query["name"], self.body)
            case "multipart":
                newline = re.search(rb"\r?\n", self.body)[0]  # Clients differ.
                parts = self.body.split(newline + f"--{self.headers.get_boundary()}".encode())[:2]
                description, content = (part.partition(2 * newline)[2] for part in parts)
                return self._store(json.loads(description)["name"], content)
            case "resumable":
                number = str(next(self.server.numbers))
                self.server.uploads[number] = (self.query.get("name") or json.loads(self.body)["name"], bytearray())
                return _Reply(200, headers={"Location": f"http://{self.server.address}{self.path}&upload_id={number}"})
        return self._refuse()

    def _continue_upload(self) -> _Reply:
        """As on the real service, the object appears only with its last chunk."""
        if self.server.bucket.chunks_to_fail:
            self.server.bucket.chunks_to_fail -= 1
            return _error(403, "Permission denied in the middle of an upload.")
        name, received = self.server.uploads[self.query["upload_id"]]
        received += self.body
        if self.headers["Content-Range"].endswith("/*"):
            return _Reply(308, headers={"Range": f"bytes=0-{len(received) - 1}"})
        del self.server.uploads[self.query["upload_id"]]
        return self._store(name, bytes(received))

    def _store(self, name: str, content: bytes) -> _Reply:
        if failure := self._failed_condition(name):
            return failure
        self.server.bucket.objects[name] = content
        self.server.bucket.writes.append(name)
        self.server.generations[name] = next(self.server.numbers)
        if self.server.bucket.answers_to_lose:
            self.server.bucket.answers_to_lose -= 1
            return _error(503, "The service is unavailable.")
        return _json(self._describe(name))
