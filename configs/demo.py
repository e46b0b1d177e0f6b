"""scratch.py on built-in synthetic cases."""

from hrn_jax.config import Config

BASE = "scratch"


def configure(config: Config) -> None:
    config.data.dataset = "synthetic"
    config.data.synthetic_cases = 2000
    config.model.scratch.pieces = 4000
    config.model.scratch.width = 64
    config.model.scratch.hidden = 128
    config.model.scratch.heads = 4
    config.chain.paragraph_tokens = 64
    config.chain.ngram_weight = 0.0
    config.train.batch_size = 64
    config.train.epochs = 3
    config.train.learning_rate = 1.5e-3
    config.train.embedding_learning_rate = 2e-2
    config.train.dropout = 0.0
    config.train.token_dropout = 0.0
