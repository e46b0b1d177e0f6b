"""HRN without the backward task."""

from hrn_jax.config import Config

BASE = "base"


def configure(config: Config) -> None:
    config.chain.drop("backward")
