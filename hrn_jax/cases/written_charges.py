"""Moved to written_labels.py."""

from hrn_jax.cases.written_labels import read_charge_names

__all__ = ["read_charge_names"]
