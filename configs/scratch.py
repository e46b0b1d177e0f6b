"""A small model and its tokenizer, trained from nothing on your files. A CPU is enough."""

from hrn_jax.config import Config


def configure(config: Config) -> None:
    config.model.pretrained = None
    config.chain.reading = "once"
    config.chain.paragraphs = 16
    config.chain.paragraph_tokens = 128
    config.chain.decision = "probability"
    config.chain.ngram_weight = 0.9
    config.train.batch_size = 32
    config.train.epochs = 6
    config.train.learning_rate = 5e-5
    config.train.embedding_learning_rate = 7e-3
    config.train.warmup_share = 0.05
    config.train.token_dropout = 0.2
