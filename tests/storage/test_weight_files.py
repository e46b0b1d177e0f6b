import json
import struct

import pytest

from hrn_jax.errors import UserError
from hrn_jax.files import Path
from hrn_jax.storage.weight_files import read_safetensors

ONES = {
    "BF16": b"\x80\x3f",
    "BOOL": b"\1",
    **{name: struct.pack("<" + code, 1) for name, code in {"F64": "d", "F32": "f", "F16": "e"}.items()},
    **{f"{sign}{bits}": (1).to_bytes(bits // 8, "little") for sign in "IU" for bits in (8, 16, 32, 64)},
}


def file_of_ones():
    """Written from the format's description: the header's length, the header, the data."""
    header, data = {}, b""
    for dtype, one in ONES.items():
        header[dtype] = {"dtype": dtype, "shape": [1, 1], "data_offsets": [len(data), len(data) + len(one)]}
        data += one
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def test_every_dtype_is_read(tmp_path):
    (tmp_path / "a.safetensors").write_bytes(file_of_ones())
    arrays = read_safetensors(Path(tmp_path / "a.safetensors"))
    assert {name: array.tolist() for name, array in arrays.items()} == {name: [[1]] for name in ONES}


def test_a_cut_off_file_is_named(tmp_path):
    (tmp_path / "a.safetensors").write_bytes(file_of_ones()[:-1])
    with pytest.raises(UserError, match=r"a\.safetensors is damaged"):
        read_safetensors(Path(tmp_path / "a.safetensors"))


def test_a_clone_without_git_lfs_is_told_from_damage(tmp_path):
    (tmp_path / "a.safetensors").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0a\nsize 9\n")
    with pytest.raises(UserError, match="git lfs pull"):
        read_safetensors(Path(tmp_path / "a.safetensors"))
