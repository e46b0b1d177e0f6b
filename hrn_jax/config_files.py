"""Builds a config from a file and the command line.

A config file defines `configure(config)`, which changes settings in place, and may name another file to start from
in `BASE`.
"""

import contextlib
import difflib
import functools
import operator
import runpy
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hrn_jax.config import Config, Setting, check_config, settings_of
from hrn_jax.errors import UserError
from hrn_jax.files import resolve_path

_PACKAGE = Path(__file__).parent
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"  # Wheel or checkout.
_FLAG = "--config."


def load_config(
    name: str,
    overrides: Sequence[str] = (),
    *,
    ablation: str | None = None,
    data_from: str | None = None,
    inherited: Mapping[str, Any] | None = None,
) -> Config:
    """`name` is a file or a shipped config; `overrides` are flags such as --config.train.epochs=3.

    `inherited` is the stored config of a run that an earlier release started. It stands in for today's shipped
    configs, which may have changed since; the user's own files and flags still have the last word.
    """
    config = Config()
    _apply_file(config, _find(name, Path()), with_base=True, inherited=inherited)
    if ablation:
        _apply_file(config, _find(ablation, Path()), with_base=False)
    if data_from:
        other = Config()
        _apply_file(other, _find(data_from, Path()), with_base=True)
        config.data = other.data
    _apply_overrides(config, list(overrides))
    check_config(config)
    return config


def base_of_ablation(name: str) -> str | None:
    """For a shipped ablation that is given as the config: what it ablates."""
    path = _find(name, Path())
    return runpy.run_path(str(path))["BASE"] if path.resolve().parent == (SHIPPED / "ablations").resolve() else None


def _find(name: str, folder: Path) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.rglob("*.py"))}
    if name in shipped:
        return shipped[name]
    if not (path := folder / resolve_path(name)).is_file():
        raise UserError(f"There is no config file {name}. Give a path, or one of {', '.join(shipped)}.")
    return path


def _apply_file(config: Config, path: Path, *, with_base: bool, inherited: Mapping[str, Any] | None = None) -> None:
    try:
        contents = runpy.run_path(str(path))
        if with_base and "BASE" in contents:
            _apply_file(config, _find(contents["BASE"], path.parent), with_base=True, inherited=inherited)
        else:
            _inherit(config, inherited)
        if "configure" not in contents:
            raise UserError(f"{path} must define `configure(config)`, as {SHIPPED / 'fast.py'} does.")
        contents["configure"](config)
    except UserError:
        raise
    except Exception as error:  # The file is the user's program.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        raise UserError(f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}") from error
    if path.resolve().is_relative_to(SHIPPED.resolve()):
        _inherit(config, inherited)


def _inherit(config: Config, stored: Mapping[str, Any] | None) -> None:
    for setting in settings_of(config) if stored else ():
        value = functools.reduce(operator.getitem, setting.key.split("."), stored or {})
        setattr(setting.section, setting.field.name, value)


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
    if text.lower() in ("true", "false") and bool in setting.alternatives:
        return text.lower() == "true"
    for number in {int, float} & set(setting.alternatives):
        with contextlib.suppress(ValueError):
            return number(text)
    return text
