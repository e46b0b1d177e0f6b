"""Builds a config from a file and the command line.

A config file defines `configure(config)`, which changes settings in place, and may name another file to start from
in `BASE`.
"""

import contextlib
import difflib
import runpy
import traceback
from collections.abc import Sequence
from pathlib import Path

from hrn_jax.config import Config, Setting, check_config, settings_of
from hrn_jax.errors import UserError

_PACKAGE = Path(__file__).parent
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"  # Wheel or checkout.
_FLAG = "--config."


def load_config(name: str, overrides: Sequence[str] = (), *, ablation: str | None = None) -> Config:
    """`name` is a file or a shipped config; `overrides` are flags such as --config.train.epochs=3."""
    config = Config()
    _apply_file(config, _find(name, Path()), with_base=True)
    if ablation:
        _apply_file(config, _find(ablation, Path()), with_base=False)
    _apply_overrides(config, list(overrides))
    check_config(config)
    return config


def _find(name: str, folder: Path) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.rglob("*.py"))}
    if name in shipped:
        return shipped[name]
    if not (folder / name).is_file():
        raise UserError(f"There is no config file {name}. Give a path, or one of {', '.join(shipped)}.")
    return folder / name


def _apply_file(config: Config, path: Path, *, with_base: bool) -> None:
    try:
        contents = runpy.run_path(str(path))
        if with_base and "BASE" in contents:
            _apply_file(config, _find(contents["BASE"], path.parent), with_base=True)
        if "configure" not in contents:
            raise UserError(f"{path} must define `configure(config)`, as {SHIPPED / 'fast.py'} does.")
        contents["configure"](config)
    except UserError:
        raise
    except Exception as error:  # The file is the user's program.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise UserError(f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from error


def _apply_overrides(config: Config, flags: list[str]) -> None:
    settings = {_FLAG + setting.key: setting for setting in settings_of(config)}
    while flags:
        flag, has_value, text = flags.pop(0).partition("=")
        if flag not in settings:
            similar = difflib.get_close_matches(flag, settings, n=1)
            raise UserError(
                f"There is no flag {flag}. " + (f"Did you mean {similar[0]}?" if similar else "See --help.")
            )
        if not has_value and not flags:
            raise UserError(f"{flag} needs a value.")
        setting = settings[flag]
        setattr(setting.section, setting.field.name, _parse(setting, text if has_value else flags.pop(0)))


def _parse(setting: Setting, text: str) -> object:
    """Text that is not of the setting's type is left for `check_config` to refuse."""
    if text.lower() in ("", "none") and type(None) in setting.alternatives:
        return None
    for number in {int, float} & set(setting.alternatives):
        with contextlib.suppress(ValueError):
            return number(text)
    return text
