"""Imports go one way, and training and inference see a model only through the seam."""

import ast

import pytest

from tests.runs import ROOT

LAYERS = [
    ["errors", "files", "growing_file", "interrupts", "console"],
    *([name] for name in ("cases", "text", "law", "formats", "judgments", "datasets", "chain")),
    ["config", "config_files"],
    *([name] for name in ("scoring", "reports", "hardware", "storage", "nn", "pretrained", "models")),
    ["inference"],
    ["training"],
    ["overwriting", "flags"],
    ["check", "compare", "demo", "eval", "export", "extract", "predict", "train", "__main__", "__init__"],
]
RANK = {name: rank for rank, names in enumerate(LAYERS) for name in names}
SOURCES = sorted(path.relative_to(ROOT / "hrn_jax") for path in (ROOT / "hrn_jax").rglob("*.py"))


def imports_of(path):
    for node in ast.walk(ast.parse((ROOT / "hrn_jax" / path).read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)


def ours(path):
    return [parts[1:] for parts in imports_of(path) if parts[0] == "hrn_jax" and parts[1:]]


def test_nothing_imports_from_a_later_layer():
    upwards = [
        (str(path), ".".join(parts))
        for path in SOURCES
        for parts in ours(path)
        if RANK[parts[0]] > RANK[path.parts[0].removesuffix(".py")]
    ]
    assert upwards == []


@pytest.mark.parametrize("package", ["training", "inference"])
def test_no_family_is_known_outside_its_folder(package):
    used = {parts[1] for path in SOURCES if path.parts[0] == package for parts in ours(path) if parts[0] == "models"}
    assert used == {"families", "seam"}


def test_networks_know_no_law_and_nothing_runs_on_pytorch_or_tensorflow():
    in_nn = {parts[0] for path in SOURCES if path.parts[0] == "nn" for parts in ours(path)}
    assert not in_nn & {"cases", "formats", "judgments", "datasets", "scoring"}
    assert not {parts[0] for path in SOURCES for parts in imports_of(path)} & {"torch", "tensorflow"}
