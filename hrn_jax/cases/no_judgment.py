"""Why a defendant gets no judgment, in the same words for every model."""

from hrn_jax.cases.prediction import NEVER_NAMED

__all__ = ["NEVER_NAMED"]
