"""The paper's settings, but each case is read once, and far more of it."""

from hrn_jax.config import Config

BASE = "base"


def configure(config: Config) -> None:
    config.chain.reading = "once"
    config.chain.paragraphs = 16
