"""HRN without the circumstances task."""

from hrn_jax.config import Config

BASE = "base"


def configure(config: Config) -> None:
    config.chain.drop("circumstances")
