"""Finds a Hugging Face model's files. A source is a folder, a hub name, or a hub name with `@revision`."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RevisionNotFoundError
from huggingface_hub.utils import validate_repo_id

from hrn_jax.errors import UserError
from hrn_jax.files import Path, is_disk_full, resolve_path

T = TypeVar("T")

WEIGHT_FILES = ("model.safetensors", "flax_model.msgpack")

_PICKLE = "pytorch_model.bin"
_FOLDER = (
    "a folder with config.json, the vocabulary (T5's spiece.model or BERT's vocab.txt) "
    "and model.safetensors (for T5, flax_model.msgpack will do)"
)
_CONVERSION = (
    "import torch, safetensors.torch as s; weights = torch.load('pytorch_model.bin', weights_only=True); "
    "s.save_file({k: v.contiguous().clone() for k, v in weights.items()}, 'model.safetensors')"
)
_SECONDS_BEFORE_RETRIES = (1, 3)  # Few, so that a hub that cannot be reached is soon reported.


def find_file(source: str, names: Sequence[str], *, revision: str | None = None) -> Path:
    """The first of `names` that `source` has, downloaded if need be. A folder has no revisions."""
    if (folder := resolve_path(source)).is_dir():
        return _in_folder(folder, names)
    model = _HubModel.parse(source, revision)
    return model.cached(names) or model.download(model.first_of(names))


def find_optional_file(source: str, name: str, *, revision: str | None = None) -> Path | None:
    """None if `source` lacks the file, or under HF_HUB_OFFLINE the cache does. A hub that is down is an error."""
    if (folder := resolve_path(source)).is_dir():
        return folder / name if (folder / name).exists() else None
    model = _HubModel.parse(source, revision)
    return model.cached([name]) or (None if model.lacks(name) else model.download(name))


def check_has_file(source: str, names: Sequence[str], *, revision: str | None = None) -> None:
    """Refuses what `find_file` would refuse, and downloads nothing."""
    if (folder := resolve_path(source)).is_dir():
        _in_folder(folder, names)
    elif not (model := _HubModel.parse(source, revision)).cached(names):
        model.first_of(names)


def _in_folder(folder: Path, names: Sequence[str]) -> Path:
    for name in names:
        if (folder / name).exists():
            return folder / name
    if "model.safetensors" in names and (folder / _PICKLE).exists():
        raise UserError(
            f"{folder} has only {_PICKLE}, which takes PyTorch to read. Download {' or '.join(names)} from "
            f'the model\'s page into that folder, or convert it there with:\n  python -c "{_CONVERSION}"'
        )
    raise UserError(f"{folder} has no {' or '.join(names)}. model.pretrained needs {_FOLDER}.")


@dataclasses.dataclass(frozen=True)
class _HubModel:
    repo_id: str
    revision: str | None

    @classmethod
    def parse(cls, source: str, default_revision: str | None) -> Self:
        repo_id, _, revision = source.partition("@")
        try:
            validate_repo_id(repo_id)
        except HFValidationError:
            raise UserError(f"There is no folder {source}. model.pretrained takes a hub name or {_FOLDER}.") from None
        return cls(repo_id, revision or default_revision)

    def __str__(self) -> str:
        return f"{self.repo_id}@{self.revision}" if self.revision else self.repo_id

    def cached(self, names: Sequence[str]) -> Path | None:
        paths = (huggingface_hub.try_to_load_from_cache(self.repo_id, name, revision=self.revision) for name in names)
        return next((Path(path) for path in paths if isinstance(path, str)), None)

    def first_of(self, names: Sequence[str]) -> str:
        for name in names:
            if self._has(name):
                return name
        raise UserError(self._why_missing(names))

    def lacks(self, name: str) -> bool:
        known = huggingface_hub.try_to_load_from_cache(self.repo_id, name, revision=self.revision)
        if constants.HF_HUB_OFFLINE or known is huggingface_hub._CACHED_NO_EXIST:
            return True
        if self._has(name):
            return False
        with contextlib.suppress(
            Exception
        ):  # Only a download notes the absence in the cache, for when the hub is down.
            huggingface_hub.hf_hub_download(self.repo_id, name, revision=self.revision)
        return True

    def download(self, name: str) -> Path:
        try:
            return Path(_retried(lambda: huggingface_hub.hf_hub_download(self.repo_id, name, revision=self.revision)))
        except Exception as error:
            if is_disk_full(error):
                remedy = f"Free some space in {constants.HF_HUB_CACHE}, or set HF_HOME to a folder on another disk."
            elif constants.HF_HUB_DISABLE_XET:
                remedy = "Run the same command again, or set HF_ENDPOINT to another mirror."
            else:
                remedy = (
                    "Large files come from another host (Xet), whatever HF_ENDPOINT says. "
                    "Set HF_HUB_DISABLE_XET=1 and run the same command again."
                )
            raise UserError(f"The download of {name} of {self} failed ({_cause(error)}). {remedy}") from error

    def _has(self, name: str) -> bool:
        """Goes by the status alone: `file_exists` wants a header with a 404 that a mirror may leave out."""
        if constants.HF_HUB_OFFLINE:
            raise UserError(
                f"{self} is not, or not all, in {constants.HF_HUB_CACHE}, and HF_HUB_OFFLINE forbids a download. "
                f"Unset it, or set --config.model.pretrained to {_FOLDER}."
            )
        url = huggingface_hub.hf_hub_url(self.repo_id, name, revision=self.revision)
        try:
            _retried(lambda: huggingface_hub.get_hf_file_metadata(url))
        except RevisionNotFoundError:
            raise UserError(f"{self.repo_id} has no revision {self.revision}. Check it on its page.") from None
        except Exception as error:
            if _is_absent(error):
                return False
            raise UserError(
                f"Could not reach {constants.ENDPOINT} for {self} ({_cause(error)}). Try again, set HF_ENDPOINT to a "
                f"mirror that you can reach, or set --config.model.pretrained to {_FOLDER}."
            ) from error
        return True

    def _why_missing(self, names: Sequence[str]) -> str:
        if "config.json" in names or not self._has("config.json"):
            return (
                f"There is no folder {self}, and {constants.ENDPOINT} has no such model that you may read. Check the "
                "name. A private or gated model needs HF_TOKEN, and a mirror (HF_ENDPOINT) may lack a model."
            )
        if "model.safetensors" in names and self._has(_PICKLE):
            return (
                f"{self} has only {_PICKLE}, which takes PyTorch to read. {self._conversion_advice()} Or download the "
                f'model into a folder, give that, and convert it there with:\n  python -c "{_CONVERSION}"'
            )
        return f"{self} has no {' or '.join(names)} on {constants.ENDPOINT}. Give another model, or {_FOLDER}."

    def _conversion_advice(self) -> str:
        setting = f"--config.model.pretrained={self.repo_id}@"
        with contextlib.suppress(Exception):  # A mirror may serve nothing but files.
            pulls = huggingface_hub.HfApi().get_repo_discussions(
                self.repo_id, author="SFconvertbot", discussion_type="pull_request"
            )
            return f"The hub has converted it to safetensors: set {setting}{next(iter(pulls)).git_reference}."
        return f"If its page has a pull request N that adds safetensors, set {setting}refs/pr/N."


def _retried(request: Callable[[], T]) -> T:
    for seconds in _SECONDS_BEFORE_RETRIES:
        try:
            return request()
        except Exception as error:  # The hub's HTTP client has changed between releases, and its errors with it.
            if _is_absent(error) or is_disk_full(error):
                raise
        time.sleep(seconds)
    return request()


def _is_absent(error: Exception) -> bool:
    """The hub answers alike for a model that is private and one that does not exist."""
    return isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403, 404)


def _cause(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
