"""Moved to `step.py`."""

from hrn_jax.models.step import Rates, rates_at  # noqa: F401
