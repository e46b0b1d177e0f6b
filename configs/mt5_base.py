"""The authors' mT5-base settings."""

from hrn_jax.config import Config

BASE = "base"


def configure(config: Config) -> None:
    config.model.pretrained = "google/mt5-base"
    config.train.batch_size = 64
    config.train.epochs = 10
    config.train.learning_rate = 3e-4
    config.chain.change("forward", weight=1.0)
    config.chain.change("backward", weight=1.4)
