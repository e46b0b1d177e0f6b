"""Finds a Hugging Face model's files, in a folder or on the hub."""

from collections.abc import Sequence

import huggingface_hub

from hrn_jax.errors import UserError
from hrn_jax.files import Path, is_remote

WEIGHT_FILES = ("model.safetensors", "flax_model.msgpack")
_FOLDER = f"a folder with config.json, spiece.model, and {' or '.join(WEIGHT_FILES)}"
_CONVERSION = (
    "import torch, safetensors.torch as s; weights = torch.load('pytorch_model.bin', weights_only=True); "
    "s.save_file({k: v.contiguous().clone() for k, v in weights.items()}, 'model.safetensors')"
)


def find_file(source: str, names: Sequence[str]) -> Path:
    """The first of `names` that the folder or hub model `source` has."""
    if Path(source).is_dir():
        return _in_folder(Path(source), names)
    if is_remote(source) or source.startswith((".", "/", "~")) or source.count("/") > 1:
        raise UserError(f"There is no folder {source}. model.pretrained takes a hub name or {_FOLDER}.")
    try:
        return _from_hub(source, names)
    except Exception as error:  # The hub's HTTP client has changed between releases, and its errors with it.
        raise UserError(
            f"Could not download {source} from {huggingface_hub.constants.ENDPOINT} "
            f"({str(error).strip().splitlines()[0] if str(error).strip() else type(error).__name__}). "
            f"Set HF_ENDPOINT to a mirror that you can reach, and check that HF_HUB_OFFLINE is not set "
            f"(only a model that is cached loads offline). Or set --config.model.pretrained to {_FOLDER}."
        ) from error


def _in_folder(folder: Path, names: Sequence[str]) -> Path:
    for name in names:
        if (folder / name).exists():
            return folder / name
    if names == WEIGHT_FILES and (folder / "pytorch_model.bin").exists():
        raise UserError(
            f"{folder} has only pytorch_model.bin, which takes PyTorch to read. Download flax_model.msgpack from "
            f'the model\'s page into that folder, or convert it there with:\n  python -c "{_CONVERSION}"'
        )
    raise UserError(f"{folder} has no {' or '.join(names)}. model.pretrained needs {_FOLDER}.")


def _from_hub(model: str, names: Sequence[str]) -> Path:
    for name in names:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(model, name), str):
            return Path(cached)
    # A download retries an unreachable hub for minutes. This question is asked once.
    for name in names:
        if huggingface_hub.file_exists(model, name):
            return Path(huggingface_hub.hf_hub_download(model, name))
    raise FileNotFoundError(f"it has no such model, or no {' or '.join(names)} for it")
