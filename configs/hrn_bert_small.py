"""hrn_bert.py on BERT's first layers, for a CPU."""

from hrn_jax.config import Config

BASE = "hrn_bert"


def configure(config: Config) -> None:
    config.model.encoder_layers = 2
    config.chain.paragraphs = 16
    config.chain.paragraph_tokens = 128
    config.chain.ngram_weight = 0.7
    config.train.batch_size = 32
    config.train.epochs = 3
    config.train.encoder_learning_rate = 1e-4
