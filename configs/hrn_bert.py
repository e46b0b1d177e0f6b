"""The chain on a pretrained Chinese encoder, with a small new decoder. For a GPU."""

from hrn_jax.config import Config


def configure(config: Config) -> None:
    config.data.dataset = "multiljp"
    config.model.pretrained = "google-bert/bert-base-chinese"
    config.model.scratch.width = 256
    config.model.scratch.hidden = 512
    config.model.scratch.heads = 4
    config.chain.reading = "once"
    config.chain.paragraphs = 8
    config.chain.paragraph_tokens = 512
    config.chain.decision = "probability"
    config.chain.ngram_weight = 0.5
    config.train.batch_size = 64
    config.train.epochs = 6
    config.train.learning_rate = 5e-4
    config.train.embedding_learning_rate = 3e-3
    config.train.encoder_learning_rate = 3e-5
    config.train.warmup_share = 0.05
    config.train.weight_decay = 0.01
