"""Moved to `gradient.py`."""

from hrn_jax.models.gradient import Sampler  # noqa: F401
