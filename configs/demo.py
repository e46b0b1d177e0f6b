"""scratch.py on built-in synthetic cases."""

from hrn_jax.config import Config

BASE = "scratch"


def configure(config: Config) -> None:
    config.data.dataset = "synthetic"
    config.chain.paragraph_tokens = 64
    config.train.batch_size = 128
    config.train.epochs = 6
    config.train.learning_rate = 3e-3
    config.train.dropout = 0.0
    config.train.token_dropout = 0.0
