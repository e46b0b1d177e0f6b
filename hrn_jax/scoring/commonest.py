"""The commonest answer."""

from hrn_jax.scoring.comparison import commonest_labels

__all__ = ["commonest_labels"]
