"""TopJudge: convolutions over words, and an LSTM cell for each task."""

from hrn_jax.config import Config


def configure(config: Config) -> None:
    config.data.dataset = "multiljp"
    config.model.family = "topjudge"
    config.model.pretrained = None
    config.model.classifier.min_word_count = 5
    config.model.classifier.embedding_size = 100
    config.model.classifier.hidden_size = 256
    config.train.batch_size = 32
    config.train.epochs = 4
    config.train.learning_rate = 1e-3
    config.train.embedding_learning_rate = 1e-2
    config.train.dropout = 0.3
    config.train.token_dropout = 0.2
