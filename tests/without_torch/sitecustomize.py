"""Hides PyTorch from the commands that tests start: none may need it, and tensorboardX would spend a second on it."""

import gc
import sys
from importlib.machinery import PathFinder


class WithoutTorch(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name == "torch" else super().find_spec(name, path, target)


sys.meta_path[sys.meta_path.index(PathFinder)] = WithoutTorch
gc.set_threshold(50_000)  # As in conftest.py.
