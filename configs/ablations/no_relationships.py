"""HRN without the relationships task."""

from hrn_jax.config import Config

BASE = "base"


def configure(config: Config) -> None:
    config.chain.drop("relationships")
