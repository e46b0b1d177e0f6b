"""Moved to `step.py`."""

from hrn_jax.models.step import LocalBatch, Objective, ParamGroup, Placement, Sums  # noqa: F401
